"""The results of any number of runs, joined by test and platform."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.upkeep.record import log
from pytest_rockskip.upkeep.record.junit import read_junit
from pytest_rockskip.upkeep.record.names import NodeIds
from pytest_rockskip.upkeep.record.result import JUnitName, Outcome, Result
from pytest_rockskip.upkeep.record.streams import OtherFormatError, open_text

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
    for source in sources:
        if not source.is_dir():
            gatherer.read(source)
            continue
        read = 0
        for path in _result_files(source):
            try:
                gatherer.read(path)
                read += 1
            except OtherFormatError as error:
                warn(f"{error}; passed over")
        if not read:
            raise RockskipError(f"the folder holds no JUnit files (*.xml) or logs (*{log.SUFFIX})", source)
    return gatherer.evidence(root)


def _result_files(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise RockskipError(f"cannot read it: {error.strerror}", error.filename)

    paths = (Path(parent, name) for parent, _, names in os.walk(folder, onerror=refuse) for name in names)
    return sorted(path for path in paths if path.suffix.lower() in (".xml", log.SUFFIX))


class _Gatherer:
    def __init__(self, fallback: Callable[[], Platform | None], warn: Callable[[str], None]) -> None:
        self._fallback, self._warn = fallback, warn
        self._platforms: dict[Platform, int] = {}
        self._passes: dict[str | JUnitName, int] = {}
        self._failures: list[tuple[Result, int]] = []

    def read(self, path: Path) -> None:
        bits: dict[str | None, int] = {}

        def add(result: Result) -> None:
            passes = self._passes.setdefault(result.test, 0)
            if result.outcome is Outcome.SKIPPED:
                return
            if result.platform not in bits:
                platform = self._platform(result.platform, path)
                bits[result.platform] = self._platforms.setdefault(platform, len(self._platforms))
            if result.outcome is Outcome.PASSED:
                self._passes[result.test] = passes | 1 << bits[result.platform]
            else:
                self._failures.append((result, bits[result.platform]))

        with open_text(path) as text:
            first = text.read(4096).lstrip()[:1]
            text.seek(0)
            if first == "<":
                read_junit(text, path, add)
            elif first == "{":
                log.read_log(text, path, add, self._warn)
            else:
                raise OtherFormatError("neither JUnit XML nor a log" if first else "the file is empty", path)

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
            if isinstance(result.test, str) and result.junit_name is not None:
                node_ids.learn(result.junit_name, result.test)

        def node_id(test: str | JUnitName) -> str:
            text = test if isinstance(test, str) else node_ids.of(test)
            return _GROUP.sub("", text) if "@" in text and "::" in text else text

        platforms = list(self._platforms)
        passes: dict[str, int] = defaultdict(int)
        while self._passes:
            test, bits = self._passes.popitem()
            passes[node_id(test)] |= bits
        failures: dict[str, dict[Platform, Failure]] = defaultdict(dict)
        for result, bit in self._failures:
            failure = failures[node_id(result.test)].setdefault(platforms[bit], Failure())
            failure.outcomes.add(result.outcome)
            failure.errors.update(result.errors)
        return Evidence(platforms, dict(passes), dict(failures), node_ids.guessed_paths)
