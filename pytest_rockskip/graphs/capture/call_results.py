"""Where the values of a checked call end up: in its result, and in the buffers and attributes it assigns."""

from __future__ import annotations

import types
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch

from pytest_rockskip.graphs.capture.holdings import (
    Holdings,
    container_type,
    is_module,
    is_number,
    is_tensor,
    labelled_members,
    length_of,
    members,
    variables_in_order,
)
from pytest_rockskip.graphs.capture.names import MAX_DEPTH, MAX_OBJECTS, Names, field_names
from pytest_rockskip.graphs.objects import walk
from pytest_rockskip.graphs.snapshot import Fact

_SHALLOW = (bool, int, float, complex, str, bytes, type(None))
_LONGEST_CONSTANT = 200


def result_facts(
    result: object, names: Names, is_constant: Callable[[object], bool] | None
) -> Iterator[Fact]:
    """Without `is_constant`, Python values may follow the data or the example, and only their types count."""

    def inside(place: tuple[str, bool], value: object) -> list[tuple[tuple[str, bool], Any]]:
        if names.of(value) or is_module(value) or not (is_constant or _holds_a_tensor(value)):
            return []
        # An object's other attributes are its own business, and change with the library that defines it.
        in_object = place[1] or not (container_type(value) or field_names(value))
        return [((label, in_object), member) for label, _, member in labelled_members(place[0], value)]

    found = walk(
        [(("result", False), result)], inside, again=_is_leaf, max_depth=MAX_DEPTH, max_entered=MAX_OBJECTS
    )
    for (label, in_object), value in found:
        if is_tensor(value) or not in_object:
            yield Fact("result", label, _described(value, names, is_constant))


def assignment_facts(
    fn: object, arguments: Mapping[str, object], before: Holdings, names: Names
) -> Iterator[Fact]:
    """Tensors only: a counter's or a flag's value says more about earlier calls than about this one."""
    seen: dict[int, Any] = {}
    owner = fn.__self__ if type(fn) is types.MethodType else fn
    for label, root in {"self": owner, **arguments}.items():
        yield from _assigned(label, root, before, names, seen)
    number = 0
    for root in _objects_behind(fn):
        name = names.of(root)
        found = list(_assigned(name or f"object{number}", root, before, names, seen))
        number += bool(found and not name)
        yield from found


def _objects_behind(fn: object) -> Iterator[object]:
    """A bare list or dictionary is left out: a log that tests share grows with each of them."""

    def inside(_: None, value: object) -> list[tuple[None, Any]]:
        return [(None, variable) for variable in variables_in_order(value)]

    for _, value in walk([(None, fn)], inside, max_depth=4):
        if not container_type(value) and members(value):
            yield value


def _assigned(
    root_label: str, root: object, before: Holdings, names: Names, seen: dict[int, Any]
) -> list[Fact]:
    found = []

    def inside(label: str, holder: object) -> list[tuple[str, Any]]:
        below = []
        for path, key, value in sorted(labelled_members(label, holder), key=lambda member: member[0]):
            if not is_tensor(value):
                below.append((path, value))
                if value is None and before.held_a_tensor(holder, key):
                    found.append(Fact("assigns", path, "None"))
            # FSDP and lazy modules swap parameters.
            elif before.held(holder, key) is not value and not isinstance(value, torch.nn.Parameter):
                found.append(Fact("assigns", path, _described(value, names, None)))
        return below

    deque(walk([(root_label, root)], inside, max_entered=MAX_OBJECTS, seen=seen), maxlen=0)
    return found


def _is_leaf(value: object) -> bool:
    return is_tensor(value) or type(value) in _SHALLOW or not members(value)


def _holds_a_tensor(root: object) -> bool:
    found = walk([(None, root)], lambda _, value: members(value), max_depth=MAX_DEPTH)
    return any(is_tensor(value) for _, value in found)


def _described(value: Any, names: Names, is_constant: Callable[[object], bool] | None) -> str:
    """No class's name appears, so that a rename changes nothing."""
    if type(value) in _SHALLOW:
        is_shown = value is None or (is_constant and is_constant(value))
        return repr(value) if is_shown and len(repr(value)) <= _LONGEST_CONSTANT else type(value).__name__
    is_empty_tuple = type(value) is tuple and not value  # it is one object, wherever it comes from
    if not is_empty_tuple and (name := names.of(value)):
        return name
    if is_tensor(value):
        return "a tensor from outside the graphs"
    if is_number(value):
        return "number"
    kind = container.__name__ if (container := container_type(value)) else "object"
    if kind != "dict" and (fields := field_names(value)):
        return f"record of {len(fields)}"
    if kind == "object" or not (is_constant or _holds_a_tensor(value)):
        return kind
    keys = ", ".join(label[1:] for label, _, _ in labelled_members("", value))
    return f"dict of {keys or 0}" if kind == "dict" else f"{kind} of {length_of(value)}"
