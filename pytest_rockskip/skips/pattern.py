"""Patterns of tests: `[path::][Class::]name`, or a path alone."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.secrecy import MASK, masked
from pytest_rockskip.skips.wildcard import wildcard_matches

# Generated class names spell out their parameters, as in `TestGrid_{axes=[0, 1], rate=0.5}`. A wildcard
# may stand for either end.
_SPELLED_OUT = re.compile(r"\{[^{}]*(?:\}|\*\Z)|\([^()]*(?:\)|\*\Z)|\*[^{}*/]*\}")
_BRACKET = re.compile(r"[][]")
# What a log has in place of a secret or a home folder.
_HIDDEN = re.compile(r"<hidden:\w+>|(?<![\w.])~(?=[/\\])")
_NAMES = re.compile(r"::|\[")
_ESCAPES = {"\t": "t", "\n": "n", "\r": "r", "\f": "f", "\b": "b"}


@dataclass(frozen=True, slots=True)
class PathPattern:
    components: tuple[str, ...]
    is_folder: bool
    is_pinned: bool

    def matches(self, path: Sequence[str]) -> bool:
        """Whether a file, given as its components below the root directory, is this one or is in it."""
        size = len(self.components)
        last_start = len(path) - size - self.is_folder
        if last_start < 0 or (self.is_pinned and path[0] == ".." and self.components[:1] != ("..",)):
            return False
        starts = range(0 if self.is_folder else last_start, (0 if self.is_pinned else last_start) + 1)
        return any(all(map(wildcard_matches, self.components, path[start:])) for start in starts)


@dataclass(frozen=True, slots=True)
class Pattern:
    text: str
    path: PathPattern | None
    names: tuple[str, ...]  # Classes, then a test or a class. Empty for a path alone.
    line: int = 0
    is_anchored: bool = False  # `file::/name`: no further class stands between the file and the names.

    def __str__(self) -> str:
        return self.text


def file_of(node_id: str) -> str:
    return node_id.partition("::")[0]


def split_node_id(node_id: str) -> tuple[str, tuple[str, ...]]:
    """A test's path with forward slashes, and its classes and name."""
    path, _, names = node_id.partition("::")
    return path.replace("\\", "/"), _split_names(names) if names else ()


@lru_cache(maxsize=65536)
def with_masks(test: str) -> str:
    """A test as a pattern spells it: with `***` for each secret or home folder in its names."""
    start = _NAMES.search(test)
    return test[: start.end()] + _HIDDEN.sub(MASK, masked(test[start.end() :])) if start else test


def masks_fit(pattern: Pattern, name: str) -> bool:
    """In a test's brackets, `***` matches only a secret or a home folder, and so no ordinary sibling."""
    wanted = pattern.names[-1] if pattern.names else ""
    if MASK not in wanted.partition("[")[2]:
        return True
    return wildcard_matches(wanted.replace(MASK, "\0"), with_masks(name).replace(MASK, "\0"))


def _split_names(text: str) -> tuple[str, ...]:
    """Within a parametrization's brackets, `::` is data. A class may have brackets too, but closes them."""
    pieces = text.split("::")
    for index, piece in enumerate(pieces[:-1] if "[" in text else ()):
        if "[" not in piece:
            continue
        next_bracket = _BRACKET.search(pieces[index + 1])
        if piece.count("[") != piece.count("]") or (next_bracket and next_bracket[0] == "]"):
            return (*pieces[:index], "::".join(pieces[index:]))
    return tuple(pieces)


def parse_pattern(text: str, line: int = 0) -> Pattern:
    text = text.strip()
    if not text:
        raise RockskipError("a pattern is empty")
    head, separator, rest = text.partition("::")
    try:
        if _is_path(_without_parameters(head)):
            names = _parse_names(rest.removeprefix("/")) if separator else ()
            return Pattern(text, _parse_path(head), names, line, is_anchored=rest.startswith("/"))
        if re.search(r"[\s,]", _without_parameters(text).partition("[")[0]):
            raise RockskipError(
                _control_hint(head) or "it holds a space or comma; give each test its own string"
            )
        return Pattern(text, None, _parse_names(text), line)
    except RockskipError as error:
        raise RockskipError(f"bad pattern {text!r}: {error}") from None


def _without_parameters(text: str) -> str:
    return _SPELLED_OUT.sub("", text) if "{" in text or "(" in text or "}" in text else text


def _is_path(head: str) -> bool:
    before, bracket, _ = head.partition("[")
    if "/" in before or "\\" in before:
        return True
    if not bracket:
        return "." in head
    # Brackets may be in a file's name too: `test[1].py`, as against `test[1.py]`.
    after = head.rpartition("]")[2]
    return head.count("[") == head.count("]") and any(mark in after for mark in "./\\")


@lru_cache(maxsize=1024)
def _parse_path(text: str) -> PathPattern:
    if hint := _control_hint(text):
        raise RockskipError(hint)
    if text != text.strip():
        raise RockskipError("it has a space before '::'")
    path = text.replace("\\", "/")
    if re.match(r"[A-Za-z]:/", path):
        raise RockskipError("give the path below the root directory, without the drive")
    if single_colon := re.search(r"\.py(:)", path):
        mended = path[: single_colon.start(1)] + ":" + path[single_colon.start(1) :]
        raise RockskipError(f"names follow a path after two colons; did you mean {mended!r}?")
    components = tuple(part for part in path.split("/") if part not in ("", "."))
    is_folder = path.endswith("/")
    if not is_folder:
        name = path.rpartition("/")[2]
        if name in (".", "..") or ("." not in name and "*" not in name):
            raise RockskipError(f"a folder ends in a slash; did you mean {path + '/'!r} or {path + '.py'!r}?")
        if name.rpartition(".")[2].startswith("test_") and "." in name:
            raise RockskipError(
                f"names are joined by '::'; did you mean {'::'.join(name.split('.')[-2:])!r}?"
            )
    return PathPattern(components, is_folder, is_pinned=path.startswith("/"))


def _control_hint(path: str) -> str | None:
    for character, letter in _ESCAPES.items():
        if character in path:
            return (
                f"TOML reads \\{letter} in double quotes as a control character; "
                "write a Windows path in single quotes, or with forward slashes"
            )
    return None


def _parse_names(text: str) -> tuple[str, ...]:
    names = _split_names(text)
    for name in names:
        if not name or name[0] in "[:":
            raise RockskipError("a name is missing beside '::' or before '['")
        if name != name.strip():
            raise RockskipError("it has a space beside '::'")
    if "[" in text and "]" not in text and "[" in _without_parameters(text) and not text.endswith("*"):
        raise RockskipError("its '[' is never closed; brackets are literal, and '*' is the only wildcard")
    return names
