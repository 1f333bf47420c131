"""The end of a run that made checks: what it says of older files, budgets and the captured tests."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from pytest_rockskip.files import remove_drafts
from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.program import CompileEvent
from pytest_rockskip.graphs.store.folder import shown
from pytest_rockskip.graphs.store.results import CheckResult
from pytest_rockskip.hooks.account import Notice
from pytest_rockskip.hooks.snapshots.delivery import TOPIC
from pytest_rockskip.hooks.snapshots.settings import Settings, settings_of, update_command
from pytest_rockskip.hooks.snapshots.syrupy_extension import uncount
from pytest_rockskip.messages import RockskipError, counted, printable, shortened

_TOP_CAUSES = 5
_CAUSE_LENGTH = 160


def close_run(
    config: pytest.Config, results: Sequence[CheckResult], withdrawn: Sequence[CheckResult]
) -> list[Notice]:
    try:
        settings = settings_of(config)
    except RockskipError:  # Each check has failed with it.
        return []
    uncount(config, {Path(os.path.normpath(settings.root / result.file)) for result in withdrawn})
    remove_drafts(settings.folder)
    return [
        *_older_files(results),
        *_improved_budgets(config, settings, results),
        *_captured_tests(config, results),
    ]


def _older_files(results: Sequence[CheckResult]) -> Iterator[Notice]:
    older = {
        result.file: result.format
        for result in results
        if result.format and result.format < formats.NEWEST.version
        if not (result.new and result.new.format > result.format and result.status != "failed")
    }
    if older:
        oldest = formats.BY_VERSION[min(older.values())]
        yield Notice(
            TOPIC,
            f"read {counted(len(older), 'file')} in the older format {oldest.version}, which cannot see "
            f"{oldest.cannot_see}; --rockskip-upgrade rewrites those that pass",
        )


def _improved_budgets(
    config: pytest.Config, settings: Settings, results: Sequence[CheckResult]
) -> Iterator[Notice]:
    improved = [result for result in results if result.status == "improved"]
    if not improved:
        return
    targets = list(dict.fromkeys(result.target for result in improved))
    title = f"{counted(len(improved), 'budget')} improved"
    if settings.strict:
        title = f"error: {title}, and --rockskip-strict wants that recorded"
    # Too many to name would also be too many for a command line.
    command = update_command(config, targets if shortened(targets) == targets else config.args)
    lines = [f"{title}:", *(f"  {target}" for target in shortened(targets)), f"to tighten them: {command}"]
    yield Notice(TOPIC, "\n".join(map(printable, lines)), fails=settings.strict)


def _captured_tests(config: pytest.Config, results: Sequence[CheckResult]) -> Iterator[Notice]:
    # Under `--dist=each` a test counts once.
    tests = {result.nodeid: result.whole_test for result in results if result.whole_test}
    if not tests:
        return
    kinds = Counter(event.kind for events in tests.values() for event in events)
    totals = ", ".join(counted(kinds[kind], kind) for kind in ("graph", "break", "recompile", "fallback"))
    lines = [f"captured {counted(len(tests), 'test')} with compiles: {totals}"]
    if unrecorded := {result.nodeid for result in results if result.status == "unrecorded"}:
        lines.append(
            f"{len(unrecorded):,} of them passed without a budget; "
            "--snapshot-update records one, so that they have to go on compiling"
        )
    lines += _top_causes(tests, config.invocation_params.dir)
    yield Notice(TOPIC, "\n".join(map(printable, lines)))


def _top_causes(tests: dict[str, tuple[CompileEvent, ...]], here: Path) -> Iterator[str]:
    """By the line that breaks, as that is what one fix mends."""
    hit: dict[tuple[str, int], list[str]] = defaultdict(list)
    causes: dict[tuple[str, int], str] = {}
    for nodeid, events in tests.items():
        for event in events:
            if event.kind == "break":
                hit[event.file, event.line].append(nodeid)
                causes.setdefault((event.file, event.line), event.cause)
    ranked = sorted(hit, key=lambda place: (-len(hit[place]), place))
    if ranked:
        yield "most breaks come from:"
    for place in ranked[:_TOP_CAUSES]:
        cause = causes[place]
        cause = cause if len(cause) <= _CAUSE_LENGTH else f"{cause[: _CAUSE_LENGTH - 3]}..."
        file = Path(place[0])
        name = shown(file, here) if file.is_relative_to(here) else place[0]
        yield f"  {len(hit[place]):,} in {counted(len(set(hit[place])), 'test')}: {name}:{place[1]}: {cause}"
    if rest := ranked[_TOP_CAUSES:]:
        yield f"  {sum(len(hit[place]) for place in rest):,} at {counted(len(rest), 'other line')}"
