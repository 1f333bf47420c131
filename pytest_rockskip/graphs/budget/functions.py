"""The parts "function", "disabled" and "next calls" of a budget: what ran compiled, and with how many breaks.

A function that the budget names must not run eagerly instead. One that does not run at all was renamed,
inlined or deleted, and that passes as long as the test compiles as many functions as before.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_rockskip.graphs.budget.code_names import LAMBDA, SEPARATOR
from pytest_rockskip.graphs.program import Program, UserFunction
from pytest_rockskip.graphs.snapshot import Fact, Snapshot
from pytest_rockskip.graphs.statements import Place, shown_place

FUNCTION, DISABLED, NEXT_CALLS = "function", "disabled", "next calls"
MORE_BREAKS = "breaks "  # how that sentence starts
LIBRARY_CACHE_HINT = (
    "this guard is on a cache that all tests share, so whether it fails may depend on which tests ran "
    "before. Run the test alone to see; if so, fill or clear that cache in a fixture"
)

_INSIDE, _EAGER = "compiled inside another", "eager"
_TWIN = "compiled, breaks 0"  # Its breaks count for the first closure with that code.
_GIVEN = re.compile(r"compiled, breaks (\d{1,9})(?: \((\d{1,9}(?:, \d{1,9})+)\))?")  # to torch.compile
_NUMBERED = re.compile(r" \(\d+\)\Z")


def watched_names(snapshots: Iterable[Snapshot]) -> set[str]:
    facts = (fact for snapshot in snapshots for fact in snapshot.facts if fact.kind == FUNCTION)
    return {_NUMBERED.sub("", fact.subject) for fact in facts}


def with_runs(program: Program, names: Collection[str], runs: Iterable[tuple[str, Place]]) -> Program:
    """With what became of the functions that a budget names. `runs` are those that Python itself has run."""
    every = (*program.fixtures.values(), program)
    traced = (one for each in every for one in each.functions if one.name in names)
    inside = (UserFunction(one.name, one.place, counts=True) for one in traced)
    eager = (UserFunction(name, place, counts=True, is_eager=True) for name, place in runs if name in names)
    return replace(program, functions=(*program.functions, *inside, *eager))


def facts_of(program: Program) -> Iterator[Fact]:
    by_name: dict[str, dict[Place | None, list[UserFunction]]] = {}
    for one in program.functions:
        by_name.setdefault(one.name, {}).setdefault(one.place, []).append(one)
    for name, by_place in by_name.items():
        # Namesakes, such as two like lambdas, are numbered: the compiled ones first, in the source's order.
        found = [(value, place) for place, sightings in by_place.items() if (value := _value(sightings))]
        found += [(_TWIN, one.place) for each in by_place.values() for one in each for _ in range(one.twins)]
        found.sort(key=lambda pair: (pair[0] == _EAGER, pair[0] == _INSIDE, pair[1] or ("", 0)))
        for number, (value, place) in enumerate(found, 1):
            yield Fact(FUNCTION, name + f" ({number})" * (number > 1), value, place=place)
    if disabled := len(program.events_of(DISABLED)):
        yield Fact(DISABLED, "calls that return tensors", str(disabled))
    # A cache that the first call fills would count only for the first test of a run.
    if again := sum(LIBRARY_CACHE_HINT not in event.hints for event in program.events_of("next call")):
        yield Fact(NEXT_CALLS, "would compile again", str(again))


def _value(sightings: list[UserFunction]) -> str:
    """What became of a function. An eager run counts only if none was compiled: tests often make both."""
    if breaks := [one.breaks for one in sightings if one.breaks is not None]:
        shares = [str(count) for one in sightings for count in one.by_instance if any(breaks)]
        return f"compiled, breaks {sum(breaks)}" + f" ({', '.join(shares)})" * (len(shares) > 1)
    if not any(one.counts for one in sightings):
        return ""
    return _EAGER if all(one.is_eager for one in sightings) else _INSIDE


def less_compiled(budget: Sequence[Fact], found: Sequence[Fact]) -> Iterator[str]:
    old, new = ({fact.subject: fact for fact in facts} for facts in (budget, found))
    eager = (fact for name, fact in new.items() if name in old and fact.value == _EAGER != old[name].value)
    # What was given to torch.compile comes first, since the rest may only follow from that.
    for fact in sorted(eager, key=lambda fact: old[fact.subject].value == _INSIDE):
        yield f"{_located(fact)} now runs eagerly"
    allowed, has = _breaks(budget), _breaks(found)
    gone, added = [name for name in allowed if name not in has], [name for name in has if name not in allowed]
    if len(missing := [name for name in gone if name not in new]) > len(added):
        yield "no longer compiled: " + (" or " if added else ", ").join(
            _located(old[name]) for name in missing
        )
    # Of renamed functions, the one with most breaks is taken for the one that had most.
    former = sorted((allowed[name] for name in gone), reverse=True)
    if former and len(former) != len(added):
        former = [sum(former)] * len(added)
    allowed |= dict(zip(sorted(added, key=has.__getitem__, reverse=True), former, strict=False))
    for name, count in has.items():
        if count > allowed.get(name, count):
            yield f"{MORE_BREAKS}{allowed[name]} -> {count} in {_located(new[name])}"
        elif name in old:
            yield from _moved_breaks(old[name], new[name])


def _moved_breaks(old: Fact, new: Fact) -> Iterator[str]:
    """Between modules or closures that have the same code, such as two `nn.Sequential`s."""
    had, has = (_breaks_by_instance(fact) for fact in (old, new))
    for number, (before, after) in enumerate(zip(had, has, strict=True) if len(had) == len(has) else (), 1):
        if after > before:
            yield f"{MORE_BREAKS}{before} -> {after} in {_located(new)}, for number {number} of {len(has)}"


def more_disabled(budget: Sequence[Fact], found: Sequence[Fact]) -> Iterator[str]:
    """Compares totals and not names, so it also sees code that was moved into a disabled helper."""
    if (new := _total(found)) > (old := _total(budget)):
        yield f"calls of disabled functions that return tensors {old} -> {new}"


def more_next_calls(budget: Sequence[Fact], found: Sequence[Fact]) -> Iterator[str]:
    if (new := _total(found)) > (old := _total(budget)):
        yield "the same call would compile again" + f" in {new} functions (was {old})" * bool(old)


def next_calls_made(budget: Snapshot, new: Snapshot) -> int:
    """How many recompiles that the budget foresaw may now have happened, as in a loop with more steps."""
    old, now = (_total([fact for fact in side.facts if fact.kind == NEXT_CALLS]) for side in (budget, new))
    return max(old - now, 0)


def has_new_names(budget: Snapshot, new: Snapshot) -> bool:
    """Whether the budget would guard more if it were recorded again. A lambda's name changes too easily."""
    added = watched_names([new]) - watched_names([budget])
    return FUNCTION not in budget.older_parts and any(LAMBDA not in name for name in added)


def may_hide_a_loss(budget: Snapshot, new: Snapshot) -> bool:
    """Whether a function was disabled, and the budget is too old to tell if that one ran compiled."""
    old, now = (sum(is_for_disabling(note.cause) for note in side.notes) for side in (budget, new))
    return now > old and FUNCTION in budget.older_parts


def is_for_disabling(cause: str) -> bool:
    return "compiler.disable" in cause


def _total(facts: Sequence[Fact]) -> int:
    return sum(int(fact.value) for fact in facts if fact.value.isdecimal())


def _breaks_by_instance(fact: Fact) -> list[int]:
    match = _GIVEN.fullmatch(fact.value)
    return [int(count) for count in match[2].split(", ")] if match and match[2] else []


def _breaks(facts: Sequence[Fact]) -> dict[str, int]:
    """The number of breaks of each function that was given to torch.compile."""
    return {fact.subject: int(match[1]) for fact in facts if (match := _GIVEN.fullmatch(fact.value))}


def _located(fact: Fact) -> str:
    file, _, function = fact.subject.partition(SEPARATOR)
    return f"{function} ({shown_place(fact.place) if fact.place else file})"
