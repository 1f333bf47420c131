"""Takes outputs, arguments and modules apart into named values that can be compared."""

from __future__ import annotations

import copy
import enum
import functools
import inspect
import sys
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import attribute_path, holders_of, is_data, is_tensor, items_of, walk
from pytest_rockskip.graphs.torch_api.tensors import (
    MODULE_MACHINERY,
    as_plain,
    has_no_values,
    inner_tensors,
    is_freed,
    is_fsdp2_class,
    is_wrapper,
    module_tables,
    once_arrived,
    uncompiled,
)

NO_VALUES = "fake or meta tensors"
OPTIMIZER = "optimizer"
_SCALARS = (
    *(types.NoneType, enum.Enum, str, bytes, int, float),
    *(torch.dtype, torch.layout, torch.memory_format, torch.device),
)
_SEQUENCES = (list, tuple, deque, set, frozenset)


@dataclass(frozen=True, repr=False)
class Sketch:
    """Stands for a container or tensor: its class and its keys or shape, without its contents."""

    text: str

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Wrapper(Sketch):
    """A tensor subclass whose contents are the tensors that it holds."""

    parts: Mapping[str, Any] = field(compare=False)


@dataclass(frozen=True, repr=False)
class Unreadable(Sketch):
    """A tensor whose elements cannot be had."""

    why: str
    is_accident: bool = False  # Reading it failed, as for lack of memory, so not even its form is known.


OPAQUE = Sketch("an object that cannot be compared")
NOT_SET = Sketch("not set")


class Extent(enum.Enum):
    """How much of an object counts."""

    ALL = enum.auto()
    # A module's attributes count one by one, since one may be a default on its class.
    STATE = enum.auto()
    # Distributed wrappers keep half of their state in C++, and tracing leaves marks in a call's surroundings.
    TENSORS = enum.auto()


class Label(NamedTuple):
    role: str
    path: str
    scope: Extent = Extent.ALL
    attribute: tuple[type, str] | None = None  # in a module's state: the owner's class, and the name

    @property
    def name(self) -> str:
        return self.path if self.role == "output" else f"{self.role} {self.path}"

    def when_unset(self) -> Any:
        """What the attribute is in a run that did not set it. `OPAQUE` if it then does not count."""
        if self.attribute is None or self.scope is not Extent.STATE:
            return OPAQUE
        kind, name = self.attribute
        default = inspect.getattr_static(kind, name, NOT_SET)
        if default is NOT_SET:
            # Libraries, torch among them, leave private caches and marks in one mode only.
            return OPAQUE if name.startswith("_") else NOT_SET
        return default if _is_plain(default) else OPAQUE


Named = tuple[Label, Any]


def values_in(roots: Iterable[Named]) -> Iterator[Named]:
    """Depth first: each tensor, each plain value that can be compared, and a sketch of each container."""
    for label, value in walk(roots, _members, depth_first=True, again=_has_no_identity):
        if is_tensor(value):
            yield label, value
        elif label.scope is Extent.TENSORS or isinstance(value, (nn.Module, torch.optim.Optimizer)):
            continue
        elif _is_plain(value):
            yield label, value
        elif not is_data(value):
            yield label, OPAQUE
        elif label.scope is Extent.ALL or isinstance(value, (dict, *_SEQUENCES)):
            yield label, _sketch(label, value)


def module_members(module: nn.Module, path: str) -> Iterator[tuple[str, str, Any]]:
    """The role, state-dict path and value of each parameter, buffer and child."""
    for role, members in module_tables(module):
        for name, member in members.items():
            if member is not None:
                yield role, attribute_path(path, name), member


def describe_tensor(tensor: Tensor) -> str:
    shape = f"[{tensor.size(0)}, ...]" if tensor.is_nested else list(tensor.shape)
    return f"{str(tensor.dtype).removeprefix('torch.')}{shape} on {tensor.device}"


def frozen(name: str, value: Any, is_intact: Callable[[Tensor], bool]) -> dict[str, Any]:
    """The value as it is now, safe from later runs; after a wrapper, the tensors that it holds.

    A tensor that `is_intact` is on memory that will be put back as it is now, and needs no copy.
    """
    if is_tensor(value):
        return dict(_with_parts(name, _frozen_tensor(value, is_intact)))
    numpy = sys.modules.get("numpy")
    is_mutable = isinstance(value, (set, bytearray)) or (numpy and isinstance(value, numpy.ndarray))
    return {name: copy.copy(value) if is_mutable else value}


def _with_parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    yield name, value
    if isinstance(value, Wrapper):
        for attribute, part in value.parts.items():
            yield from _with_parts(f"{name}.{attribute}", part)


