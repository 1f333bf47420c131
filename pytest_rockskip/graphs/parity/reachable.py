"""Finds all that a call can reach from its function and its arguments."""

from __future__ import annotations

import sys
import types
import weakref
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import (
    MACHINERY,
    Holder,
    holders_of,
    is_data,
    is_tensor,
    variables_of,
    walk,
)
from pytest_rockskip.graphs.parity.named_values import module_members
from pytest_rockskip.graphs.torch_api.autograd import tangent_of
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping
from pytest_rockskip.graphs.torch_api.tensors import base_of, uncompiled

_ATOMS = frozenset({bool, bytes, complex, float, int, str, types.NoneType})
_MOST_ITEMS = 200_000


class TooMuchStateError(Exception):
    """Saving all of it for each call would take longer than the calls."""


@dataclass
class Reached:
    """What some roots lead to, and earlier ones did not."""

    objects: list[Any] = field(default_factory=list)
    holders: list[Holder] = field(default_factory=list)
    empty: list[dict[Any, Any]] = field(default_factory=list)
    modules: list[tuple[str, nn.Module]] = field(default_factory=list)
    # The surroundings: closures, globals and class attributes, what lies in them, and the models among that.
    variables: list[Holder] = field(default_factory=list)
    users_variables: list[Holder] = field(default_factory=list)
    outer_objects: list[Any] = field(default_factory=list)
    outer_holders: list[Holder] = field(default_factory=list)
    closed_over: list[tuple[str, Any]] = field(default_factory=list)
    has_iterator: bool = False


class Reachable:
    """A call's own objects are its arguments, its module, and the models in its surroundings."""

    def __init__(self, *, is_limited: bool) -> None:
        self._own: dict[int, Any] = {}
        self._outer: dict[int, Any] = {}
        self._classes: set[type] = set()
        self._outside: list[tuple[str, Any]] = []
        self._found = Reached()
        self._items_left = _MOST_ITEMS if is_limited else sys.maxsize

    def __contains__(self, value: object) -> bool:
        return id(value) in self._own or id(value) in self._outer

    def add(self, roots: Iterable[tuple[str, Any]]) -> Reached:
        found = self._found = Reached()
        with bookkeeping():
            # The caller's own objects go first, so that one which a closure holds too is still its own.
            self._add_own(roots)
            while self._outside:
                outside, self._outside = self._outside, []
                for path, value in walk(outside, self._inside_outer, seen=self._outer):
                    if id(value) not in self._own and _is_model_state(value):
                        found.closed_over.append((path, value))
                        self._add_own([(path, value)])
        return found

    def _add_own(self, roots: Iterable[tuple[str, Any]]) -> None:
        list(walk(roots, self._inside_own, seen=self._own))

    def _inside_own(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        self._found.objects.append(value)
        if type(value) is types.FunctionType:
            self._outside.append((path, value))
        elif is_tensor(value):
            yield from _related_tensors(path, value)
        elif issubclass(type(value), nn.Module):
            if (inner := uncompiled(value)) is not value:
                yield path, inner
            else:
                self._found.modules.append((path, value))
                yield from ((at, member) for _, at, member in module_members(value, path))
        yield from self._held_by(path, value, self._found.holders)

    def _inside_outer(self, path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if type(value) is types.FunctionType:
            is_users = _is_users(value)
            for holder in variables_of(value, with_globals=is_users):
                self._found.variables.append(holder)
                self._found.users_variables += [holder] * is_users
                self._found.outer_holders.append(holder)
                yield from holder.members("")
        elif id(value) not in self._own:
            self._found.outer_objects.append(value)
            if is_tensor(value):
                yield from _related_tensors(path, value)
            yield from self._held_by(path, value, self._found.outer_holders)

    def _held_by(self, path: str, value: Any, holders: list[Holder]) -> Iterator[tuple[str, Any]]:
        kind = type(value)
        if kind in _ATOMS:
            return
        if kind is weakref.ReferenceType:  # A scheduler's `step` holds its optimizer so.
            yield path, value()
        if issubclass(kind, type):
            self._add_class(value)
        if not is_data(value):
            self._found.has_iterator |= hasattr(kind, "__next__") and not hasattr(kind, "fileno")
            return
        for holder in holders_of(value):
            holders.append(holder)
            items = holder.read()
            self._items_left -= len(items)
            if self._items_left < 0:
                raise TooMuchStateError
            for position, (key, member) in enumerate(items):
                if type(key) not in _ATOMS:
                    yield path, key
                if type(member) in (dict, OrderedDict) and not member and holders is self._found.holders:
                    # Every module has a dozen, for its hooks.
                    self._own[id(member)] = member
                    self._found.empty.append(member)
                elif type(member) not in _ATOMS:
                    yield holder.path_of(path, key, position), member
        self._add_class(kind)

    def _add_class(self, kind: type) -> None:
        if kind not in self._classes:
            self._classes.add(kind)
            self._outside += _class_members(kind)


def _is_model_state(value: Any) -> bool:
    if is_tensor(value):
        return bool(value.requires_grad)
    return issubclass(type(value), (nn.Module, torch.optim.Optimizer))


def _related_tensors(path: str, tensor: Tensor) -> list[tuple[str, Tensor]]:
    gradient = tensor.grad if tensor.is_leaf or tensor.retains_grad else None
    related = base_of(tensor), gradient, tangent_of(tensor)
    return [(path, each) for each in related if each is not None]


def _class_members(kind: type) -> Iterator[tuple[str, Any]]:
    """The user's methods, for what they close over, and tensors and modules kept on the class."""
    for owner in kind.__mro__:
        if str(owner.__module__).partition(".")[0] in ("torch", "builtins"):
            continue
        for name, member in vars(owner).items():
            if type(member) in (staticmethod, classmethod):
                member = member.__func__
            elif type(member) is property:
                member = member.fget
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
