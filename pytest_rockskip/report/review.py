"""What a report holds, whichever form it takes. The same change in many tests is one group.

Two tests saw the same change if their edits are equal but for sizes, and those sizes differ only as the
tests' tensors did before the edit. So a batch size never splits a group, and a scalar always does.
"""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal

from pytest_rockskip.graphs.diff.alignment import common_ends
from pytest_rockskip.graphs.diff.comparison import (
    HEAD,
    Comparison,
    Row,
    compare,
    gone_notes,
    new_interruptions,
)
from pytest_rockskip.graphs.diff.summary import (
    Point,
    Summary,
    fact_changes,
    op_changes,
    saved_growth,
    summarise,
)
from pytest_rockskip.graphs.snapshot import STAGES, Event, Modules, Snapshot
from pytest_rockskip.graphs.statements import Statement
from pytest_rockskip.messages import counted, shell_command

_WORD_EDGE = re.compile(r"([^\w.]+)")
_INTEGER = re.compile(r"(?<![\w./%-])\d{1,18}(?![\w./%])")
# Keeps the cost linear where many tests differ in a number that is no size.
_MAX_CANDIDATES = 20

_ValueName = tuple[str, str, str]  # a stage, a function and a name

Tone = Literal["plain", "good", "doubtful", "bad"]

_WEB_ADDRESS = re.compile(r"https?://[^\s/\\]\S*", re.IGNORECASE)
# Control codes other than tab and newline, marks that reorder text, and halves of characters.
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Entry:
    """One snapshot that changed. At most one side is None: the snapshot is then new, or gone."""

    name: str  # a test's node id, or a file
    status: str  # such as "failed" or "updated"
    old: Snapshot | None
    new: Snapshot | None
    file: str = ""
    breaks: tuple[Event, ...] = ()
    recompiles: tuple[Event, ...] = ()
    fault: str = ""  # why a test has no old snapshot: "missing" or "damaged"
    damage: str = ""  # the cause, with its file and line
    target: str = ""  # what names its test to pytest, if that could accept the change


@dataclass(frozen=True)
class Command:
    purpose: str
    text: str


@dataclass(frozen=True)
class Group:
    """The comparison and the summary are the first entry's; the others differ from it at most in sizes."""

    entries: tuple[Entry, ...]
    comparison: Comparison
    summary: Summary
    commands: tuple[Command, ...] = ()  # the next steps


def group_entries(entries: Iterable[Entry]) -> list[Group]:
    """What needs mending first, then what passes; the most widespread first, whatever order tests ran in."""
    by_outline: dict[Hashable, list[_Change]] = defaultdict(list)
    for entry in sorted(
        entries, key=lambda entry: (entry.name, entry.file, str(entry.new and entry.new.origin))
    ):
        change = _Change(entry, _compare(entry))
        candidates = by_outline[change.outline]
        if same := next((other for other in candidates[-_MAX_CANDIDATES:] if other.is_like(change)), None):
            same.followers.append(entry)
        else:
            candidates.append(change)
    groups = [
        Group((first.entry, *first.followers), first.comparison, _summarise(first.entry, first.comparison))
        for candidates in by_outline.values()
        for first in candidates
    ]
    return sorted(groups, key=_importance)


def count_changes(groups: Sequence[Group]) -> str:
    snapshots = sum(len(group.entries) for group in groups)
    return f"{counted(len(groups), 'change')} in {counted(snapshots, 'snapshot')}"


def _importance(group: Group) -> tuple[bool, bool, int, str]:
    first, failed = group.entries[0], any(entry.status == "failed" for entry in group.entries)
    return not failed, not (first.old and first.new), -len(group.entries), first.name


def _compare(entry: Entry) -> Comparison:
    present = entry.new or entry.old
    assert present is not None
    empty = Snapshot(present.detail, 0, 0, 0, present.stages, format=present.format)
    return compare(entry.old or empty, entry.new or empty)


