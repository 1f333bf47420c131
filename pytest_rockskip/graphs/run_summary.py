"""What a run's checks add up to: the files that lack something, and what the captured tests compiled."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_rockskip.graphs.cost.measures import ALLOCATED, KEPT, KERNELS, NOT_MEASURED, total_of
from pytest_rockskip.graphs.parts import unseen_by
from pytest_rockskip.graphs.program import CompileEvent
from pytest_rockskip.graphs.store.folder import shown
from pytest_rockskip.graphs.store.results import CheckResult
from pytest_rockskip.messages import counted

_NAMED_PARTS = 4
_TOP_CAUSES = 5
_CAUSE_LENGTH = 160


def older_files(results: Sequence[CheckResult]) -> Iterator[str]:
    """One line, if files were read that lack something and that this run does not replace."""
    older = {
        result.file: result.older_parts
        for result in results
        if result.older_parts and result.status not in ("updated", "upgraded")
    }
    if older:
        unseen = unseen_by(name for names in older.values() for name in names)
        listed = ", ".join(unseen[:_NAMED_PARTS]) + " and more" * (len(unseen) > _NAMED_PARTS)
        yield (
            f"read {counted(len(older), 'older file')} that cannot see {listed}; "
            "--rockskip-upgrade rewrites those that pass"
        )


def captured_tests(results: Sequence[CheckResult], here: Path) -> Iterator[str]:
    # Under `--dist=each` a test counts once.
    tests = {result.nodeid: result.whole_test for result in results if result.whole_test}
    if not tests:
        return
    kinds = Counter(event.kind for events in tests.values() for event in events)
    totals = ", ".join(counted(kinds[kind], kind) for kind in ("graph", "break", "recompile", "fallback"))
    yield f"captured {counted(len(tests), 'test')} with compiles: {totals}"
    if unrecorded := {result.nodeid for result in results if result.status == "unrecorded"}:
        yield (
            f"{len(unrecorded):,} of them passed without a budget; "
            "--snapshot-update records one, so that they have to go on compiling"
        )
    yield from _top_causes(tests, here)


def costs(results: Sequence[CheckResult]) -> Iterator[str]:
    """The sums over all checks with the detail "cost", and how many of them could not be measured."""
    checks = list({(result.nodeid, result.name): result.costs for result in results if result.costs}.values())
    if not checks:
        return
    facts = [fact for check in checks for fact in check]
    words = {
        KEPT: "bytes kept for backward",
        KERNELS: "kernels and library calls",
        ALLOCATED: "bytes allocated",
    }
    measured = {fact.kind for fact in facts if fact.value != NOT_MEASURED}
    totals = ", ".join(f"{total_of(facts, kind):,} {words[kind]}" for kind in words if kind in measured)
    yield f"cost of {counted(len(checks), 'check')}, for one call of each function: {totals or NOT_MEASURED}"
    for kind, what in (
        (KERNELS, "kernels and allocations, which need Inductor"),
        (KEPT, "the memory kept for backward, which needs AOTAutograd"),
    ):
        if count := sum(any(f.kind == kind and f.value == NOT_MEASURED for f in check) for check in checks):
            yield f"  {NOT_MEASURED} in {count:,} of them: {what}"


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
