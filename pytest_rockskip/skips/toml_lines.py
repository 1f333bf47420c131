"""TOML with line numbers, which neither tomllib nor tomlkit gives."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pytest_rockskip.messages import RockskipError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_NESTING = 16

# Commas and white space are passed over. Closing quotes are optional, so that a broken file is
# scanned once and not again from each quote.
_TOKEN = re.compile(
    r'''
      """[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*"{0,5}
    | "[^"\\\n]*(?:\\.[^"\\\n]*)*"?
    | \'\'\'[^']*(?:'(?!'')[^']*)*'{0,5}
    | '[^'\n]*'?
    | \#.*
    | [][{}=]
    | [^][{}=\s,"'\#]+(?:\ [0-9][0-9]:[^][{}=\s,\#]*)?
    ''',
    re.VERBOSE,
)
_POSITION = re.compile(r"(.*) \(at (?:line (\d+), column \d+|end of document)\)", re.DOTALL)


T = TypeVar("T")
KeyPath = tuple[str | int, ...]


@dataclass(frozen=True, slots=True)
class TomlPosition:
    """Where a value stands in a file."""

    file: str
    lines: Mapping[KeyPath, int]
    keys: KeyPath = ()

    def __truediv__(self, key: str | int) -> TomlPosition:
        return TomlPosition(self.file, self.lines, (*self.keys, key))

    @property
    def line(self) -> int:
        keys = self.keys
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return self.lines.get(keys, 1)

    def error(self, cause: str) -> RockskipError:
        return RockskipError(cause, self.file, self.line)

    def parse(self, parser: Callable[..., T], *args: object) -> T:
        """Call a parser that knows no place, and give its error this one."""
        try:
            return parser(*args)
        except RockskipError as error:
            raise self.error(error.cause) from None


def load_toml(text: str, file: str) -> tuple[dict[str, Any], dict[KeyPath, int]]:
    """The document, and the line on which each key and each element of a list starts."""
    tokens = _scan(text, file)
    try:
        document = tomllib.loads(text)
    except ValueError as error:
        raise _syntax_error(str(error), text, file) from None
    return document, _Locator(tokens).locate()


def _scan(text: str, file: str) -> list[tuple[str, int]]:
    """Tokens with their lines. Deep nesting is refused here, as it makes tomllib slow or overflow."""
    tokens = []
    line, position, depth, dots = 1, 0, 0, 0
    for found in _TOKEN.finditer(text):
        token, start = found[0], found.start()
        if newlines := text.count("\n", position, start):
            line, dots = line + newlines, 0
        position = start
        if token[0] == "#":
            continue
        if token in "[]{}=":
            depth, dots = depth + (token in "[{") - (token in "]}"), 0
        elif token[0] not in "\"'":
            dots += token.count(".")
        if depth + dots > MAX_NESTING:
            raise RockskipError(f"nested deeper than the limit of {MAX_NESTING} levels", file, line)
        tokens.append((token, line))
    return tokens


def _syntax_error(message: str, text: str, file: str) -> RockskipError:
    found = _POSITION.fullmatch(message)
    if found is None:
        return RockskipError(f"not valid TOML: {message}", file)
    lines = text.rstrip().split("\n")
    cause, line = found[1], min(int(found[2] or len(lines)), len(lines))
    source = lines[line - 1].strip()
    if source.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        cause = "a merge conflict is unresolved"
    elif "\\" in source and re.search("escape|hex", cause, re.IGNORECASE):
        cause += "; write text with backslashes, such as a Windows path, in single quotes"
    elif re.search("[\u2018\u2019\u201c\u201d]", source):
        cause += "; TOML takes straight quotes, not curly ones"
    elif "\u00a0" in lines[line - 1]:
        cause += "; the line holds a no-break space, which TOML does not take for a space"
    elif cause == "Unclosed array":
        cause += "; is a comma or ']' missing before this point?"
    return RockskipError(f"not valid TOML: {cause}", file, line)


class _Locator:
    """Walks the tokens of a document that is known to be valid."""

    def __init__(self, tokens: list[tuple[str, int]]) -> None:
        self._ahead = tokens[::-1]
        self._lines: dict[KeyPath, int] = {}
        self._last_index: dict[KeyPath, int] = {}

    def locate(self) -> dict[KeyPath, int]:
        table: KeyPath = ()
        while self._ahead:
            if self._take("["):
                table = self._header()
            else:
                self._value(self._key(table, until="="))
        return self._lines

    def _take(self, token: str) -> bool:
        is_next = self._ahead[-1][0] == token
        if is_next:
            self._ahead.pop()
        return is_next

    def _header(self) -> KeyPath:
        is_list = self._take("[")
        line = self._ahead[-1][1]
        path = self._key((), until="]")
        if is_list:
            self._take("]")
            self._last_index[path] = self._last_index.get(path, -1) + 1
            path = (*path, self._last_index[path])
            self._lines[path] = line
        return path

    def _key(self, path: KeyPath, until: str) -> KeyPath:
        while not self._take(until):
            token, line = self._ahead.pop()
            names = tomllib.loads(f"{token} = 0") if token[0] in "\"'" else filter(None, token.split("."))
            for name in names:
                # `[rule.when]` belongs to the latest `[[rule]]`.
                path = (*path, self._last_index[path], name) if path in self._last_index else (*path, name)
                self._lines.setdefault(path, line)
        return path

    def _value(self, path: KeyPath) -> None:
        token, line = self._ahead.pop()
        self._lines.setdefault(path, line)
        if token == "[":
            index = 0
            while not self._take("]"):
                self._value((*path, index))
                index += 1
        elif token == "{":
            while not self._take("}"):
                self._value(self._key(path, until="="))
