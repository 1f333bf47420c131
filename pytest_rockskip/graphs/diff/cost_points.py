"""What made a cost grow: the kernels and tensors that its file does not list, with the user's lines."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from pytest_rockskip.graphs.cost.measures import KERNELS, CostPair, counts_in, pairs_of
from pytest_rockskip.graphs.snapshot import Expense, Snapshot
from pytest_rockskip.graphs.statements import Place, shown_place

_NAMED_LINES = 3


def what_grew(kind: str, old: Snapshot, new: Snapshot) -> list[tuple[str, Sequence[Place]]]:
    """The dearest first. Only a snapshot that is fresh from a capture knows amounts and places."""
    facts = ([fact for fact in side.facts if fact.kind == kind] for side in (old, new))
    grown = (pair for pair in pairs_of(*facts) if pair.has_grown)
    found = [item for pair in grown for item in _new_items(kind, pair, old, new)]
    return [(text, places) for _, text, places in sorted(found, key=lambda item: -item[0])]


def with_lines(text: str, places: Sequence[Place]) -> str:
    named = [shown_place(place) for place in places[:_NAMED_LINES]]
    return f"{text} at {', '.join(named)}{' and more' * (len(places) > len(named))}" if named else text


def _new_items(
    kind: str, pair: CostPair, old: Snapshot, new: Snapshot
) -> Iterator[tuple[int, str, Sequence[Place]]]:
    had, has = (counts_in(side.notes, kind, pair.functions) for side in (old, new))
    fresh: dict[str, list[Expense]] = defaultdict(list)
    for one in new.expenses:
        if one.kind == kind and one.function in pair.functions:
            fresh[one.what].append(one)
    # A buffer that only has another writer is not new.
    more_of_type = _by_type(has) - _by_type(had)
    for what, count in (has - had).items():
        if count := min(count, more_of_type[_type_of(what)]):
            amount = count * max((one.amount for one in fresh[what]), default=0)
            size = f" ({amount:,} bytes)" if amount and kind != KERNELS else ""
            places = list(dict.fromkeys(place for one in fresh[what] for place in one.places))
            yield amount, f"new: {count:,} x {what}{size}", places


def _by_type(counts: Counter[str]) -> Counter[str]:
    by_type: Counter[str] = Counter()
    for what, count in counts.items():
        by_type[_type_of(what)] += count
    return by_type


def _type_of(what: str) -> str:
    return what.partition(" for ")[0]
