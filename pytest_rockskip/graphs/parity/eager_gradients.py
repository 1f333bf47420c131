"""The gradients of an eager run. A model's would fill memory again, so large ones are cut as they appear."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity.excerpts import Excerpts, is_large
from pytest_rockskip.graphs.parity.gradient_tap import Port, edges_of, port_of
from pytest_rockskip.graphs.parity.heap import trim_heap_beside
from pytest_rockskip.graphs.parity.observation import Observation, storages_of
from pytest_rockskip.graphs.parity.own_backward import nodes_under
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping
from pytest_rockskip.graphs.torch_api.tensors import has_memory


def eager_gradients(
    ends: Sequence[Tensor],
    cotangents: Sequence[Tensor],
    leaves: Mapping[str, Tensor],
    excerpts: Excerpts | None,
) -> Observation:
    """All nodes under `ends` must be this run's own, as they get hooks."""
    observed, early = Observation(), Observation()
    found: Sequence[Tensor | None] = [None] * len(leaves)
    if ends and leaves:
        if excerpts is not None:
            with bookkeeping():
                for name, (node, index) in _only_senders(ends, leaves).items():
                    node.register_hook(functools.partial(_cut, excerpts, early, name, index))
        found = torch.autograd.grad(ends, [*leaves.values()], cotangents, allow_unused=True)
    with bookkeeping():
        for name, gradient in zip(leaves, found, strict=True):
            if name in early.values:
                observed.values[name], observed.memory[name] = early.values[name], early.memory[name]
            else:
                observed.add_tensor(name, gradient, has_memory)
    return observed


def _only_senders(ends: Sequence[Tensor], leaves: Mapping[str, Tensor]) -> dict[str, tuple[Any, int]]:
    """For each large leaf whose gradient is no sum, the node that makes it and which result of that it is."""
    large = {name: port_of(leaf) for name, leaf in leaves.items() if is_large(leaf) and has_memory(leaf)}
    senders: defaultdict[Port, list[tuple[Any, int]]] = defaultdict(list)
    for node in nodes_under(ends) if large else ():
        for index, port in edges_of(node):
            senders[port].append((node, index))
    given = set(map(port_of, ends))
    return {
        name: senders[port][0]
        for name, port in large.items()
        if len(senders[port]) == 1 and port not in given
    }


def _cut(
    excerpts: Excerpts, early: Observation, name: str, index: int, gradients: Sequence[Any], _: object
) -> tuple[Any, ...] | None:
    gradient = gradients[index]
    with bookkeeping():
        if type(gradient) is not Tensor or (excerpt := excerpts.cut(name, gradient)) is gradient:
            return None
        trim_heap_beside(gradient)
    # Made under the run's modes, so that one which follows random numbers follows them to here.
    stand_in = gradient.new_zeros(())
    early.values[name], early.memory[name] = excerpt, storages_of(stand_in)
    return *gradients[:index], stand_in.expand_as(gradient), *gradients[index + 1 :]
