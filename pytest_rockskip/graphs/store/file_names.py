"""Snapshot file names. They are stored data: nothing here may change after a release.

An ordinary id is its own file name. Of all the spellings that a file system could confuse, only one
counts as ordinary; the others get a digest after `~`, a character that no ordinary name holds. Only
the test file can tell `TestMLP` from `TestMlp`, so the hooks' `names_of` marks such twins.

A check whose path would be too long for Windows has a second, shorter stem, which new files take. One whose
parameters or name hold a secret has a third, in which a digest stands for those.
"""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pytest_rockskip.graphs.snapshot import Origin
from pytest_rockskip.secrecy import masked

SUFFIX = ".fx"

Series = tuple[int, int]

_TEST_LENGTH, _NAME_LENGTH, _DIGEST_LENGTH = 100, 50, 10
# Of a folder and a stem. Windows' 259 characters also hold a checkout, `snapshots` and the variant.
_PATH_LENGTH, _SHORTEST = 150, 30
_SAFE = r"A-Za-z0-9_.,+=() \-"
_TEXT = rf"[{_SAFE.removeprefix('A-Z')}]"
# A function has an underscore and a class has none, so `a.b` splits one way only, whatever its case.
_CLASS = re.compile(r"(?!(?i:test)$|Test[a-z])[A-Z][A-Za-z0-9]*")
_FUNCTION = re.compile(r"test|[a-z0-9]*_[a-z0-9_]*")
_PARAMETER = re.compile(rf"True|False|None|(?!(?:true|false|none)$){_TEXT}*")
_NAME = re.compile(rf"{_TEXT}+")
_WINDOWS_DEVICE = re.compile(r"(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)", re.IGNORECASE)
_NUMBER = r"(0|[1-9]\d{0,8})"
_FILE_NAME = re.compile(
    rf"((?!\.)[{_SAFE}\[\]~]+)\.torch{_NUMBER}\.{_NUMBER}-([a-z0-9_]+)(?:-([\w-]+))?\{SUFFIX}",
    re.ASCII,
)


@dataclass(frozen=True, order=True)
class Variant:
    """The last part of a file's name. With the GPU filled in, also the platform that reads files."""

    series: Series
    kind: str
    gpu: str = ""

    @classmethod
    def of(cls, origin: Origin) -> Variant:
        # A `-` ends the kind in a file's name, and a backend may call itself anything.
        kind = re.sub(r"[^a-z0-9_]", "_", origin.kind.lower())
        return cls(origin.series, kind, "" if kind == "cpu" else origin.gpu or "")

    @property
    def devices(self) -> tuple[str, str]:
        return self.kind, self.gpu

    def __str__(self) -> str:
        return f"torch{series_text(self.series)}-{self.kind}" + (f"-{self.gpu}" if self.gpu else "")


@dataclass(frozen=True, order=True)
class Check:
    """What all the files of one check share."""

    folder: str  # the test file less `.py`, with forward slashes
    stem: str

    def path(self, variant: Variant) -> PurePosixPath:
        """Relative to the snapshot folder."""
        return PurePosixPath(self.folder, f"{self.stem}.{variant}{SUFFIX}")

    def __str__(self) -> str:
        return f"{self.folder}/{self.stem}"


def series_text(series: Series) -> str:
    return f"{series[0]}.{series[1]}"


def parse_file_name(name: str) -> tuple[str, Variant] | None:
    """Split a file name into its stem and variant. None for a name that is not a snapshot's."""
    match = _FILE_NAME.fullmatch(name)
    return (match[1], Variant((int(match[2]), int(match[3])), match[4], match[5] or "")) if match else None


def parse_path(path: PurePosixPath) -> tuple[Check, Variant] | None:
    """The reverse of `Check.path`."""
    parsed = parse_file_name(path.name)
    return (Check(str(path.parent), parsed[0]), parsed[1]) if parsed and len(path.parts) > 1 else None


