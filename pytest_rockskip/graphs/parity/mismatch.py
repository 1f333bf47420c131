"""Decides whether a compiled run matches eager, how much rounding explains, and whether eager is steady."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.compare import (
    RUNS_TO_TELL_JUMPS,
    CannotCompareError,
    Tolerance,
    difference,
    is_zero,
    rounding_at_largest,
)
from pytest_rockskip.graphs.parity.named_values import OPAQUE, Extent, is_tensor
from pytest_rockskip.graphs.parity.replay import GRADIENT, OWN_GRADIENT, Observation, Replay, eagerly
from pytest_rockskip.graphs.parity.saved_state import random_state

# Wide types lose more, to cover a long sum that a compiler adds up in another order.
_BITS_DROPPED = {
    torch.float64: 8,
    torch.complex128: 8,
    torch.float32: 4,
    torch.complex64: 4,
    torch.float16: 1,
    torch.bfloat16: 1,
}
# After so many noisy runs, the values that still differ are compared again.
_NOISY_RUNS = (4, 8, RUNS_TO_TELL_JUMPS)


@dataclass
class Mismatches:
    """By name, how each value differs or why it could not be compared."""

    differences: dict[str, str] = field(default_factory=dict)
    not_compared: dict[str, str] = field(default_factory=dict)
    compared_values: bool = False
    repeatable: bool = True
    draws_random_numbers: bool = False
    other_random_numbers: bool = False

    @property
    def in_backward(self) -> bool:
        return all(name.startswith(GRADIENT) for name in self.differences)


def compare_with_eager(call: Replay, compiled: Observation, tolerance: Tolerance) -> Mismatches:
    __tracebackhide__ = True
    found = _findings(call, compiled, tolerance)
    has_encoder = any(isinstance(module, nn.TransformerEncoder) for _, module in call.modules)
    if found.differences and has_encoder and torch.backends.mha.get_fastpath_enabled():
        # Its fast path zeroes the padded positions, and not every torch takes it when compiling.
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            without = _findings(call, compiled, tolerance)
        finally:
            torch.backends.mha.set_fastpath_enabled(True)
        return found if without.differences else without
    return found


def _findings(call: Replay, compiled: Observation, tolerance: Tolerance) -> Mismatches:
    """One eager run settles most calls. The rest get another, and then the rounding is measured."""
    __tracebackhide__ = True
    eager = _eager_run(call)
    if compiled.backward_error and not (eager.backward_error or eager.why_no_backward):
        raise compiled.backward_error
    found = _compared(_pairs(compiled, eager), tolerance)
    if eager.backward_error:
        cause = str(eager.backward_error).partition("\n")[0][:100]
        found.not_compared["gradients"] = f"eager's backward raised: {cause}"
    elif why := compiled.why_no_backward or eager.why_no_backward:
        found.not_compared["gradients"] = why
    if found.differences:
        _leave_out_unsteady(found, call, eager, tolerance)
    if found.differences and found.repeatable and tolerance.atol is None:
        _leave_out_rounding(found, call, _pairs(compiled, eager), tolerance)
    if found.repeatable:
        found.differences = _new_aliases(compiled, eager) | found.differences
    if found.differences:
        # A wrong forward makes most gradients wrong, and they would only bury it.
        forward = {name: text for name, text in found.differences.items() if not name.startswith(GRADIENT)}
        found.differences = forward or found.differences
        found.draws_random_numbers = eager.random_state != random_state()
        found.other_random_numbers = eager.random_state != compiled.random_state
    return found


def _eager_run(call: Replay) -> Observation:
    __tracebackhide__ = True
    try:
        return call.observe(call.fn, eagerly())
    except Exception as error:
        note = "Raised in the eager run that checks parity; the compiled run passed. parity=False skips it."
        # `add_note` is new in Python 3.11.
        vars(error).setdefault("__notes__", []).append(note)
        raise


def _pairs(actual: Observation, eager: Observation) -> dict[str, tuple[Any, Any]]:
    """Of what one run alone has, only a module's attribute counts. Of the rest, the container differs."""
    pairs = {}
    for name in eager.values | actual.values:
        if name in actual.values and name in eager.values:
            pairs[name] = actual.values[name], eager.values[name]
        elif label := eager.labels.get(name) or actual.labels.get(name):
            unset = label.when_unset()
            pair = actual.values.get(name, unset), eager.values.get(name, unset)
            if not any(each is OPAQUE for each in pair):
                pairs[name] = pair
    return pairs


def _compared(
    pairs: Mapping[str, tuple[Any, Any]],
    tolerance: Tolerance,
    noisy: Sequence[Mapping[str, Any]] = (),
    labels: tuple[str, str] = ("compiled", "eager"),
) -> Mismatches:
    found = Mismatches()
    with torch_internals.bookkeeping():
        for name, (actual, eager) in pairs.items():
            if _is_gradient(name) and _is_zero_for_none(actual, eager):
                continue
            try:
                if problem := difference(
                    actual, eager, tolerance, [each.get(name) for each in noisy], labels
                ):
                    found.differences[name] = problem
                found.compared_values |= is_tensor(eager)
            except CannotCompareError as error:
                found.not_compared[name] = str(error)
    return found


def _is_zero_for_none(left: Any, right: Any) -> bool:
    """A compiled backward gives zeros where eager gives no gradient."""
    return (left is None) != (right is None) and is_zero(right if left is None else left)


