"""Finds the snapshots that one edit changed, so that a report shows that edit once.

Two snapshots saw the same edit if the first stage that differs changed alike, in the same source files.
Sizes and dtypes may differ there only as the two tests' tensors did before the edit. So a batch size never
splits a group, and a scalar always does. Whatever else tells a member from the first is shown with it.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

from pytest_rockskip.alignment import common_ends
from pytest_rockskip.graphs.budget.functions import DISABLED, MORE_BREAKS
from pytest_rockskip.graphs.cost.measures import MEASURES
from pytest_rockskip.graphs.diff.comparison import Diff, LinePair, gone_notes, new_interruptions
from pytest_rockskip.graphs.diff.cost_points import what_grew
from pytest_rockskip.graphs.diff.edits import (
    Values,
    edited_places,
    inputs_of,
    values_in,
    without_shape,
)
from pytest_rockskip.graphs.diff.fact_points import fact_changes
from pytest_rockskip.graphs.diff.graph_points import op_changes, saved_growth
from pytest_rockskip.graphs.parts import overruns
from pytest_rockskip.graphs.snapshot import BUDGETS, STAGES, Modules
from pytest_rockskip.graphs.statements import SOURCES, Statement, shown_place
from pytest_rockskip.report.changes import ChangeGroup, OwnStage, SnapshotChange

_WORD_EDGE = re.compile(r"([^\w.]+)")
_INTEGER = re.compile(r"(?<![\w./%-])\d{1,18}(?![\w./%])")
_DTYPE = re.compile(r"(?<![\w.])[a-z]+\d\w*(?=\[)")
_DTYPE_ARGUMENT = re.compile(r"\btorch\.(b?f)loat(\d+)\b")
# Keeps the cost linear where many tests differ in a number that is no size.
_MAX_CANDIDATES = 20
_MAX_OWN_STAGES = 10
_MAX_REMARKED = 4


def group_changes(changes: Iterable[SnapshotChange]) -> list[ChangeGroup]:
    """What needs mending first, then what passes; the most widespread first, whatever order tests ran in."""
    by_key: dict[Hashable, list[_Gathering]] = defaultdict(list)
    for change in sorted(changes, key=lambda change: (change.name, change.file, change.platform)):
        edit = _SnapshotEdit(change)
        candidates = by_key[edit.key]
        if not any(gathering.take(edit) for gathering in candidates[-_MAX_CANDIDATES:]):
            candidates.append(_Gathering(edit))
    groups = (
        ChangeGroup((one.first.change, *one.followers), tuple(one.own_stages))
        for candidates in by_key.values()
        for one in candidates
    )
    return sorted(groups, key=_importance)


def _importance(group: ChangeGroup) -> tuple[bool, bool, int, str]:
    first, failed = group.members[0], any(member.status == "failed" for member in group.members)
    return not failed, not (first.old and first.new), -len(group.members), first.name


@dataclass
class _Gathering:
    """A group that is still taking members."""

    first: _SnapshotEdit
    followers: list[SnapshotChange] = field(default_factory=list)
    own_stages: dict[OwnStage, _SnapshotEdit] = field(default_factory=dict)

    def take(self, edit: _SnapshotEdit) -> bool:
        first = self.first
        if edit.stages and not first.is_like(edit, next(iter(edit.stages))):
            return False
        unshown = [
            stage
            for stage in STAGES
            if not first.is_like(edit, stage)
            if not any(own.stage == stage and by.is_like(edit, stage) for own, by in self.own_stages.items())
        ]
        if len(self.own_stages) + len(unshown) > _MAX_OWN_STAGES:
            return False
        self.followers.append(edit.change.with_remark(first.remark_on(edit)))
        self.own_stages.update({OwnStage(len(self.followers), stage): edit for stage in unshown})
        return True


class _Blank(NamedTuple):
    """A size or a dtype that was taken out of a line."""

    text: str
    # "given" must be one that the test had before; "computed" may be a multiple of one, or near one.
    kind: Literal["given", "computed", "scalar"]


class _SnapshotEdit:
    def __init__(self, change: SnapshotChange) -> None:
        self.change = change
        comparison = change.comparison
        has_dynamo = any(section.stage == "dynamo" for section in comparison.shared_new.sections)
        self.stages = {
            stage: _StageEdit(diffs, is_derived=stage == "inductor" or (has_dynamo and stage != "dynamo"))
            for stage in STAGES
            if (diffs := change.diffs_in(stage))
        }
        self.places = edited_places(comparison.shown) if change.old else []
        first = next(((stage, edit.lines) for stage, edit in self.stages.items()), None)
        files = frozenset(place.file for place in self.places)
        self.key: Hashable = (first, files, *_beside_the_text(change, text_differs=bool(first)))

    def is_like(self, other: _SnapshotEdit, stage: str) -> bool:
        mine, theirs = self.stages.get(stage), other.stages.get(stage)
        if mine is None or theirs is None or mine.lines != theirs.lines:
            return mine is theirs
        differing = {
            pair for pair in zip(mine.blanks, theirs.blanks, strict=True) if pair[0].text != pair[1].text
        }
        if not differing:
            return True
        both = {(one, other._tensors[name]) for name, one in self._tensors.items() if name in other._tensors}
        known = {pair for a, b in both for pair in zip(_traits(a), _traits(b), strict=False)}
        sizes = [(x, y) for a, b in both for x, y in zip(_sizes(a), _sizes(b), strict=False) if x and y]
        ratios, offsets = {Fraction(*pair) for pair in sizes}, {a - b for a, b in sizes}

        def follows(a: _Blank, b: _Blank) -> bool:
            if a.kind == b.kind == "computed" and a.text.isdigit() and b.text.isdigit():
                x, y = int(a.text), int(b.text)
                return x - y in offsets or (y > 0 and Fraction(x, y) in ratios)
            return "scalar" not in (a.kind, b.kind) and (a.text, b.text) in known

        return all(follows(*pair) for pair in differing)

    def remark_on(self, other: _SnapshotEdit) -> str:
        """How the other's edit reads, where this one is shown for it."""
        remarks = []
        if other.places != self.places:
            remarks.append(f"at {', '.join(map(shown_place, other.places))}")
        for mine, theirs in list(zip(self.stages.values(), other.stages.values(), strict=False))[:1]:
            pairs = zip(mine.blanks, theirs.blanks, strict=True)
            swaps = list(dict.fromkeys(f"{b.text} for {a.text}" for a, b in pairs if a.text != b.text))
            if swaps:
                more = " and so on" * (len(swaps) > _MAX_REMARKED)
                remarks.append(f"with {', '.join(swaps[:_MAX_REMARKED])}{more}")
        return ", ".join(remarks)

    @cached_property
    def _tensors(self) -> dict[tuple[str, str, str], Statement]:
        """Each value before the edit. One stands for all of its type, so that a type is read once."""
        snapshot = self.change.old or self.change.new
        assert snapshot
        by_type: dict[str, Statement] = {}
        return {
            (section.stage, one.function, one.name): by_type.setdefault(one.type, one)
            for section in snapshot.sections
            for one in section.statements
            if one.type
        }


