"""What changed around the graphs, in words: the facts of the call, and its breaks and recompiles."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from pytest_rockskip.graphs.budget.functions import DISABLED, FUNCTION, MORE_BREAKS, NEXT_CALLS
from pytest_rockskip.graphs.cost.measures import MEASURES
from pytest_rockskip.graphs.diff.comparison import (
    Comparison,
    Interruption,
    as_interruptions,
    gone_notes,
    new_interruptions,
    written_place,
)
from pytest_rockskip.graphs.diff.cost_points import what_grew, with_lines
from pytest_rockskip.graphs.diff.points import HEADLINE_WIDTH, LINE_ITEMS, Point, cut, first_few, transition
from pytest_rockskip.graphs.parts import overruns
from pytest_rockskip.graphs.restating import name_in
from pytest_rockskip.graphs.snapshot import BUDGETS, Event, Snapshot
from pytest_rockskip.graphs.statements import shown_place
from pytest_rockskip.messages import counted

# How to say that a fact changed, is new, or is gone. Other kinds are plain, and go after the kind's name.
_PLAIN_SENTENCES = (
    "{subject} {before} -> {after}",
    "{subject} = {after} is new",
    "{subject} = {before} is gone",
)
_SENTENCES = {
    "result": ("{subject} is now {after} (was {before})", "{subject} is new", "{subject} is gone"),
    "assigns": (
        "{subject} is now assigned {after} (was {before})",
        "{subject} is now assigned",
        "{subject} is no longer assigned",
    ),
    "name": ("{subject} is now {after} (was {before})", *_PLAIN_SENTENCES[1:]),
    "attribute": ("{subject} is now {after} (was {before})", *_PLAIN_SENTENCES[1:]),
    "next call": (
        "{subject} {after}",
        "the next call would recompile",
        "the next call would no longer recompile",
    ),
    "limit": (
        "the limit on {subject} is now {after} (was {before})",
        "new limit on {subject}: {after}",
        "no more limit on {subject} (was {before})",
    ),
    "compiled": (
        "{subject} compiled {before} -> {after}",
        "{subject} compiled 0 -> {after}",
        "{subject} compiled {before} -> 0",
    ),
    "splits": (
        "{subject} splits into {after} (was {before})",
        "{subject} now splits into {after}",
        "{subject} no longer splits (was {before})",
    ),
}

_EXPLANATION_WIDTH = 500

_OUTPUT = re.compile(r"\bgraph\d+\.out\d+")
_INDEX = re.compile(r"(?<=[.\[])\d+\b")


def structure_points(
    comparison: Comparison, events: Mapping[str, Sequence[Event]], whole: bool
) -> Iterator[Point]:
    old, new = comparison.shared_old, comparison.shared_new
    if old.graphs and not new.graphs:
        yield Point("graphs", f"{old.graphs} -> 0", brief="nothing compiles any more", part="graphs")
    elif old.graphs != new.graphs and new.detail not in BUDGETS:
        yield transition("graphs", old.graphs, new.graphs)
    moved = old.order != new.order and Counter(old.order) == Counter(new.order)
    for kind, label, before, after in (
        ("break", "breaks", old.breaks, new.breaks),
        ("recompile", "recompiles", old.recompiles, new.recompiles),
        ("fallback", "frames left to eager", old.fallbacks, new.fallbacks),
    ):
        if before == after and not (moved and _positions(old, kind) != _positions(new, kind)):
            continue
        text = f"{before} -> {after}" if before != after else "moved"
        found = new_interruptions(comparison, kind, events.get(kind, ()), after - before)
        notes = list(_explained(found, whole))
        if after < before:
            notes += [
                cut(f"gone: {written_place(note)}: {note.cause}", whole) + _times(count)
                for note, count in gone_notes(comparison, kind).items()
            ]
        brief = f"{label} {text}"
        if after > before and found and found[0].label == "new":
            # A break's cause is a title and then torch's explanation, which is left to the note.
            first = (
                replace(found[0], cause=found[0].cause.partition(": ")[0]) if kind == "break" else found[0]
            )
            brief += f" ({cut(_located(first), False, HEADLINE_WIDTH)}{', and more' * (len(found) > 1)})"
        yield Point(label, text, first_few(notes, whole), brief, part=f"{kind}s")
    if old.modules and new.modules and old.modules != new.modules:
        had, has = (f"{side.compiled} of {side.total}" for side in (old.modules, new.modules))
        eager = new_interruptions(comparison, "module", (), 0) if comparison.is_over_budget else []
        notes = [cut(_located(one), whole) for one in eager]
        yield transition("modules compiled", had, has, first_few(notes, whole), part="modules")
        if old.modules.models != new.modules.models:
            yield transition("models compiled", old.modules.models, new.modules.models)


def _positions(snapshot: Snapshot, kind: str) -> list[int]:
    return [at for at, entry in enumerate(snapshot.order) if entry == kind]


def _explained(found: Sequence[Interruption], whole: bool) -> Iterator[str]:
    """Each with the user's line under it, and with those of torch's hints that no earlier one had."""
    given: set[str] = set()
    for one in found:
        label = f"{one.label}: " if one.label else ""
        lines = [cut(label + _located(one), whole, _EXPLANATION_WIDTH) + _times(one.times)]
        lines += [cut(f"> {one.source}", whole)] if one.source else []
        lines += [cut(f"hint: {hint}", whole, _EXPLANATION_WIDTH) for hint in one.hints if hint not in given]
        given.update(one.hints)
        yield "\n  ".join(lines)


def _located(one: Interruption) -> str:
    where = shown_place(one.place) if one.place else one.where
    return f"{where}: {one.cause}" if where else one.cause


def _times(count: int) -> str:
    return f" ({count:,} times)" if count > 1 else ""


class FactChange(NamedTuple):
    """None stands for a side that lacks the fact."""

    kind: str
    subject: str
    before: str | None
    after: str | None


def fact_changes(old: Snapshot, new: Snapshot) -> Iterator[FactChange]:
    values: dict[tuple[str, str], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    shared = set(old.facts) & set(new.facts)
    for side, snapshot in ((1, new), (0, old)):
        for fact in (each for each in snapshot.facts if each not in shared):
            values[fact.kind, fact.subject][side].append(
                name_in(fact.value) if fact.kind == "name" else fact.value
            )
    for (kind, subject), sides in values.items():
        if sides[0] != sides[1]:
            yield FactChange(kind, subject, *(", ".join(side) if side else None for side in sides))


def overrun_points(comparison: Comparison, whole: bool) -> Iterator[Point]:
    """For each measure that a budget keeps as facts, the ways in which it is exceeded."""
    for label, found in groupby(overruns(comparison.old, comparison.new), lambda pair: pair[0]):
        first, *others = (cut(sentence, whole) for _, sentence in found)
        if label in (FUNCTION, DISABLED, NEXT_CALLS):
            yield _function_point(comparison, label, first, others, whole)
            continue
        grown = what_grew(label, comparison.old, comparison.new) if label in MEASURES else []
        brief = cut(f"{label}: {first}", False, HEADLINE_WIDTH)
        brief = with_lines(brief, grown[0][1] if grown and not others else ()) + ", and more" * bool(others)
        causes = [with_lines(cut(text, whole), places) for text, places in grown]
        yield Point(label, first, first_few(others, whole) + first_few(causes, whole), brief)


def _function_point(comparison: Comparison, label: str, first: str, others: list[str], whole: bool) -> Point:
    brief = cut(first, False, HEADLINE_WIDTH) + ", and more" * bool(others)
    causes: list[Interruption] = []
    if label == NEXT_CALLS and (causes := new_interruptions(comparison, "next call", (), 1)):
        brief += f" ({cut(_located(causes[0]), False, HEADLINE_WIDTH)})"
    elif label == DISABLED and (causes := new_interruptions(comparison, DISABLED, (), 1)):
        brief += f" ({_located(causes[0]).partition(': ')[0]})"
    elif first.startswith(MORE_BREAKS) and comparison.new.breaks > comparison.old.breaks:
        brief = ""  # The total's point has said where.
    elif first.startswith(MORE_BREAKS):
        every = (note for note in comparison.new.notes if note.kind == "break")
        causes = new_interruptions(comparison, "break", (), 0) or as_interruptions(every)
    return Point(label, first, first_few([*others, *_explained(causes, whole)], whole), brief)


def fact_points(comparison: Comparison, whole: bool, graphs_changed: bool) -> list[Point]:
    """One point for subjects that differ only in an index and changed alike, as in each of 80 layers."""
    alike: dict[Hashable, list[FactChange]] = defaultdict(list)
    for change in fact_changes(comparison.shared_old, comparison.shared_new):
        values = (_OUTPUT.sub("out", value or "") for value in (change.before, change.after))
        alike[change.kind, _INDEX.sub("", change.subject), tuple(values)].append(change)
    points = []
    for first, *others in alike.values():
        text = _fact_text(first) + (f" (and {len(others):,} more like it)" if others else "")
        brief = cut(text if first.kind in _SENTENCES else f"{first.kind} {text}", False, HEADLINE_WIDTH)
        notes = [_fact_text(other) for other in others] if whole else []
        if first.kind == "next call" and (causes := new_interruptions(comparison, first.kind, (), 1)):
            notes = list(_explained([replace(cause, label="") for cause in causes], whole))
            brief += f" ({cut(_located(causes[0]), False, HEADLINE_WIDTH)})"
        # Other ops bring their numbers along, and shift which output is which.
        follows = first.kind in ("result", "assigns", "name") or (
            first.kind == "number" and None in first[2:]
        )
        points.append(
            Point(
                first.kind,
                cut(text, whole),
                first_few(notes, whole),
                "" if follows and graphs_changed else brief,
            )
        )
    points.sort(key=lambda point: not point.brief)
    if whole or len(points) <= LINE_ITEMS:
        return points
    return [
        *points[:LINE_ITEMS],
        Point("around the graphs", counted(len(points) - LINE_ITEMS, "more change")),
    ]


def _fact_text(change: FactChange) -> str:
    changed, new, gone = _SENTENCES.get(change.kind, _PLAIN_SENTENCES)
    sentence = new if change.before is None else gone if change.after is None else changed
    return sentence.format(**change._asdict())