def _frozen_tensor(tensor: Tensor, is_intact: Callable[[Tensor], bool]) -> Tensor | Sketch:
    kind = type(tensor).__name__
    try:
        tensor = once_arrived(tensor)
        if has_no_values(tensor):
            return Unreadable(describe_tensor(tensor), NO_VALUES)
        if is_wrapper(tensor) and not tensor.is_nested:
            # Its own ops are not asked: it may lack them, or talk to other ranks.
            text = f"{kind} of {describe_tensor(tensor)} {getattr(tensor, 'placements', '')}".strip()
            inner = inner_tensors(tensor)
            parts = {name: _frozen_tensor(part, is_intact) for name, part in inner.items()}
            return Wrapper(text, parts) if parts else Unreadable(text, f"a {kind} hides its values")
        if is_freed(tensor):
            return Unreadable(describe_tensor(tensor), "freed memory")
        plain = as_plain(tensor)
        return plain if is_intact(plain) else plain.clone()
    except Exception as error:
        return Unreadable(kind, f"reading a {kind} raised {type(error).__name__}", is_accident=True)


def _has_no_identity(value: Any) -> bool:
    """Equal constant tuples may or may not be one object, and a tensor counts under each of its names."""
    return issubclass(type(value), (*_SCALARS, Tensor, tuple)) or not is_data(value) or _is_plain(value)


def _is_plain(value: Any) -> bool:
    kind: Any = type(value)
    numpy = sys.modules.get("numpy")
    if issubclass(kind, _SCALARS) or (numpy and issubclass(kind, (numpy.ndarray, numpy.generic))):
        return True
    if issubclass(kind, (set, frozenset)):
        return all(map(_is_plain, value))
    return not is_data(value) and not callable(value) and kind.__eq__ is not object.__eq__


def _members(label: Label, value: Any) -> Iterator[Named]:
    # The order of a set is chance.
    if issubclass(type(value), (*_SCALARS, Tensor, set, frozenset)) or not is_data(value) or _is_plain(value):
        return
    role, path, scope, _ = label
    kind: type = type(value)
    if isinstance(value, nn.Module):
        yield from _module_state(uncompiled(value), path)
    elif isinstance(value, torch.optim.Optimizer):
        yield from _optimizer_state(value, path)
    elif not str(kind.__module__).startswith("torch.distributed.fsdp."):  # That is scratch memory.
        scope = Extent.TENSORS if _is_distributed(kind) else scope
        for holder in holders_of(value):
            # A `ModelOutput` holds each field twice, as an item and as an attribute.
            if holder.by_attribute and isinstance(value, dict) and hasattr(value, "__dataclass_fields__"):
                continue
            for (key, _), (at, member) in zip(holder.read(), holder.members(path), strict=True):
                yield Label(role, at, scope, (kind, key) if holder.by_attribute else None), member


def _module_state(module: nn.Module, path: str) -> Iterator[Named]:
    kind: type = type(module)
    for role, at, member in module_members(module, path):
        yield Label(role, at, Extent.STATE), member
    scope = Extent.TENSORS if _is_distributed(kind) else Extent.STATE
    for name, member in vars(module).items():
        if name not in MODULE_MACHINERY:
            yield Label("attribute", attribute_path(path, name), scope, (kind, name)), member


def _optimizer_state(optimizer: torch.optim.Optimizer, path: str) -> Iterator[Named]:
    """Named as in its state dict. Dynamo sets flags such as `capturable`, so those do not count."""
    groups = attribute_path(path, "param_groups")
    yield Label("parameter", groups, Extent.TENSORS), optimizer.param_groups
    for number, group in enumerate(optimizer.param_groups):
        for key, value in group.items():
            if type(value) in (int, float):
                yield Label(OPTIMIZER, f"{groups}[{number}][{key!r}]", Extent.STATE), value
    parameters = (each for group in optimizer.param_groups for each in group["params"])
    for number, parameter in enumerate(parameters):
        at = f"{attribute_path(path, 'state')}[{number}]"
        yield Label(OPTIMIZER, at, Extent.STATE), optimizer.state.get(parameter, {})


@functools.lru_cache(maxsize=256)
def _is_distributed(kind: type) -> bool:
    """`fully_shard` derives a class from the user's, whose attributes stay the user's."""
    packages = ("torch.distributed.", "torch.nn.parallel.")
    return not is_fsdp2_class(kind) and any(
        str(owner.__module__).startswith(packages) for owner in kind.__mro__
    )


def _sketch(label: Label, value: Any) -> Sketch:
    kind = type(value).__name__
    if isinstance(value, _SEQUENCES) and (items := items_of(value)):  # A subclass may refuse `len`.
        return Sketch(f"{kind} of {len(items.read())}")
    steps = [member.path.removeprefix(label.path) for member, _ in _members(label, value)]
    # As for `==`, no other order counts. That of a dictionary may come from a set.
    if not (isinstance(value, OrderedDict) and label.scope is Extent.ALL):
        steps.sort()
    return Sketch(f"{kind} with {', '.join(steps) or 'nothing'}")
