"""The results of any number of runs, joined by test and platform."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.keys import PACKAGE
from pytest_rockskip.platform.value import Platform, keys_of
from pytest_rockskip.platform.versions import release_of
from pytest_rockskip.runs.node_ids import NodeIds
from pytest_rockskip.runs.result import JUnitName, Outcome, Result, Run
from pytest_rockskip.runs.sources import read_results
from pytest_rockskip.upkeep.device_errors import is_fatal

# Those that the results of the first release lack.
_LATER_KEYS = ("gpu_count", "gpu_memory", "machine")
# Under `--dist=loadgroup`, xdist appends the group to a test's id.
_GROUP = re.compile(r"@[^\]:/]*\Z")


@dataclass
class Failure:
    """All that went wrong with one test on one platform."""

    outcomes: set[Outcome] = field(default_factory=set)
    errors: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Evidence:
    platforms: list[Platform]
    # Every test that was seen, with bit n set if it passed on platforms[n]. Numbers keep this small.
    passes: dict[str, int]
    failures: dict[str, dict[Platform, Failure]]
    guessed_paths: set[str]  # Those that may not start at the root directory.
    # By each test that ruined a process, those that failed after it and have no failure of their own.
    victims: dict[tuple[str, Platform], set[str]]
    cancelled: list[str]  # The tests that were running when SIGTERM ended their job.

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
    gatherer = _Gatherer(fallback, warn)
    for path, result in read_results(sources, warn):
        gatherer.add(result, path)
    return gatherer.evidence(root)


class _Gatherer:
    def __init__(self, fallback: Callable[[], Platform | None], warn: Callable[[str], None]) -> None:
        self._fallback, self._warn = fallback, warn
        self._platforms: dict[Platform, int] = {}
        self._passes: dict[str | JUnitName, int] = {}
        self._failures: list[tuple[Result, int]] = []
        self._victims: list[tuple[str | JUnitName, str | JUnitName, int]] = []  # With the culprit first.
        self._cancelled: list[str] = []
        self._bits: dict[str | None, int] = {}
        # By process and platform, the first test with a fatal error, if the file names none.
        self._suspects: defaultdict[Run, dict[int, str | JUnitName]] = defaultdict(dict)

    def add(self, result: Result, path: Path) -> None:
        passes = self._passes.setdefault(result.key, 0)
        if result.outcome is Outcome.CANCELLED:
            self._cancelled.append(result.test)
        if not result.failed and result.outcome is not Outcome.PASSED:
            return
        if result.platform not in self._bits:
            platform = self._platform(result.platform, path)
            self._bits[result.platform] = self._platforms.setdefault(platform, len(self._platforms))
        if result.outcome is Outcome.PASSED:
            self._passes[result.key] = passes | 1 << self._bits[result.platform]
        else:
            self._add_failure(result, self._bits[result.platform], self._suspects[result.run])

    def _add_failure(self, result: Result, bit: int, suspects: dict[int, str | JUnitName]) -> None:
        """`suspects` holds, by platform, the first test with a fatal error, if the file names none."""
        is_test = result.outcome is not Outcome.NOT_COLLECTED
        if result.ruined_by is None and is_test and any(is_fatal(error.text) for error in result.errors):
            suspects.setdefault(bit, result.key)
        culprit = suspects.get(bit) if result.ruined_by is None and is_test else result.ruined_by
        if not culprit:
            self._failures.append((result, bit))
        elif culprit == result.key:
            self._failures.append((replace(result, outcome=Outcome.RUINED), bit))
        else:
            # A rule may have accepted the culprit's own failure, which is then not among the results.
            test, name = (culprit, None) if isinstance(culprit, str) else ("", culprit)
            self._failures.append((Result(test, Outcome.RUINED, run=result.run, junit_name=name), bit))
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

    def evidence(self, root: Path) -> Evidence:
        node_ids = NodeIds(root, (test for test in self._passes if isinstance(test, str)))
        for result, _ in self._failures:
            if result.test and result.junit_name is not None:
                node_ids.learn(result.junit_name, result.test)

        def node_id(test: str | JUnitName) -> str:
            text = test if isinstance(test, str) else node_ids.of(test)
            return _GROUP.sub("", text) if "@" in text and "::" in text else text

        named = _joined(list(self._platforms))
        platforms = list(dict.fromkeys(named))

        @cache
        def joined_bits(bits: int) -> int:
            return sum({1 << platforms.index(one) for bit, one in enumerate(named) if bits >> bit & 1})

        passes: dict[str, int] = defaultdict(int)
        while self._passes:
            test, bits = self._passes.popitem()
            passes[node_id(test)] |= joined_bits(bits)
        failures: dict[str, dict[Platform, Failure]] = defaultdict(dict)
        for result, bit in self._failures:
            failure = failures[node_id(result.key)].setdefault(named[bit], Failure())
            failure.outcomes.add(result.outcome)
            failure.errors.update(error.text for error in result.errors)
        victims = defaultdict(set)
        for culprit, test, bit in self._victims:
            if (platform := named[bit]) not in failures.get(node_id(test), ()):
                victims[node_id(culprit), platform].add(node_id(test))
        return Evidence(
            platforms, dict(passes), dict(failures), node_ids.guessed_paths, dict(victims), self._cancelled
        )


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
