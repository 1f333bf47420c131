"""Finding and reading skip tables."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_rockskip.files import read_text_file
from pytest_rockskip.platform.value import parse_word
from pytest_rockskip.skips.rule import Rule, parse_rule
from pytest_rockskip.skips.toml_lines import Place, load_toml
from pytest_rockskip.wording import unknown

FORMAT_VERSION = 1
MAX_MEGABYTES = 32
DEFAULT_NAME = "rockskip.toml"
VARIABLE = "ROCKSKIP_TABLES"
BUNDLED_PATH = Path(__file__).with_name("bundled.toml")

_TOP_KEYS = ("version", "tags", "rule")


@dataclass(frozen=True)
class Table:
    file: str  # As shown to the user.
    tags: frozenset[str]
    rules: tuple[Rule, ...]
    path: Path | None = None
    bundled: bool = False


def tables_in_environment() -> list[Path]:
    """The paths in ROCKSKIP_TABLES, which are separated like those in PATH."""
    return [Path(part.strip()) for part in os.environ.get(VARIABLE, "").split(os.pathsep) if part.strip()]


def load_tables(paths: Iterable[Path], root: Path | None = None) -> list[Table]:
    """Each file once, however often it is named."""
    distinct: dict[str, Path] = {}
    for path in paths:
        distinct.setdefault(os.path.normcase(os.path.realpath(path)), path)
    return [load_table(path, root) for path in distinct.values()]


def load_table(path: Path, root: Path | None = None) -> Table:
    """Rules and errors name the file relative to `root` if it is below it, else as it was given."""
    shown = path.relative_to(root) if root and path.is_relative_to(root) else path
    return parse_table(read_text_file(path, max_megabytes=MAX_MEGABYTES).text, shown.as_posix(), path=path)


def bundled_table() -> Table:
    text = read_text_file(BUNDLED_PATH, max_megabytes=MAX_MEGABYTES).text
    return parse_table(text, "pytest_rockskip/skips/bundled.toml", path=BUNDLED_PATH, bundled=True)


def parse_table(
    text: str, file: str = DEFAULT_NAME, *, path: Path | None = None, bundled: bool = False
) -> Table:
    document, lines = load_toml(text, file)
    top = Place(file, lines)
    _check_version(document.get("version", FORMAT_VERSION), top / "version")
    for key in document:
        if key not in _TOP_KEYS:
            raise (top / key).error(unknown("key", key, _TOP_KEYS) + " (a rule starts with [[rule]])")
    tags = _parse_tags(document.get("tags", []), top / "tags")
    entries = document.get("rule", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise (top / "rule").error("each rule starts with [[rule]], in double brackets")
    rules = []
    for index, entry in enumerate(entries):
        place = top / "rule" / index
        rules.append(parse_rule(entry, place, tags, bundled=bundled))
        if not rules[-1].patterns:
            raise place.error("the rule has no tests")
    if "version" not in document:
        raise top.error(f"the table has no version; start it with: version = {FORMAT_VERSION}")
    return Table(file, tags, tuple(rules), path, bundled)


def _check_version(version: object, place: Place) -> None:
    if type(version) is not int or version < 1:
        raise place.error(f"version must be the number {FORMAT_VERSION}, not {version!r}")
    if version > FORMAT_VERSION:
        raise place.error(
            f"the table has format version {version}, newer than the {FORMAT_VERSION} that this release "
            "reads; upgrade pytest-rockskip"
        )


def _parse_tags(given: object, place: Place) -> frozenset[str]:
    if not isinstance(given, list) or not all(isinstance(tag, str) for tag in given):
        raise place.error('tags must be a list of strings, such as ["asan"]')
    return frozenset((place / index).parse(parse_word, "tag", tag) for index, tag in enumerate(given))
