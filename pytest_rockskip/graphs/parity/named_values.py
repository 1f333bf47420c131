"""Takes outputs, arguments and modules apart into named values that can be compared."""

from __future__ import annotations

import enum
import sys
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import attribute_path, holders_of, is_data
from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.saved_state import module_members

_SINGLETONS = (types.NoneType, enum.Enum, torch.dtype, torch.layout, torch.memory_format)


@dataclass(frozen=True)
class Outline:
    """Stands for a container: its class and keys, without its contents."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Value:
    role: str
    path: str
    value: Any
    # Modules keep caches and flags that rightly differ under the compiler, so only their tensors count.
    in_module: bool = False

    @property
    def name(self) -> str:
        return self.path if self.role == "output" else f"{self.role} {self.path}"


def values_in(roots: Iterable[Value]) -> Iterator[Value]:
    """Depth first: each tensor, each plain value that can be compared, and an outline of each container."""
    stack, seen = list(roots)[::-1], {}
    while stack:
        found = stack.pop()
        value = found.value
        if issubclass(type(value), Tensor):
            yield found
        elif _is_plain(value):
            if not found.in_module:
                yield found
        elif is_data(value) and id(value) not in seen:
            if not isinstance(value, tuple):  # Equal constant tuples may or may not be one object.
                seen[id(value)] = value
            members = list(_members(found))
            if not (found.in_module or isinstance(value, (nn.Module, torch.optim.Optimizer))):
                yield replace(found, value=_outline(found, members))
            stack += reversed(members)
        elif not found.in_module and not is_data(value):
            yield replace(found, value=Outline("an object that cannot be compared"))


def _is_plain(value: Any) -> bool:
    kind: Any = type(value)
    numpy = sys.modules.get("numpy")
    if issubclass(kind, (*_SINGLETONS, str, bytes, int, float, torch.device)):
        return True
    if numpy and issubclass(kind, (numpy.ndarray, numpy.generic)):
        return True
    if issubclass(kind, (set, frozenset)):
        return all(map(_is_plain, value))
    return not is_data(value) and not callable(value) and kind.__eq__ is not object.__eq__


def _members(parent: Value) -> Iterator[Value]:
    value, path = parent.value, parent.path
    if isinstance(value, nn.Module):
        value = torch_internals.uncompiled(value)
        yield from (Value(*member, in_module=True) for member in module_members(value, path))
        for name, member in vars(value).items():
            if name not in torch_internals.MODULE_TABLES:
                yield Value("attribute", attribute_path(path, name), member, in_module=True)
    elif isinstance(value, torch.optim.Optimizer):
        # Dynamo rearranges an optimizer's state. What that state does to the parameters is what matters.
        yield Value("parameter", attribute_path(path, "param_groups"), value.param_groups, in_module=True)
    elif not isinstance(value, (set, frozenset)):  # Their order is chance.
        for holder in holders_of(value):
            # A `ModelOutput` holds each field twice, as an item and as an attribute.
            if holder.by_attribute and isinstance(value, dict) and hasattr(value, "__dataclass_fields__"):
                continue
            yield from (replace(parent, path=at, value=member) for at, member in holder.members(path))


def _outline(parent: Value, members: list[Value]) -> Outline:
    kind = type(parent.value).__name__
    if isinstance(parent.value, (list, tuple, set, frozenset)):
        return Outline(f"{kind} of {len(parent.value)}")
    steps = sorted(member.path.removeprefix(parent.path) for member in members)
    return Outline(f"{kind} with {', '.join(steps) or 'nothing'}")