def _summarise(entry: Entry, comparison: Comparison) -> Summary:
    summary = summarise(comparison, breaks=entry.breaks, recompiles=entry.recompiles, whole=True)
    if entry.old and entry.new:
        return summary
    present = comparison.new if entry.new else comparison.old
    counts = {
        "graph": present.graphs,
        "break": present.breaks,
        "recompile": present.recompiles,
        "eager frame": present.fallbacks,
    }
    holds = ", ".join(counted(count, noun) for noun, count in counts.items() if count) or "nothing compiles"
    points = [point for point in summary.points if not point.label.startswith("first ")]
    if entry.fault == "damaged":
        return Summary(entry.damage, (Point("this run", holds), *points))
    if entry.fault == "missing":
        return Summary(f"the snapshot file is missing; this run has {holds}", tuple(points))
    return Summary(f"{'new' if entry.new else 'removed'} snapshot: {holds}", tuple(points))


@dataclass
class _Change:
    """One entry's edits, as an outline without their whole numbers, and those numbers."""

    entry: Entry
    comparison: Comparison
    followers: list[Entry] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._numbers: list[int] = []
        self._is_size: list[bool] = []
        edits = tuple(
            (diff.stage, diff.old_graph is None, diff.new_graph is None, self._edit(diff.stage, row))
            for diff in self.comparison.diffs
            if diff.stage != HEAD
            for row in diff.changed_rows
        )
        self.outline: Hashable = (edits, *_beside_the_text(self.entry, self.comparison, bool(edits)))

    def is_like(self, other: _Change) -> bool:
        pairs = zip(self._numbers, other._numbers, self._is_size, other._is_size, strict=True)
        differing = {pair for pair in pairs if pair[0] != pair[1]}
        if not differing or not all(mine and theirs for _, _, mine, theirs in differing):
            return not differing
        known = {
            (mine, theirs)
            for name, sizes in self._old_sizes.items()
            for mine, theirs in zip(sizes, other._old_sizes.get(name, ()), strict=False)
            if mine != theirs and mine and theirs
        }
        ratios, offsets = {Fraction(*pair) for pair in known}, {mine - theirs for mine, theirs in known}
        return all(a - b in offsets or (b and Fraction(a, b) in ratios) for a, b, _, _ in differing)

    @cached_property
    def _values(self) -> dict[_ValueName, Statement]:
        return _values_of(self.comparison.old) | _values_of(self.comparison.new)

    @cached_property
    def _old_sizes(self) -> dict[_ValueName, list[int]]:
        values = _values_of(self.comparison.old if self.entry.old else self.comparison.new)
        by_type = {value.type: value for value in values.values()}
        sizes = {type_: list(_sizes(value)) for type_, value in by_type.items()}
        return {name: sizes[value.type] for name, value in values.items()}

    def _edit(self, stage: str, row: Row) -> Hashable:
        old, new = row
        if not (old and new and (old.kind, old.name, old.op) == (new.kind, new.name, new.op)):
            return tuple(side and self._whole(stage, side) for side in row)
        # Only the part that differs, as a test may have an `eps` of its own; but also where that part lies.
        before, after = (_WORD_EDGE.split(side.arguments if side.name else side.text) for side in (old, new))
        head, tail = common_ends(before, after)
        position = before != after and "".join(before[:head]).count(",")
        keyword = before[head - 2 : head] if before != after and before[head - 1 : head] == ["="] else []
        parts = [
            self._outlined(stage, side, "".join(words[head : len(words) - tail]))
            for side, words in ((old, before), (new, after))
        ]
        types = old.type != new.type and (self._type(old), self._type(new), _layout(old), _layout(new))
        return old.name, old.op, types, position, *keyword, *parts

    def _whole(self, stage: str, statement: Statement) -> Hashable:
        rest = statement.arguments if statement.name else statement.text
        return statement.name, statement.op, self._type(statement), self._outlined(stage, statement, rest)

    def _type(self, statement: Statement) -> str:
        """Without strides, which follow from the sizes, and are left unsaid where a size is 1."""
        text = re.sub(r"(?<=\])\[[^\]]*\]", "", statement.type)
        self._numbers += map(int, numbers := _INTEGER.findall(text))
        self._is_size += [True] * len(numbers)
        return _INTEGER.sub("#", text)

    def _outlined(self, stage: str, statement: Statement, text: str) -> str:
        if numbers := list(map(int, _INTEGER.findall(text))):
            inputs = (self._values.get((stage, statement.function, word)) for word in statement.reads)
            sizes = {size for value in (statement, *inputs) if value for size in _sizes(value)}
            self._numbers += numbers
            # An outline's lines have no types to tell its sizes by.
            self._is_size += [number in sizes or stage == "inductor" for number in numbers]
        return _INTEGER.sub("#", text)


