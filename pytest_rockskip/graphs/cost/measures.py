"""What one call of each compiled function costs: as facts for a file, and against the facts of a file."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_rockskip.graphs.snapshot import Expense, Fact, Note

KEPT, KERNELS, ALLOCATED = "kept", "kernels", "allocated"
TOLERATED_PERCENT = 5
NOT_MEASURED = "not measured"
FIGURE = re.compile(rf"{NOT_MEASURED}|(\d{{1,30}})(?: \+ (\d{{1,30}}) in backward)?")
_COUNTED = re.compile(r"(\d{1,9}) x (.*)")
_NAMED_FUNCTIONS = 3


@dataclass(frozen=True)
class Measure:
    unit: str
    backend: str  # what it can be measured with

    def exceeds(self, budget: Sequence[Fact], found: Sequence[Fact]) -> Iterator[str]:
        """A sentence for each function that costs too much."""
        for pair in pairs_of(budget, found):
            if pair.is_no_longer_measured:
                yield f"{pair.title}: no longer measured, since that needs {self.backend}"
            elif pair.has_grown:
                old, new = pair.amounts
                growth = f" ({(new - old) / old:+.0%})" if old else ""
                yield f"{pair.title}: {old:,} -> {new:,} {self.unit}{growth}"


MEASURES = {
    KEPT: Measure("bytes for backward", "a backend that uses AOTAutograd"),
    KERNELS: Measure("launches", "Inductor with its Python wrapper"),
    ALLOCATED: Measure("bytes", "Inductor with its Python wrapper"),
}


class Figure(NamedTuple):
    forward: int
    backward: int | None = None  # None if it did not run

    def __str__(self) -> str:
        return str(self.forward) + ("" if self.backward is None else f" + {self.backward} in backward")


def figure_of(fact: Fact) -> Figure | None:
    match = FIGURE.fullmatch(fact.value)
    return Figure(int(match[1]), int(match[2]) if match[2] else None) if match and match[1] else None


def facts_of(kind: str, calls: Iterable[tuple[str, Figure | None]]) -> Iterator[Fact]:
    """Calls under one name are numbered from the dearest, so that their order does not matter."""
    by_name: dict[str, list[Figure | None]] = defaultdict(list)
    for name, figure in calls:
        by_name[name].append(figure)
    for name, figures in by_name.items():
        figures.sort(key=lambda one: [part for part in one or () if part is not None], reverse=True)
        for number, figure in enumerate(figures, 1):
            yield Fact(kind, f"{name} #{number}" if number > 1 else name, str(figure or NOT_MEASURED))


@dataclass(frozen=True)
class CostPair:
    """Functions that are compared as one, by subject. None stands for one that was not measured."""

    old: Mapping[str, Figure | None]
    new: Mapping[str, Figure | None]

    @property
    def functions(self) -> list[str]:
        return list(dict.fromkeys(subject.partition(" #")[0] for subject in [*self.new, *self.old]))

    @property
    def title(self) -> str:
        names = list(self.new)
        return " + ".join(names[:_NAMED_FUNCTIONS] + ["..."] * (len(names) > _NAMED_FUNCTIONS))

    @property
    def ran_backward(self) -> tuple[bool, bool]:
        old, new = (any(one.backward is not None for one in side) for side in self._measured)
        return old, new

    @property
    def amounts(self) -> tuple[int, int]:
        """The backward counts only if it ran on both sides."""
        both = all(self.ran_backward)
        old, new = (sum(one.forward + both * (one.backward or 0) for one in side) for side in self._measured)
        return old, new

    @property
    def is_no_longer_measured(self) -> bool:
        return self._swapped == -1

    @property
    def has_grown(self) -> bool:
        old, new = self.amounts
        return not self._swapped and new * 100 > old * (100 + TOLERATED_PERCENT)

    @property
    def _measured(self) -> tuple[list[Figure], list[Figure]]:
        return list(filter(None, self.old.values())), list(filter(None, self.new.values()))

    @property
    def _swapped(self) -> int:
        """1 if something that was not measured now is, and -1 for the reverse."""
        more = len(self._measured[1]) - len(self._measured[0])
        more_unmeasured = len(self.new) - len(self.old) - more
        return (more > 0 > more_unmeasured) - (more < 0 < more_unmeasured)


def pairs_of(budget: Sequence[Fact], found: Sequence[Fact]) -> list[CostPair]:
    """Each function by itself. If some were renamed, split or joined, all that changed are added up.

    A function that is newly compiled had a cost in eager mode too, which is unknown, so it has no pair.
    """
    old, new = ({fact.subject: figure_of(fact) for fact in side} for side in (budget, found))
    pairs = [CostPair({subject: old[subject]}, {subject: new[subject]}) for subject in new if subject in old]
    has_given_up_work = any(pair.amounts[1] < pair.amounts[0] for pair in pairs)
    if len(pairs) == len(old) and not (len(new) > len(old) and has_given_up_work):
        return pairs
    same = {subject for subject in old.keys() & new.keys() if old[subject] == new[subject]}
    return [CostPair(*({key: side[key] for key in side if key not in same} for side in (old, new)))]


def is_run_otherwise(budget: Sequence[Fact], found: Sequence[Fact]) -> bool:
    """Whether a backward runs that did not, or the reverse. That is no fault, but the file should follow."""
    sides = ([fact for fact in side if fact.kind == KERNELS] for side in (budget, found))
    return any(len(set(pair.ran_backward)) > 1 for pair in pairs_of(*sides))


def notes_of(expenses: Iterable[Expense]) -> Iterator[Note]:
    """What the figures are made of. They name no line, since Inductor's cache does not keep those."""
    counts = Counter((one.kind, one.function, one.what) for one in expenses)
    for (kind, function, what), count in sorted(counts.items()):
        yield Note(kind, "", function, f"{count} x {what}")


def counts_in(notes: Iterable[Note], kind: str, functions: Sequence[str]) -> Counter[str]:
    """By `Expense.what`."""
    counts: Counter[str] = Counter()
    for note in notes:
        if note.kind == kind and note.function in functions and (match := _COUNTED.fullmatch(note.cause)):
            counts[match[2]] += int(match[1])
    return counts


def total_of(facts: Iterable[Fact], kind: str) -> int:
    figures = filter(None, (figure_of(fact) for fact in facts if fact.kind == kind))
    return sum(one.forward + (one.backward or 0) for one in figures)
