"""Finds the user's lines behind a kernel or a tensor, from the ops of a graph that was just traced.

Inductor's cache may hold code that was made from other lines, so that code is matched with these ops by name
and by size. A match is a good guess, and no figure depends on it.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch

from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.graphs.torch_api.reading.fx_nodes import value_of
from pytest_rockskip.graphs.torch_api.reading.graph_reader import place_of

# What Inductor's names hold, for the ops that a user spells otherwise.
_LOWERED = (
    (re.compile(r"linear|matmul|einsum"), "mm|addmm|bmm"),
    (re.compile(r"conv\w*"), "convolution"),
    (re.compile(r"to|type(_as)?|float|double|half|bfloat16|long|int"), "to_copy"),
    (re.compile(r"contiguous|reshape|flatten"), "clone"),
    (re.compile(r"i?truediv"), "div"),
    (re.compile(r"i(add|sub|mul)"), r"\1"),
    (re.compile(r"getitem"), "index|slice|select"),
    (re.compile(r"setitem"), "index_put|copy|slice_scatter|select_scatter"),
    (re.compile(r"scaled_dot_product_attention"), "scaled_dot_product"),
)


class OpLine(NamedTuple):
    name: str
    op: str
    size: tuple[str, int] | None  # of its result: the dtype and the number of elements
    place: Place | None


def size_of(dtype: object, shape: Iterable[Any]) -> tuple[str, int]:
    """Torch's symbols give their hints, since comparing them would add guards to the program."""
    sizes = (size if isinstance(size, int) else getattr(size.node, "hint", None) or 1 for size in shape)
    return str(dtype).removeprefix("torch."), math.prod(sizes)


def ops_in(module: torch.fx.GraphModule) -> list[OpLine]:
    graphs = (each.graph for each in module.modules() if isinstance(each, torch.fx.GraphModule))
    return [_op_line(node) for graph in graphs for node in graph.nodes if node.op.startswith("call_")]


def results_of(module: torch.fx.GraphModule) -> list[OpLine]:
    """A forward graph's results, among which are the tensors that it saves."""
    return [_op_line(node) for node in module.graph.output_node().all_input_nodes if node.op != "placeholder"]


def _op_line(node: torch.fx.Node) -> OpLine:
    value = value_of(node)
    size = size_of(value.dtype, value.shape) if isinstance(value, torch.Tensor) else None
    op = str(getattr(node.target, "__name__", node.target)).partition(".")[0].strip("_")
    return OpLine(node.name, op, size, place_of(node.meta.get("stack_trace")))


class LineFinder:
    """Answers for one graph. Layers repeat, so its ops are grouped first, and time grows linearly."""

    def __init__(self, ops: Iterable[OpLine]) -> None:
        self._by_name = {one.name: one._replace(name="") for one in ops}
        self._distinct = list(dict.fromkeys(self._by_name.values()))

    def places(
        self, *, sources: Sequence[str] = (), fused: str = "", size: tuple[str, int] | None = None
    ) -> tuple[Place, ...]:
        """Each clue narrows the choice, unless it would leave nothing."""
        ops = [self._by_name[name] for name in sources if name in self._by_name] or self._distinct
        ops = [one for one in ops if fused and _is_among(one.op, fused)] or ops
        ops = [one for one in ops if size and one.size == size] or ops
        return tuple(dict.fromkeys(filter(None, (one.place for one in ops))))


@functools.lru_cache(maxsize=4096)
def _is_among(op: str, fused: str) -> bool:
    spellings = (match.expand(names) for pattern, names in _LOWERED if (match := pattern.fullmatch(op)))
    return any(f"_{name}_" in f"_{fused}_" for name in next(spellings, op).split("|"))
