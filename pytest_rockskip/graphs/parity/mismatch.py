"""Decides whether a compiled run matches eager, once all that is no fault of the compiler is left out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from pytest_rockskip.graphs.objects import is_tensor
from pytest_rockskip.graphs.parity.compare import (
    HALF_TYPES,
    RUNS_TO_TELL_JUMPS,
    CannotCompareError,
    Difference,
    Tolerance,
    are_alike,
    difference,
    is_reordered,
    is_zero,
    rounding_at_largest,
)
from pytest_rockskip.graphs.parity.excerpts import Excerpts
from pytest_rockskip.graphs.parity.named_values import OPAQUE, Extent, Unreadable
from pytest_rockskip.graphs.parity.observation import GRADIENT, OWN_GRADIENT, TANGENT, Observation
from pytest_rockskip.graphs.parity.open_orders import TURNS
from pytest_rockskip.graphs.parity.rounding import Rounding
from pytest_rockskip.graphs.parity.undefined import Choice, RandomLineage, moved_elements
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping, ranks_are_faked
from pytest_rockskip.secrecy import masked

# Runs the call eagerly once more, from the same state, under the dispatch modes that it is given.
Rerun = Callable[[Sequence[AbstractContextManager[Any]]], Observation]
Pairs = dict[str, tuple[Any, Any]]

OWN_RANDOM_NUMBERS = "the backend draws its own random numbers"
_LEFT_OPEN = "memory that nothing wrote, or an order that torch leaves open"
# After so many noisy runs, the values that still differ are compared again.
_NOISY_RUNS = (4, 8, RUNS_TO_TELL_JUMPS)


@dataclass
class Mismatches:
    """By name, how each value differs or why it could not be compared."""

    differences: dict[str, Difference] = field(default_factory=dict)
    not_compared: dict[str, str] = field(default_factory=dict)
    compared_values: bool = False
    repeatable: bool = True  # If not, the differences are those between two eager runs.
    other_random_numbers: bool = False
    why_not_measured: str | None = None

    @property
    def in_backward(self) -> bool:
        return all(name.startswith(GRADIENT) for name in self.differences)

    def excuse(self, names: Iterable[str], why: str) -> None:
        for name in list(names):
            self.differences.pop(name, None)
            self.not_compared[name] = why


def compare_once(excerpts: Excerpts, eager: Observation) -> Mismatches:
    """By the plain tolerances, which settle most calls."""
    eager = excerpts.of(eager)
    found = _by_tolerances(excerpts.of_compiled(), eager, excerpts.tolerance)
    found.differences |= dict.fromkeys(excerpts.far_off, Difference("it has to be judged whole"))
    return found


def _by_tolerances(compiled: Observation, eager: Observation, tolerance: Tolerance) -> Mismatches:
    found = _compared(_pairs(compiled, eager), tolerance)
    if eager.backward_error:
        cause = masked(str(eager.backward_error)).partition("\n")[0][:100]
        found.not_compared["gradients"] = f"eager's backward raised: {cause}"
    elif why := compiled.why_no_backward or eager.why_no_backward:
        found.not_compared["gradients"] = why
    return found


def compare_with_eager(
    compiled: Observation,
    eager: Observation,
    rerun: Rerun,
    tolerance: Tolerance,
    *,
    draws_as_eager: bool,
    cutting: tuple[Excerpts, Rerun] | None = None,
) -> Mismatches:
    """What differs by more than chance, what torch leaves open, and rounding explain.

    Excerpts can only acquit: they overstate an error, so what they leave is judged whole. `eager` loses its
    values meanwhile, to make room for the next run's. A run that can cut its own values as it goes brings
    its excerpts along, with such a rerun.
    """
    excerpts, lean_rerun = cutting or (Excerpts(compiled, tolerance), rerun)
    eager.values = excerpts.of(eager).values
    if excerpts:
        eager.memory = {}
        found = _judged(
            excerpts.of_compiled(),
            eager,
            lambda modes: excerpts.of(lean_rerun(modes)),
            tolerance,
            draws_as_eager,
        )
        if not found.differences and excerpts.far_off <= found.not_compared.keys():
            return found
        eager = rerun([])
    found = _judged(compiled, eager, rerun, tolerance, draws_as_eager)
    if found.differences and (settled := _with_one_choice(compiled, rerun, found.differences, tolerance)):
        compiled, eager, left_open = settled
        chosen: Rerun = lambda modes: rerun([Choice(0).mode(), *modes])  # noqa: E731
        before, found = found, _judged(compiled, eager, chosen, tolerance, draws_as_eager)
        found.excuse(left_open, _LEFT_OPEN)
        if before.repeatable and found.repeatable:  # What matched eager's own choice is right.
            found.differences = {
                name: each for name, each in found.differences.items() if name in before.differences
            }
    return found


def _judged(
    compiled: Observation, eager: Observation, rerun: Rerun, tolerance: Tolerance, draws_as_eager: bool
) -> Mismatches:
    found, pairs = _by_tolerances(compiled, eager, tolerance), _pairs(compiled, eager)
    if found.differences and not draws_as_eager:
        _leave_out_random(found, pairs, rerun)
    if not found.differences:
        return found
    control = Rounding(0)
    try:
        moved = _beyond_tolerance(rerun([control.mode()]), eager, tolerance)
    except Exception as error:
        moved, found.why_not_measured = {}, f"the measuring run raised {_first_line(error)}"
    is_doubtful = moved or found.why_not_measured
    if is_doubtful and _leave_out_unsteady(found, eager, rerun, tolerance, control.dtypes):
        moved = _beyond_reordering(moved, eager, control.dtypes)
    if found.differences and found.repeatable and tolerance.atol is None and not found.why_not_measured:
        if broken := [name for name in found.differences if name in moved]:
            found.why_not_measured = f"the measuring run changes {broken[0]} even when it rounds nothing"
        tolerance = replace(tolerance, through_16_bits=bool(control.dtypes & HALF_TYPES))
        _leave_out_rounding(
            found, {name: pairs[name] for name in found.differences}, broken, rerun, tolerance
        )
    return found


def _pairs(actual: Observation, eager: Observation) -> Pairs:
    """Both runs' values by name. One that only one run has counts if it is a module's attribute.

    Any other shows as a difference in its container.
    """
    pairs = {}
    for name in eager.values | actual.values:
        if name in actual.values and name in eager.values:
            pairs[name] = actual.values[name], eager.values[name]
            label = eager.labels.get(name)
            # Code that runs while it is traced may have left a fake tensor in the call's surroundings.
            if label and label.scope is Extent.TENSORS and isinstance(pairs[name][0], Unreadable):
                pairs[name] = pairs[name][0], pairs[name][0]
        elif label := eager.labels.get(name) or actual.labels.get(name):
            unset = label.when_unset()
            pair = actual.values.get(name, unset), eager.values.get(name, unset)
            if not any(each is OPAQUE for each in pair):
                pairs[name] = pair
    return pairs


def _compared(
    pairs: Pairs,
    tolerance: Tolerance,
    noisy: Sequence[Mapping[str, Any]] = (),
    labels: tuple[str, str] = ("compiled", "eager"),
) -> Mismatches:
    found = Mismatches()
    with bookkeeping():
        for name, (actual, eager) in pairs.items():
            if _is_gradient(name) and _is_zero_for_none(actual, eager):
                continue
            try:
                samples = [each[name] for each in noisy if name in each]
                if problem := difference(actual, eager, tolerance, samples, labels):
                    found.differences[name] = problem
                found.compared_values |= is_tensor(eager)
            except CannotCompareError as error:
                found.not_compared[name] = str(error)
    return found


def _beyond_tolerance(actual: Observation, eager: Observation, tolerance: Tolerance) -> Pairs:
    pairs = _pairs(actual, eager)
    return {name: pairs[name] for name in _compared(pairs, tolerance).differences}


def _is_gradient(name: str) -> bool:
    return name.startswith((GRADIENT, OWN_GRADIENT, TANGENT))


def _is_zero_for_none(left: Any, right: Any) -> bool:
    """A compiled backward gives zeros where eager gives no gradient."""
    return (left is None) != (right is None) and is_zero(right if left is None else left)


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0]


def _leave_out_random(found: Mismatches, pairs: Pairs, rerun: Rerun) -> None:
    """A value that depends on random numbers is compared only by its dtype and shape."""
    lineage = RandomLineage()
    try:
        memory = rerun([lineage.mode()]).memory
    except Exception:
        memory, lineage.has_reached_python = {}, True
    for name, problem in list(found.differences.items()):
        actual, eager = pairs[name]
        may_differ = problem.greatest is not None or lineage.has_reached_python
        if lineage.has_shaped_a_tensor and is_tensor(actual) and is_tensor(eager):
            may_differ |= actual.dtype == eager.dtype
        if may_differ and (name not in memory or lineage.reaches(memory[name])):
            found.excuse([name], OWN_RANDOM_NUMBERS)


def _with_one_choice(
    compiled: Observation, rerun: Rerun, names: Iterable[str], tolerance: Tolerance
) -> tuple[Observation, Observation, list[str]] | None:
    """The two runs, made to agree on what torch leaves open, and the values that are wholly open.

    None if nothing depends on such a choice.
    """
    first, others = Choice(0), []
    try:
        eager = rerun([first.mode()])
        if not first.was_needed:
            return None
        again = rerun([first.mode()])
    except Exception:
        return None
    for turn in range(1, TURNS):
        with suppress(Exception):  # The function may refuse a NaN.
            others.append(rerun([Choice(turn).mode()]).values)
    values, left_open, is_changed = dict(compiled.values), [], False
    for name in dict.fromkeys([*names, *_beyond_tolerance(compiled, eager, tolerance)]):
        actual, base = values.get(name), eager.values.get(name)
        if type(actual) is type(base) is float:
            actual, base = torch.tensor(0.0), torch.tensor(0.0)
            moved = torch.tensor(any(each.get(name) != eager.values[name] for each in others))
        elif are_alike(actual, base):
            with bookkeeping():
                moved = torch.zeros_like(base, dtype=torch.bool)
                for each in others:
                    moved |= moved_elements(base, each.get(name), actual)
                moved &= ~moved_elements(base, again.values.get(name))
        else:
            continue
        if moved.any():
            is_changed = True
            values[name] = eager.values[name] if moved.all() else torch.where(moved, base, actual)
            left_open += [name] if moved.all() else []
    return (replace(compiled, values=values), eager, left_open) if is_changed else None


def _leave_out_unsteady(
    found: Mismatches, eager: Observation, rerun: Rerun, tolerance: Tolerance, dtypes: set[torch.dtype]
) -> bool:
    """Run eagerly again: what differs from the first run cannot be held against the compiler.

    Says whether some value differs only as a sum in no fixed order does, as with atomic adds.
    """
    try:
        pairs = _pairs(rerun([]), eager)
    except Exception as error:
        problem = Difference(f"the second run raised {error!r}")
        found.differences, found.repeatable = {"the call": problem}, False
        return False
    differing = _compared(pairs, tolerance, labels=("second run", "first run")).differences
    beyond = _beyond_reordering({name: pairs[name] for name in differing}, eager, dtypes)
    # A module may note the time, or an id, beside a computation that is steady.
    plain = [name for name in beyond if _is_plain_state(name, eager)]
    found.excuse(plain, "it differs between two eager runs")
    unsteady = {name: differing[name] for name in beyond if name not in plain}
    if ranks_are_faked():
        found.excuse(unsteady, "it differs between two eager runs, as what a fake rank sends may")
    elif unsteady and found.differences:
        found.differences, found.repeatable = unsteady, False
    return len(beyond) < len(differing)


def _beyond_reordering(pairs: Pairs, eager: Observation, dtypes: set[torch.dtype]) -> Pairs:
    pairs = {name: pair for name, pair in pairs.items() if not is_reordered(*pair, dtypes)}
    with bookkeeping():
        # Another order changes every digit of a gradient that cancels out.
        largest = [
            rounding_at_largest(each) for name, each in eager.values.items() if name.startswith(GRADIENT)
        ]
    gradients = {name: pair for name, pair in pairs.items() if name.startswith(GRADIENT)}
    beyond = _compared(gradients, Tolerance(atol=max(largest, default=0))).differences
    return {name: pair for name, pair in pairs.items() if name in beyond or name not in gradients}


def _is_plain_state(name: str, eager: Observation) -> bool:
    label = eager.labels.get(name)
    return label is not None and label.scope is Extent.STATE and not is_tensor(eager.values[name])


def _leave_out_rounding(
    found: Mismatches, pairs: Pairs, unmeasurable: list[str], rerun: Rerun, tolerance: Tolerance
) -> None:
    noisy: list[dict[str, Any]] = []
    gross: set[str] = set()
    for number in range(1, max(_NOISY_RUNS) + 1):
        names = [name for name in found.differences if name not in unmeasurable]
        rounding = Rounding(number)
        try:
            values = rerun([rounding.mode()]).values if names else {}
        except Exception as error:
            values, found.why_not_measured = {}, f"a run with coarser rounding raised {_first_line(error)}"
        measured = {name: values[name] for name in names if name in values}
        noisy.append(
            {name: each for name, each in measured.items() if rounding.could_move(pairs[name][1], each)}
        )
        gross |= measured.keys() - noisy[-1].keys()
        # In wide types the noise is far above real rounding, so that one run acquits most calls.
        if number not in _NOISY_RUNS and (number > 1 or tolerance.through_16_bits):
            continue
        again = _compared({name: pairs[name] for name in found.differences}, tolerance, noisy)
        # What could be compared only without the noise stays a mismatch.
        found.differences = again.differences | {name: found.differences[name] for name in again.not_compared}
        # More runs find more jumps, which a forward in wide types hardly makes.
        is_settled = not tolerance.through_16_bits and not all(map(_is_gradient, found.differences))
        if (is_settled and number > 1) or not found.differences:
            break
    if moved := [name for name in found.differences if name in gross]:
        found.why_not_measured = f"coarser rounding moved {moved[0]} far more than rounding can"
