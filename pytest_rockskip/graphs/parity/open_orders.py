"""Gives, on each turn, another of the results that torch allows where it promises no order.

Each is a result that a right kernel could give. A made-up index could ruin a GPU for the rest of the run.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

TURNS = 4
# No kernel splits so few among a CPU's threads, so another result there is more likely a fault than a race.
_WRITES_IN_ORDER = 512


def with_ties_turned(
    turn: int, values: Tensor, dim: int, *, descending: bool, count: int, is_sorted: bool
) -> tuple[Tensor, Tensor] | None:
    """The first `count` of a sort, and their indices. None if there is only one right result."""
    ordered, indices = values.movedim(dim, -1).sort(stable=True, descending=descending)
    is_first = _starts_a_run(ordered)
    if is_sorted and is_first[..., : count + 1].all():
        return None
    places = _turned(is_first, turn)[..., :count]
    if not is_sorted:
        places = places.roll(_shift(count, turn), -1)
    return ordered.gather(-1, places).movedim(-1, dim), indices.gather(-1, places).movedim(-1, dim)


def write_another_winner(turn: int, result: Tensor, places: Tensor, values: Tensor) -> bool:
    """Settle the writes that go to one element. `places` count through `result`. Says if there were any."""
    if result.is_cpu and places.numel() <= _WRITES_IN_ORDER:
        return False
    ordered, writes = places.flatten().sort(stable=True)
    is_first = _starts_a_run(ordered)
    if is_first.all():
        return False
    winners = values.to(result.device).flatten()[writes[_turned(is_first, turn)[is_first]]]
    result[torch.unravel_index(ordered[is_first], result.shape)] = winners
    return True


def _starts_a_run(ordered: Tensor) -> Tensor:
    before = ordered.roll(1, -1)
    is_first = (ordered != before) & ~(ordered.isnan() & before.isnan())
    is_first[..., :1] = True
    return is_first


def _turned(is_first: Tensor, turn: int) -> Tensor:
    """The places along the last dimension, rotated within each run. Turn 1 moves all that share a run."""
    places = torch.arange(is_first.shape[-1], device=is_first.device)
    run, start = is_first.cumsum(-1) - 1, (places * is_first).cummax(-1).values
    size = torch.zeros_like(run).scatter_add_(-1, run, torch.ones_like(run)).gather(-1, run)
    return start + (places - start + _shift(size, turn)) % size


def _shift(size: Any, turn: int) -> Any:
    return (size * turn + TURNS - 1) // TURNS
