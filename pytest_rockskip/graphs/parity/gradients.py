"""Runs one backward from seeded random cotangents."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Mapping

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity import torch_internals


def gradients_of(
    results: Mapping[str, Tensor], known_leaves: Iterable[Tensor]
) -> list[tuple[Tensor, Tensor | None]]:
    """The known leaves and any others that the results depend on, each with its gradient.

    Empty if the function has spent the graph on a backward of its own. No `.grad` is left changed.
    """
    with torch_internals.bookkeeping():
        ends = {name: _with_strides(result) for name, result in results.items()}
        cotangents = [_cotangent(name, end) for name, end in ends.items()]
        leaves = {id(leaf): leaf for leaf in (*known_leaves, *_leaves_under(ends.values()))}.values()
        before = [leaf.grad for leaf in leaves]
        try:
            for leaf in leaves:
                leaf.grad = None
            # `autograd.grad` cannot pass a reentrant checkpoint. The graph is retained because a part of it
            # may be the caller's.
            with torch_internals.retained_graph_allowed():
                torch.autograd.backward(list(ends.values()), cotangents, retain_graph=True)
            return [(leaf, leaf.grad) for leaf in leaves]
        except RuntimeError as error:
            if "backward through the graph a second time" in str(error):
                return []
            raise
        finally:
            for leaf, grad in zip(leaves, before, strict=True):
                leaf.grad = grad


def _with_strides(result: Tensor) -> Tensor:
    if result.is_mkldnn:
        return result.to_dense()
    if result.is_nested and result.layout == torch.strided:
        return result.to_padded_tensor(0.0)
    if result.is_sparse:
        return result.coalesce().values()
    return result if result.layout in (torch.strided, torch.jagged) else result.values()


def _cotangent(name: str, result: Tensor) -> Tensor:
    """Random, since ones would send a zero gradient through softmax. A wrapper needs one of its own class."""
    cotangent = torch.empty_like(result, requires_grad=False)
    _fill(cotangent, torch.Generator("cpu").manual_seed(zlib.crc32(name.encode(errors="replace"))))
    return cotangent


def _fill(tensor: Tensor, generator: torch.Generator) -> None:
    if inner := torch_internals.inner_tensors(tensor):
        for part in inner.values():
            _fill(part, generator)
    elif tensor.is_floating_point() or tensor.is_complex():
        dtype = torch.complex128 if tensor.is_complex() else torch.float64
        noise = torch.randn(tensor.shape, generator=generator, dtype=dtype, device="cpu")
        tensor.copy_(noise.to(tensor.dtype))


def _leaves_under(results: Iterable[Tensor]) -> Iterator[Tensor]:
    nodes = [torch.autograd.graph.get_gradient_edge(result).node for result in results]
    seen = set(nodes)
    while nodes:
        node = nodes.pop()
        if node.name() == "torch::autograd::AccumulateGrad":
            yield node.variable
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                nodes.append(following)
