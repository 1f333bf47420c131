"""Finding and reading skip tables, and telling where they cannot be trusted to fit the platform."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pytest_rockskip.files import read_text
from pytest_rockskip.messages import unknown
from pytest_rockskip.platform.keys import DEVICE_KEYS, KEYS, key_named, key_order
from pytest_rockskip.platform.value import Overrides, Platform, names_the_device, parse_overrides
from pytest_rockskip.platform.versions import series_of
from pytest_rockskip.skips.condition import Clause, Vocabulary, check_declared
from pytest_rockskip.skips.rule import Rule, parse_rule
from pytest_rockskip.skips.toml_lines import TomlPosition, load_toml

FORMAT_VERSION = 1
MAX_MEGABYTES = 32
DEFAULT_NAME = "rockskip.toml"
VARIABLE = "ROCKSKIP_TABLES"
BUNDLED_PATH = Path(__file__).with_name("bundled.toml")

_TOP_KEYS = ("version", "tags", "backends", "platforms", "rule")


@dataclass(frozen=True)
class FleetEntry:
    """A line of `[platforms]`: one kind of machine in the project's CI."""

    name: str
    keys: tuple[tuple[str, tuple[str, ...]], ...]
    line: int = field(default=0, compare=False)

    def takes_in(self, platform: Platform) -> bool:
        return all(
            values == platform.values(key)
            if key == "tag" or not values
            else any(key_named(key).admits(values[0], value) for value in platform.exact_values(key))
            for key, values in self.keys
        )

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key, values in self.keys for value in values or [""])


@dataclass(frozen=True)
class Table:
    file: str  # As shown to the user.
    tags: frozenset[str]
    rules: tuple[Rule, ...]
    path: Path | None = None
    bundled: bool = False
    backends: frozenset[str] = frozenset()
    platforms: tuple[FleetEntry, ...] = ()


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
    return parse_table(read_text(path, max_megabytes=MAX_MEGABYTES), shown.as_posix(), path=path)


def bundled_table() -> Table:
    text = read_text(BUNDLED_PATH, max_megabytes=MAX_MEGABYTES)
    return parse_table(text, "pytest_rockskip/skips/bundled.toml", path=BUNDLED_PATH, bundled=True)


def with_bundled(tables: Iterable[Table], is_wanted: bool) -> list[Table]:
    return [*tables, bundled_table()] if is_wanted else list(tables)


def parse_table(
    text: str, file: str = DEFAULT_NAME, *, path: Path | None = None, bundled: bool = False
) -> Table:
    document, lines = load_toml(text, file)
    top = TomlPosition(file, lines)
    _check_version(document.get("version", FORMAT_VERSION), top / "version")
    for key in document:
        if key not in _TOP_KEYS:
            raise (top / key).error(unknown("key", key, _TOP_KEYS) + " (a rule starts with [[rule]])")
    tags, backends = (
        _parse_words(key, document.get(f"{key}s", []), top / f"{key}s") for key in ("tag", "backend")
    )
    vocabulary = Vocabulary(tags, backends)
    platforms = _parse_platforms(document.get("platforms", {}), top / "platforms", vocabulary)
    entries = document.get("rule", [])
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise (top / "rule").error("each rule starts with [[rule]], in double brackets")
    rules = []
    for index, entry in enumerate(entries):
        place = top / "rule" / index
        rules.append(parse_rule(entry, place, vocabulary, bundled=bundled))
        if not rules[-1].patterns:
            raise place.error("the rule has no tests")
    if "version" not in document:
        raise top.error(f"the table has no version; start it with: version = {FORMAT_VERSION}")
    return Table(file, tags, tuple(rules), path, bundled, backends, platforms)


def _check_version(version: object, place: TomlPosition) -> None:
    if type(version) is not int or version < 1:
        raise place.error(f"version must be the number {FORMAT_VERSION}, not {version!r}")
    if version > FORMAT_VERSION:
        raise place.error(
            f"the table has format version {version}, newer than the {FORMAT_VERSION} that this release "
            "reads; upgrade pytest-rockskip"
        )


def _parse_words(key: str, given: object, place: TomlPosition) -> frozenset[str]:
    if not isinstance(given, list) or not all(isinstance(word, str) for word in given):
        example = "asan" if key == "tag" else "mlu"
        raise place.error(f'{key}s must be a list of strings, such as ["{example}"]')
    return frozenset((place / index).parse(KEYS[key].parse_wanted, word) for index, word in enumerate(given))


def _parse_platforms(given: object, place: TomlPosition, vocabulary: Vocabulary) -> tuple[FleetEntry, ...]:
    example = 'mi300 = "os=linux,gpu=gfx942"'
    if not isinstance(given, dict):
        raise place.error(f"platforms must be a [platforms] section with lines such as {example}")
    entries = []
    for name, text in given.items():
        here = place / name
        if name in _TOP_KEYS and not isinstance(text, str):
            raise here.error(f"{name} belongs at the top of the table, before [platforms]")
        if not isinstance(text, str) or not (keys := here.parse(parse_overrides, text)):
            raise here.error(
                f"a platform is a string of keys, such as {example}; put a name with dots in quotes"
            )
        for key, values in keys.items():
            for value in values:
                here.parse(check_declared, key, here.parse(key_named(key).parse_wanted, value), vocabulary)
        in_order = tuple((key, tuple(sorted(keys[key]))) for key in sorted(keys, key=key_order))
        entries.append(FleetEntry(name, in_order, here.line))
    return tuple(entries)


def unseen_gpu(rules: Sequence[Rule], platform: Platform, overrides: Sequence[Overrides]) -> str | None:
    """Only torch is asked for the device, so without it a machine with a GPU passes for a CPU."""
    if platform.torch is None and platform.backend == "cpu" and not any(map(names_the_device, overrides)):
        for rule in rules:
            if any(clause.key in DEVICE_KEYS for clause in _clauses(rule)):
                return (
                    f"torch is not installed, so no GPU can be detected, and {rule.place} depends on it; "
                    "install torch, or name the device, as in ROCKSKIP_PLATFORM=gpu=gfx942 or backend=cpu"
                )
    return None


def unlisted_series(rules: Sequence[Rule], platform: Platform) -> str | None:
    bundled = (clause for rule in rules if rule.bundled for clause in _clauses(rule))
    listed = sorted({series for clause in bundled if clause.key == "torch" for series in clause.values})
    series = series_of(platform.torch) if platform.torch else "of an unknown version"
    if not listed or platform.backend != "rocm" or series in listed:
        return None
    return (
        f"the bundled table has no list for torch {series}, only for {' and '.join(listed)}; "
        "just its rules for every version apply, so expect further failures"
    )


def _clauses(rule: Rule) -> Iterator[Clause]:
    return (clause for one in (rule.when, rule.unless) for clauses in one.alternatives for clause in clauses)
