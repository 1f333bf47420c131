"""The autograd graph, and the event of a backward."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.torch_api import audience
from pytest_rockskip.graphs.torch_api.events import BackwardRun
from pytest_rockskip.graphs.torch_api.patching import hide_from_dynamo

SHOWS_SAVED_TENSORS = hasattr(torch._C._autograd.SavedTensor, "data")  # Torch 2.9 does not.


@contextmanager
def watching_backwards() -> Iterator[None]:
    """Not `intercepted`, which would keep Dynamo from the frames that a backward calls."""
    original = torch.autograd._engine_run_backward

    def run_backward(roots: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        run, has_raised = _began(roots, args), True
        try:
            gradients = original(roots, *args, **kwargs)
            has_raised = False
        finally:
            if run:
                _ended(run, has_raised)
        return gradients

    hide_from_dynamo(_began.__code__)
    hide_from_dynamo(_ended.__code__)
    hide_from_dynamo(run_backward.__code__, with_callees=False)
    torch.autograd._engine_run_backward = run_backward
    try:
        yield
    finally:
        torch.autograd._engine_run_backward = original


def _began(roots: Any, args: Sequence[Any]) -> BackwardRun | None:
    if not audience.is_listening():
        return None
    with audience.guarded():
        _, retains_graph, creates_graph, inputs = args[:4]
        run = BackwardRun(tuple(roots), bool(retains_graph), bool(creates_graph), tuple(inputs or ()))
        audience.tell("backward_began", run)
        return run
    return None


def _ended(run: BackwardRun, has_raised: bool) -> None:
    audience.tell("backward_ended", run, has_raised)


def number_of(node: Any) -> int:
    """A thread numbers its autograd nodes as it makes them. A leaf's has the largest number of all."""
    return int(node._sequence_nr())


def next_node_number() -> int:
    return int(torch._C._autograd._get_sequence_nr())


def as_cotangent(tensor: Tensor) -> Tensor:
    """A compiled backward changes some wrappers first: a `Partial` DTensor becomes `Replicate`."""
    return tensor.__coerce_tangent_metadata__() if hasattr(tensor, "__coerce_tangent_metadata__") else tensor


def saved_for_backward(node: Any) -> Iterator[Tensor]:
    """What an autograd node holds, without unpacking it, which could start a recomputation."""
    kind: type = type(node)
    for name in _saved_names(kind):
        try:
            found = getattr(node, name)
        except RuntimeError:  # A backward has released it.
            continue
        for saved in found if isinstance(found, (tuple, list)) else [found]:
            if isinstance(tensor := getattr(saved, "data", None), Tensor):
                yield tensor


@functools.lru_cache(maxsize=256)
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]


def gradient_hooks(tensor: Tensor) -> list[dict[int, Any] | None]:
    return [tensor._backward_hooks, tensor._post_accumulate_grad_hooks]


def is_in_dual_level() -> bool:
    return bool(torch.autograd.forward_ad._current_level >= 0)


def tangent_of(tensor: Tensor) -> Tensor | None:
    """In forward-mode differentiation."""
    if not is_in_dual_level() or not (tensor.is_floating_point() or tensor.is_complex()):
        return None
    return torch.autograd.forward_ad.unpack_dual(tensor).tangent


def retained_graph_allowed() -> AbstractContextManager[Any]:
    """Lift the ban on `retain_graph` for a backward that reuses its buffers: sound if it runs only once."""
    from torch._functorch import config

    patch: AbstractContextManager[Any] = config.patch(donated_buffer=False)
    return patch
