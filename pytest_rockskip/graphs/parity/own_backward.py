"""The backward that `check` runs of its own accord, from every result, with seeded random cotangents."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.objects import walk
from pytest_rockskip.graphs.torch_api.autograd import (
    SHOWS_SAVED_TENSORS,
    as_cotangent,
    retained_graph_allowed,
    saved_for_backward,
)
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping, with_autograd
from pytest_rockskip.graphs.torch_api.tensors import inner_tensors, is_fake, is_freed, once_arrived


class NoBackwardError(Exception):
    """Parity cannot start a backward. Its text says why."""


def run_backward(
    results: Mapping[str, Tensor],
    known_leaves: Iterable[Tensor],
    state: list[Tensor],
    *,
    memory_is_refilled: bool,
) -> list[tuple[Tensor, Tensor | None]]:
    """The known leaves and any others that the results depend on, each with its gradient.

    Empty if the function has spent the graph on a backward of its own. No `.grad` is left changed.
    """
    __tracebackhide__ = True
    with bookkeeping():
        ends, cotangents = ends_and_cotangents(results)
        nodes = nodes_under(ends)
        saved = (tensor for node in nodes for tensor in saved_for_backward(node))
        needed = saved if SHOWS_SAVED_TENSORS else state
        if not memory_is_refilled and any(map(is_freed, needed)):
            raise NoBackwardError("the backward needs freed memory")
        found = [node.variable for node in nodes if node.name() == "torch::autograd::AccumulateGrad"]
    with with_autograd():
        leaves = {id(leaf): leaf for leaf in (*known_leaves, *found)}.values()
        before = [leaf.grad for leaf in leaves]
        try:
            for leaf in leaves:
                leaf.grad = None
            # `autograd.grad` cannot pass a reentrant checkpoint. The graph is retained because a part of it
            # may be the caller's.
            with retained_graph_allowed():
                torch.autograd.backward(ends, cotangents, retain_graph=True)
            return [(leaf, leaf.grad) for leaf in leaves]
        except RuntimeError as error:
            if "backward through the graph a second time" in str(error):
                return []
            raise
        finally:
            for leaf, grad in zip(leaves, before, strict=True):
                leaf.grad = grad


def ends_and_cotangents(results: Mapping[str, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    ends, cotangents = [], []
    for name, result in results.items():
        if is_fake(result):  # On a GPU that is not there, its backward would abort.
            raise NoBackwardError(f"{name} is fake")
        if is_freed(result):
            raise NoBackwardError(f"the memory of {name} is freed")
        try:
            ends.append(_with_strides(result))
            cotangents.append(_cotangent(name, ends[-1]))
        except Exception as error:
            raise NoBackwardError(f"making a cotangent for {name} raised {type(error).__name__}") from error
    return ends, cotangents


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
    like = once_arrived(result)
    cotangent = as_cotangent(torch.empty_like(like, requires_grad=False))
    _fill(cotangent, torch.Generator("cpu").manual_seed(zlib.crc32(name.encode(errors="replace"))))
    return cotangent


def _fill(tensor: Tensor, generator: torch.Generator) -> None:
    if inner := inner_tensors(tensor):
        for part in inner.values():
            _fill(part, generator)
    elif tensor.is_floating_point() or tensor.is_complex():
        dtype = torch.complex128 if tensor.is_complex() else torch.float64
        noise = torch.randn(tensor.shape, generator=generator, dtype=dtype, device="cpu")
        tensor.copy_(noise.to(tensor.dtype))


def nodes_under(results: Iterable[Tensor]) -> list[Any]:
    roots = [(None, each.grad_fn or torch.autograd.graph.get_gradient_edge(each).node) for each in results]
    found = walk(
        roots, lambda _, node: [(None, below) for below, _ in node.next_functions if below is not None]
    )
    return [node for _, node in found]
