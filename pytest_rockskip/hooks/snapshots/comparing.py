"""Ties a check to its test: finds its names and files, and acts on what `graphs.check` decides."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import pytest

from pytest_rockskip.graphs.budget import eager_runs
from pytest_rockskip.graphs.budget.functions import with_runs
from pytest_rockskip.graphs.check import (
    Captured,
    Rendering,
    SnapshotCheck,
    StoredFile,
    events_of,
    explain,
    functions_to_watch,
    judge,
    read_stored,
    render_for,
    versions_to_capture,
)
from pytest_rockskip.graphs.parts import TorchSettings, Versions, torch_settings
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import BUDGETS, Event, Graph, Snapshot
from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.graphs.store.file_names import Variant, stem_of
from pytest_rockskip.graphs.store.folder import Located
from pytest_rockskip.graphs.store.results import Cause, CheckResult
from pytest_rockskip.hooks.collection import node_id_of
from pytest_rockskip.hooks.private import Failed, is_marked_xfail
from pytest_rockskip.hooks.skipping.actions import expects_failure
from pytest_rockskip.hooks.snapshots import delivery, dumps, syrupy_extension
from pytest_rockskip.hooks.snapshots.settings import (
    folder_for,
    machine_origin,
    names_of,
    refuse_shared_folder,
    settings_of,
    snapshots_of,
    target_of,
    update_command,
)
from pytest_rockskip.messages import RockskipError

_TESTS_BY_FILE = pytest.StashKey[dict[Path, list[pytest.Item]]]()
_TESTS_BY_STEM = pytest.StashKey[dict[Path, dict[str, list[pytest.Item]]]]()


class SnapshotError(AssertionError, Failed):
    """An assertion to the test, and to pytest a `fail` that wants no traceback."""

    # As pytest's own outcomes do: a module path would crowd the message out of the short summary.
    __module__ = "builtins"

    def __init__(self, message: str) -> None:
        Failed.__init__(self, message, pytrace=False)


class CheckOfTest:
    """Call `watch_functions`, capture with `torch_settings()`, then `render` and `compare`."""

    def __init__(
        self,
        item: pytest.Item,
        name: str | None,
        stages: Sequence[str],
        detail: str,
        *,
        backend: object = None,
        whole_test: bool = False,
        names_taken: set[str | None] | None = None,
    ) -> None:
        self._item, self._name, self.stages, self.detail = item, name, stages, detail
        self._backend, self._whole_test = backend, whole_test
        self._names_taken = set() if names_taken is None else names_taken
        self._versions: Versions | None = None
        self._watched: set[str] = set()
        self._file: StoredFile
        self._rendering: Rendering

    def has_file(self) -> bool:
        try:
            return bool(self._located.paths)
        except RockskipError:
            return False

    def watch_functions(self) -> None:
        """From now on, note whether a function that the budget names runs eagerly."""
        if self.detail in BUDGETS and self.has_file():
            self._watched = self._watched or functions_to_watch(self._located)
            eager_runs.forget_runs(self._watched)

    def eager_runs(self) -> set[tuple[str, Place]]:
        return eager_runs.have_run(self._watched)

    def torch_settings(self) -> TorchSettings:
        self._versions = {}
        # Whatever is wrong is reported when the check compares, if it comes to that.
        with contextlib.suppress(RockskipError):
            config = self._item.config
            self._versions = versions_to_capture(self._check, self._located, lambda: machine_origin(config))
        return torch_settings(self.stages, self._backend, self._versions)

    def render(
        self,
        program: Program,
        capture_again: Callable[[TorchSettings], Program] | None = None,
        earlier_runs: Iterable[tuple[str, Place]] = (),
    ) -> tuple[Snapshot, list[Graph]]:
        """In the spelling of the file that the program's platform reads."""
        __tracebackhide__ = True
        if self._watched:
            program = with_runs(program, self._watched, self.eager_runs().union(earlier_runs))
        assert program.origin, "a captured program knows its platform"
        with self._reporting_errors():
            settings = self._check.settings
            refuse_shared_folder(self._item.config, settings)
            self._file = read_stored(settings.folder, self._located, Variant.of(program.origin))
        self._rendering = render_for(
            self._check, self._file, Captured(program, self._versions, capture_again)
        )
        return self._rendering.snapshot, self._rendering.graphs

    def breaks_and_recompiles(self) -> tuple[tuple[Event, ...], tuple[Event, ...]]:
        """Those of the program that was rendered."""
        events = self._rendering.captured.program.events
        return events_of(events, "break"), events_of(events, "recompile")

    def compare(self) -> None:
        """Raise unless what was rendered matches or is recorded."""
        __tracebackhide__ = True
        item, may_fail = self._item, _may_fail(self._item)
        with self._reporting_errors():
            self._claim_name()
            result = self._named(judge(self._check, self._file, self._rendering, may_fail=may_fail))
        self._deliver(result, may_fail)
        failure = None
        if result.status in ("failed", "warned"):
            here, whole = item.config.invocation_params.dir, item.config.getoption("verbose", 0) > 1
            message = explain(self._file, self._rendering, result, here=here, whole=whole, may_fail=may_fail)
            if result.status == "warned":
                _warn(item, message)
            else:
                failure = message
        where_dumped = dumps.settle(item, self._name, failure)
        if failure is None:
            return
        error = SnapshotError(failure + where_dumped)
        if (
            self._whole_test
            or may_fail
            or not (self._check.settings.received or item.config.option.rockskip_report)
        ):
            raise error from None
        # The test's later checks must be received or shown too: one command accepts them all.
        delivery.postpone(item, error)

    def report_failure(self, cause: Cause, message: str) -> None:
        """Tell the report why the check never came to a comparison."""
        delivery.send(
            self._item, self._named(CheckResult("", None, None, None, "failed", cause, message=message))
        )

    @cached_property
    def _check(self) -> SnapshotCheck:
        settings = settings_of(self._item.config)
        return SnapshotCheck(self.stages, self.detail, settings, self._backend, self._whole_test)

    @cached_property
    def _located(self) -> Located:
        item, root = self._item, self._check.settings.root
        folder = folder_for(item.path, root)
        if folder is None:
            cause = f"lies outside the root directory {root}, so its snapshots have no place"
            raise RockskipError(f"{cause}; pass --rootdir=DIR", item.path)
        return snapshots_of(item.config).locate(folder, names_of(item), self._name)

    @contextlib.contextmanager
    def _reporting_errors(self) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            yield
        except RockskipError as error:
            self.report_failure("error", str(error))
            raise SnapshotError(str(error)) from None

    def _named(self, result: CheckResult) -> CheckResult:
        target = target_of(self._item)
        command = update_command(self._item.config, [target]) if result.check and result.cause else ""
        return replace(result, nodeid=node_id_of(self._item), name=self._name, target=target, command=command)

    def _deliver(self, result: CheckResult, may_fail: bool) -> None:
        item, status = self._item, result.status
        if status not in ("unrecorded", "warned"):
            syrupy_extension.count(
                item,
                self._file.path,
                exists=self._file.variant is not None,
                matches=status not in ("failed", "updated"),
                recorded=status == "updated",
            )
        if self._whole_test and status != "failed":
            delivery.send_if_test_passes(item, result)
        elif status == "passed" or not may_fail:
            delivery.send(item, result)

    def _claim_name(self) -> None:
        if self._name in self._names_taken:
            which = "without a name" if self._name is None else f"named {self._name!r}"
            raise RockskipError(
                f"two checks would share a snapshot file: this test already has one {which}; "
                "give each its own name=..."
            )
        self._names_taken.add(self._name)
        if twin := _twin_of(self._item, among_all=self._whole_test):
            raise RockskipError(
                f"two checks would share a snapshot file: those of {self._item.nodeid} and {twin.nodeid}; "
                "give the tests ids of their own"
            )


