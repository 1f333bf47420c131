"""Decides whether a compiled outcome matches eager, and whether eager is a reference at all."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.compare import Tolerance, difference, is_zero, rounding_at_largest
from pytest_rockskip.graphs.parity.replay import Observation, Replay, eagerly


@dataclass(frozen=True)
class Mismatch:
    """How each value differs, by name. Gradients are listed only where the forward agrees."""

    differences: dict[str, str]
    repeatable: bool = True
    in_backward: bool = False
    other_random_numbers: bool = False


def mismatch_with_eager(call: Replay, compiled: Observation, tolerance: Tolerance) -> Mismatch | None:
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


def _mismatch(call: Replay, compiled: Observation, tolerance: Tolerance) -> Mismatch | None:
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


def _eager_outcome(call: Replay) -> Observation:
    __tracebackhide__ = True
    try:
        return call.observe(call.fn, eagerly())
    except Exception as error:
        note = "Raised in the eager run that checks parity; the compiled run passed. parity=False skips it."
        # `add_note` is new in Python 3.11.
        vars(error).setdefault("__notes__", []).append(note)
        raise


def _differences(
    actual: Observation,
    eager: Observation,
    tolerance: Tolerance,
    coarser: Sequence[tuple[Observation, int]] = (),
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


def _unsteady_values(call: Replay, eager: Observation, tolerance: Tolerance) -> dict[str, str]:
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


# Wide types lose more, to cover a long sum that a compiler adds up in another order.
_BITS_DROPPED = {
    torch.float64: 8,
    torch.complex128: 8,
    torch.float32: 4,
    torch.complex64: 4,
    torch.float16: 1,
    torch.bfloat16: 1,
}
_RUNS = 3


def coarser_outcomes(call: Replay) -> list[tuple[Observation, int]]:
    """Eager outcomes, each with the factor by which its rounding is coarser than the first one's."""
    outcomes = []
    for extra_bits in range(_RUNS):
        # The function may reject the rounded values. That only leaves the tolerance narrower.
        with suppress(Exception):
            outcomes.append((call.observe(call.fn, _rounding(extra_bits)), 2**extra_bits))
    return outcomes


@contextmanager
def _rounding(extra_bits: int) -> Iterator[None]:
    with eagerly(), torch_internals.AroundEachOp(functools.partial(_rounded, extra_bits=extra_bits)):
        yield


def _rounded(tensor: Tensor, extra_bits: int) -> Tensor:
    """Rounding, unlike random noise, keeps masks and whole numbers exact, and equal values equal."""
    if tensor.dtype not in _BITS_DROPPED or tensor.layout != torch.strided or tensor.is_nested:
        return tensor
    scaled = tensor * (2 ** (_BITS_DROPPED[tensor.dtype] + extra_bits) + 1)
    rounded = scaled - (scaled - tensor)  # Veltkamp's split.
    return torch.where(rounded.isfinite(), rounded, tensor)
