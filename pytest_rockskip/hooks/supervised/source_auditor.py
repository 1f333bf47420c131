"""The plugin that `audit --source` names with `-p`, which runs a suite without its source's skips."""

from __future__ import annotations

import inspect
import re
import unittest
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from pytest_rockskip.hooks import collection, private
from pytest_rockskip.hooks.collection import logged_id, path_in_root
from pytest_rockskip.hooks.skipping.loaded_rules import skips_of
from pytest_rockskip.hooks.supervised.auditor import in_usual_order
from pytest_rockskip.hooks.supervised.runner import Runner
from pytest_rockskip.hooks.supervised.skip_origins import MARKS, SkipOrigins, SourceLine
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.runs.process import Suite
from pytest_rockskip.skips.index import winning_rule
from pytest_rockskip.skips.raised import storable
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.audit.definitions import decorator_line, watching_for_work
from pytest_rockskip.upkeep.audit.observations import NEIGHBOURS
from pytest_rockskip.upkeep.audit.source import (
    DESELECTED,
    HAS_WORKED,
    PROTECTED,
    SKIPPED_BY_RULE,
    SWITCHED_OFF,
    SourceSkip,
)
from pytest_rockskip.upkeep.audit.switching import (
    SKIP_FLAG,
    SKIP_REASON,
    XFAIL_FLAG,
    is_unittest_skip,
    layers_of,
    without_skips,
)

_ORIGINS = pytest.StashKey[SkipOrigins]()
_SKIPPING = (unittest.SkipTest, pytest.skip.Exception)
# As PyTorch's `largeTensorTest` says it. Such a test could take the whole machine down.
_TOO_LARGE = re.compile(r"(?i)(?:insufficient|not enough) (?:\S+ ){0,3}memory")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, Any, None]:
    origins = early_config.stash[_ORIGINS] = SkipOrigins()
    origins.start()
    early_config.add_cleanup(origins.stop)
    yield


def is_auditing_source(config: pytest.Config) -> bool:
    return _ORIGINS in config.stash


def install_source_auditor(config: pytest.Config, runner: Runner) -> None:
    """Call it in the process that runs the tests."""
    collection.install(config)
    config.pluginmanager.register(_SourceAuditor(config, runner), "rockskip-source-auditor")


