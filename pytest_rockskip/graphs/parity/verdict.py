"""Decides whether a compiled outcome matches eager, and whether eager is a reference at all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from . import torch_internals
from .call import Call, Outcome, eagerly
from .compare import Tolerance, default_rtol, difference, largest_magnitude
from .rounding import coarser_outcomes


@dataclass(frozen=True)
class Mismatch:
    """How each value differs, by name. Gradients are listed only where the forward agrees."""

    differences: dict[str, str]
    repeatable: bool = True
    in_backward: bool = False
    other_random_numbers: bool = False


def mismatch_with_eager(call: Call, compiled: Outcome, tolerance: Tolerance) -> Mismatch | None:
    """One eager run settles most calls. The rest get another, and then the rounding is measured."""
    __tracebackhide__ = True
    eager = _eager_outcome(call)
    suspects = _differences(compiled, eager, tolerance)
    if not any(suspects):
        return None
    if unsteady := _unsteady_values(call, eager, tolerance):
        return Mismatch(unsteady, repeatable=False)
    if tolerance.atol is None:
        suspects = _differences(compiled, eager, tolerance, coarser_outcomes(call))
    forward, backward = suspects
    if not (forward or backward):
        return None
    other_numbers = not torch.equal(compiled.random_state, eager.random_state)
    return Mismatch(forward or backward, in_backward=not forward, other_random_numbers=other_numbers)


def _eager_outcome(call: Call) -> Outcome:
    __tracebackhide__ = True
    try:
        return call.observe(call.fn, eagerly())
    except Exception as error:
        note = "Raised in the eager run that checks parity; the compiled run passed. parity=False skips it."
        # `add_note` is new in Python 3.11.
        vars(error).setdefault("__notes__", []).append(note)
        raise


def _differences(
    actual: Outcome, eager: Outcome, tolerance: Tolerance, coarser: Sequence[tuple[Outcome, int]] = ()
) -> tuple[dict[str, str], dict[str, str]]:
    values = [(each.values, factor) for each, factor in coarser]
    gradients = [(each.gradients, factor) for each, factor in coarser]
    return (
        _differing(actual.values, eager.values, tolerance, values),
        _differing(actual.gradients, eager.gradients, tolerance, gradients),
    )


def _differing(
    actual: Mapping[str, Any],
    eager: Mapping[str, Any],
    tolerance: Tolerance,
    coarser: Sequence[tuple[Mapping[str, Any], int]],
) -> dict[str, str]:
    """A name that only one run has needs no word here: the outline of its container differs."""
    found = {}
    with torch_internals.bookkeeping():
        for name in filter(actual.__contains__, eager):
            samples = [(each.get(name), factor) for each, factor in coarser]
            if problem := difference(*_comparable(name, actual[name], eager[name]), tolerance, samples):
                found[name] = problem
    return found


def _comparable(name: str, left: Any, right: Any) -> tuple[Any, Any]:
    """A compiled backward gives zeros where eager gives no gradient."""
    if name.startswith(("gradient of ", ".grad of ")) and (left is None) != (right is None):
        present = right if left is None else left
        if not present.count_nonzero() if present.layout == torch.strided else not largest_magnitude(present):
            return None, None
    return left, right


def _unsteady_values(call: Call, eager: Outcome, tolerance: Tolerance) -> dict[str, str]:
    try:
        again = call.observe(call.fn, eagerly())
    except Exception as error:
        return {"the call": f"the second run raised {error!r}"}
    for first, second in ((eager.values, again.values), (eager.gradients, again.gradients)):
        found = {}
        with torch_internals.bookkeeping():
            for name in _differing(second, first, tolerance, ()):
                # A GPU adds in no fixed order, which changes every digit of what is only cancellation.
                floor = tolerance
                if (
                    isinstance(value := first[name], Tensor)
                    and not value.is_cpu
                    and value.is_floating_point()
                ):
                    scale = max(map(largest_magnitude, first.values()))
                    floor = Tolerance(tolerance.rtol, default_rtol(value.dtype) * scale)
                if problem := difference(second[name], value, floor, labels=("second run", "first run")):
                    found[name] = problem
        if found:
            return found
    return {}
