"""Walks over a user's objects, and reads and rewrites what they hold: items, attributes, slots, closures."""

from __future__ import annotations

import argparse
import contextlib
import enum
import functools
import math
import sys
import types
from collections import ChainMap, OrderedDict, UserDict, UserList, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch

Items = list[tuple[Any, Any]]
Label = TypeVar("Label")

# Loggers, locks, mocks, pytest's fixtures and the like are live machinery: winding them back breaks them.
MACHINERY = sys.stdlib_module_names | {"_pytest", "execnet", "pluggy", "pytest_rockskip", "syrupy", "xdist"}
_BARE = (dict, list, tuple, set)  # They have only items. Most of what a model holds is these.
_DATA = (
    *(dict, list, tuple, set, frozenset, deque, ChainMap, UserDict, UserList),
    *(types.SimpleNamespace, argparse.Namespace, functools.partial, types.MethodType),
    *(torch.Tensor, torch.nn.Module),
)


def walk(
    roots: Iterable[tuple[Label, Any]],
    inside: Callable[[Label, Any], Iterable[tuple[Label, Any]]],
    *,
    depth_first: bool = False,
    max_depth: float = math.inf,
    max_entered: float = math.inf,
    again: Callable[[Any], bool] = lambda value: False,
    seen: dict[int, Any] | None = None,
) -> Iterator[tuple[Label, Any]]:
    """Each object that the roots lead to, once, with the label of the first way there.

    `inside` gives an object's members with their labels, and is called after the object has been yielded.
    The shallowest come first, unless `depth_first`. Roots are at depth 1. Once `max_entered` objects have
    given members, no more are entered. A value that `again` accepts comes each time that it is met, so it
    must not be able to hold itself. Walks that share `seen` pass over each other's objects.
    """
    seen = {} if seen is None else seen  # It holds the objects, so that their ids stay theirs.
    waiting, entered = deque((label, value, 1) for label, value in roots), 0
    while waiting:
        label, value, depth = waiting.popleft()
        if not again(value):
            if id(value) in seen:
                continue
            seen[id(value)] = value
        yield label, value
        if depth < max_depth and entered < max_entered:
            members = [(*member, depth + 1) for member in inside(label, value)]
            entered += bool(members)
            if depth_first:
                waiting.extendleft(reversed(members))
            else:
                waiting.extend(members)


@dataclass(frozen=True)
class Holder:
    """Keys and values, which `write` replaces as a whole. It does nothing to an immutable holder."""

    read: Callable[[], Items]
    write: Callable[[Items], object] = lambda items: None
    by_attribute: bool = False

    def members(self, path: str) -> Iterator[tuple[str, Any]]:
        """Each value with its path, written as Python would reach it."""
        for position, (key, value) in enumerate(self.read()):
            yield self.path_of(path, key, position), value

    def path_of(self, path: str, key: Any, position: int) -> str:
        if self.by_attribute:
            return attribute_path(path, key)
        return f"{path}[{key!r}]" if _has_stable_repr(key) else f"{path}[<key {position}>]"


def attribute_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def is_tensor(value: object) -> bool:
    # Not `isinstance`, which would believe a mock's `__class__`, and make a lazy proxy load.
    return issubclass(type(value), torch.Tensor)


def is_data(value: object) -> bool:
    """Whether to look inside this object."""
    kind = type(value)
    if issubclass(kind, _DATA):
        return True
    package = str(kind.__module__)
    return not (
        issubclass(kind, (type, types.ModuleType, enum.Enum))
        or package.partition(".")[0] in MACHINERY
        or package.startswith("torch._")
    )


def holders_of(value: Any) -> list[Holder]:
    """All that an object holds. Its own methods are bypassed: they may refuse, as a frozen dataclass does."""
    kind = type(value)
    if kind in _BARE:
        return [each for each in [items_of(value)] if each]
    if kind is types.MethodType:
        return [
            Holder(lambda: [("__self__", value.__self__), ("__func__", value.__func__)], by_attribute=True)
        ]
    holders = [items_of(value), attributes_of(value)]
    if issubclass(kind, functools.partial):
        holders.insert(0, _partial(value))
    return [each for each in (*holders, slots_of(value)) if each]


