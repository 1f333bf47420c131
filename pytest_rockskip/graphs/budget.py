"""`detail="budget"`: whether a program compiles worse than its snapshot allows, or better."""

from __future__ import annotations

from pytest_rockskip.graphs.snapshot import Modules, Snapshot


def is_worse(budget: Snapshot, new: Snapshot) -> bool:
    """In any one respect. A gain in another does not pay for it."""
    return (
        any(spent > allowed for allowed, spent in zip(_costs(budget), _costs(new), strict=True))
        or (budget.graphs > 0 and new.graphs == 0)
        or _has_lost_modules(budget.modules or Modules(), new.modules or Modules())
    )


def is_better(budget: Snapshot, new: Snapshot) -> bool:
    """Whether going back would be a loss that the budget lets through."""
    return is_worse(new, budget) and not is_worse(budget, new)


def costs_nothing(snapshot: Snapshot) -> bool:
    return not any(_costs(snapshot))


def compiles_nothing(snapshot: Snapshot) -> bool:
    return snapshot.graphs == 0 and costs_nothing(snapshot)


def _costs(snapshot: Snapshot) -> tuple[int, int, int]:
    return snapshot.breaks, snapshot.recompiles, snapshot.fallbacks


def _has_lost_modules(old: Modules, new: Modules) -> bool:
    """A deleted layer is no loss: what is no longer compiled must still be there, or be a whole model."""
    more_are_eager = new.total - new.compiled > old.total - old.compiled
    return new.compiled < old.compiled and (more_are_eager or new.models < old.models)
