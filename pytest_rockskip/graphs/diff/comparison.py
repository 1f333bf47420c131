"""Two snapshots laid against each other: graph by graph, statement by statement, and break by break."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from pytest_rockskip.alignment import gaps, matches
from pytest_rockskip.graphs import formats, parts
from pytest_rockskip.graphs.diff.alignment import pair_graphs
from pytest_rockskip.graphs.snapshot import STAGES, Event, Note, Snapshot
from pytest_rockskip.graphs.statements import Place, Statement

# Stands in for a stage where the graphs' text is not stored, or is the same.
HEAD = "head"
CONTEXT = 3

# A graph names an input that an earlier one made by that graph's number: `graph2.out0`.
_GRAPH_NUMBER = re.compile(r"(?<![\w./])graph\d+(?=\.[\w.%]+(?![\w./%]))")

_Stages = dict[str, tuple[Statement, ...]]

# Ways to know an old note again, from the surest on: as it is, renamed, moved, or both.
_LIKENESSES: tuple[Callable[[Note], Hashable], ...] = (
    lambda note: note,
    lambda note: (note.file, note.cause),
    lambda note: (note.function, note.cause),
    lambda note: note.cause,
)


class LinePair(NamedTuple):
    """A statement of each side. None stands opposite one that was added or removed."""

    old: Statement | None
    new: Statement | None

    @property
    def changed(self) -> bool:
        return self.old != self.new


@dataclass(frozen=True)
class Diff:
    """One stage of one graph that differs. A graph's number is None on the side that lacks it."""

    stage: str
    old: tuple[Statement, ...]
    new: tuple[Statement, ...]
    old_graph: int | None = None
    new_graph: int | None = None

    @cached_property
    def rows(self) -> list[LinePair]:
        return align(self.old, self.new)

    @cached_property
    def changed_rows(self) -> list[LinePair]:
        return [row for row in self.rows if row.changed]

    @property
    def title(self) -> str:
        if self.stage == HEAD:
            return "head of the snapshot"
        if self.old_graph is None:
            return f"graph {self.new_graph} (added): {self.stage}"
        if self.new_graph is None:
            return f"graph {self.old_graph} (removed): {self.stage}"
        was = "" if self.old_graph == self.new_graph else f" (was {self.old_graph})"
        return f"graph {self.new_graph}{was}: {self.stage}"


@dataclass(frozen=True)
class Comparison:
    """`old` and `new` as they were given; the rest covers only what both of them store."""

    old: Snapshot
    new: Snapshot
    shared_old: Snapshot
    shared_new: Snapshot
    diffs: tuple[Diff, ...]  # by stage, then graph

    @cached_property
    def is_over_budget(self) -> bool:
        return parts.are_budgets(self.old, self.new) and parts.is_worse(self.old, self.new)

    @property
    def earliest(self) -> list[Diff]:
        """The diffs of the earliest stage that differs."""
        return [diff for diff in self.diffs if diff.stage == self.diffs[0].stage]

    @property
    def shown(self) -> list[Diff]:
        """For each graph that differs, its earliest stage that does."""
        firsts: dict[tuple[int | None, int | None], Diff] = {}
        for diff in self.diffs:
            firsts.setdefault((diff.old_graph, diff.new_graph), diff)
        old, new = self.shared_old, self.shared_new
        # Of a head's lines, the summary tells all but these.
        is_told = (old.ops, old.order) == (new.ops, new.order)
        return [diff for diff in firsts.values() if not (diff.stage == HEAD and is_told)]


def compare(old: Snapshot, new: Snapshot) -> Comparison:
    # Otherwise a change of options would bury a change of graph.
    shared_old, shared_new = formats.in_common(old, new)
    old_graphs, new_graphs = _by_graph(shared_old), _by_graph(shared_new)
    pairs = pair_graphs(_unnumbered(old_graphs), _unnumbered(new_graphs))
    # The old graphs take their new numbers, or one inserted graph would change all that follow it.
    moved = {f"graph{i}": f"graph{j}" for i, j in pairs if i and j and i != j}
    candidates = []
    for stage in STAGES:
        for i, j in pairs:
            before = old_graphs[i].get(stage, ()) if i is not None else ()
            after = new_graphs[j].get(stage, ()) if j is not None else ()
            if moved:
                before = _renumbered(before, lambda found: moved.get(found[0], found[0]))
            candidates.append(Diff(stage, before, after, i, j))
    old_head, new_head = (tuple(map(Statement, formats.head(side))) for side in (shared_old, shared_new))
    diffs = _differing(candidates) or _differing([Diff(HEAD, old_head, new_head)])
    return Comparison(old, new, shared_old, shared_new, diffs)


