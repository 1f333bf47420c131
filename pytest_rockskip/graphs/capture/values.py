"""The types of a graph's values, and the fingerprints of its constants."""

from __future__ import annotations

import hashlib
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.utils._python_dispatch import _disable_current_modes

from pytest_rockskip.graphs.capture.distributed import sharding_of
from pytest_rockskip.graphs.program import SymbolicType, TensorType, Type

# Our own table, not torch's, so that a new torch cannot change the text.
_DTYPES = {"bfloat": "bf", "float": "f", "complex": "c", "uint": "u", "int": "i", "bool": "b8"}
_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor)


def value_of(node: torch.fx.Node) -> Any:
    return node.meta.get("val", node.meta.get("example_value"))


class Types:
    """Types within one graph. Reading one is slow and they repeat, so they are remembered."""

    def __init__(self) -> None:
        self._sizes: dict[Any, str] = {}
        self._static: dict[object, TensorType] = {}

    def of(self, value: object) -> Type:
        if isinstance(value, torch.Tensor):
            if (
                type(value) is not FakeTensor
                or value.layout != torch.strided
                or value._has_symbolic_sizes_strides
            ):
                return self._tensor(value)
            key = (value.dtype, value.shape, value.stride(), value.fake_device)
            if key not in self._static:
                self._static[key] = self._tensor(value)
            return self._static[key]
        if isinstance(value, torch.SymInt | torch.SymBool | torch.SymFloat):
            return SymbolicType(self._text(_expression(value)), is_float=isinstance(value, torch.SymFloat))
        if isinstance(value, int):
            return SymbolicType(str(value))
        if isinstance(value, tuple | list):
            return tuple(self.of(item) for item in value)
        return None

    def of_metadata(self, metadata: Any) -> Type:
        """From what FX's `ShapeProp` notes, which has no device."""
        if not hasattr(metadata, "shape"):
            return tuple(map(self.of_metadata, metadata)) if isinstance(metadata, tuple | list) else None
        shape, actual = (list(map(_expression, sizes)) for sizes in (metadata.shape, metadata.stride))
        is_plain = 0 in shape or len(actual) != len(shape) or _is_contiguous(shape, actual)
        strides = None if is_plain else self._strides(shape, actual)
        return TensorType(_dtype(metadata.dtype), tuple(map(self._text, shape)), strides)

    def _tensor(self, tensor: torch.Tensor) -> TensorType:
        variety = "" if type(tensor) in _PLAIN_TENSORS else type(tensor).__name__
        shape = [_expression(size) for size in tensor.shape]
        strides = None
        if tensor.layout != torch.strided:
            variety = str(tensor.layout).removeprefix("torch.")
        elif 0 not in shape:
            actual = [_expression(stride) for stride in tensor.stride()]
            strides = None if _is_contiguous(shape, actual) else self._strides(shape, actual)
        sizes, sharding = tuple(map(self._text, shape)), sharding_of(tensor) if variety else None
        return TensorType(_dtype(tensor.dtype), sizes, strides, str(tensor.device), variety, sharding)

    def _strides(self, shape: list[Any], strides: list[Any]) -> tuple[str, ...]:
        # The stride of a dimension of size 1 is never used, and differs between devices and versions.
        pairs = zip(shape, strides, strict=True)
        return tuple("_" if size == 1 else self._text(_nonempty(stride)) for size, stride in pairs)

    def _text(self, size: Any) -> str:
        if isinstance(size, int):
            return str(size)
        if size not in self._sizes:
            self._sizes[size] = str(size)
        return self._sizes[size]


def _expression(size: Any) -> Any:
    """A number or a sympy expression. Comparing torch's own symbols would add guards to the program."""
    if isinstance(size, int):
        return size
    expression = getattr(size.node, "expr", None)
    if expression is None:
        return sympy.Symbol(str(size))  # a ragged dimension
    return int(expression) if getattr(expression, "is_Integer", False) else expression


def _nonempty(stride: Any) -> Any:
    """Torch versions differ in where they guard a stride against empty tensors with `Max(1, size)`."""
    if isinstance(stride, int):
        return stride
    return stride.replace(
        lambda part: type(part).__name__ == "Max" and len(part.args) == 2 and 1 in part.args,
        lambda part: part.args[1] if part.args[0] == 1 else part.args[0],
    )


def _is_contiguous(shape: list[Any], strides: list[Any]) -> bool:
    expected = 1
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size != 1 and stride != expected:
            difference = _nonempty(stride) - _nonempty(expected)
            if isinstance(difference, int) or sympy.expand(difference) != 0:
                return False
        expected = expected * size
    return True


def _dtype(dtype: torch.dtype) -> str:
    name = str(dtype).removeprefix("torch.")
    for long, short in _DTYPES.items():
        if name.startswith(long):
            return short + name.removeprefix(long)
    return name


def digest(tensor: torch.Tensor) -> str:
    """A fingerprint of a constant's values."""
    if isinstance(tensor, FakeTensor):
        tensor = tensor.constant
    if tensor is None or tensor.is_meta:
        return "unknown"
    with _disable_current_modes(), torch._C.DisableTorchFunction(), torch._C._DisableFuncTorch():
        dense = tensor.detach().to_dense().cpu().resolve_conj().resolve_neg()
        flat = dense.reshape(-1).clone(memory_format=torch.contiguous_format)
        hasher = hashlib.sha256()
        # Not through numpy, which torch does not require.
        for chunk in flat.view(torch.uint8).split(1 << 20):
            hasher.update(bytes(chunk.tolist()))
    return hasher.hexdigest()[:16]
