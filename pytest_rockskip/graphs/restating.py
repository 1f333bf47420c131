"""Says today's facts as a file would have said them, where the difference is no change of the program."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from pytest_rockskip.graphs.snapshot import Fact

UNSEEN = ""  # in `Fact.formerly`: an earlier version may have had no such fact
_BESIDE = ", beside "


def as_formerly(new: Sequence[Fact], old: Sequence[Fact], version: int) -> Iterator[Fact]:
    """Version 1 of results and assignments was vaguer about some values, and did not see some places."""
    stored = {fact.subject: fact for fact in old}
    for fact in new:
        before = stored.get(fact.subject)
        if version > 1 or (before.value if before else UNSEEN) not in fact.formerly:
            yield fact
        elif before:
            yield before


def name_fact(label: str, name: str, others: Iterable[str], home: str = "") -> Fact:
    """Which variable or field a label stands for, and which others could have stood there."""
    beside = " ".join(sorted(set(others) - {name}))
    return Fact("name", label, f"{home}." * bool(home) + name + f"{_BESIDE}{beside}" * bool(beside))


def name_in(value: str) -> str:
    return value.partition(_BESIDE)[0]


def without_renames(new: Sequence[Fact], old: Sequence[Fact], _version: int) -> Iterator[Fact]:
    """A name that is gone was renamed. One that still exists, or that existed before, has traded places.

    A label that only one side has shows in the graphs or in other facts.
    """
    found = {fact.subject: fact for fact in new}
    for before in old:
        after = found.get(before.subject, before)
        yield after if _stands_beside(before, after) or _stands_beside(after, before) else before


def where_both_have_one(new: Sequence[Fact], old: Sequence[Fact], _version: int) -> Iterator[Fact]:
    """For attributes, which come and go with the version of the library that defines their class."""
    found = {fact.subject: fact for fact in new}
    return (found.get(before.subject, before) for before in old)


def _stands_beside(one: Fact, other: Fact) -> bool:
    name = name_in(one.value)
    its_name, _, beside = other.value.partition(_BESIDE)
    return name != its_name and not {name, name.rpartition(".")[2]}.isdisjoint(beside.split())
