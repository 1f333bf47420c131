"""What changed, in one line and in a few."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from pytest_rockskip.graphs.diff.comparison import (
    HEAD,
    Comparison,
    Interruption,
    gone_notes,
    new_interruptions,
    written_place,
)
from pytest_rockskip.graphs.formats.v2.facts_and_notes import unfolded
from pytest_rockskip.graphs.snapshot import STAGES, Event, Snapshot, is_better, is_worse
from pytest_rockskip.graphs.statements import SOURCES, Place, Statement
from pytest_rockskip.messages import counted

_HEADLINE_ITEMS = 4
_HEADLINE_FACTS = 2
_HEADLINE_WIDTH = 140
_LINE_ITEMS = 8
_NOTES = 5
_NOTE_WIDTH = 240
_LARGE_SAVED_CHANGE = 0.2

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

_OUTPUT = re.compile(r"\bgraph\d+\.out\d+")
_INDEX = re.compile(r"(?<=[.\[])\d+\b")
_SYMBOL = re.compile(r"[a-z]\w*")
_POLYNOMIAL_FACTOR = re.compile(r"(?:(\d{1,30})|[a-z]\w*)(?:\^(\d))?")


@dataclass(frozen=True)
class Point:
    """One line of a summary, such as "breaks: 0 -> 1", and the lines that belong under it."""

    label: str
    text: str
    notes: tuple[str, ...] = ()
    brief: str = ""  # what the summary line says of it, if not the same

    def __str__(self) -> str:
        return self.brief or f"{self.label}: {self.text}"


@dataclass(frozen=True)
class Summary:
    headline: str
    points: tuple[Point, ...]

    def lines(self) -> list[str]:
        lines = []
        for point in self.points:
            lines += [f"{point.label}: {point.text}", *(f"    {note}" for note in point.notes)]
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
    structure = list(_structure(comparison, {"break": breaks, "recompile": recompiles}, whole))
    ops = {stage: op_changes(old, new, stage) for stage in STAGES}
    limit = None if whole else _LINE_ITEMS
    op_points = [Point(f"ops in {stage}", _listed(found, limit)) for stage, found in ops.items() if found]
    facts = _facts(comparison, whole, graphs_changed=bool(structure or op_points))
    saved = list(_saved(old, new))
    subtle = [*_dtypes(comparison), *_aspects(comparison)]
    first = list(_first_difference(comparison))
    if not (options or structure or facts or op_points or subtle or saved):
        subtle += _last_resort(comparison)

    parts = [*map(str, options), *map(str, structure)]
    if new.graphs or not old.graphs:
        briefs = [point.brief for point in facts if point.brief]
        parts += briefs[:_HEADLINE_FACTS] + ["and more"] * (len(briefs) > _HEADLINE_FACTS)
        if op_points:
            # ATen's names say more than Dynamo's, and the forward graph is the one that people know.
            parts.append(_listed(ops["forward"] or next(filter(None, ops.values())), _HEADLINE_ITEMS))
        elif not structure:
            parts += map(str, subtle[:1])
        parts += [str(point) for point in saved if point.brief or not parts]
        # A break cuts a graph without changing an op, and has a place of its own.
        parts += [point.brief for point in first if point.brief and (op_points or not structure)]
    points = (*options, *structure, *facts, *op_points, *subtle, *saved, *first, *_formats(comparison))
    return Summary(_against_budget(comparison) + ("; ".join(parts) or "no change"), points)


def _against_budget(comparison: Comparison) -> str:
    old, new = comparison.old, comparison.new
    if not old.detail == new.detail == "budget":
        return ""
    return "over budget: " if is_worse(old, new) else "under budget: " if is_better(old, new) else ""


def _transition(label: str, before: object, after: object, notes: tuple[str, ...] = ()) -> Point:
    return Point(label, f"{before} -> {after}", notes, f"{label} {before} -> {after}")


def _options(old: Snapshot, new: Snapshot) -> Iterator[Point]:
    note = ("only what both snapshots store is compared",)
    if old.detail != new.detail:
        yield _transition("detail", old.detail, new.detail, note)
    if old.stages != new.stages and old.stages and new.stages:
        yield _transition("stages", f"({', '.join(old.stages)})", f"({', '.join(new.stages)})", note)


def _formats(comparison: Comparison) -> Iterator[Point]:
    if comparison.old.format != comparison.new.format:
        note = "only what both formats hold is compared"
        yield _transition("format", comparison.old.format, comparison.new.format, (note,))


def _structure(comparison: Comparison, events: Mapping[str, Sequence[Event]], whole: bool) -> Iterator[Point]:
    old, new = comparison.shared_old, comparison.shared_new
    if old.graphs and not new.graphs:
        yield Point("graphs", f"{old.graphs} -> 0", brief="nothing compiles any more")
    elif old.graphs != new.graphs and new.detail != "budget":
        yield _transition("graphs", old.graphs, new.graphs)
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
        notes = [_interruption(one, whole) for one in found]
        if after < before:
            notes += [
                _cut(f"gone: {written_place(note)}: {note.cause}", whole) + _times(count)
                for note, count in gone_notes(comparison, kind).items()
            ]
        brief = f"{label} {text}"
        if after > before and found and found[0].label == "new":
            brief += f" ({_cut(_located(found[0]), False, _HEADLINE_WIDTH)}{', and more' * (len(found) > 1)})"
        yield Point(label, text, _first(notes, whole), brief)
    if old.modules and new.modules and old.modules != new.modules:
        had, has = (f"{side.compiled} of {side.total}" for side in (old.modules, new.modules))
        yield _transition("modules compiled", had, has)
        if old.modules.models != new.modules.models:
            yield _transition("models compiled", old.modules.models, new.modules.models)


def _positions(snapshot: Snapshot, kind: str) -> list[int]:
    return [at for at, entry in enumerate(snapshot.order) if entry == kind]


def _interruption(one: Interruption, whole: bool) -> str:
    label = f"{one.label}: " if one.label else ""
    return _cut(label + _located(one), whole) + _times(one.times)


def _located(one: Interruption) -> str:
    where = _shown(one.place) if one.place else one.where
    return f"{where}: {one.cause}" if where else one.cause


def _times(count: int) -> str:
    return f" ({count:,} times)" if count > 1 else ""


def _cut(text: str, whole: bool, width: int = _NOTE_WIDTH) -> str:
    text = " ".join(text.split())
    return text if whole or len(text) <= width else f"{text[:width]} ..."


def _first(notes: list[str], whole: bool) -> tuple[str, ...]:
    if whole or len(notes) <= _NOTES:
        return tuple(notes)
    return (*notes[:_NOTES], f"and {len(notes) - _NOTES:,} more")


def _shown(place: Place) -> str:
    """Relative where it lies below the working directory, as pytest shows places."""
    try:
        return f"{Path(place.file).relative_to(Path.cwd()).as_posix()}:{place.line}"
    except (OSError, ValueError):
        return f"{place.file}:{place.line}"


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
        for fact in (each for line in snapshot.facts if line not in shared for each in unfolded(line)):
            values[fact.kind, fact.subject][side].append(fact.value)
    for (kind, subject), sides in values.items():
        if sides[0] != sides[1]:
            yield FactChange(kind, subject, *(", ".join(side) if side else None for side in sides))


def _facts(comparison: Comparison, whole: bool, graphs_changed: bool) -> list[Point]:
    """One point for subjects that differ only in an index and changed alike, as in each of 80 layers."""
    alike: dict[Hashable, list[FactChange]] = defaultdict(list)
    for change in fact_changes(comparison.shared_old, comparison.shared_new):
        values = (_OUTPUT.sub("out", value or "") for value in (change.before, change.after))
        alike[change.kind, _INDEX.sub("", change.subject), tuple(values)].append(change)
    points = []
    for first, *others in alike.values():
        text = _fact_text(first) + (f" (and {len(others):,} more like it)" if others else "")
        brief = _cut(text if first.kind in _SENTENCES else f"{first.kind} {text}", False, _HEADLINE_WIDTH)
        notes = [_fact_text(other) for other in others] if whole else []
        if first.kind == "next call" and (causes := new_interruptions(comparison, first.kind, (), 1)):
            notes = [_cut(_located(cause), whole) for cause in causes]
            brief += f" ({_cut(notes[0], False, _HEADLINE_WIDTH)})"
        # Other ops bring their numbers along, and shift which output is which.
        follows = first.kind in ("result", "assigns") or (first.kind == "number" and None in first[2:])
        points.append(
            Point(
                first.kind,
                _cut(text, whole),
                _first(notes, whole),
                "" if follows and graphs_changed else brief,
            )
        )
    points.sort(key=lambda point: not point.brief)
    if whole or len(points) <= _LINE_ITEMS:
        return points
    return [
        *points[:_LINE_ITEMS],
        Point("around the graphs", counted(len(points) - _LINE_ITEMS, "more change")),
    ]


def _fact_text(change: FactChange) -> str:
    changed, new, gone = _SENTENCES.get(change.kind, _PLAIN_SENTENCES)
    sentence = new if change.before is None else gone if change.after is None else changed
    return sentence.format(**change._asdict())


def op_changes(old: Snapshot, new: Snapshot, stage: str) -> list[str]:
    """Such as "+2 aten.gelu.default". What came or went altogether is first, then the largest changes."""
    had, has = old.ops.get(stage, {}), new.ops.get(stage, {})
    changes = {name: has.get(name, 0) - had.get(name, 0) for name in {*had, *has}}
    ranked = sorted(
        changes, key=lambda name: (name in had and name in has, -abs(changes[name]), -changes[name], name)
    )
    return [f"{changes[name]:+,} {name}" for name in ranked if changes[name]]


def _listed(items: Sequence[str], limit: int | None) -> str:
    if limit is None or len(items) <= limit:
        return ", ".join(items)
    return f"{', '.join(items[:limit])} and {len(items) - limit:,} more"


def _dtypes(comparison: Comparison) -> Iterator[Point]:
    """Values that changed their dtype, or else dtypes that came or went, in the first stage with any."""
    for stage, diffs in groupby(comparison.diffs, lambda diff: diff.stage):
        recast = Counter(
            f"{before} -> {after}"
            for diff in diffs
            for old, new in diff.changed_rows
            if old and new and old.name == new.name and old.type != new.type
            for before, after in dict.fromkeys(zip(old.dtypes, new.dtypes, strict=False))
            if before != after
        )
        changes = [f"{change} in {counted(count, 'value')}" for change, count in recast.most_common()]
        if not changes:
            had, has = _dtypes_in(comparison.old, stage), _dtypes_in(comparison.new, stage)
            if had and has:
                changes += [f"{dtype} is new" for dtype in sorted(has - had)]
                changes += [f"{dtype} is gone" for dtype in sorted(had - has)]
        if changes:
            yield Point("dtypes", _listed(changes, _HEADLINE_ITEMS))
            return


def _dtypes_in(snapshot: Snapshot, stage: str) -> set[str]:
    by_type = {one.type: one for part in snapshot.sections if part.stage == stage for one in part.statements}
    return {dtype for one in by_type.values() for dtype in one.dtypes}


def _aspects(comparison: Comparison) -> Iterator[Point]:
    """Changes that no count shows: to a shape, a stride, a scalar, or which value feeds which op."""
    diffs = comparison.earliest
    if not diffs or diffs[0].stage == HEAD:
        return
    rows = [row for diff in diffs for row in diff.changed_rows]
    aspects: Counter[str] = Counter()
    for old, new in rows:
        if old and new and old.kind == "value" and (old.name, old.op) == (new.name, new.op):
            aspects["shapes"] += old.shapes != new.shapes
            aspects["strides"] += old.strides != new.strides
            # Such as a DTensor's placements.
            is_same_tensor = (old.dtypes, old.shapes, old.strides) == (new.dtypes, new.shapes, new.strides)
            aspects["types"] += is_same_tensor and old.type != new.type
            aspects["arguments"] += old.arguments != new.arguments
    added, removed = sum(row.old is None for row in rows), sum(row.new is None for row in rows)
    counts = {"added": added, "removed": removed, "changed": len(rows) - added - removed}
    text = ", ".join(f"{count:,} {verb}" for verb, count in counts.items() if count)
    details = ", ".join(f"{aspect} in {count:,}" for aspect, count in aspects.items() if count)
    yield Point(f"lines in {diffs[0].stage}", f"{text} ({details})" if details else text)


def saved_growth(old: Snapshot, new: Snapshot) -> float | None:
    """By what fraction the bytes that are saved for backward grew. Dynamic sizes are taken as large."""
    before, after = (_evaluated(side.saved.bytes) if side.saved else None for side in (old, new))
    if before is None or after is None or before == after:
        return None
    if not before:
        return math.inf
    # A size that became dynamic has no value to compare with the one that it had.
    symbols = [set(_SYMBOL.findall(side.saved.bytes)) for side in (old, new) if side.saved]
    return after / before - 1 if symbols[0] == symbols[1] or not after else None


def _evaluated(polynomial: str) -> float | None:
    total = 0.0
    for term in polynomial.replace("**", "^").split(" + "):
        factors = [found for factor in term.split("*") if (found := _POLYNOMIAL_FACTOR.fullmatch(factor))]
        if len(factors) <= term.count("*"):
            return None
        total += math.prod(float(factor[1] or 1024) ** int(factor[2] or 1) for factor in factors)
    return total


def _saved(old: Snapshot, new: Snapshot) -> Iterator[Point]:
    if old.saved == new.saved:
        return
    before, after = (
        f"{counted(saved.tensors, 'tensor')}, {_bytes(saved.bytes)} bytes" if saved else "nothing"
        for saved in (old.saved, new.saved)
    )
    growth, text, brief = saved_growth(old, new), f"{before} -> {after}", ""
    if growth is not None and old.saved and new.saved:
        about = "" if f"{old.saved.bytes}{new.saved.bytes}".isdecimal() else " for large sizes"
        if growth == math.inf:
            brief = f"saved for backward 0 -> {_bytes(new.saved.bytes)} bytes"
        else:
            text += f" ({growth:+.1%}{about})"
            brief = f"saved for backward {growth:+.0%}" if abs(growth) >= _LARGE_SAVED_CHANGE else ""
    yield Point("saved for backward", text, brief=brief)


def _bytes(text: str) -> str:
    return f"{int(text):,}" if re.fullmatch(r"[0-9]{1,30}", text) else text


def _first_difference(comparison: Comparison) -> Iterator[Point]:
    values = [
        side
        for diff in comparison.earliest
        for row in diff.changed_rows
        for side in (row.new, row.old)
        if side and side.kind == "value"
    ]
    # Parameters are listed ahead of all ops, so they say little about what comes first.
    candidates = [value for value in values if value.op not in SOURCES] or values
    module, place = _first_module(candidates), _first_place(comparison)
    at = f" {place}" if place else ""
    if module:
        yield Point("first module that differs", module, brief=f"first in {module}{at}")
    if place:
        yield Point("first op that differs", place, brief="" if module else f"first{at}")


def _first_module(values: list[Statement]) -> str:
    module = next((value.module for value in values if value.module), "")
    # The children of a Sequential are called by number, and a bare "0" would not read as a module.
    name = f"self.{module}" if module[:1].isdigit() else module
    return name if not module or values[0].module else f"the top level, then {name}"


def _first_place(comparison: Comparison) -> str:
    """The user's line of the first op that differs. One that is gone has none, so a neighbour stands in."""
    for diff in comparison.earliest:
        placed = [(at, row.new.place) for at, row in enumerate(diff.rows) if row.new and row.new.place]
        changed = [at for at, row in enumerate(diff.rows) if row.changed and any(map(_is_op, row))]
        if placed and changed:
            at, place = next((pair for pair in placed if pair[0] >= changed[0]), placed[-1])
            return f"{'at' if at == changed[0] else 'near'} {_shown(place)}"
    return ""


def _is_op(statement: Statement | None) -> bool:
    return statement is not None and statement.kind == "value" and statement.op not in SOURCES


def _last_resort(comparison: Comparison) -> Iterator[Point]:
    """For a budget's graphs, and what only a file edited by hand can have, such as sections out of order."""
    old, new = comparison.shared_old, comparison.shared_new
    if old.graphs != new.graphs:
        yield _transition("graphs", old.graphs, new.graphs)
        return
    for field in fields(Snapshot):
        if field.compare and getattr(old, field.name) != getattr(new, field.name):
            yield Point(field.name, "not the same in order or numbering")