def _by_graph(snapshot: Snapshot) -> dict[int, _Stages]:
    graphs: dict[int, _Stages] = {}
    for section in snapshot.sections:
        stages = graphs.setdefault(section.graph, {})
        stages[section.stage] = stages.get(section.stage, ()) + section.statements
    return graphs


def _unnumbered(graphs: dict[int, _Stages]) -> dict[int, tuple[Statement, ...]]:
    return {
        number: tuple(one for stage in stages.values() for one in _renumbered(stage, lambda _: "graph"))
        for number, stages in graphs.items()
    }


def _renumbered(
    statements: tuple[Statement, ...], rename: Callable[[re.Match[str]], str]
) -> tuple[Statement, ...]:
    def renumbered(one: Statement) -> Statement:
        text, name, arguments = (
            _GRAPH_NUMBER.sub(rename, part) for part in (one.text, one.name, one.arguments)
        )
        return replace(one, text=text, name=name, arguments=arguments)

    return tuple(renumbered(one) if "graph" in one.text else one for one in statements)


def _differing(diffs: list[Diff]) -> tuple[Diff, ...]:
    return tuple(diff for diff in diffs if diff.old != diff.new)


def align(old: Sequence[Statement], new: Sequence[Statement]) -> list[LinePair]:
    """Every statement of both sides, in order."""
    rows: list[LinePair] = []
    found = matches([one.text for one in old], [one.text for one in new])
    for old_gap, new_gap, match in gaps(found, range(len(old)), range(len(new))):
        if old_gap or new_gap:
            rows += _align_changed([old[i] for i in old_gap], [new[j] for j in new_gap])
        if match:
            rows.append(LinePair(old[match[0]], new[match[1]]))
    return rows


def _align_changed(old: list[Statement], new: list[Statement]) -> Iterator[LinePair]:
    """Put the two versions of a value, or of a line of the head, opposite each other."""
    found = matches(*([_title(one) for one in side] for side in (old, new)))
    for old_gap, new_gap, match in gaps(found, range(len(old)), range(len(new))):
        yield from map(LinePair._make, zip_longest((old[i] for i in old_gap), (new[j] for j in new_gap)))
        if match:
            yield LinePair(old[match[0]], new[match[1]])


def _title(statement: Statement) -> str:
    return statement.name or statement.text.lstrip().partition(" ")[0]


def hunks(rows: Sequence[LinePair], hidden: Container[int] = ()) -> list[range]:
    """The stretches worth showing: the changed rows, and a few around them up to a hidden one."""

    def reach(at: int, step: int) -> int:
        for _ in range(CONTEXT):
            if 0 <= at + step < len(rows) and at + step not in hidden:
                at += step
        return at

    found: list[range] = []
    for at, row in enumerate(rows):
        if row.changed and at not in hidden:
            start = reach(at, -1)
            if found and start <= found[-1].stop:
                start = found.pop().start
            found.append(range(start, reach(at, 1) + 1))
    return found


@dataclass(frozen=True)
class Interruption:
    """A break, a recompile or a fallback of the new snapshot."""

    label: str  # "new", "new or old" where the old snapshot had its like, or "" where it has no notes
    place: Place | None  # unknown in a snapshot that was read from a file
    where: str  # its file and function
    cause: str
    times: int = 1
    source: str = ""  # the user's line
    hints: tuple[str, ...] = ()


