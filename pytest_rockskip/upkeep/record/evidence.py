"""The results of any number of runs, joined by test and platform."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from pytest_rockskip.messages import RockskipError, counted
from pytest_rockskip.platform.keys import PACKAGE
from pytest_rockskip.platform.value import Platform, keys_of
from pytest_rockskip.platform.versions import release_of
from pytest_rockskip.runs.node_ids import NodeIds
from pytest_rockskip.runs.result import JUnitName, Outcome, Result, Run
from pytest_rockskip.runs.sources import read_results
from pytest_rockskip.secrecy import MASK
from pytest_rockskip.skips.pattern import with_masks
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.upkeep.device_errors import is_fatal

# Those that the results of the first release lack.
_LATER_KEYS = ("gpu_count", "gpu_memory", "machine")
# Under `--dist=loadgroup`, xdist appends the group to a test's id.
_GROUP = re.compile(r"@[^\]:/]*\Z")

_Key = str | JUnitName
_Slot = tuple[Platform, str, int]  # With the commit, and the rank of the parity.


@dataclass
class Trouble:
    """All that went wrong with one test on one platform."""

    errors: dict[Outcome, set[Raised]] = field(default_factory=dict)  # By each outcome that it had.
    is_flaky: bool = False  # It also passed, on a commit on which it failed.

    @property
    def all_errors(self) -> set[Raised]:
        return set().union(*self.errors.values())


@dataclass(frozen=True)
class Evidence:
    platforms: list[Platform]
    # Every test that was seen, with bit n set if it passed on platforms[n]. Numbers keep this small.
    passes: dict[str, int]
    failures: dict[str, dict[Platform, Trouble]]
    guessed_paths: set[str]  # Those that may not start at the root directory.
    # By each test that ruined a process, those that failed after it and have no failure of their own.
    victims: dict[tuple[str, Platform], set[str]]
    working: set[Platform]  # Those on which some test passed, or failed as expected.

    def passed_on(self, test: str) -> set[Platform]:
        return self._platforms_in(self.passes.get(test, 0))

    def imported_on(self, file: str) -> set[Platform]:
        return self._platforms_in(self._files.get(file, 0))

    @cached_property
    def _files(self) -> dict[str, int]:
        files: dict[str, int] = defaultdict(int)
        for test, bits in self.passes.items():
            file, separator, _ = test.partition("::")
            if separator:
                failed_on = self.failures.get(test, ())
                files[file] |= bits | sum(1 << self.platforms.index(platform) for platform in failed_on)
        return files

    def _platforms_in(self, bits: int) -> set[Platform]:
        return {platform for bit, platform in enumerate(self.platforms) if bits >> bit & 1}


def gather(
    sources: Iterable[Path], root: Path, fallback: Callable[[], Platform | None], warn: Callable[[str], None]
) -> Evidence:
    """`fallback` gives the platform of results that name none."""
    gatherer = _Gatherer(fallback)
    for path, result in read_results(sources, warn):
        gatherer.add(path, result)
    return gatherer.evidence(root, warn)


class _Gatherer:
    """Each platform, commit and parity together have a bit. Runs with no known commit count as one."""

    def __init__(self, fallback: Callable[[], Platform | None]) -> None:
        self._fallback = fallback
        self._bits: dict[_Slot, int] = {}
        self._first_runs: dict[str, str] = {}  # By commit, the earliest time at which it was tested.
        self._passes: dict[_Key, int] = {}
        self._working = 0
        self._failures: list[tuple[Result, int]] = []
        self._victims: list[tuple[_Key, _Key, int]] = []  # With the culprit first.
        self._bits_of_runs: dict[Run, int] = {}
        # By process, the first test with a fatal error, for the files that name no culprit.
        self._suspects: dict[Run, _Key] = {}

    def add(self, path: Path, result: Result) -> None:
        passes = self._passes.setdefault(result.key, 0)
        if result.outcome in (Outcome.SKIPPED, Outcome.NOT_RUN):
            return
        if result.outcome is Outcome.XFAILED and result.platform is None:
            return
        bit = self._bit_of(result.run, path)
        if result.outcome in (Outcome.PASSED, Outcome.XFAILED):
            self._working |= 1 << bit
            self._passes[result.key] = passes | (result.outcome is Outcome.PASSED) << bit
        else:
            self._add_failure(result, bit)

    def _bit_of(self, run: Run, path: Path) -> int:
        if run not in self._bits_of_runs:
            where = self._platform(run.platform, path), run.commit, run.parity_rank
            self._bits_of_runs[run] = self._bits.setdefault(where, len(self._bits))
            if run.commit and run.time:
                self._first_runs[run.commit] = min(run.time, self._first_runs.get(run.commit, run.time))
        return self._bits_of_runs[run]

    def _add_failure(self, result: Result, bit: int) -> None:
        culprit: _Key | None = result.ruined_by
        if culprit is None and result.outcome not in (Outcome.NOT_COLLECTED, Outcome.CANCELLED):
            if any(is_fatal(error.text) for error in result.errors):
                self._suspects.setdefault(result.run, result.key)
            culprit = self._suspects.get(result.run)
        if not culprit:
            self._failures.append((result, bit))
        elif culprit == result.key:
            self._failures.append((replace(result, outcome=Outcome.RUINED), bit))
        else:
            # A rule may have accepted the culprit's own failure, which is then not among the results.
            if isinstance(culprit, str):
                self._failures.append((Result(culprit, Outcome.RUINED), bit))
                self._passes.setdefault(culprit, 0)
            self._victims.append((culprit, result.key, bit))

    def _platform(self, text: str | None, path: Path) -> Platform:
        try:
            platform = Platform.parse(text) if text else self._fallback()
        except RockskipError as error:
            raise RockskipError(f"bad platform: {error}", path) from None
        if platform is None:
            cause = (
                "it does not say which platform its results are from; name it with --platform=os=...,gpu=..."
            )
            raise RockskipError(cause, path)
        return platform

    def evidence(self, root: Path, warn: Callable[[str], None]) -> Evidence:
        node_ids = NodeIds(root, (test for test in self._passes if isinstance(test, str)))
        for result, _ in self._failures:
            if result.test and result.junit_name is not None:
                node_ids.learn(result.junit_name, result.test)

        def node_id(test: _Key) -> str:
            text = test if isinstance(test, str) else node_ids.of(test)
            return _GROUP.sub("", text) if "@" in text and "::" in text else text

        seen = list(dict.fromkeys(platform for platform, *_ in self._bits))
        joined = dict(zip(seen, _joined(seen), strict=True))
        platforms = list(dict.fromkeys(joined.values()))
        slots = [(joined[platform], commit, parity) for platform, commit, parity in self._bits]

        @cache
        def slots_in(bits: int) -> set[_Slot]:
            return {slot for bit, slot in enumerate(slots) if bits >> bit & 1}

        # pytest's own names in a JUnit file still hold the secrets that a log's ids have lost.
        hidden = {with_masks(node_id(result.key)) for result, _ in self._failures}
        functions = {test.partition("[")[0] for test in hidden if MASK in test}

        def name_of(test: _Key) -> str:
            text = node_id(test)
            return with_masks(text) if functions and text.partition("[")[0] in functions else text

        passes: dict[str, int] = defaultdict(int)
        while self._passes:
            test, bits = self._passes.popitem()
            name = name_of(test)
            passes[name] |= bits
            if bits and "::" in name:
                passes[name.partition("::")[0]] |= bits

        failures, reverted = self._troubles(name_of, slots, lambda test: slots_in(passes[test]))
        if reverted:
            warn(f"no rule for {counted(len(reverted), 'failure')} that a later commit has ended")
        victims = defaultdict(set)
        for culprit, test, bit in self._victims:
            platform = slots[bit][0]
            if platform in failures.get(name_of(culprit), ()) and platform not in failures.get(
                name_of(test), ()
            ):
                victims[name_of(culprit), platform].add(name_of(test))

        @cache
        def by_platform(bits: int) -> int:
            return sum({1 << platforms.index(platform) for platform, *_ in slots_in(bits)})

        for name, bits in passes.items():
            passes[name] = by_platform(bits)
        known = {name: bits for name, bits in passes.items() if "::" in name or name in failures}
        working = {platform for platform, *_ in slots_in(self._working)}
        return Evidence(platforms, known, failures, node_ids.guessed_paths, dict(victims), working)

    def _troubles(
        self,
        name_of: Callable[[_Key], str],
        slots: list[_Slot],
        passes_of: Callable[[str], set[_Slot]],
    ) -> tuple[dict[str, dict[Platform, Trouble]], set[tuple[str, Platform]]]:
        """What went wrong, and the tests that failed only on commits before one on which they pass."""
        failures: dict[str, dict[Platform, Trouble]] = defaultdict(dict)
        reverted = set()
        stored, times = cache(Raised.stored), self._first_runs
        # Cancelled tests come last, and count only where nothing else is known.
        for result, bit in sorted(self._failures, key=lambda pair: pair[0].outcome is Outcome.CANCELLED):
            test, (platform, commit, _), least = name_of(result.key), slots[bit], result.least_parity_rank
            passed = [other for where, other, rank in passes_of(test) if where == platform and rank >= least]
            if result.outcome is Outcome.CANCELLED and (passed or platform in failures.get(test, ())):
                continue
            if (
                commit in times
                and commit not in passed
                and any(times.get(one, "") > times[commit] for one in passed)
            ):
                reverted.add((test, platform))
                continue
            trouble = failures[test].setdefault(platform, Trouble())
            trouble.errors.setdefault(result.outcome, set()).update(map(stored, result.errors))
            trouble.is_flaky |= commit in passed
        return dict(failures), {
            (test, where) for test, where in reverted if where not in failures.get(test, ())
        }


def _joined(platforms: list[Platform]) -> list[Platform]:
    """For each platform, itself, or the only one that says the same and more, as a later release does."""
    joined = []
    for platform in platforms:
        fuller = [other for other in platforms if _says_more(other, platform)]
        fullest = [one for one in fuller if not any(_says_more(other, one) for other in fuller)]
        joined.append(fullest[0] if len(fullest) == 1 else platform)
    return joined


def _says_more(one: Platform, other: Platform) -> bool:
    def may_be_unsaid(key: str) -> bool:
        if key == "rocm":  # The first release cut off a nightly's date.
            return other.machine is None and other.rocm == release_of(one.rocm or "")
        if key.startswith(PACKAGE):  # In later results, a package that is lacking is not installed.
            return other.machine is None and not other.values(key)
        # The first release named a GPU only on ROCm and CUDA.
        is_later = key in _LATER_KEYS or (key == "gpu" and other.backend not in ("rocm", "cuda"))
        return is_later and not other.values(key)

    differing = [key for key in {*keys_of(one), *keys_of(other)} if one.values(key) != other.values(key)]
    return bool(differing) and all(map(may_be_unsaid, differing))
