"""Comparing a test's snapshots with their files, or recording them."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path

import pytest
from _pytest.outcomes import Failed
from _pytest.skipping import evaluate_xfail_marks

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.diff.describe import describe_change
from pytest_rockskip.graphs.results import Graphs
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store.check_result import Change, Outcome, Status
from pytest_rockskip.graphs.store.folder import paths_of, shown
from pytest_rockskip.graphs.store.names import Check, Variant, stem_of
from pytest_rockskip.graphs.store.variants import destination, nearest
from pytest_rockskip.hooks.node_ids import node_id_of
from pytest_rockskip.hooks.skipping.actions import expects_failure
from pytest_rockskip.hooks.snapshots import saving
from pytest_rockskip.hooks.snapshots.settings import (
    folder_for,
    names_of,
    refuse_shared_folder,
    settings_of,
    update_command,
)
from pytest_rockskip.hooks.snapshots.syrupy_extension import Comparison, compare

_TESTS_BY_FILE_NAME = pytest.StashKey[dict[tuple[Path, str], list[pytest.Item]]]()


class SnapshotError(AssertionError, Failed):
    """An assertion to the test, and to pytest a `fail` that wants no traceback."""

    # As pytest's own outcomes do: a module path would crowd the message out of the short summary.
    __module__ = "builtins"

    def __init__(self, message: str) -> None:
        Failed.__init__(self, message, pytrace=False)


class SnapshotKeeper:
    """Serves one run of one test."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        self._item: pytest.Item = request.node
        self._names: set[str | None] = set()

    def assert_matches(self, snapshot: Snapshot, graphs: Graphs, *, name: str | None) -> None:
        __tracebackhide__ = True
        try:
            failure = self._compare(snapshot, graphs, name)
        except RockskipError as error:
            raise SnapshotError(str(error)) from None
        if failure is None:
            return
        if not self._item.config.option.rockskip_received or _may_fail(self._item):
            raise SnapshotError(failure) from None
        # The test's later checks must be received too, or accepting would take one push for each.
        saving.postpone(self._item, SnapshotError(failure))

    def _compare(self, snapshot: Snapshot, graphs: Graphs, name: str | None) -> str | None:
        """Return the failure's message, if there is one."""
        item, origin = self._item, snapshot.origin
        assert origin, "a captured snapshot knows its platform"
        settings = settings_of(item.config)
        refuse_shared_folder(item.config, settings)
        check, platform = self._claim(name), Variant.of(origin)
        paths = paths_of(settings.folder, check)
        file = nearest(paths, platform)
        path = paths[file] if file else settings.folder / check.path(destination({}, platform))

        may_fail = _may_fail(item)
        excused = settings.other_torch == "warn" and file is not None and file.series != platform.series
        update = settings.update if file else settings.record_missing
        found = compare(item, snapshot, path, update=update and not may_fail, excused=excused)
        if found.matches:
            saving.send(item, Outcome(check, origin, None))
            return None

        status: Status = "updated" if found.to_record else "warned" if excused and found.old else "failed"
        if not may_fail:
            new, place = found.to_record or snapshot, shown(path, settings.root)
            change = Change(
                node_id_of(item), name, place, status, found.old, new, graphs.breaks, graphs.recompiles
            )
            saving.send(item, Outcome(check, origin, change))
        if status == "updated":
            return None
        message = "\n".join(self._explain(found, path, snapshot, graphs))
        if status == "failed":
            return message
        with warnings.catch_warnings():
            # A project's `-W error` must not turn `warn` back into `fail`.
            warnings.simplefilter("always")
            line = (item.location[1] or 0) + 1
            warnings.warn_explicit(message, pytest.PytestWarning, str(item.path), line)
        return None

    def _claim(self, name: str | None) -> Check:
        item = self._item
        if name in self._names:
            which = "without a name" if name is None else f"named {name!r}"
            raise RockskipError(
                f"two checks would share a snapshot file: this test already has one {which}; "
                "give each its own name=..."
            )
        self._names.add(name)
        if twin := _twin_of(item):
            raise RockskipError(
                f"two checks would share a snapshot file: those of {item.nodeid} and {twin.nodeid}; "
                "give the tests ids of their own"
            )
        folder = folder_for(item.path, item.config.rootpath)
        if folder is None:
            cause = f"lies outside the root directory {item.config.rootpath}, so its snapshots have no place"
            raise RockskipError(f"{cause}; pass --rootdir=DIR", item.path)
        return Check(folder, stem_of(names_of(item), name))

    def _explain(self, found: Comparison, path: Path, new: Snapshot, graphs: Graphs) -> list[str]:
        config = self._item.config
        file = shown(path, config.invocation_params.dir)
        lines: Sequence[str]
        if found.damage:
            lines = [str(RockskipError(found.damage.cause, file, found.damage.line))]
            advice = "restore it from version control, or record it again"
        elif found.old is None:
            lines, advice = [f"the graph snapshot is missing: {file} does not exist"], "to record it"
        else:
            whole = config.getoption("verbose", 0) > 1
            lines = describe_change(
                found.old, new, breaks=graphs.breaks, recompiles=graphs.recompiles, whole=whole
            )
            lines = [*lines, "", f"snapshot: {file}"]
            if found.old.origin and found.old.origin != new.origin:
                lines += [f"recorded on: {found.old.origin}", f"this run: {new.origin}"]
            advice = "to accept the change"
        if _may_fail(self._item):
            return [*lines, "nothing is recorded while the test is marked xfail or flaky"]
        return [*lines, f"{advice}: {update_command(self._item)}"]


def _may_fail(item: pytest.Item) -> bool:
    """What such a test compiles is known or suspected to be wrong, so it is never recorded."""
    owners = (getattr(item, "obj", None), getattr(item, "cls", None))
    if expects_failure(item) or any(getattr(one, "__unittest_expecting_failure__", False) for one in owners):
        return True
    return not item.config.getoption("runxfail", False) and evaluate_xfail_marks(item) is not None


def _twin_of(item: pytest.Item) -> pytest.Item | None:
    """Another test with the same file name. Every xdist worker knows all tests, so each finds it."""

    def file_name(test: pytest.Item) -> tuple[Path, str]:
        return test.path, stem_of(names_of(test)).lower()

    def identity(test: pytest.Item) -> object:
        # Stacked parameters can give two tests one id; `--keep-duplicates` collects one test twice.
        return test.nodeid, test.callspec.indices if hasattr(test, "callspec") else None

    stash = item.config.stash
    if _TESTS_BY_FILE_NAME not in stash:
        stash[_TESTS_BY_FILE_NAME] = {}
        for test in item.session.items:
            if "graph_snapshot" in getattr(test, "fixturenames", ()):
                stash[_TESTS_BY_FILE_NAME].setdefault(file_name(test), []).append(test)
    namesakes = stash[_TESTS_BY_FILE_NAME].get(file_name(item), [])
    return next((test for test in namesakes if identity(test) != identity(item)), None)
