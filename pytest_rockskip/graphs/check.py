"""Checks a captured program against its file, as plain functions of values. Nothing here writes.

The steps are `versions_to_capture`, the capture itself, `read_stored`, `render_for`, `judge` and `explain`.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_rockskip.graphs import formats, parts
from pytest_rockskip.graphs.budget import functions
from pytest_rockskip.graphs.budget.fixtures import with_fixtures
from pytest_rockskip.graphs.cost.measures import MEASURES
from pytest_rockskip.graphs.diff.describe import describe_change
from pytest_rockskip.graphs.formats.concealing import concealed_like
from pytest_rockskip.graphs.formats.notes import without_values
from pytest_rockskip.graphs.formats.rendering import RENDERED_PARTS
from pytest_rockskip.graphs.parts import TorchSettings, Versions
from pytest_rockskip.graphs.program import CompileEvent, Program
from pytest_rockskip.graphs.snapshot import BUDGETS, NEWEST_FORMAT, Event, Graph, Origin, Snapshot
from pytest_rockskip.graphs.store.file_names import Variant
from pytest_rockskip.graphs.store.folder import Located, shown
from pytest_rockskip.graphs.store.results import CheckResult, Status
from pytest_rockskip.graphs.store.settings import Settings
from pytest_rockskip.graphs.store.variants import destination, nearest
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.secrecy import masked


@dataclass(frozen=True)
class SnapshotCheck:
    """What a test asks for, and how the run treats the answer."""

    stages: Sequence[str]
    detail: str
    settings: Settings
    backend: object = None  # None for a `capture` block
    whole_test: bool = False  # under --rockskip-capture

    def torch_settings(self, versions: Versions) -> TorchSettings:
        return parts.torch_settings(self.stages, self.backend, versions)


@dataclass(frozen=True)
class StoredFile:
    """The file that a platform compares with."""

    located: Located
    path: Path  # for messages; if its name holds a secret, the name that it gets when it is written
    variant: Variant | None = None  # None if the check has no file yet
    snapshot: Snapshot | None = None
    damage: RockskipError | None = None


@dataclass(frozen=True)
class Captured:
    program: Program
    versions: Versions | None = None  # those whose torch settings it was captured with; None for none
    again: Callable[[TorchSettings], Program] | None = None  # captures it once more, if that can be done


@dataclass(frozen=True)
class Rendering:
    """A program in the spelling of its file."""

    captured: Captured
    snapshot: Snapshot
    graphs: list[Graph] = field(repr=False)
    matches: bool
    has_foreign_settings: bool = False  # It differs, and was not captured with the settings of its file.


def versions_to_capture(check: SnapshotCheck, located: Located, machine: Callable[[], Origin]) -> Versions:
    """The parts' versions in the file that the check will likely read; the device is not yet known."""
    if check.settings.update or check.settings.upgrade:
        return {}
    wanted = {variant: formats.graph_versions(path) for variant, path in located.paths.items()}
    first = next(iter(wanted.values()), {})
    if all(versions == first for versions in wanted.values()):
        return first
    # A check that has files for several devices uses the accelerator where there is one.
    with contextlib.suppress(RockskipError):
        if file := nearest(wanted, Variant.of(machine())):
            return wanted[file]
    return {}


def functions_to_watch(located: Located) -> set[str]:
    """The functions that any of the check's budgets names. What is wrong with a file is reported later."""
    snapshots = []
    for path in located.paths.values():
        with contextlib.suppress(RockskipError):
            snapshots.append(formats.read(path))
    return functions.watched_names(snapshots)


def read_stored(snapshots: Path, located: Located, platform: Variant) -> StoredFile:
    """The file that this platform compares with. Raises if a later release wrote it."""
    variant = nearest(located.paths, platform)
    if variant is None:
        return StoredFile(located, snapshots / located.check.path(destination({}, platform)))
    source = located.paths[variant]
    path = snapshots / located.check.path(variant) if located.former else source
    try:
        return StoredFile(located, path, variant, formats.read(source))
    except formats.NewerFormatError:
        raise
    except RockskipError as error:
        return StoredFile(located, path, variant, damage=error)


def render_for(check: SnapshotCheck, file: StoredFile, captured: Captured) -> Rendering:
    old = file.snapshot
    older = old.older_parts if old and old.detail == check.detail else {}
    versions = {name: older[name] for name in RENDERED_PARTS if name in older}

    def rendering_of(program: Program) -> Rendering:
        snapshot, graphs = _rendered(check, file, program, versions)
        return Rendering(captured, snapshot, graphs, bool(old and formats.same(old, snapshot)))

    rendering = rendering_of(captured.program)
    if not old or rendering.matches or _has_settings_of(check, captured, versions):
        return rendering
    if captured.again:
        return rendering_of(captured.again(check.torch_settings(versions)))
    return replace(rendering, has_foreign_settings=True)


def _has_settings_of(check: SnapshotCheck, captured: Captured, versions: Versions) -> bool:
    if captured.versions is None or not captured.program.compiles:
        return True
    return check.torch_settings(captured.versions) == check.torch_settings(versions)


def _rendered(
    check: SnapshotCheck, file: StoredFile, program: Program, versions: Versions
) -> tuple[Snapshot, list[Graph]]:
    snapshot, graphs = formats.render(program, check.stages, check.detail, check.settings.root, versions)
    if file.snapshot:
        snapshot = concealed_like(snapshot, file.snapshot)
    return replace(snapshot, whole_test=check.whole_test), graphs


