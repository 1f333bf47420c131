"""Pairing the graphs of two snapshots."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from pytest_rockskip.alignment import Match, gaps, matches
from pytest_rockskip.graphs.statements import Statement

_Graph = tuple[Statement, ...]

Pair = tuple[int | None, int | None]

_MAX_COMPARISONS = 20_000


def pair_graphs(old: Mapping[int, _Graph], new: Mapping[int, _Graph]) -> list[Pair]:
    """Pair graph numbers, given each graph's statements. None stands opposite an added or removed graph."""
    old_graphs, new_graphs = list(old.values()), list(new.values())
    pairs: list[Pair] = []
    for old_gap, new_gap, match in gaps(matches(old_graphs, new_graphs), range(len(old)), range(len(new))):
        alike = _most_alike([old_graphs[i] for i in old_gap], [new_graphs[j] for j in new_gap])
        pairs += _with_leftovers([(old_gap[i], new_gap[j]) for i, j in alike], old_gap, new_gap)
        if match:
            pairs.append(match)
    old_numbers, new_numbers = list(old), list(new)
    return [(None if i is None else old_numbers[i], None if j is None else new_numbers[j]) for i, j in pairs]


def _with_leftovers(found: Sequence[Match], old: range, new: range) -> Iterator[Pair]:
    for old_gap, new_gap, match in gaps(found, old, new):
        yield from zip_longest(old_gap, new_gap)
        if match:
            yield match


def _most_alike(few: Sequence[_Graph], many: Sequence[_Graph]) -> list[Match]:
    """Give each of the fewer graphs a partner, in order, so that together they share the most."""
    if len(few) > len(many):
        return [(i, j) for j, i in _most_alike(many, few)]
    spare = len(many) - len(few)
    if not spare or len(few) * (spare + 1) > _MAX_COMPARISONS:
        return [(i, i) for i in range(len(few))]

    features = [_features(graph) for graph in many]
    # scores[i][skips]: the best for the first i graphs, passing over at most that many of the others.
    scores = [[0.0] * (spare + 1)]
    for i, graph in enumerate(few):
        own, row = _features(graph), []
        best = 0.0
        for skips, before in enumerate(scores[-1]):
            other = features[i + skips]
            shared = len(own & other)
            best = max(best, before + shared / (len(own) + len(other) - shared))
            row.append(best)
        scores.append(row)

    found, skips = [], spare
    for i in reversed(range(len(few))):
        skips = scores[i + 1].index(scores[i + 1][skips])
        found.append((i, i + skips))
    return found[::-1]


def _features(graph: _Graph) -> set[str]:
    """Whole lines, and their parts for when every line has changed a little."""
    return {"", *(part for one in graph for part in (one.text, one.name, one.type, one.op, one.arguments))}
