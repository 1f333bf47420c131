"""Which of a snapshot's breaks, recompiles and fallbacks are the new ones, going by the files' notes."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from pytest_rockskip.graphs.diff.comparison import Comparison
from pytest_rockskip.graphs.results import Event
from pytest_rockskip.graphs.snapshot import Note
from pytest_rockskip.graphs.statements import Place

# Ways to know an old note again, from the surest on: as it is, renamed, moved, or both.
_LIKENESSES: tuple[Callable[[Note], Hashable], ...] = (
    lambda note: note,
    lambda note: (note.file, note.cause),
    lambda note: (note.function, note.cause),
    lambda note: note.cause,
)


@dataclass(frozen=True)
class Interruption:
    """A break, a recompile or a fallback of the new snapshot."""

    label: str  # "new", "new or old" where the old snapshot had its like, or "" where it has no notes
    place: Place | None  # unknown in a snapshot that was read from a file
    where: str  # its file and function
    cause: str
    times: int = 1


def new_interruptions(
    comparison: Comparison, kind: str, events: Sequence[Event], increase: int
) -> list[Interruption]:
    """Those of one kind that the old snapshot lacks. Without its notes, all, from the change on."""
    old, new = _notes(comparison, kind)
    if not new:
        new = [
            Note(kind, "", "", one.reason, Place(one.file, one.line) if one.file else None) for one in events
        ]
    if not old and len(new) > increase:
        settled = _settled(comparison, kind)
        return _counted([_interruption("", note) for note in (*new[settled:], *new[:settled])])

    added = _unmatched(old, new, _in_other_words(comparison))[1]
    # Notes hold no line, so of two prints in one function either could be the new one.
    wanted, present = Counter(added), Counter(new)
    places = Counter(note for note, _ in {(note, note.place) for note in new})
    unsure = {note for note in wanted if wanted[note] < present[note] and places[note] > 1}
    if len(added) == 1 and unsure and (at := _where_a_graph_was_cut(comparison, kind)) is not None:
        unsure, added = (set(), [new[at]]) if new[at : at + 1] == added else (unsure, added)
    found = [_interruption("new", note) for note in added if note not in unsure]
    return _counted(found + [_interruption("new or old", note) for note in new if note in unsure])


def gone_notes(comparison: Comparison, kind: str) -> Counter[Note]:
    old, new = _notes(comparison, kind)
    if comparison.new.format == 1:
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
    return Interruption(label, note.place, written_place(note), note.cause)


def written_place(note: Note) -> str:
    return ", in ".join(filter(None, (note.file, note.function)))


def _counted(found: list[Interruption]) -> list[Interruption]:
    return [replace(one, times=times) for one, times in Counter(found).items()]
