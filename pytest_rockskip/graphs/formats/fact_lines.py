"""Facts that differ only in an index share a line of the file: `self.layers.[0-79].norm.eps`."""

from __future__ import annotations

import itertools
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pytest_rockskip.graphs.snapshot import Fact, in_order

_INTEGER = re.compile(r"([1-9]\d{0,17}|0)")
_SPANS = re.compile(r"(?<=\.)\[(\d{1,18}(?:[-,]\d{1,18})+)\]")
_AND_SO_ON = ", ..., "


def folded(facts: Iterable[Fact], *, exact: bool = True) -> tuple[Fact, ...]:
    """One fact for each line of the file. Unless `exact`, as in format 2, where some were ambiguous."""
    facts = list(facts)
    for position in reversed(range(1, max((fact.subject.count(".") + 1 for fact in facts), default=0))):
        groups: dict[tuple[str, str, str], dict[int, Fact]] = defaultdict(dict)
        pending, facts = facts, []
        for fact in pending:
            steps = fact.subject.split(".")
            if position < len(steps) and _INTEGER.fullmatch(steps[position]):
                around = ".".join([*steps[:position], ""]), ".".join(["", *steps[position + 1 :]])
                if groups[(fact.kind, *around)].setdefault(int(steps[position]), fact) is fact:
                    continue
            facts.append(fact)
        for (kind, before, after), members in groups.items():
            for indices, value in _shared({index: fact.value for index, fact in members.items()}):
                is_clear = not exact or _along(value, len(indices)) == [members[n].value for n in indices]
                shared = Fact(kind, before + _spans(indices) + after, value)
                facts += [shared] if is_clear else [members[index] for index in indices]
    return in_order(facts)


def _shared(values: dict[int, str]) -> list[tuple[list[int], str]]:
    indices = sorted(values)
    texts = [values[index] for index in indices]
    if len(texts) > 3 and texts[0] != texts[1]:
        progression = f"{texts[0]}, {texts[1]}{_AND_SO_ON}{texts[-1]}"  # as of `out1`, `out3`, `out5`
        if _along(progression, len(texts)) == texts:
            return [(indices, progression)]
    by_value: dict[str, list[int]] = defaultdict(list)
    for index in indices:
        by_value[values[index]].append(index)
    return [(members, value) for value, members in by_value.items()]


def _spans(indices: list[int]) -> str:
    if len(indices) == 1:
        return str(indices[0])
    runs = (list(run) for _, run in itertools.groupby(enumerate(indices), lambda item: item[1] - item[0]))
    return "[" + ",".join(f"{run[0][1]}-{run[-1][1]}" if run[1:] else str(run[0][1]) for run in runs) + "]"


def count_in(line: Fact) -> int:
    """How many facts a line stands for."""
    return math.prod(sum(map(len, _ranges(spans))) for spans in _SPANS.findall(line.subject))


def unfolded(line: Fact) -> Iterator[Fact]:
    spans = _SPANS.search(line.subject)
    if not spans:
        yield line
        return
    indices = list(itertools.chain(*_ranges(spans[1])))
    before, after = line.subject[: spans.start()], line.subject[spans.end() :]
    for index, value in zip(indices, _along(line.value, len(indices)), strict=True):
        yield from unfolded(Fact(line.kind, f"{before}{index}{after}", value))


def _ranges(spans: str) -> list[range]:
    runs = (run.split("-") for run in spans.split(","))
    return [range(int(run[0]), int(run[-1]) + 1) for run in runs]


def _along(value: str, count: int) -> list[str]:
    """The values of a progression of this length, or else the one value for each."""
    # Its items may be progressions themselves. Then it has four such gaps, of which the third is its own.
    pieces = value.split(_AND_SO_ON)
    own = 2 * (len(pieces) - 2) // 3 + 1
    items, last = _AND_SO_ON.join(pieces[:own]).split(", "), _AND_SO_ON.join(pieces[own:])
    first, second = (
        _INTEGER.split(", ".join(half)) for half in (items[: len(items) // 2], items[len(items) // 2 :])
    )
    if len(pieces) > 1 and first[::2] == second[::2]:
        pairs = list(enumerate(zip(first, second, strict=True)))
        values = [
            "".join(str(int(a) + n * (int(b) - int(a))) if at % 2 else a for at, (a, b) in pairs)
            for n in range(count)
        ]
        if values[-1:] == [last]:
            return values
    return [value] * count