def judge(check: SnapshotCheck, file: StoredFile, rendering: Rendering, *, may_fail: bool) -> CheckResult:
    """The result, less the names of its test. What a test that `may_fail` compiles is never recorded."""
    old, new, program = file.snapshot, rendering.snapshot, rendering.captured.program
    status = _status(check, file, rendering, may_fail)
    path = shown(file.path, check.settings.root)
    events = tuple(map(_without_secrets, with_fixtures(program).events))
    result = CheckResult(
        "",
        None,
        file.located.check,
        new.origin,
        status,
        file=path,
        older_parts=tuple(old.older_parts) if old else (),
        former=file.located.former,
        whole_test=events if check.whole_test else None,
        costs=tuple(fact for fact in new.facts if fact.kind in MEASURES),
    )
    if status == "passed":
        return result
    is_written = status in ("updated", "upgraded") or (check.settings.received and not may_fail)
    to_write = _in_newest_form(check, file, rendering) if is_written else None
    if status == "upgraded":
        # Allowances that leave out the shared fixtures would not cover them.
        gains_fixtures = old and program.fixtures and "fixtures" in old.older_parts
        if old and to_write and parts.are_budgets(old, to_write) and not gains_fixtures:
            # Recompiles that only the older form counts need no allowance.
            spare = new.recompiles - to_write.recompiles
            to_write = parts.upgraded_budget(replace(old, recompiles=old.recompiles - spare), to_write)
        return replace(result, old=old, new=new, to_write=to_write)
    return replace(
        result,
        cause="damaged" if file.damage else "differs" if old else "missing",
        old=old,
        new=new,
        to_write=to_write,
        breaks=events_of(events, "break"),
        recompiles=events_of(events, "recompile"),
        message=str(RockskipError(file.damage.cause, path, file.damage.line)) if file.damage else "",
    )


def events_of(events: Sequence[CompileEvent], kind: str) -> tuple[Event, ...]:
    return tuple(Event(event.cause, event.file, event.line) for event in events if event.kind == kind)


def _without_secrets(event: CompileEvent) -> CompileEvent:
    return replace(event, cause=masked(without_values(event.cause))) if event.cause else event


def _status(check: SnapshotCheck, file: StoredFile, rendering: Rendering, may_fail: bool) -> Status:
    settings, old, new = check.settings, file.snapshot, rendering.snapshot
    assert new.origin
    update = (settings.update if file.variant else settings.record_missing) and not may_fail
    if old is None:
        # Nothing could be recorded for a test that may fail, so that needs no file either.
        needs_no_file = may_fail or (new.detail in BUDGETS and parts.costs_nothing(new))
        is_new_test = check.whole_test and file.variant is None
        return "updated" if update else "unrecorded" if is_new_test and needs_no_file else "failed"

    is_other_torch = file.variant is not None and file.variant.series != new.origin.series
    excused = is_other_torch and settings.other_torch == "warn"
    is_budget = parts.are_budgets(old, new)
    if parts.is_worse(old, new) if is_budget else not rendering.matches:
        return "updated" if update else "warned" if excused else "failed"
    has_improved = is_budget and parts.is_better(old, new)
    if update and (has_improved or (is_budget and functions.has_new_names(old, new))):
        return "updated"
    if not may_fail and _is_outdated(check, file, old):
        return "upgraded"
    return "improved" if has_improved and not excused else "passed"


def _is_outdated(check: SnapshotCheck, file: StoredFile, old: Snapshot) -> bool:
    """Whether this run rewrites the file although the check passes."""
    if check.settings.upgrade and (old.format < NEWEST_FORMAT or old.older_parts or file.located.former):
        return True
    # `graph_snapshot` recorded it. Unless it says that it has changed hands, pruning would take it.
    return check.whole_test and not old.whole_test and check.settings.update


def _in_newest_form(check: SnapshotCheck, file: StoredFile, rendering: Rendering) -> Snapshot:
    captured = rendering.captured
    if _has_settings_of(check, captured, {}):
        if not rendering.snapshot.older_parts:
            return rendering.snapshot
        return _rendered(check, file, captured.program, {})[0]
    if captured.again:
        return _rendered(check, file, captured.again(check.torch_settings({})), {})[0]
    # Later runs take their settings from the file, so it has to name those that its graphs were made with.
    return _rendered(check, file, captured.program, captured.versions or {})[0]


def explain(
    file: StoredFile, rendering: Rendering, result: CheckResult, *, here: Path, whole: bool, may_fail: bool
) -> str:
    """Why a check failed, and what to do. Paths start `here`. The diff is cut to a screen unless `whole`."""
    old, new, place = file.snapshot, rendering.snapshot, shown(file.path, here)

    def change_from(old: Snapshot) -> list[str]:
        return describe_change(old, new, breaks=result.breaks, recompiles=result.recompiles, whole=whole)

    if file.damage:
        lines = [str(RockskipError(file.damage.cause, place, file.damage.line))]
        advice = "restore it from version control, or record it again"
    elif old is None:
        lines, advice = [f"the graph snapshot is missing: {place} does not exist"], "to record it"
        if new.detail in BUDGETS and not parts.costs_nothing(new):
            lines += change_from(parts.free_of_cost(new))
    else:
        lines, advice = [*change_from(old), "", f"snapshot: {place}"], "to accept the change"
        if old.origin and old.origin != new.origin:
            lines += [f"recorded on: {old.origin}", f"this run: {new.origin}"]
    if may_fail:
        return "\n".join([*lines, "nothing is recorded while the test is marked xfail or flaky"])
    if rendering.has_foreign_settings:
        lines.append(
            "torch's settings were not those that the file was recorded with, and a `capture` block cannot "
            "run twice; if that alone makes the difference, accept it"
        )
    return "\n".join([*lines, f"{advice}: {result.command}"])
