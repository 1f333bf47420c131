"""Reads, from the test's own backward, the gradients that enter and leave the part that one call made.

Nothing is added to the autograd graph, and the hooks last only as long as that backward.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.objects import walk
from pytest_rockskip.graphs.torch_api.autograd import number_of
from pytest_rockskip.graphs.torch_api.patching import hide_from_dynamo
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping
from pytest_rockskip.graphs.torch_api.tensors import version_of

# An input of an autograd node: the node's number, and the input's. A leaf's is (-1, the leaf's id).
Port = tuple[int, int]
_LEAF = -1


def port_of(tensor: Tensor) -> Port:
    """Where the gradient of a tensor that requires one goes."""
    node = tensor.grad_fn
    return (_LEAF, id(tensor)) if node is None else (number_of(node), tensor.output_nr)


def port_at(node: Any, position: int) -> Port:
    is_leaf = node.name() == "torch::autograd::AccumulateGrad"
    return (_LEAF, id(node.variable)) if is_leaf else (number_of(node), position)


def edges_of(node: Any) -> list[tuple[int, Port]]:
    """For each gradient that a node passes on, its index and where it goes."""
    return [(index, port_at(*edge)) for index, edge in enumerate(node.next_functions) if edge[0] is not None]


def is_leaf_port(port: Port) -> bool:
    return port[0] == _LEAF


class Flow:
    """What one backward sends through the nodes with these numbers. `results` are the ports that count."""

    def __init__(self, numbers: range, results: Iterable[Port]) -> None:
        self.numbers, self._results = numbers, set(results)
        self.entrances: set[Port] = set()
        self.fed: set[Port] = set()  # the results that another result leads back to
        self.silent_exits: set[tuple[int, int, Port]] = set()  # those that have given no gradient
        self.is_spoilt = False
        self._arrived: dict[Port, Tensor] = {}
        self._from_inside: dict[Port, Tensor] = {}
        self._left: list[tuple[Port, Tensor, int | None]] = []

    def cotangents(self) -> dict[Port, Tensor]:
        """What each result was sent from outside, after the test's own hooks."""
        found = {}
        for port, total in self._arrived.items():
            if (inside := self._from_inside.get(port)) is not None:
                total = torch.where(inside.isfinite(), total - inside, 0)
                if port not in self.entrances and not total.any():
                    continue
            found[port] = total
        return found

    def gradients(self) -> dict[Port, Tensor] | None:
        """What the call sent on. None if something has overwritten it since, as DDP does."""
        found: dict[Port, Tensor] = {}
        for port, gradient, version in self._left:
            if version_of(gradient) != version:
                return None
            found[port] = found[port] + gradient if port in found else gradient
        return found

    def tap(self, node: Any, hooks: ExitStack) -> None:
        number = number_of(node)
        edges = [
            (index, port)
            for index, port in edges_of(node)
            if port[0] not in self.numbers or port in self._results
        ]
        if edges:
            self.fed |= {port for _, port in edges if port in self._results}
            self.silent_exits |= {
                (number, index, port) for index, port in edges if port[0] not in self.numbers
            }
            hooks.enter_context(node.register_hook(functools.partial(self._after, number, edges)))
        if any(port[0] == number for port in self._results):
            hooks.enter_context(node.register_prehook(functools.partial(self._before, number)))

    def _before(self, number: int, gradients: Sequence[Tensor | None]) -> None:
        try:
            with bookkeeping():
                for position, gradient in enumerate(gradients):
                    if gradient is not None and (number, position) in self._results:
                        _add(self._arrived, (number, position), gradient)
        except Exception:  # The test's backward must go on.
            self.is_spoilt = True

    def _after(self, number: int, edges: list[tuple[int, Port]], gradients: Sequence[Any], _: object) -> None:
        try:
            with bookkeeping():
                for index, port in edges:
                    if (gradient := gradients[index]) is None:
                        continue
                    if port[0] in self.numbers:
                        _add(self._from_inside, port, gradient)
                    else:
                        # No copy: this memory usually becomes the `.grad`.
                        self._left.append((port, gradient.detach(), version_of(gradient)))
                        self.silent_exits.discard((number, index, port))
        except Exception:
            self.is_spoilt = True


# A backward at a break of a compiled function runs while Dynamo is looking for frames to compile.
hide_from_dynamo(Flow._before.__code__)
hide_from_dynamo(Flow._after.__code__)


def _add(sums: dict[Port, Tensor], port: Port, gradient: Tensor) -> None:
    sums[port] = sums[port] + gradient.detach() if port in sums else gradient.detach().clone()


def mark(results: Iterable[Any], numbers: range) -> None:
    """Mark a call's nodes. A number does not tell the call, as each thread counts from zero."""

    def below(_: None, node: Any) -> list[tuple[None, Any]]:
        return [(None, each) for each, _ in node.next_functions if each and number_of(each) in numbers]

    for _, node in walk([(None, each) for each in results], below):
        node.metadata.setdefault(__name__, numbers)


def tap(roots: Iterable[Any], flows: Sequence[Flow], hooks: ExitStack | None) -> None:
    """Find where a backward from these tensors or gradient edges enters each flow, and hook its nodes."""
    by_mark = {id(flow.numbers): flow for flow in flows}

    def flow_of(node: Any) -> Flow | None:
        return by_mark.get(id(node.metadata.get(__name__)))

    def enter(edges: Iterable[tuple[Any, int]], source: Flow | None) -> list[tuple[Flow | None, Any]]:
        below = [(flow_of(node), node, position) for node, position in edges if node is not None]
        for flow, node, position in below:
            if flow and flow is not source:
                flow.entrances.add(port_at(node, position))
        return [(flow, node) for flow, node, _ in below]

    edges = [(each.grad_fn if isinstance(each, Tensor) else each.node, each.output_nr) for each in roots]
    for flow, node in walk(enter(edges, None), lambda flow, node: enter(node.next_functions, flow)):
        if flow and hooks:
            flow.tap(node, hooks)
