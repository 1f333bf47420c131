"""What changed within the graphs, in words: ops, scalars, dtypes, saved memory, and where it starts."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from pytest_rockskip.graphs.diff.comparison import HEAD, Comparison
from pytest_rockskip.graphs.diff.edits import changed_scalars, edited_places, first_place
from pytest_rockskip.graphs.diff.points import (
    HEADLINE_ITEMS,
    HEADLINE_WIDTH,
    LINE_ITEMS,
    Point,
    cut,
    first_few,
    listed,
)
from pytest_rockskip.graphs.snapshot import STAGES, Snapshot
from pytest_rockskip.graphs.statements import SOURCES, Statement, shown_place
from pytest_rockskip.messages import counted

_HEADLINE_SCALARS = 2
_LARGE_SAVED_CHANGE = 0.2

# Ops that do the work of several. To lose one costs more than all the small ops in its place suggest.
_FUSED = re.compile(r"attention|fused|_norm\b|softmax|cross_entropy|_foreach_|addmm|baddbmm|mkldnn|triton")
# Ops that compute nothing.
_VIEW = re.compile(
    r"\.(?:_unsafe_view|view|reshape|t|transpose|permute|expand|(?:un)?squeeze|detach|alias|getitem)\b"
)
_SYMBOL = re.compile(r"[a-z]\w*")
_POLYNOMIAL_FACTOR = re.compile(r"(?:(\d{1,30})|[a-z]\w*)(?:\^(\d))?")


def op_changes(old: Snapshot, new: Snapshot, stage: str) -> list[str]:
    """Such as "+2 aten.gelu.default". Lost fused ops come first and views last.

    Between them, what came or went altogether is first, and then the largest changes.
    """
    had, has = old.ops.get(stage, {}), new.ops.get(stage, {})
    changes = {name: has.get(name, 0) - had.get(name, 0) for name in {*had, *has}}

    def rank(name: str) -> tuple[object, ...]:
        change = changes[name]
        is_lost = change < 0 and bool(_FUSED.search(name))
        weight = not (is_lost and "attention" in name), not is_lost, bool(_VIEW.search(name))
        return *weight, name in had and name in has, -abs(change), -change, name

    return [f"{changes[name]:+,} {name}" for name in sorted(changes, key=rank) if changes[name]]


def headline_ops(old: Snapshot, new: Snapshot) -> str:
    """One stage's changes. ATen's names say more than Dynamo's, and people know the forward graph best."""
    stages = sorted(STAGES, key=lambda stage: stage != "forward")
    changed = [found for stage in stages if (found := op_changes(old, new, stage))]
    # Inductor fuses ops itself, so a later stage may be the only one to show that loss.
    losing = [found for found in changed if found[0].startswith("-") and _FUSED.search(found[0])]
    losing.sort(key=lambda found: "attention" not in found[0])
    # Where Inductor has taken an op apart, Dynamo's one name says more than a list of the pieces.
    written = op_changes(old, new, "dynamo")
    if not losing and 0 < len(written) <= HEADLINE_ITEMS < len(changed[0]):
        return listed(written, HEADLINE_ITEMS)
    return listed((losing or changed)[0], HEADLINE_ITEMS) if changed else ""


def scalar_points(comparison: Comparison, whole: bool) -> Iterator[Point]:
    counts = Counter(changed_scalars(comparison.shown))
    if changes := [text + f" in {count:,} ops" * (count > 1) for text, count in counts.items()]:
        brief = listed([cut(text, False, HEADLINE_WIDTH) for text in changes], _HEADLINE_SCALARS)
        yield Point("scalars", cut(listed(changes, None if whole else LINE_ITEMS), whole), brief=brief)


def dtype_points(comparison: Comparison) -> Iterator[Point]:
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
            yield Point("dtypes", listed(changes, HEADLINE_ITEMS))
            return


def _dtypes_in(snapshot: Snapshot, stage: str) -> set[str]:
    by_type = {one.type: one for part in snapshot.sections if part.stage == stage for one in part.statements}
    # Masks and indices come and go with their ops, which say more.
    return {dtype for one in by_type.values() for dtype in one.dtypes if dtype not in ("b8", "i64")}


def line_points(comparison: Comparison) -> Iterator[Point]:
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


def saved_points(old: Snapshot, new: Snapshot) -> Iterator[Point]:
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
    if "saved" in old.older_parts:
        # That figure can fall while memory grows, as when a small copy is saved in place of a large input.
        yield Point("saved for backward, with inputs and parameters", text)
    else:
        yield Point("saved for backward", text, brief=brief)


def _bytes(text: str) -> str:
    return f"{int(text):,}" if re.fullmatch(r"[0-9]{1,30}", text) else text


def place_points(comparison: Comparison, whole: bool) -> Iterator[Point]:
    values = [
        side
        for diff in comparison.earliest
        for row in diff.changed_rows
        for side in (row.new, row.old)
        if side and side.kind == "value"
    ]
    # Parameters are listed ahead of all ops, so they say little about what comes first.
    candidates = [value for value in values if value.op not in SOURCES] or values
    module, first = _first_module(candidates), first_place(comparison.shown)
    place = f"{first[0]} {shown_place(first[1])}" if first else ""
    at = f" {place}" if place else ""
    if module:
        yield Point("first module that differs", module, brief=f"first in {module}{at}", is_place=True)
    if place:
        others = first_few(
            [f"also at {shown_place(one)}" for one in edited_places(comparison.shown)[1:]], whole
        )
        yield Point("first op that differs", place, others, "" if module else f"first{at}", is_place=True)


def _first_module(values: list[Statement]) -> str:
    module = next((value.module for value in values if value.module), "")
    # The children of a Sequential are called by number, and a bare "0" would not read as a module.
    name = f"self.{module}" if module[:1].isdigit() else module
    return name if not module or values[0].module else f"the top level, then {name}"
