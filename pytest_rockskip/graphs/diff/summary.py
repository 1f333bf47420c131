"""What changed, in one line and in a few."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import groupby
from pathlib import Path

from pytest_rockskip.graphs.diff.comparison import HEAD, Comparison, Diff
from pytest_rockskip.graphs.lines import SOURCES, Line, parse_line
from pytest_rockskip.graphs.results import Event
from pytest_rockskip.graphs.snapshot import STAGES, Snapshot
from pytest_rockskip.wording import counted

_HEADLINE_ITEMS = 4
_LINE_ITEMS = 8
_EVENTS = 5
_REASON_WIDTH = 240

_TYPE = re.compile(r': "([^"\n]*)" = ')
_SHAPE = re.compile(r"(?<!\])\[[^\]]*\]")
_STRIDES = re.compile(r"(?<=\])\[[^\]]*\]")


@dataclass(frozen=True)
class Fact:
    """One line of a summary, such as "breaks: 0 -> 1", and the lines that belong under it."""

    label: str
    text: str
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Summary:
    headline: str
    facts: tuple[Fact, ...]

    def lines(self) -> list[str]:
        lines = []
        for fact in self.facts:
            lines += [f"{fact.label}: {fact.text}", *(f"    {note}" for note in fact.notes)]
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
    limit = None if whole else _LINE_ITEMS
    options = list(_options(comparison.old, comparison.new))
    structure = list(_structure(comparison, breaks, recompiles, whole))
    ops = {stage: _count_changes(old.ops.get(stage, {}), new.ops.get(stage, {})) for stage in STAGES}
    op_facts = [Fact(f"ops in {stage}", _listed(changes, limit)) for stage, changes in ops.items() if changes]
    subtle = [*_dtypes(comparison), *_aspects(comparison), *_saved(old, new)]
    module = list(_first_module(comparison))
    if not (options or structure or op_facts or subtle):
        subtle += _last_resort(comparison)

    parts = [f"{fact.label} {fact.text}" for fact in (*options, *structure)]
    if op_facts:
        # ATen's names say more than Dynamo's, and the forward graph is the one that people know.
        parts.append(_listed(ops["forward"] or next(filter(None, ops.values())), _HEADLINE_ITEMS))
    elif not structure:
        parts += [f"{fact.label}: {fact.text}" for fact in subtle[:1]]
    parts += [f"first in {fact.text}" for fact in module]
    return Summary("; ".join(parts) or "no change", (*options, *structure, *op_facts, *subtle, *module))


def _options(old: Snapshot, new: Snapshot) -> Iterator[Fact]:
    note = ("only what both snapshots store is compared",)
    if old.detail != new.detail:
        yield Fact("detail", f"{old.detail} -> {new.detail}", note)
    if old.stages != new.stages and "structure" not in (old.detail, new.detail):
        yield Fact("stages", f"({', '.join(old.stages)}) -> ({', '.join(new.stages)})", note)


def _structure(
    comparison: Comparison, breaks: Sequence[Event], recompiles: Sequence[Event], whole: bool
) -> Iterator[Fact]:
    old, new = comparison.shared_old, comparison.shared_new
    if old.graphs != new.graphs:
        yield Fact("graphs", f"{old.graphs} -> {new.graphs}")
    moved = old.order != new.order and Counter(old.order) == Counter(new.order)
    for kind, before, after, events in (
        ("break", old.breaks, new.breaks, breaks),
        ("recompile", old.recompiles, new.recompiles, recompiles),
    ):
        if before != after or (moved and _places(old, kind) != _places(new, kind)):
            text = f"{before} -> {after}" if before != after else "moved"
            yield Fact(f"{kind}s", text, _event_notes(events, _settled(comparison, kind), whole))


def _places(snapshot: Snapshot, kind: str) -> list[int]:
    return [at for at, entry in enumerate(snapshot.order) if entry == kind]


def _settled(comparison: Comparison, kind: str) -> int:
    """How many events of this kind lie among the leading graphs that have not changed."""
    numbers = [diff.new_graph for diff in comparison.diffs if diff.new_graph]
    unchanged = _places(comparison.new, "graph")[: min(numbers, default=1) - 1]
    return comparison.new.order[: unchanged[-1]].count(kind) if unchanged else 0


def _event_notes(events: Sequence[Event], settled: int, whole: bool) -> tuple[str, ...]:
    # Files do not store reasons, so which event is new is unknown: show those nearest the change.
    start = 0 if whole else min(settled, max(len(events) - _EVENTS, 0))
    shown = list(Counter(events[start:]).items())[: None if whole else _EVENTS]
    notes = []
    for event, count in shown:
        reason = " ".join(event.reason.split())
        if not whole and len(reason) > _REASON_WIDTH:
            reason = f"{reason[:_REASON_WIDTH]} ..."
        place = f"{_shortened(event.file)}:{event.line}: " if event.file else ""
        notes.append(f"{place}{reason}{f' ({count} times)' if count > 1 else ''}")
    if left_out := len(events) - sum(count for _, count in shown):
        notes.append(f"and {left_out:,} more")
    return tuple(notes)


def _shortened(file: str) -> str:
    """Relative where it lies below the working directory, as pytest shows places."""
    try:
        return Path(file).relative_to(Path.cwd()).as_posix()
    except (OSError, ValueError):
        return file


def _count_changes(old: Mapping[str, int], new: Mapping[str, int]) -> list[str]:
    """Such as "+2 aten.gelu.default". What came or went altogether is first, then the largest changes."""
    changes = {name: new.get(name, 0) - old.get(name, 0) for name in {*old, *new}}
    ranked = sorted(
        changes, key=lambda name: (name in old and name in new, -abs(changes[name]), -changes[name], name)
    )
    return [f"{changes[name]:+,} {name}" for name in ranked if changes[name]]


def _listed(items: Sequence[str], limit: int | None) -> str:
    if limit is None or len(items) <= limit:
        return ", ".join(items)
    return f"{', '.join(items[:limit])} and {len(items) - limit:,} more"


def _changed_values(diffs: Iterable[Diff]) -> Iterator[tuple[Line | None, Line | None]]:
    for diff in diffs:
        for row in diff.rows:
            if row.changed:
                yield parse_line(row.old or ""), parse_line(row.new or "")


def _dtypes(comparison: Comparison) -> Iterator[Fact]:
    """Values that changed their dtype, or else dtypes that came or went, in the first stage with any."""
    for stage, diffs in groupby(comparison.diffs, lambda diff: diff.stage):
        recast = Counter(
            f"{before} -> {after}"
            for old, new in _changed_values(diffs)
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
            yield Fact("dtypes", _listed(changes, _HEADLINE_ITEMS))
            return


def _dtypes_in(snapshot: Snapshot, stage: str) -> set[str]:
    # Far quicker than parsing every line, as a graph has few distinct types.
    types = {found for part in snapshot.sections if part.stage == stage for found in _TYPE.findall(part.text)}
    return {dtype for text in types for dtype in Line("", text, "", "").dtypes}


def _aspects(comparison: Comparison) -> Iterator[Fact]:
    """Changes that no count shows: to a shape, a stride, a scalar, or which value feeds which op."""
    diffs = comparison.earliest
    if not diffs or diffs[0].stage == HEAD:
        return
    aspects: Counter[str] = Counter()
    for old, new in _changed_values(diffs):
        if old and new and (old.name, old.op) == (new.name, new.op):
            aspects["shapes"] += _SHAPE.findall(old.type) != _SHAPE.findall(new.type)
            aspects["strides"] += _STRIDES.findall(old.type) != _STRIDES.findall(new.type)
            aspects["arguments"] += old.arguments != new.arguments
    rows = [row for diff in diffs for row in diff.rows if row.changed]
    added, removed = sum(row.old is None for row in rows), sum(row.new is None for row in rows)
    counts = {"added": added, "removed": removed, "changed": len(rows) - added - removed}
    text = ", ".join(f"{count:,} {verb}" for verb, count in counts.items() if count)
    details = ", ".join(f"{aspect} in {count:,}" for aspect, count in aspects.items() if count)
    yield Fact(f"lines in {diffs[0].stage}", f"{text} ({details})" if details else text)


def _saved(old: Snapshot, new: Snapshot) -> Iterator[Fact]:
    if old.saved == new.saved:
        return
    before, after = (
        f"{counted(saved.tensors, 'tensor')}, {_bytes(saved.bytes)} bytes" if saved else "nothing"
        for saved in (old.saved, new.saved)
    )
    growth = ""
    if old.saved and new.saved:
        old_bytes, new_bytes = _number(old.saved.bytes), _number(new.saved.bytes)
        if old_bytes and new_bytes and old_bytes != new_bytes:
            growth = f" ({new_bytes / old_bytes - 1:+.1%})"
    yield Fact("saved for backward", f"{before} -> {after}{growth}")


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,30}", text) else None


def _bytes(text: str) -> str:
    number = _number(text)
    return text if number is None else f"{number:,}"


def _first_module(comparison: Comparison) -> Iterator[Fact]:
    lines = [line for old, new in _changed_values(comparison.earliest) for line in (new, old) if line]
    # Parameters are listed ahead of all ops, so they say little about what comes first.
    candidates = [line for line in lines if line.op not in SOURCES] or lines
    if module := next((line.module for line in candidates if line.module), None):
        # The children of a Sequential are called by number, and a bare "0" would not read as a module.
        name = f"self.{module}" if module[0].isdigit() else module
        yield Fact(
            "first module that differs", name if candidates[0].module else f"the top level, then {name}"
        )


def _last_resort(comparison: Comparison) -> Iterator[Fact]:
    """For differences that only a file edited by hand can have, such as sections out of order."""
    for field in fields(Snapshot):
        if field.compare and getattr(comparison.old, field.name) != getattr(comparison.new, field.name):
            yield Fact(field.name, "not the same in order or numbering")
