"""Says how a value from the compiled run differs from its eager counterpart."""

from __future__ import annotations

import math
import reprlib
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.objects import is_tensor
from pytest_rockskip.graphs.parity.named_values import Unreadable, Wrapper, describe_tensor
from pytest_rockskip.graphs.parity.saved_tensors import layout_of
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping
from pytest_rockskip.graphs.torch_api.tensors import has_memory
from pytest_rockskip.secrecy import masked

_RTOL = {
    torch.float64: 1e-10,
    torch.complex128: 1e-10,
    torch.float32: 1e-5,
    torch.complex64: 1e-5,
    torch.float16: 2e-3,
    torch.complex32: 2e-3,
    torch.bfloat16: 1.6e-2,
}
# In multiples of what the noisy runs did: of an element's usual move, and of the largest move of any kind.
_USUAL_MARGIN = 8
_LARGEST_MARGIN = 2
# From this many noisy runs on, an element's usual move is known well enough to tell a jump from it.
RUNS_TO_TELL_JUMPS = 16
# What counts as a mask: values this large and this far above the rest, or one that fills such a share.
_MASK_SIZE, _MASK_GAP, _MASK_SHARE = 64, 4, 1 / 8
MASK_FILL = -1e4  # What rounding does to a value this low says nothing about the values beside it.
# A difference is near the tolerance within this multiple of it, and this share of the value itself.
_NEAR_TOLERANCE, _NEAR_SHARE = 128, 0.1
# How far a sum may move when its terms come in another order: in default tolerances, and at most this share.
_REORDERING, _REORDERING_SHARE = 32, 0.25
_SAMPLE, BLOCK = 1 << 12, 1 << 18  # in elements
HALF_TYPES = frozenset({torch.float16, torch.bfloat16})
_LONGEST_VALUE = 200  # in characters

_uncut = reprlib.Repr()  # Unlike `repr`, it survives a `__repr__` that raises.
_uncut.maxstring = _uncut.maxother = _uncut.maxlist = sys.maxsize


class CannotCompareError(Exception):
    """The two values may or may not agree. Its text says why."""


@dataclass(frozen=True)
class Tolerance:
    """`rtol` and `atol` are the user's choice. None leaves a term to the dtype and the values."""

    rtol: float | None = None
    atol: float | None = None
    through_16_bits: bool = False  # whether the call computes anything in half precision


@dataclass(frozen=True)
class Difference:
    text: str
    greatest: float | None = None  # the greatest absolute difference; None if the two are not alike in form
    is_near_tolerance: bool = False
    is_alias: bool = False


def difference(
    actual: Any, eager: Any, tolerance: Tolerance, noisy: Sequence[Any], labels: tuple[str, str]
) -> Difference | None:
    """None if they agree. `noisy` holds the same value from eager runs that rounded more coarsely."""
    if unreadable := [each for each in (actual, eager) if isinstance(each, Unreadable)]:
        by_accident = [each for each in unreadable if each.is_accident]
        if by_accident or _describe(actual) == _describe(eager):
            raise CannotCompareError((by_accident or unreadable)[0].why)
        return side_by_side(actual, eager, labels)
    if actual is eager:
        return None
    try:
        return _difference(actual, eager, tolerance, noisy, labels)
    except Exception as error:  # A dtype or layout that lacks an op, or an `==` that gives no truth value.
        raise CannotCompareError(f"comparing raised {type(error).__name__}") from error


def _difference(
    actual: Any, eager: Any, tolerance: Tolerance, noisy: Sequence[Any], labels: tuple[str, str]
) -> Difference | None:
    left, right = _as_tensor(actual, eager), _as_tensor(eager, actual)
    if left is None and right is None and _equal(actual, eager):
        return None
    if left is None or right is None or _form(left) != _form(right):
        return side_by_side(actual, eager, labels)
    found = (_as_tensor(value, eager) for value in noisy)
    samples = [each for each in found if each is not None and _form(each) == _form(right)]
    # A Python float is a double, but most come from `.item()` of a single.
    dtype = torch.float32 if type(eager) in (float, complex) else right.dtype
    problems = []
    for first, second, *others in _dense_parts([left, right, *samples]):
        if first.shape != second.shape:
            return Difference(f"{labels[0]} holds {_describe(first)}, {labels[1]} {_describe(second)}")
        if layout_of(first) == layout_of(second) or torch.equal(first, second):
            continue
        alike = [each for each in others if each.shape == second.shape]
        precision = dtype if second.dtype == right.dtype else second.dtype
        is_large = second.numel() > _SAMPLE and second.is_floating_point()
        # Half a tolerance, since the median is only estimated.
        if not (is_large and worst_elements(first, second, tolerance, 1)[1] <= 0.5):
            problems.append(_compare_elements(first, second, precision, tolerance, alike, labels))
    return max(filter(None, problems), key=lambda each: each.greatest or 0, default=None)