def new_interruptions(
    comparison: Comparison, kind: str, events: Sequence[Event], increase: int
) -> list[Interruption]:
    """The events of one kind that the old snapshot lacks. If it has no notes, all, likeliest first."""
    old, new = _notes(comparison, kind)
    if not new:
        new = [
            Note(kind, "", "", one.reason, Place(one.file, one.line) if one.file else None) for one in events
        ]
    if not old and len(new) > increase:
        settled = _settled(comparison, kind)
        return as_interruptions((*new[settled:], *new[:settled]))

    added = _unmatched(old, new, _in_other_words(comparison))[1]
    # Notes hold no line, so of two prints in one function either could be the new one.
    wanted, present = Counter(added), Counter(new)
    places = Counter(note for note, _ in {(note, note.place) for note in new})
    unsure = {note for note in wanted if wanted[note] < present[note] and places[note] > 1}
    if len(added) == 1 and unsure and (at := _where_a_graph_was_cut(comparison, kind)) is not None:
        unsure, added = (set(), [new[at]]) if new[at : at + 1] == added else (unsure, added)
    found = [_interruption("new", note) for note in added if note not in unsure]
    return _counted(found + [_interruption("new or old", note) for note in new if note in unsure])


def as_interruptions(notes: Iterable[Note]) -> list[Interruption]:
    return _counted([_interruption("", note) for note in notes])


def gone_notes(comparison: Comparison, kind: str) -> Counter[Note]:
    old, new = _notes(comparison, kind)
    if comparison.new.older_parts.get("fallbacks") == 0:  # Such a file has no notes either.
        return Counter()
    return Counter(_unmatched(old, new, _in_other_words(comparison))[0])


def _notes(comparison: Comparison, kind: str) -> tuple[list[Note], list[Note]]:
    old, new = (
        [note for note in side.notes if note.kind == kind] for side in (comparison.old, comparison.new)
    )
    return old, new


def _in_other_words(comparison: Comparison) -> bool:
    """Whether two versions of torch gave the causes."""
    old, new = comparison.old.origin, comparison.new.origin
    return bool(old and new and old.torch != new.torch)


def _unmatched(old: list[Note], new: list[Note], reworded: bool) -> tuple[list[Note], list[Note]]:
    by_function: list[Callable[[Note], Hashable]] = [lambda note: (note.file, note.function)]
    for likeness in (*_LIKENESSES, *(by_function if reworded else ())):
        old, new = _without(old, new, likeness), _without(new, old, likeness)
    return old, new


def _without(notes: list[Note], others: list[Note], likeness: Callable[[Note], Hashable]) -> list[Note]:
    spare, left = Counter(map(likeness, others)), []
    for note in notes:
        spare[likeness(note)] -= 1
        if spare[likeness(note)] < 0:
            left.append(note)
    return left


def _settled(comparison: Comparison, kind: str) -> int:
    """How many events of this kind lie among the leading graphs that have not changed."""
    order = comparison.new.order
    numbers = [diff.new_graph for diff in comparison.diffs if diff.new_graph]
    unchanged = [at for at, entry in enumerate(order) if entry == "graph"][: min(numbers, default=1) - 1]
    return order[: unchanged[-1]].count(kind) if unchanged else 0


def _where_a_graph_was_cut(comparison: Comparison, kind: str) -> int | None:
    """Which event follows the first graph that changed, if that graph or the next is the only new one."""
    changed = {diff.new_graph: diff.old_graph for diff in comparison.diffs if diff.new_graph}
    added = [number for number, was in changed.items() if was is None]
    order = comparison.new.order
    graphs = [at for at, entry in enumerate(order) if entry == "graph"]
    if len(added) != 1 or not added[0] - 1 <= (first := min(changed)) < len(graphs):
        return None
    start, end = graphs[first - 1], graphs[first]
    return order[:start].count(kind) if order[start:end].count(kind) == 1 else None


def _interruption(label: str, note: Note) -> Interruption:
    return Interruption(
        label, note.place, written_place(note), note.cause, source=note.source, hints=note.hints
    )


def written_place(note: Note) -> str:
    return ", in ".join(filter(None, (note.file, note.function)))


def _counted(found: list[Interruption]) -> list[Interruption]:
    return [replace(one, times=times) for one, times in Counter(found).items()]