def stem_of(test: Sequence[str], name: str | None = None) -> str:
    """`test` holds the classes, then the function with its parameters, as in a node id."""
    stem = _test_part(test, _TEST_LENGTH)
    return stem if name is None else f"{stem}.{_name_part(name, _NAME_LENGTH)}"


def short_stem_of(folder: str, test: Sequence[str], name: str | None = None) -> str:
    """The same as `stem_of`, unless that would make the path too long."""
    stem = stem_of(test, name)
    if len(folder) + 1 + len(stem) <= _PATH_LENGTH:
        return stem
    stem = _test_part(test, _room(folder, is_named=name is not None))
    return stem if name is None else f"{stem}.{_name_part(name, _SHORTEST)}"


def hidden_stem_of(folder: str, test: Sequence[str], name: str | None = None) -> str:
    """It hides all parameters, so that it is also found where the secret's variable is not set."""
    stem = _hidden_test_part(folder, test)
    return stem if name is None else f"{stem}.{_hidden_name_part(name)}"


def new_stem_of(folder: str, test: Sequence[str], name: str | None = None) -> str:
    """The stem of a check that has no file yet."""
    return (hidden_stem_of if holds_a_secret(test[-1], name) else short_stem_of)(folder, test, name)


def holds_a_secret(test: str, name: str | None = None) -> bool:
    """In a test's parameters or a check's name."""
    text = f"{test.partition('[')[2]}\n{name or ''}"
    text += "\n" + text.replace("-", " ")  # A home path may follow another parameter.
    return not text.isspace() and masked(text) != text


def spellings_of_test(folder: str, test: Sequence[str]) -> set[str]:
    """All that the stems of a test's checks can start with."""
    lengths = {_TEST_LENGTH, _room(folder, is_named=False), _room(folder, is_named=True)}
    return {_hidden_test_part(folder, test), *(_test_part(test, length) for length in lengths)}


def spellings_of_name(name: str) -> set[str]:
    return {_name_part(name, _NAME_LENGTH), _name_part(name, _SHORTEST), _hidden_name_part(name)}


def _hidden_test_part(folder: str, test: Sequence[str]) -> str:
    function, bracket, _ = test[-1].partition("[")
    room = _room(folder, is_named=True)
    if not bracket:
        return _test_part(test, room)
    return _with_digest(".".join([*test[:-1], f"{function}[hidden]"]), ["hidden test", *test], room)


def _hidden_name_part(name: str) -> str:
    return _with_digest("hidden", ["hidden name", name], _SHORTEST)


def _room(folder: str, *, is_named: bool) -> int:
    room = _PATH_LENGTH - len(folder) - 1 - (_SHORTEST + 1 if is_named else 0)
    return min(max(room, _SHORTEST), _TEST_LENGTH)


def _test_part(test: Sequence[str], length: int) -> str:
    joined = ".".join(test)
    is_ordinary = len(joined) <= length and _is_ordinary(test)
    return joined if is_ordinary else _with_digest(joined, ["test", *test], length)


def _name_part(name: str, length: int) -> str:
    is_ordinary = len(name) <= length and _NAME.fullmatch(name)
    return name if is_ordinary else _with_digest(name, ["name", name], length)


def _is_ordinary(test: Sequence[str]) -> bool:
    *classes, last = test
    function, bracket, parameters = last.partition("[")
    return (
        not _WINDOWS_DEVICE.match(".".join(test))
        and all(map(_CLASS.fullmatch, classes))
        and bool(_FUNCTION.fullmatch(function))
        and (not bracket or parameters.endswith("]"))
        and all(map(_PARAMETER.fullmatch, parameters[:-1].split("-")))
    )


def _with_digest(text: str, identity: list[str], length: int) -> str:
    readable = re.sub(rf"[^{_SAFE}\[\]]", "_", text)
    if _WINDOWS_DEVICE.match(readable) or readable.startswith("."):
        readable = f"_{readable}"
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:_DIGEST_LENGTH]
    return f"{readable[: length - _DIGEST_LENGTH - 1]}~{digest}"
