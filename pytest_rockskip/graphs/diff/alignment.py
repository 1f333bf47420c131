"""Finding what two long sequences share, in close to linear time.

difflib alone is quadratic or worse: it took 4.7 s on 20,000 mostly changed lines. A graph's lines are
nearly all unique, so they serve as anchors (patience diff), and difflib gets only the small gaps.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest

from pytest_rockskip.graphs.statements import Statement

Match = tuple[int, int]
_Graph = tuple[Statement, ...]

Pair = tuple[int | None, int | None]

_MAX_COMPARISONS = 20_000

_MAX_DIFFLIB_CELLS = 2_500
# Each level is linear in its input, so this bounds the whole. Real graphs need two or three.
_MAX_DEPTH = 12


def matches(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Match]:
    """The positions of equal items, rising on both sides."""
    return list(_match(old, new, range(len(old)), range(len(new)), _MAX_DEPTH))


def gaps(found: Sequence[Match], old: range, new: range) -> Iterator[tuple[range, range, Match | None]]:
    """Each match with the unmatched stretch before it, and last the stretch after them all."""
    old_at, new_at = old.start, new.start
    for match in found:
        yield range(old_at, match[0]), range(new_at, match[1]), match
        old_at, new_at = match[0] + 1, match[1] + 1
    yield range(old_at, old.stop), range(new_at, new.stop), None


def common_ends(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int]:
    """How many items are equal at the start, and how many more at the end."""
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    return head, next((n for n in range(shorter - head) if old[~n] != new[~n]), shorter - head)


def _match(
    old: Sequence[Hashable], new: Sequence[Hashable], left: range, right: range, depth: int
) -> Iterator[Match]:
    head, tail = common_ends(old[left.start : left.stop], new[right.start : right.stop])
    yield from zip(left[:head], right[:head], strict=True)
    if head + tail < min(len(left), len(right)) and depth:
        inner_left, inner_right = left[head : len(left) - tail], right[head : len(right) - tail]
        found = _anchors(old[inner_left.start : inner_left.stop], new[inner_right.start : inner_right.stop])
        anchors = [(inner_left[i], inner_right[j]) for i, j in found]
        for old_gap, new_gap, anchor in gaps(anchors, inner_left, inner_right):
            if anchors and old_gap and new_gap:
                yield from _match(old, new, old_gap, new_gap, depth - 1)
            if anchor:
                yield anchor
    yield from zip(left[len(left) - tail :], right[len(right) - tail :], strict=True)


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Match]:
    old_counts, new_counts = Counter(old), Counter(new)
    if old_counts.keys().isdisjoint(new_counts):
        return []
    if len(old) * len(new) <= _MAX_DIFFLIB_CELLS:
        blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
        return [(i + n, j + n) for i, j, size in blocks for n in range(size)]
    places = {item: j for j, item in enumerate(_numbered(new))}
    candidates = [(i, places[item]) for i, item in enumerate(_numbered(old)) if item in places]
    unique = [(i, j) for i, j in candidates if old_counts[old[i]] == new_counts[old[i]] == 1]
    return _longest_rising(unique or candidates)


def _numbered(items: Sequence[Hashable]) -> Iterator[tuple[Hashable, int]]:
    """Make repeated items distinct, so that the third on one side meets the third on the other."""
    seen: Counter[Hashable] = Counter()
    for item in items:
        seen[item] += 1
        yield item, seen[item]


def _longest_rising(candidates: list[Match]) -> list[Match]:
    """The longest run whose new positions rise as the old ones do."""
    lowest_ends: list[int] = []
    lengths = []
    for _, position in candidates:
        length = bisect_left(lowest_ends, position)
        lowest_ends[length : length + 1] = [position]
        lengths.append(length + 1)
    run, wanted = [], len(lowest_ends)
    for candidate, length in zip(reversed(candidates), reversed(lengths), strict=True):
        if length == wanted:
            run.append(candidate)
            wanted -= 1
    return run[::-1]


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