class _StageEdit:
    """One stage's changed lines with blanks for their whole numbers and dtypes, and what fills those.

    A derived stage follows from one that holds the user's own numbers. Only there can a bare number be a
    size, as the divisor in the backward of `mean` is.
    """

    def __init__(self, diffs: list[Diff], is_derived: bool) -> None:
        self._is_derived, self._is_outline = is_derived, diffs[0].stage == "inductor"
        self.blanks: list[_Blank] = []
        lines = []
        for diff in diffs:
            values = values_in(diff.old), values_in(diff.new)
            rows = tuple(self._row(row, *values) for row in diff.changed_rows)
            lines.append((diff.old_graph is None, diff.new_graph is None, rows))
        self.lines: Hashable = tuple(lines)

    def _row(self, row: LinePair, old_values: Values, new_values: Values) -> Hashable:
        old, new = row
        if not (old and new and (old.kind, old.name, old.op) == (new.kind, new.name, new.op)):
            return old and self._whole(old, old_values), new and self._whole(new, new_values)
        # Only the part that differs, as a test may have an `eps` of its own; but also where that part lies.
        sides = (old, old_values), (new, new_values)
        before, after = (_WORD_EDGE.split(_arguments(*side)) for side in sides)
        head, tail = common_ends(before, after)
        position = before != after and "".join(before[:head]).count(",")
        keyword = before[head - 2 : head] if before != after and before[head - 1 : head] == ["="] else []
        parts = [
            self._blanked("".join(words[head : len(words) - tail]), *side)
            for side, words in zip(sides, (before, after), strict=True)
        ]
        types = old.type != new.type and (self._type(old), self._type(new), _layout(old), _layout(new))
        # Where only the strides changed, they are the edit.
        restrided = types and (old.dtypes, old.shapes) == (new.dtypes, new.shapes)
        strides = [size for side in (old, new) for one in side.strides for size in one] if restrided else []
        self.blanks += [_Blank(stride, "computed") for stride in strides]
        return old.name, old.op, types, len(strides), position, *keyword, *parts

    def _whole(self, statement: Statement, values: Values) -> Hashable:
        arguments = self._blanked(_arguments(statement, values), statement, values)
        return statement.name, statement.op, self._type(statement), arguments

    def _type(self, statement: Statement) -> str:
        """Without strides, which follow from the sizes, and are left unsaid where a size is 1."""
        text = re.sub(r"(?<=\])\[[^\]]*\]", "", statement.type)
        self.blanks += [_Blank(dtype, "given") for dtype in _DTYPE.findall(text)]
        # Nothing computes the size of an input or a parameter.
        is_given = statement.op in SOURCES and statement.op not in ("saved", "tangent")
        self.blanks += [_Blank(size, "given" if is_given else "computed") for size in _INTEGER.findall(text)]
        return _INTEGER.sub("#", _DTYPE.sub("@", text))

    def _blanked(self, text: str, statement: Statement, values: Values) -> str:
        if not self._is_derived:
            return text
        self.blanks += [_Blank(kind + bits, "given") for kind, bits in _DTYPE_ARGUMENT.findall(text)]
        if numbers := _INTEGER.findall(text):
            sizes = {size for value in (statement, *inputs_of(statement, values)) for size in _sizes(value)}
            # An outline's lines have no types to tell its sizes by.
            self.blanks += [
                _Blank(number, "computed" if self._is_outline or int(number) in sizes else "scalar")
                for number in numbers
            ]
        return _INTEGER.sub("#", _DTYPE_ARGUMENT.sub("@", text))


