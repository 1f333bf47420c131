"""Reads one live FX node: what it calls and with what, the type of its value, and a constant's fingerprint.

Calls are spelled as FX's own code would spell them. Nodes and plain values are read directly, since printing
and parsing a whole graph adds a twentieth to a compile. Only a node with something rarer, such as an enum or
a dictionary, is printed by FX.
"""

from __future__ import annotations

import enum
import hashlib
import re
from collections.abc import Iterable
from typing import Any

import sympy
import torch
from torch._subclasses.fake_tensor import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.fx.immutable_collections import immutable_list
from torch.utils._python_dispatch import _disable_current_modes

from pytest_rockskip.graphs.fx_code import parse_dump
from pytest_rockskip.graphs.program import (
    GET_ATTR,
    SYMBOL,
    Argument,
    Call,
    Device,
    Function,
    Group,
    Literal,
    Output,
    Ref,
    SymbolicType,
    TensorType,
    Type,
)
from pytest_rockskip.graphs.torch_api.reading.distributed import sharding_of

_LITERALS = (int, float, bool, str, type(None), type(...), torch.dtype, torch.layout, torch.memory_format)
_BRACKETS = {tuple: "()", list: "[]", immutable_list: "[]"}
_LIBRARY_MODULES = {"builtins": "", "math": "math.", "operator": "operator.", "_operator": "operator."}
_STRING_OR_NOT_ASCII = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|([^\0-\x7f])""")

# Our own table, not torch's, so that a new torch cannot change the text.
_DTYPES = {"bfloat": "bf", "float": "f", "complex": "c", "uint": "u", "int": "i", "bool": "b8"}
_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter, FakeTensor, FunctionalTensor)


class _NotPlain(Exception):
    pass


class NodeReader:
    """Reads the nodes of one graph. Equal values are built once."""

    def __init__(self, graph: torch.fx.Graph, op_names: dict[int, tuple[str, object]]) -> None:
        """`op_names` is a cache that graphs may share. It holds each target, so its id stays its own."""
        self._graph, self._op_names = graph, op_names
        self._refs = {node: Ref(node.name) for node in graph.nodes}
        self._literals: dict[str, Literal] = {}

    def call(self, node: torch.fx.Node) -> Call:
        if node.op == "get_attr":
            return Call(GET_ATTR, (Literal(node.target),))
        try:
            op, args = self._op(node), self._arguments(node.args)
            if not node.kwargs:
                return Call(op, args)
            if not "".join(node.kwargs).isascii():
                raise _NotPlain
            return Call(op, args, tuple(zip(node.kwargs, self._arguments(node.kwargs.values()), strict=True)))
        except _NotPlain:
            return self._printed(node).nodes[0].call

    def outputs(self) -> tuple[Output, ...]:
        node = self._graph.output_node()
        results = node.args[0] if type(node.args[0]) in _BRACKETS else node.args[:1]
        try:
            return tuple(map(Output, self._arguments(results)))
        except _NotPlain:
            return self._printed(node).outputs

    def _op(self, node: torch.fx.Node) -> str:
        target, on_node = node.target, bool(node.args) and type(node.args[0]) is torch.fx.Node
        if node.op == "call_method" and on_node and target.isascii() and target.isidentifier():
            return f"Tensor.{target}"
        # FX has a syntax of its own for these, in which a literal reads differently: `-2 ** x`.
        has_syntax = target is getattr or getattr(target, "__module__", "") == "_operator"
        if node.op != "call_function" or (has_syntax and not on_node):
            raise _NotPlain
        if id(target) not in self._op_names:
            self._op_names[id(target)] = self._printed(node).nodes[0].call.op, target
        return self._op_names[id(target)][0]

    def _arguments(self, values: Iterable[Any]) -> tuple[Argument, ...]:
        refs, node_type = self._refs, torch.fx.Node
        return tuple([refs[value] if type(value) is node_type else self._plain(value) for value in values])

    def _plain(self, value: Any) -> Argument:
        kind = type(value)
        if kind in _LITERALS:
            text = ascii(value)  # not repr: which characters it escapes depends on Python's Unicode tables
            return self._literals.get(text) or self._literals.setdefault(text, Literal(text))
        if kind in _BRACKETS:
            return Group(_BRACKETS[kind], self._arguments(value))
        if kind is slice:
            return Call("slice", self._arguments((value.start, value.stop, value.step)))
        if kind is torch.device:
            return Device(str(value))
        raise _NotPlain

    def _printed(self, node: torch.fx.Node) -> Function:
        """A graph of this node alone, printed by FX and parsed."""
        alone = torch.fx.Graph()
        # A bare symbol among the arguments means the input of that name, if the graph has one.
        sizes = [item for item in self._graph.find_nodes(op="placeholder") if SYMBOL.fullmatch(item.name)]
        inputs = {item: alone.placeholder(item.name) for item in dict.fromkeys(node.all_input_nodes + sizes)}
        args, kwargs = torch.fx.map_arg((node.args, node.kwargs), inputs.__getitem__)
        copy = alone.create_node(node.op, node.target, args, kwargs, node.name)
        if node.op != "output":
            alone.output(copy)
        code = alone.python_code("self")
        source = code.src[code.src.index("def forward(") :]
        return parse_dump(_ascii_names(source), _renames(code.globals))


def _ascii_names(source: str) -> str:
    if source.isascii():
        return source
    return _STRING_OR_NOT_ASCII.sub(lambda match: f"_u{ord(match[1]):x}_" if match[1] else match[0], source)


def _renames(names: dict[str, Any]) -> dict[str, str]:
    """FX names a foreign function after its module, and that depends on pytest's import mode."""
    renames = {}
    for name, value in names.items():
        if isinstance(value, type) and hasattr(value, "_fields"):
            renames[_ascii_names(name)] = "namedtuple"
        elif callable(value) and hasattr(value, "__name__") and not isinstance(value, enum.Enum):
            module = _LIBRARY_MODULES.get(getattr(value, "__module__", None) or "", "python.")
            is_device = value is torch.device
            renames[_ascii_names(name)] = name if is_device else module + re.sub(r"\W", "", value.__name__)
    return renames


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