def distance_and_size(moved: Any, eager: Any) -> tuple[float, float]:
    """The norms of the difference and of eager's value, masks aside. Zeros, unless both are alike floats."""
    with bookkeeping():
        left, right = _as_tensor(moved, eager), _as_tensor(eager, moved)
        if left is None or right is None or _form(left) != _form(right) or not _is_inexact(right):
            return 0, 0
        distances, sizes = [], []
        for first, second in _dense_parts([left, right]):
            if first.shape == second.shape and second.numel():
                first, second = first.flatten().cpu(), _widened(second.flatten())
                is_ordinary = second.real > MASK_FILL
                distances.append(float(_move(first, second)[is_ordinary].norm()))
                sizes.append(float(_sizes(second)[is_ordinary].norm()))
        return math.hypot(*distances), math.hypot(*sizes)


def is_reordered(moved: Any, eager: Any, dtypes: Collection[torch.dtype]) -> bool:
    """Whether adding in another order, in the coarsest of these dtypes, may turn one value into the other."""
    distance, size = distance_and_size(moved, eager)
    coarsest = max((_RTOL[each] for each in dtypes if each in _RTOL), default=0)
    return 0 < distance <= min(_REORDERING * coarsest, _REORDERING_SHARE) * size


def is_zero(value: Any) -> bool:
    """Whether a gradient has no element that is known to differ from zero."""
    return not any(part.any() for part in _inexact_parts(value))


def rounding_at_largest(value: Any) -> float:
    """The default tolerance of a gradient's largest finite element."""
    parts = [part for part in _inexact_parts(value) if part.numel()]
    return max((float(_sizes(_widened(part)).max()) * _default_rtol(part.dtype) for part in parts), default=0)


def _inexact_parts(value: Any) -> list[Tensor]:
    if isinstance(value, Wrapper):
        return [part for inner in value.parts.values() for part in _inexact_parts(inner)]
    is_inexact = isinstance(value, Tensor) and _is_inexact(value)
    return [part for (part,) in _dense_parts([value])] if is_inexact else []


def _default_rtol(dtype: torch.dtype) -> float:
    """For an 8-bit float, one step."""
    return _RTOL.get(dtype) or float(torch.finfo(dtype).eps)


def _sizes(tensor: Tensor) -> Tensor:
    return tensor.abs().nan_to_num(0, 0, 0)


def _as_tensor(value: Any, other: Any) -> Tensor | None:
    if isinstance(value, Tensor):
        return value
    if type(value) in (float, complex) and isinstance(other, (float, complex)):
        return torch.tensor(
            value, dtype=torch.float64 if type(value) is float else torch.complex128, device="cpu"
        )
    numpy = sys.modules.get("numpy")
    if numpy and isinstance(value, (numpy.ndarray, numpy.generic)) and value.dtype.char in "?bBhilqefdFD":
        return torch.from_numpy(numpy.array(value, dtype=value.dtype.newbyteorder("="), order="C"))
    return None


def _equal(left: Any, right: Any) -> bool:
    numpy = sys.modules.get("numpy")
    if numpy and (isinstance(left, numpy.ndarray) or isinstance(right, numpy.ndarray)):
        return bool(numpy.array_equal(left, right))
    return bool(left == right)


def _form(tensor: Tensor) -> tuple[object, ...]:
    # The ragged size of a nested tensor is a symbol, and a new one in each run.
    return tensor.dtype, tensor.device, tensor.is_nested, tensor.size(0) if tensor.is_nested else tensor.shape


def side_by_side(actual: Any, eager: Any, labels: tuple[str, str] = ("compiled", "eager")) -> Difference:
    greatest = float(min(abs(actual - eager), 2**1000)) if type(actual) is type(eager) is int else None
    return Difference(f"{labels[0]} {_describe(actual)}, {labels[1]} {_describe(eager)}", greatest)


def _describe(value: Any) -> str:
    if isinstance(value, Tensor):
        return describe_tensor(value)
    text = masked(_uncut.repr(value))  # First, since half a secret would not be recognised.
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."