class _SourceAuditor:
    def __init__(self, config: pytest.Config, runner: Runner) -> None:
        self._config, self._runner, self._origins = config, runner, config.stash[_ORIGINS]
        self._is_first_round = runner.briefing.batch.tests is None
        self._class_skips: dict[type, list[SourceSkip]] = {}
        self._places: dict[SourceLine, str] = {}
        self._left_out: dict[str, Any] = {}
        self._is_switched = False  # Whether the running test has had a skip switched off.
        runner.describe = self._describe
        runner.sets_shared_failures_aside = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        """Clear unittest's flags on a class now, since pytest arranges no `setUpClass` for a skipped one."""
        if not isinstance(collector, pytest.Class) or not issubclass(collector.obj, unittest.TestCase):
            return
        for cls in (cls for cls in collector.obj.__mro__ if cls not in self._class_skips):
            skips = self._class_skips[cls] = []
            if vars(cls).get(SKIP_FLAG):
                found = self._origins.of_class(cls) or [(None, str(getattr(cls, SKIP_REASON, "")))]
                skips += (self._skip(line or _decorating(cls, why), "skip", why) for line, why in found)
                setattr(cls, SKIP_FLAG, False)
            if vars(cls).get(XFAIL_FLAG):
                skips.append(self._skip(_decorating(cls, "expectedFailure"), "xfail", ""))
                setattr(cls, XFAIL_FLAG, False)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, Any, None]:
        yield
        self._origins.stop()
        if not self._is_first_round or (collected := collection.collection_of(self._config)) is None:
            return
        rules = {item: self._rules_for(item) for item in items}
        protected = {item for item in items if not all(rule.audit for rule in rules[item])}
        # A rule's skip is ignored only to try one of the source.
        is_skipped = {item: getattr(winning_rule(rules[item]), "action", "") == "skip" for item in items}
        needless = {item for item in items if is_skipped[item] and not any(self._possible_skips(item))}
        self._config.hook.pytest_deselected(items=[*(protected | needless)])
        items[:] = [item for item in items if item not in protected and item not in needless]
        left_out = set(collected.items).difference(items)
        counts = Counter(
            key for item in left_out for key in {skip[:2] for skip in self._possible_skips(item)}
        )
        shown = [(item, skip) for item in collected.items if item in protected for skip in self._skips(item)]
        counts.subtract(skip[:2] for _, skip in shown)
        self._left_out = {
            DESELECTED: [[*key, count] for key, count in counts.items() if count > 0],
            PROTECTED: [[logged_id(item), list(skip)] for item, skip in shown],
            SKIPPED_BY_RULE: [logged_id(item) for item in items if is_skipped[item]],
            NEIGHBOURS: list(map(logged_id, in_usual_order(self._config, items))),
        }

    def _rules_for(self, item: pytest.Item) -> list[Rule]:
        try:
            return skips_of(self._config).rules_for(item)
        except RockskipError:
            return []  # An ordinary run reports a bad marker.

    def _describe(self, suite: Suite) -> Suite | None:
        if self._is_first_round and not self._left_out:
            return None  # Collection was cut short.
        return replace(suite, audit=self._left_out)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        self._is_switched = False
        for skip in self._skips(item):
            self._switch_off(item, skip)
        if marks := {id(mark) for mark, _ in self._marks(item)}:
            private.hide_markers(item, lambda mark: id(mark) in marks)
        yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        layers = _layers(item)
        with ExitStack() as stack:

            def watch() -> None:
                tell = partial(self._runner.note, {"test": logged_id(item), HAS_WORKED: True})
                if code := getattr(layers[-1], "__code__", None) if layers else None:
                    stack.enter_context(watching_for_work(code, tell))
                else:
                    tell()  # A doctest, or another plugin's kind of test.

            def bypass(wrapper: Callable[..., Any], skip: BaseException) -> bool:
                if (line := self._origins.of(wrapper)) is None or _TOO_LARGE.search(str(skip)):
                    return False
                if self._is_first_round and not self._is_switched:
                    watch()
                self._switch_off(item, self._skip(line, "skip", str(skip)))
                return True

            if self._is_first_round and self._is_switched:
                watch()
            if isinstance(item, pytest.Function):
                item.obj = without_skips(item.obj, _SKIPPING, bypass)
                # pytest lets unittest find an asynchronous method by its name.
                if isinstance(case := getattr(item.obj, "__self__", None), unittest.IsolatedAsyncioTestCase):
                    setattr(case, item.name, item.obj)
            yield

    def _switch_off(self, item: pytest.Item, skip: SourceSkip) -> None:
        """Tell the command of the skip at once, as the test may well crash."""
        self._is_switched = True
        if self._is_first_round:
            self._runner.note({"test": logged_id(item), SWITCHED_OFF: list(skip)})

    def _marks(self, item: pytest.Item) -> Iterator[tuple[pytest.Mark, SourceSkip]]:
        for mark in (mark for mark in item.iter_markers() if mark.name in MARKS):
            line, reason = self._origins.of(mark), private.reason_if_in_force(item, mark)
            if line and reason is not None:
                yield mark, self._skip(line, mark.name.removesuffix("if"), reason)

    def _skips(self, item: pytest.Item) -> Iterator[SourceSkip]:
        """The skips that are known before the test runs."""
        yield from (skip for _, skip in self._marks(item))
        for cls in getattr(getattr(item, "cls", None), "__mro__", ()):
            yield from self._class_skips.get(cls, ())
        if not (layers := _layers(item)):
            return
        outermost, body = layers[0], layers[-1]
        skipping = [layer for layer in layers if is_unittest_skip(layer)]
        # pytest heeds unittest's flags only in a TestCase.
        has_flags = isinstance(item, pytest.Function) and issubclass(item.cls or object, unittest.TestCase)
        for layer in skipping or ([outermost] if has_flags and getattr(outermost, SKIP_FLAG, False) else []):
            reason = str(getattr(layer, SKIP_REASON, ""))
            line = self._origins.of(layer) if skipping else None
            yield self._skip(line or _decorating(body, reason), "skip", reason)
        if has_flags and getattr(outermost, XFAIL_FLAG, False):
            line = self._origins.of_expected_failure(outermost) or _decorating(body, "expectedFailure")
            yield self._skip(line, "xfail", "")

    def _possible_skips(self, item: pytest.Item) -> Iterator[SourceSkip]:
        yield from self._skips(item)
        lines = filter(None, map(self._origins.of, _layers(item)))
        yield from (self._skip(line, "skip", "") for line in lines)

    def _skip(self, line: SourceLine, action: str, reason: str) -> SourceSkip:
        if line not in self._places:
            file = path_in_root(self._config, Path(line.file)).rpartition("-packages/")[2]
            self._places[line] = storable(f"{file}:{line.line}")
        return SourceSkip(self._places[line], action, reason and storable(reason))


def _layers(item: pytest.Item) -> list[Callable[..., Any]]:
    return list(layers_of(item.obj)) if isinstance(item, pytest.Function) else []


def _decorating(definition: Any, words: str) -> SourceLine:
    """The likeliest line of a decorator that has set a flag and left no other trace."""
    with suppress(OSError, TypeError):
        file, (_, first_line) = inspect.getsourcefile(definition) or "", inspect.getsourcelines(definition)
        return SourceLine(file, decorator_line(file, first_line, words))
    return SourceLine(getattr(inspect.getmodule(definition), "__file__", None) or "unknown", 1)