def slots_of(value: Any) -> Holder | None:
    return _slots(value, slots) if (slots := _declared_slots(type(value))) else None


def items_of(value: Any) -> Holder | None:
    """A container's items, by key, position or a named tuple's field."""
    kind = type(value)
    if issubclass(kind, dict):
        return _mapping(value)
    if issubclass(kind, (list, deque)):
        return _sequence(value)
    if issubclass(kind, set):
        return Holder(lambda: list(enumerate(set.__iter__(value))), functools.partial(_refill_set, value))
    if issubclass(kind, (tuple, frozenset)):
        items = list(tuple.__iter__(value) if issubclass(kind, tuple) else frozenset.__iter__(value))
        fields = getattr(kind, "__match_args__", ())
        named = 0 < len(fields) == len(items)
        return Holder(
            lambda: list(zip(fields, items, strict=True) if named else enumerate(items)), by_attribute=named
        )
    return None


def attributes_of(value: Any) -> Holder | None:
    """An object's `__dict__`."""
    try:
        attributes = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return None
    return _mapping(attributes, by_attribute=True) if isinstance(attributes, dict) else None


def variables_of(function: types.FunctionType, *, with_globals: bool) -> Iterator[Holder]:
    """What a function can reach by name, its arguments aside."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield _slots(cell, {name: vars(types.CellType)["cell_contents"]})
    yield _slots(
        function, {name: vars(types.FunctionType)[name] for name in ("__defaults__", "__kwdefaults__")}
    )
    if with_globals:
        scope, names = function.__globals__, dict.fromkeys(_names_in(function.__code__))
        yield Holder(lambda: [(name, scope[name]) for name in names if name in scope], scope.update, True)


def same_items(left: Items, right: Items) -> bool:
    return len(left) == len(right) and all(
        value is other and (key is other_key or (type(key) is type(other_key) is int and key == other_key))
        for (key, value), (other_key, other) in zip(left, right, strict=True)
    )


def _has_stable_repr(key: object) -> bool:
    if isinstance(key, tuple):
        return all(map(_has_stable_repr, key))
    return isinstance(key, (str, bytes, int, float, enum.Enum, types.NoneType, torch.dtype, torch.device))


def _names_in(code: types.CodeType) -> Iterable[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)


def _mapping(mapping: dict[Any, Any], *, by_attribute: bool = False) -> Holder:
    plain: Any = OrderedDict if isinstance(mapping, OrderedDict) else dict

    def write(items: Items) -> None:
        plain.clear(mapping)
        for key, value in items:
            plain.__setitem__(mapping, key, value)

    return Holder(lambda: list(plain.items(mapping)), write, by_attribute)


def _sequence(sequence: list[Any] | deque[Any]) -> Holder:
    plain: Any = list if isinstance(sequence, list) else deque

    def write(items: Items) -> None:
        plain.clear(sequence)
        plain.extend(sequence, (value for _, value in items))

    return Holder(lambda: list(enumerate(plain.__iter__(sequence))), write)


def _refill_set(members: set[Any], items: Items) -> None:
    set.clear(members)
    set.update(members, (value for _, value in items))


def _partial(partial: Any) -> Holder:
    return Holder(
        lambda: [(name, getattr(partial, name)) for name in ("func", "args", "keywords")],
        lambda items: partial.__setstate__((*(value for _, value in items), vars(partial))),
        by_attribute=True,
    )


def _declared_slots(kind: type) -> dict[str, Any]:
    return {
        name: slot
        for owner in kind.__mro__
        if "__slots__" in vars(owner)
        for name, slot in vars(owner).items()
        if isinstance(slot, types.MemberDescriptorType)
    }


def _slots(owner: object, slots: dict[str, Any]) -> Holder:
    def read() -> Items:
        items = []
        for name, slot in slots.items():
            with contextlib.suppress(AttributeError, ValueError):  # An empty slot, an empty cell.
                items.append((name, slot.__get__(owner)))
        return items

    def write(items: Items) -> None:
        for name in dict(read()).keys() - dict(items).keys():
            slots[name].__delete__(owner)
        for name, value in items:
            slots[name].__set__(owner, value)

    return Holder(read, write, by_attribute=True)
