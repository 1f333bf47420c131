"""Finds what a call can change."""

from __future__ import annotations

import types
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import (
    MACHINERY,
    Holder,
    attribute_path,
    holders_of,
    is_data,
    variables_of,
)
from pytest_rockskip.graphs.parity import torch_internals

_ATOMS = frozenset({bool, bytes, complex, float, int, str, types.NoneType})


@dataclass
class Reach:
    """What is to be put back after a run, and the closures and globals beside it, which are not.

    Of those only modules, optimizers and trainable tensors are put back. A flag or a cache there may stand
    for something that cannot be undone, such as a registered op.
    """

    objects: list[Any] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    outer_holders: list[Holder] = field(default_factory=list)
    closed_over: list[tuple[str, Any]] = field(default_factory=list)
    modules: list[tuple[str, nn.Module]] = field(default_factory=list)


def reach_of(roots: Iterable[tuple[str, Any]]) -> Reach:
    reach = Reach()
    # The caller's own objects go first, so that one which a closure holds too is still put back.
    own, outer = deque(roots), deque[tuple[str, Any]]()
    seen_own: dict[int, Any] = {}
    seen_outer: dict[int, Any] = {}
    while own or outer:
        queue, seen = (own, seen_own) if own else (outer, seen_outer)
        path, value = queue.popleft()
        if type(value) in _ATOMS or id(value) in seen_own or id(value) in seen:
            continue
        seen[id(value)] = value
        if type(value) is types.FunctionType:
            for holder in variables_of(value, with_globals=_is_users(value)):
                reach.outer_holders.append(holder)
                outer.extend(holder.members(""))
            continue
        if queue is own:
            reach.objects.append(value)
        if not is_data(value):
            continue
        if queue is outer and _is_model_state(value):
            reach.closed_over.append((path, value))
            own.append((path, value))
            continue
        if isinstance(value, nn.Module) and (inner := torch_internals.uncompiled(value)) is not value:
            own.appendleft((path, inner))
        elif isinstance(value, nn.Module):
            reach.modules.append((path, value))
            own.extend((member_path, member) for _, member_path, member in module_members(value, path))
        elif isinstance(value, Tensor) and queue is own:
            own.extend((path, related) for related in _related_tensors(value))
        for holder in holders_of(value):
            (reach.holders if queue is own else reach.outer_holders).append(holder)
            queue.extend(holder.members(path))
            queue.extend((path, key) for key, _ in holder.read() if type(key) not in _ATOMS)
        if id(type(value)) not in seen_outer:
            seen_outer[id(type(value))] = type(value)
            outer.extend(_class_members(type(value)))
    return reach


def module_members(module: nn.Module, path: str) -> Iterator[tuple[str, str, Any]]:
    """The role, state-dict path and value of each parameter, buffer and child."""
    for role, members in (
        ("parameter", nn.Module.named_parameters(module, recurse=False)),
        ("buffer", nn.Module.named_buffers(module, recurse=False)),
        ("module", nn.Module.named_children(module)),
    ):
        for name, member in members:
            yield role, attribute_path(path, name), member


def _is_model_state(value: object) -> bool:
    if isinstance(value, Tensor):
        with torch_internals.bookkeeping():
            return bool(value.requires_grad)
    return isinstance(value, (nn.Module, torch.optim.Optimizer))


def _related_tensors(tensor: Tensor) -> list[Tensor | None]:
    with torch_internals.bookkeeping():
        return [
            torch_internals.base_of(tensor),
            tensor.grad if tensor.is_leaf or tensor.retains_grad else None,
        ]


def _class_members(kind: type) -> Iterator[tuple[str, Any]]:
    """The user's methods, for what they close over, and tensors and modules kept on the class."""
    for owner in kind.__mro__:
        for name, member in vars(owner).items():
            if issubclass(type(member), (Tensor, nn.Module)) or (
                type(member) is types.FunctionType and _is_users(member)
            ):
                yield f"{owner.__name__}.{name}", member


def _is_users(function: types.FunctionType) -> bool:
    """A library's globals lead to the whole library, and to nothing of the test's."""
    package, file = str(function.__globals__.get("__name__")).partition(".")[0], function.__code__.co_filename
    return not (
        package in MACHINERY or package == "torch" or "site-packages" in file or "dist-packages" in file
    )
