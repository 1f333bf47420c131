"""Says how a value from the compiled run differs from its eager counterpart."""

from __future__ import annotations

import math
import reprlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.saved_tensors import layout_of

_RTOL = {
    torch.float64: 1e-10,
    torch.complex128: 1e-10,
    torch.float32: 1e-5,
    torch.complex64: 1e-5,
    torch.float16: 2e-3,
    torch.complex32: 2e-3,
    torch.bfloat16: 1.6e-2,
}
# In multiples of the measured noise: how far one element may stray, and how far all may together.
_ELEMENT_MARGIN = 8
_OVERALL_MARGIN = 2

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 200


@dataclass(frozen=True)
class Tolerance:
    """The user's choice. None leaves a term to the dtype and the values."""

    rtol: float | None = None
    atol: float | None = None


def difference(
    actual: Any,
    eager: Any,
    tolerance: Tolerance,
    coarser: Sequence[tuple[Any, int]],
    labels: tuple[str, str],
) -> str | None:
    """None if they agree. `coarser` holds the same value from `rounding.coarser_outcomes`."""
    if actual is eager:
        return None
    left, right = _as_tensor(actual, eager), _as_tensor(eager, actual)
    if left is None and right is None and _equal(actual, eager):
        return None
    if left is None or right is None or _form(left) != _form(right):
        return f"{labels[0]} {_describe(actual)}, {labels[1]} {_describe(eager)}"
    samples = [(_as_tensor(value, eager), factor) for value, factor in coarser]
    samples = [(each, factor) for each, factor in samples if each is not None and _form(each) == _form(right)]
    # A Python float is a double, but most come from `.item()` of a single.
    dtype = torch.float32 if type(eager) in (float, complex) else right.dtype
    for first, second, *others in _dense_parts([left, right, *(each for each, _ in samples)]):
        if first.shape != second.shape:
            return f"{labels[0]} holds {_describe(first)}, {labels[1]} {_describe(second)}"
        if second.is_meta or layout_of(first) == layout_of(second):
            continue
        alike = [
            (each, n) for each, (_, n) in zip(others, samples, strict=True) if each.shape == second.shape
        ]
        precision = dtype if second.dtype == right.dtype else second.dtype
        if problem := _compare_elements(first, second, precision, tolerance, alike, labels):
            return problem
    return None


def is_zero(tensor: Tensor) -> bool:
    return tensor.is_meta or not any(_widened(part).any() for (part,) in _dense_parts([tensor]))


def rounding_at_largest(tensor: Tensor | None) -> float:
    """The default tolerance of the tensor's largest finite element."""
    if tensor is None or tensor.is_meta:
        return 0.0
    parts = [part for (part,) in _dense_parts([tensor]) if part.numel()]
    largest = max((float(_sizes(_widened(part)).max()) for part in parts), default=0.0)
    return largest * _default_rtol(tensor.dtype)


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


def _describe(value: Any) -> str:
    if not isinstance(value, Tensor):
        return _short.repr(value)
    shape = f"[{value.size(0)}, ...]" if value.is_nested else list(value.shape)
    return f"{str(value.dtype).removeprefix('torch.')}{shape} on {value.device}"


def _dense_parts(tensors: list[Tensor]) -> list[list[Tensor]]:
    """Tensors of one form as plain strided ones: a list for each part, with that part of each tensor."""
    if tensors[0].is_nested:
        return [list(rows) for rows in zip(*(each.unbind() for each in tensors), strict=True)]
    inner = [torch_internals.inner_tensors(each) for each in tensors]
    if inner[0] and all(each.keys() == inner[0].keys() for each in inner):
        return [part for name in inner[0] for part in _dense_parts([each[name] for each in inner])]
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


def _compare_elements(
    actual: Tensor,
    eager: Tensor,
    dtype: torch.dtype,
    tolerance: Tolerance,
    coarser: list[tuple[Tensor, int]],
    labels: tuple[str, str],
) -> str | None:
    if torch.equal(actual, eager):
        return None
    if _is_inexact(eager):
        actual, eager = _widened(actual), _widened(eager)
        same = (actual == eager) | (actual.isnan() & eager.isnan())
        gap = (actual - eager).abs().nan_to_num(math.inf, math.inf).masked_fill(same, 0)
        allowed = _allowed(gap, eager, dtype, tolerance, coarser)
        wrong = (gap > allowed) | gap.isinf()
        worst = int((gap - allowed).nan_to_num(math.inf).masked_fill(~wrong, -1).argmax())
        limit = f", allowed difference {float(allowed.flatten()[worst]):.2g}"
    else:
        wrong = actual != eager
        worst, limit = int(wrong.byte().argmax()), ""
    if not wrong.any():
        return None
    pair = zip(labels, (actual, eager), strict=True)
    numbers = ", ".join(f"{label} {_number(each.flatten()[worst].item())}" for label, each in pair) + limit
    if eager.dim() == 0:
        return numbers
    index = [int(each) for each in torch.unravel_index(torch.tensor(worst, device="cpu"), eager.shape)]
    return f"{int(wrong.sum())} of {eager.numel()} elements differ; at {index}: {numbers}"


def _allowed(
    gap: Tensor, eager: Tensor, dtype: torch.dtype, tolerance: Tolerance, coarser: list[tuple[Tensor, int]]
) -> Tensor:
    size, default = _sizes(eager), _default_rtol(dtype)
    allowed = size * (default if tolerance.rtol is None else tolerance.rtol)
    if tolerance.atol is not None:
        return allowed + tolerance.atol
    # In step with the values, since a fixed `atol` would pass any gradient that is small enough.
    allowed += default * max(_typical(size), torch.finfo(dtype).tiny)
    if not coarser:
        return allowed
    moves = [_sizes(_widened(each) - eager) / factor for each, factor in coarser]
    noise = torch.stack(moves).amax(0)
    noise = noise.clamp(min=_typical(noise))
    # A wrong factor moves every element a little, where rounding moves a few a lot.
    margin = _OVERALL_MARGIN + (_ELEMENT_MARGIN - _OVERALL_MARGIN) / math.sqrt(gap.numel())
    is_systematic = (gap - allowed).clamp(min=0).norm() > margin * max(each.norm() for each in moves)
    return allowed if is_systematic else allowed + _ELEMENT_MARGIN * noise


def _typical(sizes: Tensor) -> float:
    """The median, so that neither a mask's huge values nor its zeros set the scale."""
    sizes = sizes[sizes > 0]
    return float(sizes.median()) if sizes.numel() else 0.0


def _number(value: complex) -> str:
    return str(value) if isinstance(value, int) else f"{value:.9g}"
