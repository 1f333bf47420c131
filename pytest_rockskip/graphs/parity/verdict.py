"""Decides whether a compiled outcome matches eager, and whether eager is a reference at all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.call import Call, Outcome, eagerly
from pytest_rockskip.graphs.parity.compare import Tolerance, difference, is_zero, rounding_at_largest
from pytest_rockskip.graphs.parity.rounding import coarser_outcomes


@dataclass(frozen=True)
class Mismatch:
    """How each value differs, by name. Gradients are listed only where the forward agrees."""

    differences: dict[str, str]
    repeatable: bool = True
    in_backward: bool = False
    other_random_numbers: bool = False


def mismatch_with_eager(call: Call, compiled: Outcome, tolerance: Tolerance) -> Mismatch | None:
    __tracebackhide__ = True
    found = _mismatch(call, compiled, tolerance)
    has_encoder = any(isinstance(module, nn.TransformerEncoder) for _, module in call.modules)
    if found and has_encoder and torch.backends.mha.get_fastpath_enabled():
        # Its fast path zeroes the padded positions, and not every torch takes it when compiling.
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            return _mismatch(call, compiled, tolerance) and found
        finally:
            torch.backends.mha.set_fastpath_enabled(True)
    return found


def _mismatch(call: Call, compiled: Outcome, tolerance: Tolerance) -> Mismatch | None:
    """One eager run settles most calls. The rest get another, and then the rounding is measured."""
    __tracebackhide__ = True
    eager = _eager_outcome(call)
    if compiled.backward_error and not eager.backward_error:
        raise compiled.backward_error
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
    coarser: Sequence[tuple[Mapping[str, Any], int]] = (),
    labels: tuple[str, str] = ("compiled", "eager"),
) -> dict[str, str]:
    """A name that only one run has needs no word here: the outline of its container differs."""
    found = {}
    with torch_internals.bookkeeping():
        for name in filter(actual.__contains__, eager):
            samples = [(each.get(name), factor) for each, factor in coarser]
            if problem := difference(
                *_comparable(name, actual[name], eager[name]), tolerance, samples, labels
            ):
                found[name] = problem
    return found


def _comparable(name: str, left: Any, right: Any) -> tuple[Any, Any]:
    """A compiled backward gives zeros where eager gives no gradient."""
    one_is_missing = name.startswith(("gradient of ", ".grad of ")) and (left is None) != (right is None)
    return (None, None) if one_is_missing and is_zero(right if left is None else left) else (left, right)


def _unsteady_values(call: Call, eager: Outcome, tolerance: Tolerance) -> dict[str, str]:
    try:
        again = call.observe(call.fn, eagerly())
    except Exception as error:
        return {"the call": f"the second run raised {error!r}"}
    labels = ("second run", "first run")
    if found := _differing(again.values, eager.values, tolerance, labels=labels):
        return found
    if tolerance.atol is None:
        # Threads add in no fixed order, which changes every digit of a gradient that is only cancellation.
        tolerance = Tolerance(
            tolerance.rtol, max(map(rounding_at_largest, eager.gradients.values()), default=0)
        )
    return _differing(again.gradients, eager.gradients, tolerance, labels=labels)
