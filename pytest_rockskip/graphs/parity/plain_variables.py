"""Compares what a call does to the counters, flags and containers in the user's closures and globals."""

from __future__ import annotations

import types
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from typing import Any

from pytest_rockskip.graphs.objects import Holder
from pytest_rockskip.graphs.parity.compare import Difference, side_by_side
from pytest_rockskip.graphs.parity.named_values import Sketch

# Not floats, which may come from a tensor and so be rounded otherwise.
_EXACT = (bool, int, str, bytes, types.NoneType)
_ANY = Sketch("...")


def plain_variables(variables: Iterable[Holder]) -> dict[tuple[int, str], object]:
    """By its holder's position and its name, each variable's value or an outline of its items."""
    return {
        (position, name): _outline(value)
        for position, holder in enumerate(variables)
        for name, value in holder.read()
    }


def changes_not_made(
    compiled: dict[tuple[int, str], object],
    eager: dict[tuple[int, str], object],
    before: dict[tuple[int, str], object],
) -> dict[str, Difference]:
    """What eager mode leaves alone does not count: a backend may keep its own notes there."""
    return {
        f"closed-over {key[1]}": side_by_side(compiled.get(key), expected)
        for key, expected in eager.items()
        if expected not in (before.get(key), compiled.get(key))
    }


def _outline(value: Any) -> object:
    if type(value) in (list, tuple, deque):
        return list(map(_if_exact, value))
    if type(value) in (dict, OrderedDict, defaultdict, Counter):
        # A key that is a number may be an `id`.
        items = [(key if type(key) is str else _ANY, _if_exact(item)) for key, item in value.items()]
        return items if type(value) is OrderedDict else sorted(items, key=repr)
    return _if_exact(value)


def _if_exact(value: Any) -> object:
    return value if type(value) in _EXACT else _ANY