def _dense_parts(tensors: list[Tensor]) -> list[list[Tensor]]:
    """Tensors of one form as plain strided ones: a list for each part, with that part of each tensor."""
    if tensors[0].is_nested:
        return [list(rows) for rows in zip(*(each.unbind() for each in tensors), strict=True)]
    if all(each.layout != torch.strided and not each.is_mkldnn for each in tensors):
        return [_stored_values([each.to_sparse_coo().coalesce() for each in tensors])]
    return [[each.dequantize() if each.is_quantized else each.to_dense() for each in tensors]]


def _stored_values(tensors: list[Tensor]) -> list[Tensor]:
    """The values at each place that any of these sparse tensors stores. A dense copy may not fit."""
    if len({each.sparse_dim() for each in tensors}) > 1:
        return [each.to_dense() for each in tensors]
    zeros = [each.clone() for each in tensors]
    for each in zeros:
        each.values().zero_()
    return [sum(zeros, each).coalesce().values() for each in tensors]


def _is_inexact(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def _widened(tensor: Tensor) -> Tensor:
    return tensor.cpu().to(torch.complex128 if tensor.is_complex() else torch.float64)


def are_alike(left: Any, right: Any) -> bool:
    """Whether both are plain strided tensors of one dtype, shape and device."""
    are_plain = all(is_tensor(each) and has_memory(each) for each in (left, right))
    return are_plain and _form(left) == _form(right)


def worst_elements(actual: Tensor, eager: Tensor, tolerance: Tolerance, count: int) -> tuple[Tensor, float]:
    """The flat places of the greatest errors, in tolerances, and the least of those errors.

    It works block by block on the tensors' device, and takes the median from a sample.
    """
    actual, eager, default = actual.flatten(), eager.flatten(), _default_rtol(eager.dtype)
    rtol, atol = default if tolerance.rtol is None else tolerance.rtol, tolerance.atol
    if atol is None:
        sample = _sizes(_widened(eager[:: len(eager) // _SAMPLE | 1]))
        lowest = sample[_apart_from_masks(sample)[0]]
        low, median = _quantile(lowest, 0.25), _quantile(lowest, 0.5)
        atol = default * median if low < median < _MASK_SIZE else 0  # Else it may have met only a mask.
    wide = torch.float64 if eager.dtype == torch.float64 else torch.float32
    errors, places = [], []
    for start in range(0, len(eager), BLOCK):
        first, second = (each[start : start + BLOCK].to(wide) for each in (actual, eager))
        error = ((first - second).abs() / (rtol * _sizes(second) + atol)).nan_to_num(math.inf, math.inf)
        error.masked_fill_((first == second) | (first.isnan() & second.isnan()), 0)
        worst = error.topk(min(count, len(error)), sorted=False)
        errors.append(worst.values)
        places.append(worst.indices + start)
    worst = torch.cat(errors).topk(count)
    return torch.cat(places)[worst.indices], float(worst.values[-1])


def _compare_elements(
    actual: Tensor,
    eager: Tensor,
    dtype: torch.dtype,
    tolerance: Tolerance,
    noisy: list[Tensor],
    labels: tuple[str, str],
) -> Difference | None:
    shape, actual, eager = eager.shape, actual.flatten(), eager.flatten()
    noisy = [each.flatten() for each in noisy]
    if _is_inexact(eager):
        actual, eager = _widened(actual), _widened(eager)
        same = (actual == eager) | (actual.isnan() & eager.isnan())
        gap = (actual - eager).abs().nan_to_num(math.inf, math.inf).masked_fill(same, 0)
        allowed, noisy = torch.empty_like(gap), [each.cpu() for each in noisy]
        for part in _apart_from_masks(_sizes(eager)):
            samples = [each[part] for each in noisy]
            allowed[part] = _allowed(actual[part], eager[part], dtype, tolerance, samples)
        wrong = (gap > allowed) | gap.isinf()
        if not wrong.any():
            return None
        worst = int((gap - allowed).nan_to_num(math.inf).masked_fill(~wrong, -1).argmax())
        limit = f", allowed difference {float(allowed[worst]):.2g}"
        is_small = gap[wrong].norm() <= _NEAR_SHARE * _sizes(eager).norm()
        is_near = bool(
            is_small
            and (gap <= _NEAR_TOLERANCE * allowed.clamp(min=_default_rtol(dtype) * _sizes(eager))).all()
        )
    else:
        wrong = actual != eager
        for each in noisy:  # Rounding can tip a comparison or an `argmax`.
            wrong &= actual != each
        if not wrong.any():
            return None
        gap, wrong = (_widened(actual) - _widened(eager)).abs(), wrong.cpu()
        worst, limit, is_near = int(wrong.byte().argmax()), "", False
    pair = zip(labels, (actual, eager), strict=True)
    numbers = ", ".join(f"{label} {_number(each[worst].item())}" for label, each in pair) + limit
    if shape:
        index = [int(each) for each in torch.unravel_index(torch.tensor(worst, device="cpu"), shape)]
        numbers = f"{int(wrong.sum())} of {eager.numel()} elements differ; at {index}: {numbers}"
    return Difference(numbers, float(gap[wrong].max()), is_near)


def _apart_from_masks(size: Tensor) -> list[Tensor]:
    """Selects the ordinary elements, and then those of each mask, so that a mask sets only its own scale."""
    sizes, places, counts = size.unique(return_inverse=True, return_counts=True)
    below = torch.cat([sizes.new_zeros(1), sizes[:-1]])
    is_far_above = (sizes >= _MASK_SIZE) & (sizes > _MASK_GAP * below)
    is_filling = (counts > max(1, _MASK_SHARE * size.numel())) & (below > 0)
    groups = (is_far_above | is_filling).cumsum(0)
    of_elements = groups[places]
    return [of_elements == each for each in groups.unique()]


def _allowed(
    actual: Tensor, eager: Tensor, dtype: torch.dtype, tolerance: Tolerance, noisy: list[Tensor]
) -> Tensor:
    """How far each element may be from eager's."""
    size, default = _sizes(eager), _default_rtol(dtype)
    rtol = default if tolerance.rtol is None else tolerance.rtol
    if tolerance.atol is not None:
        return size * rtol + tolerance.atol
    # In step with the values, since a fixed `atol` would pass any gradient that is small enough.
    allowed = size * rtol + default * max(_quantile(size, 0.5), torch.finfo(dtype).tiny)
    error = _move(actual, eager)
    if not noisy or (error.abs() <= allowed).all():
        return allowed
    moves = [_move(each, eager) for each in noisy]
    if _is_systematic(error, moves, eager, allowed, rtol):
        return allowed
    return _with_noise(allowed, error.abs(), torch.stack([each.abs() for each in moves]), tolerance)


def _quantile(sizes: Tensor, share: float) -> float:
    """Of those that are not zero. `torch.quantile` refuses a large tensor."""
    sizes = sizes[sizes > 0]
    return float(sizes.kthvalue(math.ceil(share * len(sizes))).values) if len(sizes) else 0.0


def _move(moved: Tensor, eager: Tensor) -> Tensor:
    return (_widened(moved) - eager).nan_to_num(0, 0, 0)


def _is_systematic(error: Tensor, moves: list[Tensor], eager: Tensor, allowed: Tensor, rtol: float) -> bool:
    """A wrong constant moves all elements a little and in step, where rounding moves them any way."""
    margin = _LARGEST_MARGIN + (_USUAL_MARGIN - _LARGEST_MARGIN) / math.sqrt(error.numel())
    if (error.abs() - allowed).clamp(min=0).norm() > margin * max(each.norm() for each in moves):
        return True
    # The part of a move that only scales the values. It shows a wrong factor even among jumps.
    eager = eager.nan_to_num(0, 0, 0)
    scaling, *by_noise = (float(torch.vdot(eager, each).abs()) for each in (error, *moves))
    return scaling > rtol * float(eager.norm().square()) + margin * max(by_noise)


def _with_noise(allowed: Tensor, gap: Tensor, moves: Tensor, tolerance: Tolerance) -> Tensor:
    """Widen by what the noisy runs did to each element. `moves` has a row for each run."""
    usual = moves.kthvalue(len(moves) // 2 + 1, dim=0).values
    # Half precision swallows the noise of some elements, so each gets at least the median. In wide types
    # that would let rows that a mask has made noisy set the tolerance of the others.
    least = _quantile(usual, 0.5 if tolerance.through_16_bits else 0.05)
    smooth = allowed + _USUAL_MARGIN * usual.clamp(min=least)
    widened = smooth.maximum(allowed + _LARGEST_MARGIN * moves.amax(0))
    # Where rounding crosses a `relu`, a gradient jumps. Among many elements, the compiled run crosses a few
    # that no noisy run did. It may, if those runs made as many jumps elsewhere, and as far.
    jumps = moves > smooth
    if len(moves) >= RUNS_TO_TELL_JUMPS and 0 < (gap > widened).sum() <= jumps.sum(1).min():
        return widened.maximum(allowed + _LARGEST_MARGIN * moves[jumps].max())
    return widened


def _number(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.9g}"
