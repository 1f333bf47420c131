"""One check from its file to its result: choose the file, render in its format, compare."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import pytest

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.diff.describe import describe_change
from pytest_rockskip.graphs.formats import Format, TorchSettings
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import Event, Graph, Snapshot, costs_nothing, is_better, is_worse
from pytest_rockskip.graphs.store.file_names import Check, Variant, stem_of
from pytest_rockskip.graphs.store.folder import locate, shown
from pytest_rockskip.graphs.store.results import Cause, CheckResult, Status
from pytest_rockskip.graphs.store.variants import destination, nearest
from pytest_rockskip.hooks.collection import node_id_of
from pytest_rockskip.hooks.private import Failed, is_marked_xfail
from pytest_rockskip.hooks.skipping.actions import expects_failure
from pytest_rockskip.hooks.snapshots import delivery, dumps, syrupy_extension
from pytest_rockskip.hooks.snapshots.settings import (
    Settings,
    folder_for,
    machine_origin,
    names_of,
    refuse_shared_folder,
    settings_of,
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


@dataclass(frozen=True)
class _File:
    """The one that a platform compares with."""

    path: Path
    variant: Variant | None = None  # None if the check has no file yet.
    snapshot: Snapshot | None = None
    damage: RockskipError | None = None
    version: int | None = None


class SnapshotCheck:
    """Take `torch_settings()`, capture with them, then `render` and `compare`."""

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
        self._captured_with: TorchSettings | None = None
        self._program: Program | None = None
        self._has_foreign_settings = False
        self._files: dict[Variant, _File] = {}

    def has_file(self) -> bool:
        try:
            return bool(self._located[1])
        except RockskipError:
            return False

    def torch_settings(self) -> TorchSettings:
        """Those of the file that this check is likely to read. Only the capture tells the device for sure."""
        self._captured_with = self._settings_of(formats.NEWEST)
        # Whatever is wrong is reported when the check compares, if it comes to that.
        with contextlib.suppress(RockskipError):
            if not self._settings.upgrade:
                self._captured_with = self._likely_settings() or self._captured_with
        return self._captured_with

    def render(
        self, program: Program, capture_again: Callable[[TorchSettings], Program] | None = None
    ) -> tuple[Snapshot, list[Graph]]:
        """In the format of the file that the program's platform reads."""
        __tracebackhide__ = True
        assert program.origin, "a captured program knows its platform"
        self._program = program
        try:
            file = self._file_for(Variant.of(program.origin))
        except RockskipError as error:
            raise self._error(error) from None
        format = self._format_for(file.version) if program.compiles else formats.NEWEST
        snapshot, graphs = self._rendered(format, program)
        settings = self._settings_of(format)
        if program.compiles and snapshot != file.snapshot and self._captured_with not in (None, settings):
            if capture_again:
                return self._rendered(format, capture_again(settings))
            self._has_foreign_settings = True
        return snapshot, graphs

    def breaks_and_recompiles(self) -> tuple[tuple[Event, ...], tuple[Event, ...]]:
        """Those of the program that was rendered."""
        events = self._program.events if self._program else ()
        breaks, recompiles = (
            tuple(Event(event.cause, event.file, event.line) for event in events if event.kind == kind)
            for kind in ("break", "recompile")
        )
        return breaks, recompiles

    def compare(self, new: Snapshot) -> None:
        """Raise unless it matches or is recorded."""
        __tracebackhide__ = True
        try:
            failure = self._compare(new)
        except RockskipError as error:
            raise self._error(error) from None
        where_dumped = dumps.settle(self._item, self._name, failure)
        if failure is None:
            return
        failure += where_dumped
        if not self._settings.received or self._whole_test or self._may_fail:
            raise SnapshotError(failure) from None
        # The test's later checks must be received too, or accepting would take one push for each.
        delivery.postpone(self._item, SnapshotError(failure))

    def report_failure(self, cause: Cause, message: str) -> None:
        """Tell the report why the check never came to a comparison."""
        item = self._item
        delivery.send(
            item,
            CheckResult(
                node_id_of(item),
                self._name,
                None,
                None,
                "failed",
                cause,
                message=message,
                target=target_of(item),
            ),
        )

    def _error(self, error: RockskipError) -> SnapshotError:
        self.report_failure("error", str(error))
        return SnapshotError(str(error))

    # Choosing the file

    @cached_property
    def _settings(self) -> Settings:
        return settings_of(self._item.config)

    @cached_property
    def _located(self) -> tuple[Check, dict[Variant, Path]]:
        item, settings = self._item, self._settings
        folder = folder_for(item.path, settings.root)
        if folder is None:
            cause = f"lies outside the root directory {settings.root}, so its snapshots have no place"
            raise RockskipError(f"{cause}; pass --rootdir=DIR", item.path)
        return locate(settings.folder, folder, names_of(item), self._name)

    def _likely_settings(self) -> TorchSettings | None:
        wanted = {
            variant: self._settings_of(self._format_for(formats.version_of(path)))
            for variant, path in self._located[1].items()
        }
        first = next(iter(wanted.values()), None)
        if all(settings == first for settings in wanted.values()):
            return first
        # A check that has files for several devices uses the accelerator where there is one.
        file = nearest(wanted, Variant.of(machine_origin(self._item.config)))
        return wanted[file] if file else None

    def _file_for(self, platform: Variant) -> _File:
        if platform not in self._files:
            refuse_shared_folder(self._item.config, self._settings)
            check, paths = self._located
            if variant := nearest(paths, platform):
                self._files[platform] = _read(variant, paths[variant])
            else:
                self._files[platform] = _File(self._settings.folder / check.path(destination({}, platform)))
        return self._files[platform]

    # Rendering

    def _format_for(self, version: int | None) -> Format:
        format = formats.BY_VERSION.get(version or 0, formats.NEWEST)
        # Format 1 cannot say that a file is a whole test's, and pruning has to know.
        if self._whole_test and self._settings.update and format.version == 1:
            return formats.NEWEST
        return format if format.holds(self.stages, self.detail) else formats.NEWEST

    def _settings_of(self, format: Format) -> TorchSettings:
        return format.settings(self.stages, self._backend)

    def _rendered(self, format: Format, program: Program) -> tuple[Snapshot, list[Graph]]:
        snapshot, graphs = format.render(program, self.stages, self.detail, self._settings.root)
        return replace(snapshot, whole_test=self._whole_test), graphs

    # Comparing

    def _compare(self, new: Snapshot) -> str | None:
        """Return the failure's message, if there is one."""
        item = self._item
        assert new.origin
        file = self._file_for(Variant.of(new.origin))
        self._claim_name()
        status = self._status(file, new)
        result = CheckResult(
            node_id_of(item),
            self._name,
            self._located[0],
            new.origin,
            status,
            file=shown(file.path, self._settings.root),
            target=target_of(item),
            format=file.snapshot.format if file.snapshot else None,
            whole_test=self._program.events if self._program and self._whole_test else None,
        )
        if status == "passed" and self._program and self._is_outdated(file):
            upgraded, _ = self._rendered(formats.NEWEST, self._program)
            result = replace(result, status="upgraded", old=file.snapshot, new=upgraded)
        elif status != "passed":
            breaks, recompiles = self.breaks_and_recompiles()
            result = replace(
                result,
                cause="damaged" if file.damage else "differs" if file.snapshot else "missing",
                old=file.snapshot,
                new=new,
                breaks=breaks,
                recompiles=recompiles,
                message=str(RockskipError(file.damage.cause, result.file, file.damage.line))
                if file.damage
                else "",
                command=update_command(item.config, [result.target]),
            )
        if self._whole_test and status != "failed":
            delivery.send_if_test_passes(item, result)
        elif status == "passed" or not self._may_fail:
            delivery.send(item, result)

        if status not in ("failed", "warned"):
            return None
        message = "\n".join(self._explain(file, new, result))
        if status == "failed":
            return message
        with warnings.catch_warnings():
            # A project's `-W error` must not turn `warn` back into `fail`.
            warnings.simplefilter("always")
            line = (item.location[1] or 0) + 1
            warnings.warn_explicit(message, pytest.PytestWarning, str(item.path), line)
        return None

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

    def _status(self, file: _File, new: Snapshot) -> Status:
        settings, old = self._settings, file.snapshot
        assert new.origin
        update = settings.update if file.variant else settings.record_missing
        # What an upgrade's settings gave must not go into a file that later runs read with others.
        update &= not self._may_fail and not (self._has_foreign_settings and settings.upgrade)
        is_other_torch = file.variant is not None and file.variant.series != new.origin.series
        excused = old is not None and is_other_torch and settings.other_torch == "warn"

        is_new_test = self._whole_test and file.variant is None and not update
        # Nothing could be recorded for a test that may fail, so that needs no file either.
        if is_new_test and (self._may_fail or (new.detail == "budget" and costs_nothing(new))):
            return "unrecorded"
        has_improved = False
        if old and old.detail == new.detail == "budget" and not is_worse(old, new):
            has_improved = is_better(old, new)
            new = new if has_improved and update else old
        found = syrupy_extension.compare(
            self._item, file.damage or old, new, file.path, update=update, excused=excused
        )
        if found == "passed":
            return "improved" if has_improved and not excused else "passed"
        return "warned" if found == "failed" and excused else found

    def _is_outdated(self, file: _File) -> bool:
        """Whether this run rewrites the file although it matches."""
        if file.snapshot is None or self._may_fail:
            return False
        if self._settings.upgrade and file.snapshot.format < formats.NEWEST.version:
            return True
        # `graph_snapshot` recorded it. Unless it says that it has changed hands, pruning would take it.
        return self._whole_test and not file.snapshot.whole_test and self._settings.update

    def _explain(self, file: _File, new: Snapshot, result: CheckResult) -> list[str]:
        config, old = self._item.config, file.snapshot
        place = shown(file.path, config.invocation_params.dir)

        def change_from(old: Snapshot) -> list[str]:
            whole = config.getoption("verbose", 0) > 1
            return describe_change(old, new, breaks=result.breaks, recompiles=result.recompiles, whole=whole)

        if file.damage:
            lines = [str(RockskipError(file.damage.cause, place, file.damage.line))]
            advice = "restore it from version control, or record it again"
        elif old is None:
            lines, advice = [f"the graph snapshot is missing: {place} does not exist"], "to record it"
            if new.detail == "budget" and not costs_nothing(new):
                lines += change_from(replace(new, breaks=0, recompiles=0, fallbacks=0, notes=()))
        else:
            lines, advice = [*change_from(old), "", f"snapshot: {place}"], "to accept the change"
            if old.origin and old.origin != new.origin:
                lines += [f"recorded on: {old.origin}", f"this run: {new.origin}"]
        if self._may_fail:
            return [*lines, "nothing is recorded while the test is marked xfail or flaky"]
        if self._has_foreign_settings and old:
            way_out = (
                "if the test passes without --rockskip-upgrade, delete the file and record it again"
                if self._settings.upgrade
                else "upgrade this check's other files, so that all have one format"
            )
            lines.append(f"torch's settings were not those of the file's format {old.format}; {way_out}")
        return [*lines, f"{advice}: {result.command}"]

    @property
    def _may_fail(self) -> bool:
        """What such a test compiles is known or suspected to be wrong, so it is never recorded."""
        item = self._item
        owners = (getattr(item, "obj", None), getattr(item, "cls", None))
        if expects_failure(item) or any(getattr(one, "__unittest_expecting_failure__", 0) for one in owners):
            return True
        return not item.config.getoption("runxfail", False) and is_marked_xfail(item)


def _read(variant: Variant, path: Path) -> _File:
    try:
        snapshot = formats.read(path)
    except formats.NewerFormatError:
        raise
    except RockskipError as error:
        return _File(path, variant, damage=error, version=formats.version_of(path))
    return _File(path, variant, snapshot, version=snapshot.format)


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