def _may_fail(item: pytest.Item) -> bool:
    owners = (getattr(item, "obj", None), getattr(item, "cls", None))
    if expects_failure(item) or any(getattr(one, "__unittest_expecting_failure__", 0) for one in owners):
        return True
    return not item.config.getoption("runxfail", False) and is_marked_xfail(item)


def _warn(item: pytest.Item, message: str) -> None:
    with warnings.catch_warnings():
        # A project's `-W error` must not turn `warn` back into `fail`.
        warnings.simplefilter("always")
        warnings.warn_explicit(message, pytest.PytestWarning, str(item.path), (item.location[1] or 0) + 1)


def _twin_of(item: pytest.Item, *, among_all: bool) -> pytest.Item | None:
    """Another test with the same file name. Every xdist worker knows all tests, so each finds it."""

    def identity(test: pytest.Item) -> object:
        # Stacked parameters can give two tests one id; `--keep-duplicates` collects one test twice.
        return test.nodeid, test.callspec.indices if hasattr(test, "callspec") else None

    stash = item.config.stash
    if _TESTS_BY_FILE not in stash:
        stash[_TESTS_BY_FILE], stash[_TESTS_BY_STEM] = {}, {}
        for test in item.session.items:
            stash[_TESTS_BY_FILE].setdefault(test.path, []).append(test)
    by_stem = stash[_TESTS_BY_STEM].setdefault(item.path, {})
    for test in stash[_TESTS_BY_FILE].pop(item.path, []):
        by_stem.setdefault(stem_of(names_of(test)).lower(), []).append(test)
    namesakes = by_stem.get(stem_of(names_of(item)).lower(), [])
    checking = (one for one in namesakes if among_all or "graph_snapshot" in getattr(one, "fixturenames", ()))
    return next((test for test in checking if identity(test) != identity(item)), None)
