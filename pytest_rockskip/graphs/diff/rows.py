"""Two texts side by side, row by row."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from pytest_rockskip.graphs.diff.matching import gaps, matches

CONTEXT = 3


class Row(NamedTuple):
    """A line of each side. None stands opposite a line that was added or removed."""

    old: str | None
    new: str | None

    @property
    def changed(self) -> bool:
        return self.old != self.new


def align(old: Sequence[str], new: Sequence[str]) -> list[Row]:
    """Every line of both sides, in order."""
    rows: list[Row] = []
    for old_gap, new_gap, match in gaps(matches(old, new), range(len(old)), range(len(new))):
        if old_gap or new_gap:
            rows += _align_changed([old[i] for i in old_gap], [new[j] for j in new_gap])
        if match:
            rows.append(Row(old[match[0]], new[match[1]]))
    return rows


def _align_changed(old: list[str], new: list[str]) -> Iterator[Row]:
    """Put the two versions of a value opposite each other: a line starts with its name."""
    found = matches(*([line.lstrip().partition(" ")[0] for line in side] for side in (old, new)))
    for old_gap, new_gap, match in gaps(found, range(len(old)), range(len(new))):
        yield from map(Row._make, zip_longest((old[i] for i in old_gap), (new[j] for j in new_gap)))
        if match:
            yield Row(old[match[0]], new[match[1]])


def hunks(rows: Sequence[Row]) -> list[range]:
    """The stretches worth showing: the changed rows and a few around them."""
    found: list[range] = []
    for at, row in enumerate(rows):
        if row.changed:
            start = max(at - CONTEXT, 0)
            if found and start <= found[-1].stop:
                start = found.pop().start
            found.append(range(start, min(at + CONTEXT + 1, len(rows))))
    return found