def _new_aliases(compiled: Observation, eager: Observation) -> dict[str, str]:
    """A write to such a result would change the input. The reverse is harmless, and idle dropout does it."""
    return {
        name: f"the compiled one shares memory with {source}, and eager's does not"
        for name, sources in compiled.shares_with.items()
        for source in sources
        if name in eager.shares_with and source not in (*eager.shares_with[name], eager.labels[name].name)
    }


def _leave_out_unsteady(found: Mismatches, call: Replay, eager: Observation, tolerance: Tolerance) -> None:
    """Run eagerly again. What differs from the first run cannot be held against the compiler."""
    try:
        pairs = _pairs(call.observe(call.fn, eagerly()), eager)
    except Exception as error:
        found.differences, found.repeatable = {"the call": f"the second run raised {error!r}"}, False
        return
    gradients = {name: pairs.pop(name) for name in list(pairs) if name.startswith(GRADIENT)}
    labels = ("second run", "first run")
    unsteady = _compared(pairs, tolerance, labels=labels).differences
    # A module may note the time, or an id, beside a computation that is steady.
    for name in [name for name in unsteady if _is_plain_state(name, eager)]:
        del unsteady[name]
        _excuse(found, [name], "it differs between two eager runs")
    is_faked = torch_internals.ranks_are_faked()
    if is_faked or not unsteady:
        if tolerance.atol is None:
            # Threads add in no fixed order, which changes every digit of a gradient that cancels out.
            largest = _largest_rounding(first for _, first in gradients.values())
            tolerance = Tolerance(tolerance.rtol, largest)
        unsteady |= _compared(gradients, tolerance, labels=labels).differences
    if is_faked:
        _excuse(found, unsteady, "it differs between two eager runs, as what a fake rank sends may")
    elif unsteady and found.differences:
        found.differences, found.repeatable = unsteady, False


def _largest_rounding(gradients: Iterable[Any]) -> float:
    with torch_internals.bookkeeping():
        return max(map(rounding_at_largest, gradients), default=0)


def _is_plain_state(name: str, eager: Observation) -> bool:
    label = eager.labels.get(name)
    return label is not None and label.scope is Extent.STATE and not is_tensor(eager.values[name])


def _excuse(found: Mismatches, names: Iterable[str], why: str) -> None:
    for name in names:
        found.differences.pop(name, None)
        found.not_compared[name] = why


def _leave_out_rounding(
    found: Mismatches, call: Replay, pairs: Mapping[str, tuple[Any, Any]], tolerance: Tolerance
) -> None:
    """Measure how far rounding alone can move each value, by running eagerly with fewer bits.

    No fixed tolerance can tell a wrong small gradient from a right one that is all cancellation, such as that
    of a bias before a batch norm, nor knows that a float32 result has been through bfloat16.
    """
    noisy: list[dict[str, Any]] = []
    dtypes: set[torch.dtype] = set()
    for number in range(1, max(_NOISY_RUNS) + 1):
        # The function may reject the rounded values. That only leaves the tolerance narrower.
        with suppress(Exception):
            values = call.observe(call.fn, _rounding_coarsely(number, dtypes)).values
            noisy.append({name: values.get(name) for name in found.differences})
        if number not in _NOISY_RUNS:
            continue
        tolerance = replace(tolerance, through_16_bits=bool(dtypes & {torch.float16, torch.bfloat16}))
        again = _compared({name: pairs[name] for name in found.differences}, tolerance, noisy)
        # What could be compared only without the noise stays a mismatch.
        found.differences = again.differences | {name: found.differences[name] for name in again.not_compared}
        # More runs find more jumps, which a forward in wide types hardly makes.
        is_settled = not tolerance.through_16_bits and not all(map(_is_gradient, found.differences))
        if is_settled or not found.differences:
            return


def _is_gradient(name: str) -> bool:
    return name.startswith((GRADIENT, OWN_GRADIENT))


@contextmanager
def _rounding_coarsely(run: int, dtypes_met: set[torch.dtype]) -> Iterator[None]:
    stretch = 1 + run * (math.sqrt(5) - 1) / 2 % 1  # Multiples of the golden ratio spread evenly.

    def change(tensor: Tensor, precision: torch.dtype) -> Tensor:
        dtypes_met.add(precision)
        return _rounded(tensor, precision, stretch)

    with eagerly(), torch_internals.AroundEachOp(change):
        yield


def _rounded(tensor: Tensor, precision: torch.dtype, stretch: float) -> Tensor:
    """On a coarser grid, which `stretch` shifts. Unlike random noise, that keeps equal values equal."""
    is_plain = torch_internals.storage_of(tensor) is not None and not torch_internals.is_freed(tensor)
    if precision not in _BITS_DROPPED or not is_plain:
        return tensor
    wide = tensor.to(torch.promote_types(tensor.dtype, torch.float32))
    step = torch.finfo(precision).eps
    bits = _BITS_DROPPED[precision] + round(math.log2(step / torch.finfo(wide.dtype).eps))
    # Negative values get another grid, so that a sum which rounding has made exactly zero moves too.
    stretches = torch.full_like(wide.real, stretch).masked_fill(wide.real < 0, 3 - stretch)
    rounded = (_without_bits(wide * stretches, bits) / stretches).to(tensor.dtype)
    # Whole numbers and their like are no result of rounding, and a `floor` would make much of moving them.
    is_whole = (wide == wide.real.round()) & (wide.abs() < 0.5 / step)
    is_round = is_whole | (_without_bits(wide, bits + 4) == wide)
    return torch.where(is_round | ~rounded.isfinite(), tensor, rounded)


def _without_bits(tensor: Tensor, bits: int) -> Tensor:
    scaled = tensor * (2**bits + 1)
    return scaled - (scaled - tensor)  # Veltkamp's split.
