"""What a live FX node calls, and with what, spelled as FX's own code would spell it.

Nodes and plain values are read directly, since printing and parsing a whole graph adds a twentieth
to a compile. Only a node with something rarer, such as an enum or a dictionary, is printed by FX.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx.immutable_collections import immutable_list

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
)

_LITERALS = (int, float, bool, str, type(None), type(...), torch.dtype, torch.layout, torch.memory_format)
_BRACKETS = {tuple: "()", list: "[]", immutable_list: "[]"}
_LIBRARY_MODULES = {"builtins": "", "math": "math.", "operator": "operator.", "_operator": "operator."}
_STRING_OR_NOT_ASCII = re.compile(r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*"|([^\0-\x7f])""")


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
