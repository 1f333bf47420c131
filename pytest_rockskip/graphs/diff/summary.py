"""What changed, in one line and in a few."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields

from pytest_rockskip.graphs.diff.comparison import Comparison
from pytest_rockskip.graphs.diff.fact_points import fact_points, overrun_points, structure_points
from pytest_rockskip.graphs.diff.graph_points import (
    dtype_points,
    headline_ops,
    line_points,
    op_changes,
    place_points,
    saved_points,
    scalar_points,
)
from pytest_rockskip.graphs.diff.points import LINE_ITEMS, Point, listed, transition
from pytest_rockskip.graphs.diff.sameness import harmless_difference
from pytest_rockskip.graphs.parts import are_budgets, exceeded_parts, is_better
from pytest_rockskip.graphs.snapshot import STAGES, Event, Snapshot

_HEADLINE_FACTS = 2


@dataclass(frozen=True)
class Summary:
    headline: str
    points: tuple[Point, ...]

    def lines(self) -> list[str]:
        lines = []
        for point in self.points:
            lines += [
                f"{point.label}: {point.text}",
                *(f"    {line}" for note in point.notes for line in note.split("\n")),
            ]
        return lines


def summarise(
    comparison: Comparison,
    *,
    breaks: Sequence[Event] = (),
    recompiles: Sequence[Event] = (),
    whole: bool = False,
) -> Summary:
    """`breaks` and `recompiles` are the new snapshot's. Long lists are cut unless `whole`."""
    old, new = comparison.shared_old, comparison.shared_new
    options = list(_options(comparison.old, comparison.new))
    structure = list(structure_points(comparison, {"break": breaks, "recompile": recompiles}, whole))
    ops = {stage: op_changes(old, new, stage) for stage in STAGES}
    limit = None if whole else LINE_ITEMS
    op_points = [Point(f"ops in {stage}", listed(found, limit)) for stage, found in ops.items() if found]
    if comparison.is_over_budget:  # Its other facts are free to change.
        facts = list(overrun_points(comparison, whole))
    else:
        facts = fact_points(comparison, whole, graphs_changed=bool(structure or op_points))
    saved = list(saved_points(old, new))
    literals = [*scalar_points(comparison, whole), *dtype_points(comparison)]
    lines = list(line_points(comparison))
    first = list(place_points(comparison, whole))
    if not (options or structure or facts or op_points or literals or lines or saved):
        lines += _last_resort(comparison)

    parts = [*map(str, options), *map(str, _without_gains(comparison, structure))]
    if new.graphs or not old.graphs:
        briefs = [point.brief for point in facts if point.brief]
        parts += briefs[:_HEADLINE_FACTS] + ["and more"] * (len(briefs) > _HEADLINE_FACTS)
        if harmless := not (structure or facts or saved) and harmless_difference(comparison):
            parts.append(f"the same computation: only {harmless} changed")
        elif op_points:
            parts += [*map(str, literals), headline_ops(old, new)]
        else:
            parts += map(str, literals or ([] if structure else lines[:1]))
        parts += [str(point) for point in saved if point.brief or not parts]
        # A break cuts a graph without changing an op, and has a place of its own.
        parts += [point.brief for point in first if point.brief and (op_points or not structure)]
    points = (
        *options,
        *structure,
        *facts,
        *literals,
        *op_points,
        *lines,
        *saved,
        *first,
        *_not_compared(comparison),
    )
    return Summary(_against_budget(comparison) + ("; ".join(parts) or "no change"), points)


def _without_gains(comparison: Comparison, points: list[Point]) -> list[Point]:
    """A budget's headline says what is over it."""
    if not comparison.is_over_budget:
        return points
    exceeded = exceeded_parts(comparison.old, comparison.new)
    return [point for point in points if point.part in exceeded]


def _against_budget(comparison: Comparison) -> str:
    old, new = comparison.old, comparison.new
    if comparison.is_over_budget:
        return "over budget: "
    return "under budget: " if are_budgets(old, new) and is_better(old, new) else ""


def _options(old: Snapshot, new: Snapshot) -> Iterator[Point]:
    note = ("only what both snapshots store is compared",)
    if old.detail != new.detail:
        yield transition("detail", old.detail, new.detail, note)
    if old.stages != new.stages and old.stages and new.stages:
        yield transition("stages", f"({', '.join(old.stages)})", f"({', '.join(new.stages)})", note)


def _not_compared(comparison: Comparison) -> Iterator[Point]:
    if comparison.old.older_parts != comparison.new.older_parts:
        yield Point("not compared", "what only the newer snapshot holds")


def _last_resort(comparison: Comparison) -> Iterator[Point]:
    """For a budget's graphs, and what only a file edited by hand can have, such as sections out of order."""
    old, new = comparison.shared_old, comparison.shared_new
    if old.graphs != new.graphs:
        yield transition("graphs", old.graphs, new.graphs)
        return
    for field in fields(Snapshot):
        if field.compare and getattr(old, field.name) != getattr(new, field.name):
            yield Point(field.name, "not the same in order or numbering")