def _values_of(snapshot: Snapshot) -> dict[_ValueName, Statement]:
    return {
        (section.stage, one.function, one.name): one
        for section in snapshot.sections
        for one in section.statements
        if one.type
    }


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


def _beside_the_text(entry: Entry, comparison: Comparison, text_differs: bool) -> Iterator[Hashable]:
    """By how much things changed, and not from what, since tests of one model start from different counts."""
    old, new = comparison.shared_old, comparison.shared_new
    options = [(side.detail, side.stages) for side in (comparison.old, comparison.new)]
    yield entry.old is None, entry.new is None, entry.fault, entry.damage, new.detail
    yield options[0] != options[1] and tuple(options)
    yield new.detail != "budget" and new.graphs - old.graphs, new.graphs == 0
    yield tuple(fact_changes(old, new))
    before, after = old.modules or Modules(), new.modules or Modules()
    yield after.compiled - before.compiled, after.total - before.total, after.models - before.models
    for kind, increase, events in (
        ("break", new.breaks - old.breaks, entry.breaks),
        ("recompile", new.recompiles - old.recompiles, entry.recompiles),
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


@dataclass(frozen=True)
class Item:
    """A failing test, a notice, a rule with what it covered, or a pattern with an audit's verdict."""

    labels: tuple[tuple[str, Tone], ...]
    subject: str
    remark: str = ""
    place: str = ""
    issue: str | None = None
    facts: Mapping[str, str] = field(default_factory=dict)  # by label; shown when the item is opened
    idle: bool = False  # it did nothing in this run, and the job summary leaves it out
    text: str = ""  # as the terminal has it
    is_open: bool = False  # its text is shown unasked, if it is among the first
    urgent: bool = False  # it comes before any changed graph

    @property
    def link(self) -> str | None:
        """The issue, if it is safe to link to."""
        issue = self.issue or ""
        return issue if _WEB_ADDRESS.fullmatch(issue) and issue.isprintable() else None


@dataclass(frozen=True)
class Listing:
    """Items under one heading, such as a platform."""

    title: str
    total: str
    items: tuple[Item, ...]
    commands: tuple[Command, ...] = ()
    reason: str = ""  # if its items fail the run, what the banner says of them


@dataclass(frozen=True)
class Banner:
    """How it ended, and why: the first thing that a reader sees."""

    text: str
    tone: Tone
    reasons: tuple[str, ...] = ()


@dataclass(frozen=True)
class Review:
    source: str
    banner: Banner
    groups: Sequence[Group] = ()
    run: Sequence[Listing] = ()  # the failing tests and the notices
    skips: Sequence[Listing] = ()
    audit: Sequence[Listing] = ()
    accept_all: Command | None = None

    @property
    def listings(self) -> dict[str, Sequence[Listing]]:
        views = {"Run": self.run, "Audit": self.audit, "Skips": self.skips}
        return {name: found for name, found in views.items() if found}

    @property
    def opens_on_run(self) -> bool:
        if self.run and self.banner.tone != "good" and not self.groups:
            return True
        return any(item.urgent for listing in self.run for item in listing.items)

    @property
    def without_changes(self) -> str:
        """What to say where there are no groups. After a failure, some snapshots may not have been read."""
        if self.banner.tone == "good":
            return "No graph snapshot changed."
        return "No difference was found in the snapshots that were compared. There may be others."


def errors_listing(errors: Sequence[str]) -> Listing:
    items = (Item((("error", "bad"),), error, urgent=True) for error in errors)
    return Listing("Errors", counted(len(errors), "error"), tuple(items))


def accept_command(received: str) -> str:
    return shell_command(["rockskip", "accept", f"./{received}" if received.startswith("-") else received])


def showable(text: str) -> str:
    """Spell out what a browser would drop, or obey."""
    return _UNSHOWABLE.sub(lambda found: ascii(found[0])[1:-1], text)
