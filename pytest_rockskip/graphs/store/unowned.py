"""Which snapshot files no test owns.

A run shows only what this platform collects and checks. A test, a parameter or a named check may
exist elsewhere only, so its absence counts as proof only where the source or the file backs it up.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs import snapshot_file
from pytest_rockskip.graphs.snapshot import DEVICE_KINDS, Origin
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.names import Check, Variant, stem_of
from pytest_rockskip.graphs.store.source_scan import Source, read_source
from pytest_rockskip.graphs.store.variants import recorded_by
from pytest_rockskip.hooks.snapshots.settings import Settings

Paths = Mapping[Variant, Path]


@dataclass(frozen=True)
class Evidence:
    """What a complete green run has shown. Test files go by their snapshot folder."""

    whole: Mapping[str, bool]  # each file that was collected, and whether nothing in it was left out
    tests: Mapping[str, Collection[CollectedTest]]
    used: Collection[Check]
    platforms: Collection[Origin]


def unused_files(
    settings: Settings, checks: Mapping[Check, Paths], evidence: Evidence
) -> Iterator[tuple[Path, str | None]]:
    """Each file that seems unowned, with the reason to keep it if there is one."""
    used = defaultdict(list)
    for check in evidence.used:
        used[check.folder].append(check.stem)
    by_folder: dict[str, dict[str, Paths]] = defaultdict(dict)
    for check, paths in checks.items():
        if check not in evidence.used:
            by_folder[check.folder][check.stem] = paths

    for name, stems in by_folder.items():
        test_file = folder.source_of(settings.root, name)
        source = read_source(test_file) if evidence.whole.get(name) else None
        owners = source and Owners(source, evidence.tests.get(name, ()), used[name])
        for stem, paths in stems.items():
            if owners:
                here = {file: _recorded_on(evidence.platforms, file, path) for file, path in paths.items()}
                verdict = owners.judge(stem, here)
            elif test_file.exists() or test_file.is_symlink():
                verdict = Verdict((), f"{folder.shown(test_file, settings.root)} was not collected whole")
            elif not folder.is_inside(settings.folder, settings.root):
                verdict = Verdict((), "it lies outside the root directory, so it may be another project's")
            else:
                verdict = Verdict(paths)
            for file, path in paths.items():
                if file in verdict.unowned:
                    yield path, _foreign(path)
                elif verdict.doubt:
                    yield path, verdict.doubt


def _recorded_on(platforms: Collection[Origin], file: Variant, path: Path) -> bool:
    snapshot = folder.read_files({file: path})[file]
    if snapshot is None or snapshot.origin is None:
        return False
    recorder = snapshot.origin.os, recorded_by(file, snapshot)
    return any(recorder == (platform.os, Variant.of(platform)) for platform in platforms)


def _foreign(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return "it is not a plain file"
    try:
        snapshot_file.read(path)
    except RockskipError as error:
        return error.cause
    return None


@dataclass(frozen=True)
class CollectedTest:
    names: tuple[str, ...]  # the classes, then the function with its parameters
    passed: bool  # with no skip or xfail in any part
    has_fixture: bool
    parameters: tuple[str, ...]  # the names of the arguments that are parametrized


@dataclass(frozen=True)
class Verdict:
    unowned: Collection[Variant] = ()
    doubt: str | None = None  # why the others stay although this run did not use them


@dataclass(frozen=True)
class Owners:
    """A test file that was collected whole."""

    source: Source
    tests: Collection[CollectedTest]
    used: Collection[str]  # the stems that this run checked

    def judge(self, stem: str, recorded_here: Mapping[Variant, bool]) -> Verdict:
        """`recorded_here` says of each of the stem's files whether this very platform wrote it."""
        here = [file for file in recorded_here if recorded_here[file]]
        if stem.lower() in self._used:
            return Verdict()
        test_stem = self._test_stem(stem)
        if test_stem is None:
            doubt = self._doubt_about_test(stem, bool(here))
            return Verdict((), doubt) if doubt else Verdict(list(recorded_here))

        test, name = self._tests[test_stem], stem[len(test_stem) + 1 :]
        if not test.passed:
            return Verdict()
        function = _bare(test.names[-1])
        spelled_out = self.source.check_names(function)
        if name in (self.source.strings_seen_by(function) if spelled_out is None else spelled_out):
            return Verdict((), "its test did not make this check here, but still holds it")
        if spelled_out is None and test.has_fixture and test_stem not in self._checked:
            return Verdict((), "its test made no check here, but still takes graph_snapshot")
        return Verdict(here, "its test lives on, and another platform recorded it")

    def _doubt_about_test(self, stem: str, recorded_here: bool) -> str | None:
        """Why a test that was not collected may live all the same."""
        words = self._classes_and_function(stem)
        if dormant := [word for word in words if word in self.source.defined and word not in self._collected]:
            return f"{dormant[0]} is still defined, but was not collected here"
        if siblings := self._parametrizations.get(_bare(stem).lower()):
            return self._doubt_about_parameter(stem, siblings, recorded_here)
        # A digest may stand for a name that was cut short.
        unclear = any(f"{word}~" in stem for word in words)
        if not recorded_here and (unclear or any(map(self._may_be_generated, words))):
            return "its test may be generated on the platform that recorded it"
        return None

    def _doubt_about_parameter(self, stem: str, siblings: list[str], recorded_here: bool) -> str | None:
        # Which is also how pytest reports an empty list of parameters.
        if not any(self._tests[sibling].passed for sibling in siblings):
            return "its test was skipped"
        test = self._tests[siblings[0]]
        function = _bare(test.names[-1])
        if self.source.has_literal_parameters(function, test.parameters):
            return None
        for string in sorted(self.source.parameter_strings(function, test.parameters)):
            text = string.partition("~")[0]
            in_id = re.compile(rf"[\[-]{re.escape(text)}[\]-]", re.IGNORECASE).search
            if in_id(stem) and not any(map(in_id, siblings)):
                return f"its parameter {text!r} still stands in the test file, but was not collected here"
        return None if recorded_here else "its test may have this parameter on the platform that recorded it"

    def _classes_and_function(self, stem: str) -> list[str]:
        """What follows the function is the check's name, which may be any word of the source by chance."""
        words = re.findall(r"\w+", _bare(stem).partition("~")[0])
        functions = (at for at, word in enumerate(words, 1) if word == "test" or word.startswith("test_"))
        return words[: next(functions, None)]

    def _may_be_generated(self, name: str) -> bool:
        if self.source.makes_up_names:
            return True
        if name[:1].isupper():
            return name in self._collected and name not in self.source.plain_classes
        # PyTorch generates `test_add_cuda` from `test_add`, which is then not collected itself.
        templates = self.source.defined - self._collected
        names_a_device = not set(name.split("_")).isdisjoint(DEVICE_KINDS)
        return names_a_device or any(name.startswith(f"{template}_") for template in templates)

    def _test_stem(self, stem: str) -> str | None:
        prefix = stem.lower()
        while prefix and prefix not in self._tests:
            prefix = prefix.rpartition(".")[0]
        return prefix or None

    @cached_property
    def _tests(self) -> dict[str, CollectedTest]:
        return {stem_of(test.names).lower(): test for test in self.tests}

    @cached_property
    def _parametrizations(self) -> dict[str, list[str]]:
        stems: dict[str, list[str]] = {}
        for stem in self._tests:
            stems.setdefault(_bare(stem), []).append(stem)
        return stems

    @cached_property
    def _used(self) -> set[str]:
        return {stem.lower() for stem in self.used}

    @cached_property
    def _checked(self) -> set[str | None]:
        return set(map(self._test_stem, self.used))

    @cached_property
    def _collected(self) -> set[str]:
        return {_bare(name) for test in self.tests for name in test.names}


def _bare(name: str) -> str:
    return name.partition("[")[0]