def _arguments(statement: Statement, values: Values) -> str:
    return without_shape(statement, values).replace("#", "size") if statement.name else statement.text


def _traits(value: Statement) -> list[str]:
    return [*value.dtypes, *(size for shape in value.shapes for size in shape)]


def _sizes(value: Statement) -> Iterator[int]:
    """Its sizes and the products of neighbouring ones, which reshaping, strides and means are made of."""
    for shape in value.shapes:
        sizes = [int(size) for size in shape[:16] if _INTEGER.fullmatch(size)]
        yield from (math.prod(sizes[i:j]) for j in range(len(sizes) + 1) for i in range(j))


def _layout(value: Statement) -> Hashable:
    """The order of its dimensions in memory."""
    return tuple(
        tuple(sorted(range(len(strides)), key=lambda at: (len(strides[at]), strides[at])))
        for strides in value.strides
    )


def _beside_the_text(change: SnapshotChange, text_differs: bool) -> Iterator[Hashable]:
    """By how much things changed, and not from what, since tests of one model start from different counts."""
    comparison = change.comparison
    old, new = comparison.shared_old, comparison.shared_new
    options = [(side.detail, side.stages) for side in (comparison.old, comparison.new)]
    yield change.old is None, change.new is None, change.fault, change.damage, new.detail
    yield options[0] != options[1] and tuple(options)
    yield new.detail not in BUDGETS and new.graphs - old.graphs, new.graphs == 0
    if comparison.is_over_budget:
        # A new break is told below by its line, whichever compiled functions lead to it.
        sentences = (sentence for _, sentence in overruns(comparison.old, comparison.new))
        yield tuple(one for one in sentences if not (new.breaks > old.breaks and one.startswith(MORE_BREAKS)))
        grown = (found for kind in MEASURES for found in what_grew(kind, comparison.old, comparison.new))
        yield tuple((text, *places) for text, places in grown)
    else:
        yield tuple(fact_changes(old, new))
    # Two edits may well change a count alike.
    for kind in (DISABLED, "next call", "module"):
        yield tuple(new_interruptions(comparison, kind, (), 0))
    before, after = old.modules or Modules(), new.modules or Modules()
    yield after.compiled - before.compiled, after.total - before.total, after.models - before.models
    for kind, increase, events in (
        ("break", new.breaks - old.breaks, change.breaks),
        ("recompile", new.recompiles - old.recompiles, change.recompiles),
        ("fallback", new.fallbacks - old.fallbacks, ()),
    ):
        yield increase and (
            increase,
            *(replace(one, times=1) for one in new_interruptions(comparison, kind, events, increase)),
            *gone_notes(comparison, kind),
        )
    if not text_differs:
        ops = tuple(tuple(op_changes(old, new, stage)) for stage in STAGES)
        growth = saved_growth(old, new)
        yield ops, old.order != new.order and (old.order, new.order)
        yield (
            not any(ops)
            and old.saved != new.saved
            and (round(growth, 2) if growth else (old.saved, new.saved))
        )
