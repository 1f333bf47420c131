"""Finding what two long sequences share, in close to linear time.

difflib alone is quadratic or worse: it took 4.7 s on 20,000 mostly changed lines. The lines of a graph or a
table are nearly all unique, so they serve as anchors (patience diff), and difflib gets only the small gaps.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher

Match = tuple[int, int]

_MAX_DIFFLIB_CELLS = 2_500
# Each level is linear in its input, so this bounds the whole. Real graphs need two or three.
_MAX_DEPTH = 12
_CONTEXT = 3  # Unchanged lines around each change in a unified diff.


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


def unified_lines(old: Sequence[str], new: Sequence[str], name: str) -> Iterator[str]:
    """The change of one file as a unified diff."""
    rows: list[tuple[str, int, int]] = []  # Each line, with how many of the old and new come before it.
    for removed, added, match in gaps(matches(old, new), range(len(old)), range(len(new))):
        rows += [(f"-{old[i]}", i, added.start) for i in removed]
        rows += [(f"+{new[j]}", removed.stop, j) for j in added]
        rows += [(f" {old[match[0]]}", *match)] if match else []
    hunks: list[list[int]] = []
    for index in (index for index, row in enumerate(rows) if row[0][0] != " "):
        if not hunks or index - _CONTEXT > hunks[-1][1]:
            hunks.append([max(index - _CONTEXT, 0), 0])
        hunks[-1][1] = index + _CONTEXT + 1
    yield from (f"--- {name}", f"+++ {name}") if hunks else ()
    for start, end in hunks:
        lines, (_, *before) = [row[0] for row in rows[start:end]], rows[start]
        counts = (sum(line[0] != other for line in lines) for other in "+-")
        spans = (f"{at + bool(n)}{f',{n}' * (n != 1)}" for at, n in zip(before, counts, strict=True))
        yield "@@ -{} +{} @@".format(*spans)
        yield from lines
