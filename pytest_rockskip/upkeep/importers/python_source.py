"""Reading the literals of a Python file with their lines and comments. Nothing is executed."""

from __future__ import annotations

import ast
import io
import re
import tokenize
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeGuard

from pytest_rockskip.upkeep.importers.entry import NO_REASON, SkipList, Why, explained_by, with_trailing

_STARTS_A_NAME = re.compile(r"\s*(?:test|Test|\()")
_AWAITS_MORE = re.compile(r"(?:\b(?:and|or|not)|[(:/])\s*$")


def assigns(text: str, variable: str) -> bool:
    return re.search(rf"^[ \t]*{variable}[ \t]*(?::[^=\n]*)?=", text, re.MULTILINE) is not None


@dataclass(frozen=True)
class Item:
    """One key of a dictionary."""

    key: str
    line: int
    value: ast.expr
    why: Why | None
    was_in_force: bool  # False if a later key of the same name replaced it.


@dataclass(frozen=True)
class Name:
    """One string of a list."""

    text: str
    line: int
    why: Why
    was_in_force: bool  # False if a mistake kept the other tool from seeing it.


class PythonSource:
    def __init__(self, source: SkipList) -> None:
        self._source = source
        self._lines = source.text.encode().split(b"\n")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # A Windows path is full of invalid escapes.
            self._module = self._parse()
            tokens = tokenize.generate_tokens(io.StringIO(source.text).readline)
            self._comments = {t.start[0]: t.string for t in tokens if t.type == tokenize.COMMENT}
        self._strings = _strings_assigned_once(self._module)

    def _parse(self) -> ast.Module:
        try:
            return ast.parse(self._source.text)
        except SyntaxError as error:
            advice = "; write a Windows path with forward slashes" if "unicodeescape" in error.msg else ""
            raise self._source.error(error.lineno, f"not valid Python: {error.msg}{advice}") from None
        except (RecursionError, MemoryError):
            raise self._source.error(None, "nested too deeply for Python to read") from None

    def top_items(self, variable: str) -> Iterator[Item]:
        """The keys of the dictionary in a variable. Any other use of the variable is reported."""
        literals = []
        for statement in self._module.body:
            value = _assigned_value(statement, variable)
            if isinstance(value, ast.Dict):
                literals.append(value)
                continue
            uses = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
            if use := next((node for node in uses if node.id == variable), None):
                problem = f"this use of {variable} is not a literal"
                self._source.leave_out(use.lineno, "not a literal", problem, _names_in(statement))
        if not literals:
            line = self._source.remarks[0].line if self._source.remarks else None
            raise self._source.error(line, f"{variable} is not a literal dictionary, and a list is never run")
        for literal in literals:
            if literal is not literals[-1]:
                self._source.warn(
                    literal.lineno, "repeated", f"{variable} is assigned again below; imported both"
                )
            yield from self._items(literal, None, literal is literals[-1])

    def items(self, parent: Item) -> Iterator[Item]:
        if isinstance(parent.value, ast.Dict):
            return self._items(parent.value, parent.why, parent.was_in_force)
        self.leave_out(parent.value, f"the value of {parent.key!r} is not a literal dictionary")
        return iter(())

    def _items(self, node: ast.Dict, why: Why | None, in_force: bool) -> Iterator[Item]:
        texts = [self._key_text(key) for key in node.keys]
        last = dict(zip(texts, node.keys, strict=True))
        for text, key, value in zip(texts, node.keys, node.values, strict=True):
            if text is None or key is None:
                if not _is_none(value):
                    self.leave_out(value, "this key is not a literal string", (key or value).lineno)
                continue
            self._source.imports_better |= not _is_text(key) and not _is_none(value)
            is_last = last[text] is key
            if not is_last and not _is_none(value):
                self._source.warn(
                    (last[text] or key).lineno,
                    "repeated",
                    f"the key {text!r} is repeated, so Python dropped its list on line {key.lineno}; "
                    "imported both",
                )
            own = explained_by(self._comments_above(key.lineno))
            yield Item(text, key.lineno, value, own or why, in_force and is_last)

    def names(self, item: Item) -> Iterator[Name]:
        """The strings of a list, tuple or set. A comment serves those below it until the next one."""
        node, in_force = item.value, item.was_in_force
        if isinstance(node, ast.List | ast.Tuple | ast.Set):
            elements = node.elts
        elif _is_text(node):
            self._source.warn(
                node.lineno, "comma", f"a missing comma makes {item.key!r} a string; read it as a list"
            )
            elements, in_force = [node], False
        elif _is_none(node) or (isinstance(node, ast.Dict) and not node.keys):
            return
        else:
            self.leave_out(node, f"the value of {item.key!r} is not a literal list of names")
            return

        above, previous_line = item.why, item.line
        for element in elements:
            if not _is_text(element):
                self.leave_out(element, "this entry is not a literal string")
                above = item.why
                continue
            pieces = self._unfused(element)
            for text, line in pieces:
                if line > previous_line and (comments := self._comments_above(line)):
                    above = explained_by(comments) or item.why
                previous_line = line
                why = with_trailing(above, self._comments.get(line, "")) or NO_REASON
                yield Name(text, line, why, in_force and len(pieces) == 1)

    def _unfused(self, node: ast.Constant) -> list[tuple[str, int]]:
        """Strings without a comma between them, parted where the next plainly starts a new name."""
        (text, line), *rest = self._pieces(node)
        names = [(text, line)]
        for piece, piece_line in rest:
            text, line = names[-1]
            if _AWAITS_MORE.search(text[-20:]) or piece.startswith((" and ", " or ")):
                names[-1] = (text + piece, line)
            elif _STARTS_A_NAME.match(piece):
                self._source.warn(
                    line, "comma", f"a missing comma fuses {text!r} and {piece!r}; imported both"
                )
                names.append((piece, piece_line))
            else:
                self._source.warn(
                    line,
                    "comma",
                    f"is a comma missing before {piece!r}? Kept it joined to the string before it",
                )
                names[-1] = (text + piece, line)
        return names

    def _pieces(self, node: ast.Constant) -> list[tuple[str, int]]:
        """The literals that Python joined into this string, with their lines."""
        rows = self._lines[node.lineno - 1 : node.end_lineno]
        if len(rows) == 1:  # Cut once, as a generated list may be one very long line.
            code = rows[0][node.col_offset : node.end_col_offset].decode()
        else:
            code = b"\n".join(
                [rows[0][node.col_offset :], *rows[1:-1], rows[-1][: node.end_col_offset]]
            ).decode()
        if code[1:-1] == node.value:
            return [(code[1:-1], node.lineno)]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [
                (ast.literal_eval(token.string), node.lineno + token.start[0] - 1)
                for token in tokenize.generate_tokens(io.StringIO(f"({code})").readline)
                if token.type == tokenize.STRING
            ]

    def _comments_above(self, line: int) -> list[str]:
        first = line
        while first > 1 and self._lines[first - 2].lstrip()[:1] in (b"", b"#"):
            first -= 1
        return [self._comments[number] for number in range(first, line) if number in self._comments]

    def _key_text(self, key: ast.expr | None) -> str | None:
        """A path may start with a folder that is set elsewhere. Without it, it matches in any folder."""
        parts = self._parts(key)
        if None in parts[1:]:
            return None
        text = "".join(filter(None, parts))
        return text if parts[0] is not None else text[1:] if text.startswith("/") else None

    def _parts(self, node: ast.expr | None) -> list[str | None]:
        """The pieces of a string that is put together. None for what only running the file would tell."""
        match node:
            case ast.Constant(str(text)):
                return [text]
            case ast.Name(name):
                return [self._strings.get(name)]
            case ast.FormattedValue(value, -1, None):
                return self._parts(value)
            case ast.JoinedStr([_, *_] as values):
                return [part for value in values for part in self._parts(value)]
            case ast.BinOp(left, ast.Add(), right) if not isinstance(left, ast.BinOp):
                return [*self._parts(left), *self._parts(right)]
            case ast.Call(ast.Attribute(ast.Attribute(_, "path"), "join"), [_, *_] as values):
                return [part for value in values for part in ("/", *self._parts(value))][1:]
        return [None]

    def leave_out(self, node: ast.expr, problem: str, line: int = 0, kind: str = "not a literal") -> None:
        self._source.leave_out(line or node.lineno, kind, problem, _names_in(node))


def _names_in(node: ast.AST) -> int:
    """How many entries are lost with this code, as far as its lists tell."""
    lists = (child for child in ast.walk(node) if isinstance(child, ast.List | ast.Tuple | ast.Set))
    return sum(len(found.elts) for found in lists) or 1


def _strings_assigned_once(module: ast.Module) -> dict[str, str]:
    names = (node for node in ast.walk(module) if isinstance(node, ast.Name))
    assignments = Counter(name.id for name in names if isinstance(name.ctx, ast.Store))
    strings = {}
    for statement in module.body:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(str(text))) if assignments[name] == 1:
                strings[name] = text
    return strings


def _assigned_value(statement: ast.stmt, variable: str) -> ast.expr | None:
    match statement:
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value) if (
            name == variable
        ):
            return value
    return None


def _is_text(node: ast.expr | None) -> TypeGuard[ast.Constant]:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _is_none(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and node.value is None
