"""Two snapshots laid against each other, graph by graph and stage by stage."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple

from pytest_rockskip.graphs.diff.alignment import Pair, gaps, matches, pair_graphs
from pytest_rockskip.graphs.snapshot import DETAILS, STAGES, Snapshot
from pytest_rockskip.graphs.snapshot_file import render_head

# Stands in for a stage where the graphs' text is not stored, or is the same.
HEAD = "head"

# A graph names an input that an earlier one made by that graph's number: `graph2.out0`.
_GRAPH_NUMBER = re.compile(r"(?<![\w./])graph\d+(?=\.[\w.%]+(?![\w./%]))")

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


@dataclass(frozen=True)
class Diff:
    """One stage of one graph that differs. A graph's number is None on the side that lacks it."""

    stage: str
    old_text: str
    new_text: str
    old_graph: int | None = None
    new_graph: int | None = None

    @cached_property
    def rows(self) -> list[Row]:
        return align(_lines(self.old_text), _lines(self.new_text))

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
    pairs: tuple[Pair, ...]
    diffs: tuple[Diff, ...]  # by stage, then graph

    @property
    def earliest(self) -> list[Diff]:
        """The diffs of the earliest stage that differs."""
        return [diff for diff in self.diffs if diff.stage == self.diffs[0].stage]


def compare(old: Snapshot, new: Snapshot) -> Comparison:
    shared_old, shared_new = _shared(old, new), _shared(new, old)
    old_graphs, new_graphs = _by_graph(shared_old), _by_graph(shared_new)
    pairs = pair_graphs(_whole_texts(old_graphs), _whole_texts(new_graphs))
    moved = {f"graph{i}": f"graph{j}" for i, j in pairs if i and j and i != j}
    candidates = [
        Diff(stage, _renumbered(_text(old_graphs, i, stage), moved), _text(new_graphs, j, stage), i, j)
        for stage in STAGES
        for i, j in pairs
    ]
    head = Diff(HEAD, "\n".join(render_head(shared_old)), "\n".join(render_head(shared_new)))
    diffs = _differing(candidates) or _differing([head])
    return Comparison(old, new, shared_old, shared_new, tuple(pairs), diffs)


def _shared(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """Leave out what the other does not store, or a change of options would bury a change of graph."""
    detail = max(snapshot.detail, other.detail, key=DETAILS.index)
    if detail == "structure":
        return Snapshot(detail, snapshot.graphs, snapshot.breaks, snapshot.recompiles)
    dropped = set(snapshot.stages) - set(other.stages)
    sections = snapshot.sections if detail == "full" else ()
    return replace(
        snapshot,
        detail=detail,
        stages=tuple(stage for stage in STAGES if stage in snapshot.stages and stage in other.stages),
        saved=None if dropped and other.saved is None else snapshot.saved,
        ops={stage: counts for stage, counts in snapshot.ops.items() if stage not in dropped},
        sections=tuple(section for section in sections if section.stage not in dropped),
    )


def _by_graph(snapshot: Snapshot) -> dict[int, dict[str, str]]:
    graphs: dict[int, dict[str, str]] = {}
    for section in snapshot.sections:
        stages = graphs.setdefault(section.graph, {})
        earlier = stages.get(section.stage)
        stages[section.stage] = section.text if earlier is None else f"{earlier}\n{section.text}"
    return graphs


def _whole_texts(graphs: dict[int, dict[str, str]]) -> dict[int, str]:
    return {
        number: _GRAPH_NUMBER.sub("graph", "\n".join(stages.values())) for number, stages in graphs.items()
    }


def _renumbered(text: str, moved: dict[str, str]) -> str:
    """Old text with the graphs' new numbers, or one inserted graph would change all that follow it."""
    return _GRAPH_NUMBER.sub(lambda found: moved.get(found[0], found[0]), text) if moved else text


def _text(graphs: dict[int, dict[str, str]], number: int | None, stage: str) -> str:
    return "" if number is None else graphs[number].get(stage, "")


def _differing(diffs: list[Diff]) -> tuple[Diff, ...]:
    return tuple(diff for diff in diffs if diff.old_text != diff.new_text)


def _lines(text: str) -> list[str]:
    # Not splitlines(), which also splits inside a string argument that holds U+2028.
    return text.split("\n") if text else []
