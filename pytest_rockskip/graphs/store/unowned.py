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

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.parts import compiles_nothing
from pytest_rockskip.graphs.snapshot import DEVICE_KINDS, Origin, Snapshot
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.file_names import Check, Variant, spellings_of_test
from pytest_rockskip.graphs.store.source_scan import SourceScan, scan_source
from pytest_rockskip.graphs.store.variants import Files, recorded_by
from pytest_rockskip.messages import RockskipError

Paths = Mapping[Variant, Path]


@dataclass(frozen=True)
class CollectedTest:
    names: tuple[str, ...]  # the classes, then the function with its parameters
    has_fixture: bool
    parameters: tuple[str, ...]  # the names of the arguments that are parametrized
    passed: bool = False  # with no skip or xfail in any part


@dataclass(frozen=True)
class CompleteRun:
    """What a complete green run has shown. Test files go by their snapshot folder."""

    whole: Mapping[str, bool]  # each file that was collected, and whether nothing in it was left out
    tests: Mapping[str, Collection[CollectedTest]]
    used: Collection[Check]
    idle: Collection[Check]  # of captured tests that compiled nothing
    platforms: Collection[Origin]


def unused_files(
    root: Path, snapshots: Path, checks: Mapping[Check, Paths], run: CompleteRun
) -> Iterator[tuple[Path, str | None]]:
    """Each file that seems unowned, with the reason to keep it if there is one."""
    used = defaultdict(list)
    for check in run.used:
        used[check.folder].append(check.stem)
    by_folder: dict[str, dict[str, Paths]] = defaultdict(dict)
    for check, paths in checks.items():
        if check not in run.used:
            by_folder[check.folder][check.stem] = paths
        elif check in run.idle and all(
            one and compiles_nothing(one) for one in folder.read_files(paths).values()
        ):
            yield from ((path, _foreign(path)) for path in paths.values())  # No file says the same.

    for name, stems in by_folder.items():
        test_file = folder.source_of(root, name)
        source = scan_source(test_file) if run.whole.get(name) else None
        owners = source and _Owners(name, source, run.tests.get(name, ()), used[name], run.platforms)
        for stem, paths in stems.items():
            if owners:
                finding = owners.judge(stem, folder.read_files(paths))
            elif test_file.exists() or test_file.is_symlink():
                finding = _Finding((), f"{folder.shown(test_file, root)} was not collected whole")
            elif not folder.is_inside(snapshots, root):
                finding = _Finding((), "it lies outside the root directory, so it may be another project's")
            else:
                finding = _Finding(paths)
            for file, path in paths.items():
                if file in finding.unowned:
                    yield path, _foreign(path)
                elif finding.doubt:
                    yield path, finding.doubt


def _recorded_on(platforms: Collection[Origin], file: Variant, snapshot: Snapshot | None) -> bool:
    if snapshot is None or snapshot.origin is None:
        return False
    recorder = snapshot.origin.os, recorded_by(file, snapshot)
    return any(recorder == (platform.os, Variant.of(platform)) for platform in platforms)


def _foreign(path: Path) -> str | None:
    if path.is_symlink() or not path.is_file():
        return "it is not a plain file"
    try:
        formats.read(path)
    except RockskipError as error:
        return error.cause
    return None


@dataclass(frozen=True)
class _Finding:
    unowned: Collection[Variant] = ()
    doubt: str | None = None  # why the others stay although this run did not use them


@dataclass(frozen=True)
class _Owners:
    """A test file that was collected whole."""

    folder: str
    source: SourceScan
    tests: Collection[CollectedTest]
    used: Collection[str]  # the stems that this run checked
    platforms: Collection[Origin]

    def judge(self, stem: str, files: Files) -> _Finding:
        here = [file for file in files if _recorded_on(self.platforms, file, files[file])]
        if stem.lower() in self._used:
            return _Finding()
        test_stem = self._test_stem(stem)
        if test_stem is None:
            doubt = self._doubt_about_test(stem, bool(here), {file.kind for file in files})
            return _Finding((), doubt) if doubt else _Finding(list(files))

        test, name = self._tests[test_stem], stem[len(test_stem) + 1 :]
        # Only a run that captures the test can tell whether it needs what `--rockskip-capture` recorded.
        if not test.passed or any(snapshot and snapshot.whole_test for snapshot in files.values()):
            return _Finding()
        function = _bare(test.names[-1])
        spelled_out = self.source.check_names(function)
        if name in (self.source.strings_seen_by(function) if spelled_out is None else spelled_out):
            return _Finding((), "its test did not make this check here, but still holds it")
        if spelled_out is None and test.has_fixture and test not in self._checked:
            return _Finding((), "its test made no check here, but still takes graph_snapshot")
        return _Finding(here, "its test lives on, and another platform recorded it")

    def _doubt_about_test(self, stem: str, recorded_here: bool, kinds: Collection[str]) -> str | None:
        """Why a test that was not collected may live all the same."""
        words = self._classes_and_function(stem)
        # A digest may stand for a name that was cut short.
        cut = tuple(word for word in words if f"{word}~" in stem)
        uncollected = sorted(self.source.defined - self._collected)
        if dormant := [name for name in uncollected if name in words or name.startswith(cut)]:
            return f"{dormant[0]} is still defined, but was not collected here"
        if siblings := self._parametrizations.get(_bare(stem).lower()):
            return self._doubt_about_parameter(stem, siblings, recorded_here)
        if not recorded_here and (cut or any(self._may_be_generated(word, kinds) for word in words)):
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
        """The words of a stem up to the test function. The check's name after it could be any word."""
        words = re.findall(r"\w+", _bare(stem).partition("~")[0])
        functions = (at for at, word in enumerate(words, 1) if word == "test" or word.startswith("test_"))
        return words[: next(functions, None)]

    def _may_be_generated(self, name: str, kinds: Collection[str]) -> bool:
        if self.source.makes_up_names:
            return True
        if name[:1].isupper():
            return name in self._collected and name not in self.source.plain_classes
        # PyTorch generates `test_add_cuda` from `test_add`, which is then not collected itself.
        templates = self.source.defined - self._collected
        names_a_device = not set(name.split("_")).isdisjoint([*DEVICE_KINDS, "npu", "hpu", "mtia", *kinds])
        return names_a_device or any(name.startswith(f"{template}_") for template in templates)

    def _test_stem(self, stem: str) -> str | None:
        prefix = stem.lower()
        while prefix and prefix not in self._tests:
            prefix = prefix.rpartition(".")[0]
        return prefix or None

    @cached_property
    def _tests(self) -> dict[str, CollectedTest]:
        return {
            stem.lower(): test for test in self.tests for stem in spellings_of_test(self.folder, test.names)
        }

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
    def _checked(self) -> set[CollectedTest]:
        return {self._tests[stem] for stem in map(self._test_stem, self.used) if stem}

    @cached_property
    def _collected(self) -> set[str]:
        return {_bare(name) for test in self.tests for name in test.names}


def _bare(name: str) -> str:
    return name.partition("[")[0]
