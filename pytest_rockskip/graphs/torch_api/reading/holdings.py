"""What a user's modules, objects and functions hold, and held at an earlier moment."""

from __future__ import annotations

import dis
import functools
import sys
import types
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.utils.weak import TensorWeakRef

from pytest_rockskip.graphs.objects import (
    MACHINERY,
    Items,
    attributes_of,
    is_data,
    is_tensor,
    items_of,
    slots_of,
    variables_of,
    walk,
)
from pytest_rockskip.graphs.torch_api.reading.bindings import binding_position
from pytest_rockskip.graphs.torch_api.reading.names import MAX_DEPTH, MAX_OBJECTS, field_names, key_step, step

UNKNOWN, ABSENT = object(), object()

_MAX_ITEMS = 10_000  # a longer container is a data set
_TORCHS_ATTRIBUTES = frozenset(vars(torch.nn.Module())) - {"training"}


def is_number(value: object) -> bool:
    """A Python number other than a bool, or a NumPy scalar."""
    numpy = sys.modules.get("numpy")
    return type(value) in (int, float) or bool(numpy and issubclass(type(value), numpy.number | numpy.bool_))


def is_module(value: object) -> bool:
    return issubclass(type(value), torch.nn.Module)


def container_type(value: object) -> Any:
    return next((kind for kind in (dict, list, tuple, deque) if issubclass(type(value), kind)), None)


def length_of(value: object) -> int | None:
    """A subclass's own methods are bypassed, here as everywhere: they may refuse, or load something."""
    return int(kind.__len__(value)) if (kind := container_type(value)) else None


def members(value: Any, *, with_slots: bool = False) -> Items:
    """A module's children and state, a container's items or an object's attributes, by their keys."""
    kind = type(value)
    if is_module(value):
        own = vars(value)
        plain = [(name, item) for name, item in own.items() if name not in _TORCHS_ATTRIBUTES]
        tables = (own.get(table, {}) for table in ("_modules", "_parameters", "_buffers"))
        return [item for table in tables for item in table.items()] + plain
    if is_tensor(value) or not is_data(value) or issubclass(kind, set | frozenset):
        return []
    if (length := length_of(value)) is not None:
        if length > _MAX_ITEMS:
            return []
        if issubclass(kind, tuple):
            return list(zip(field_names(value) or range(length), tuple.__iter__(value), strict=False))
        return items.read() if (items := items_of(value)) else []
    if str(kind.__module__).startswith("torch."):  # such as FSDP's state, which changes with torch
        return []
    holders = attributes_of(value), slots_of(value) if with_slots else None
    return [item for holder in holders if holder for item in holder.read()]


def holds_a_tensor(root: object, *, with_slots: bool = True) -> bool:
    found = walk([(None, root)], lambda _, value: members(value, with_slots=with_slots), max_depth=MAX_DEPTH)
    return any(is_tensor(value) for _, value in found)


def labelled_members(label: str, value: object) -> list[tuple[str, Any, Any]]:
    """Each member's label, as a graph would have it, with its key and its value."""
    found, items = [], members(value, with_slots=True)
    fields, is_dict = field_names(value) if items else (), container_type(value) is dict
    for position, (key, member) in enumerate(items):
        part = key_step(key, position) if is_dict else step(fields.index(key) if key in fields else key)
        found.append((label if key == "_orig_mod" else f"{label}.{part}", key, member))
    return found


def constants_of(code: types.CodeType) -> list[object]:
    """From Python 3.14 on, a small integer stands in its instruction and not among the constants."""
    instructions = dis.get_instructions(code) if "LOAD_SMALL_INT" in dis.opmap else ()
    return [*code.co_consts, *(each.argval for each in instructions if each.opname == "LOAD_SMALL_INT")]


def variables_in_order(callee: Any) -> list[Any]:
    """What a function reaches by name, in the order in which the source binds it, or what a wrapper calls."""
    if type(callee) is not types.FunctionType:
        return _variables(callee)
    return [value for _, value in named_in_order(callee, with_defaults=True)]


def named_in_order(callee: types.FunctionType, *, with_defaults: bool = False) -> Items:
    code, places = callee.__code__, {name: (1, n, 0) for n, name in enumerate(callee.__globals__)}
    places |= {name: (0, *binding_position(code, name)) for name in code.co_freevars}
    named = sorted(_named_variables(callee), key=lambda item: places.get(item[0], (2,)))
    return [(name, value) for name, value in named if with_defaults or name in places]


def _variables(callee: Any) -> list[Any]:
    if type(callee) is types.FunctionType:
        return [value for _, value in _named_variables(callee)]
    if type(callee) is types.MethodType:
        return [callee.__self__, callee.__func__]
    if issubclass(type(callee), functools.partial):
        return [callee.func, callee.args, callee.keywords]
    return []


def _named_variables(function: types.FunctionType) -> Items:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    holders = variables_of(function, with_globals=package != "torch" and package not in MACHINERY)
    return [item for holder in holders for item in holder.read()]


def files_by_reach(roots: Iterable[object]) -> list[str]:
    """The source files that the roots lead to, the nearest first. No file's name has a say in the order."""

    def inside(_: None, value: Any) -> list[tuple[None, Any]]:
        reached = variables_in_order(value) + [member for _, member in members(value)]
        if is_data(value):
            reached += [getattr(type(value), name, None) for name in ("forward", "__call__")]
        return [(None, each) for each in reached]

    def file_of(value: Any) -> object:
        if type(value) is types.FunctionType:
            return value.__code__.co_filename
        return vars(value).get("__file__") if type(value) is types.ModuleType else None

    found = (file_of(value) for _, value in walk(_unlabelled(roots), inside, max_entered=MAX_OBJECTS))
    return [file for file in dict.fromkeys(found) if isinstance(file, str)]


def _unlabelled(values: Iterable[object]) -> Iterator[tuple[None, object]]:
    return ((None, value) for value in values)


class Holdings:
    """What each object held when it was first added. Tensors are not kept alive."""

    def __init__(self, *, with_slots: bool = False) -> None:
        self._with_slots = with_slots
        self._members: dict[int, tuple[object, dict[Any, Any]]] = {}
        self._globals: dict[tuple[int, str], object] = {}
        self._of_the_model: dict[int, object] = {}

    def add(self, callee: object, arguments: Iterable[object] = ()) -> None:
        """Of the arguments, only modules are part of the model."""
        roots = [(True, callee), *((False, argument) for argument in arguments)]
        for in_model, value in walk(roots, self._enter, max_entered=MAX_OBJECTS):
            if in_model and (type(value) is str or is_number(value)):
                self._of_the_model[id(value)] = value

    def add_constants(self, constants: Iterable[object]) -> None:
        for constant in constants:
            if type(constant) is tuple:
                self.add_constants(constant)
            else:
                self._of_the_model[id(constant)] = constant

    def is_of_the_model(self, value: object) -> bool:
        """By identity: a number that is computed at run time is a new object."""
        return id(value) in self._of_the_model

    def held(self, holder: object, key: object) -> object:
        """The value, else ABSENT, or UNKNOWN for a holder that was never met."""
        if id(holder) not in self._members:
            return self._globals.get((id(holder), key), UNKNOWN) if isinstance(key, str) else UNKNOWN
        found = self._members[id(holder)][1].get(key, ABSENT)
        return found() if isinstance(found, TensorWeakRef) else found

    def length(self, holder: object) -> int | None:
        is_known = id(holder) in self._members and container_type(holder)
        return len(self._members[id(holder)][1]) if is_known else None

    def keys_of_tensors(self, holder: object) -> set[Any]:
        held = self._members[id(holder)][1] if id(holder) in self._members else {}
        return {key for key, member in held.items() if isinstance(member, TensorWeakRef)}

    def _enter(self, in_model: bool, value: Any) -> list[tuple[bool, Any]]:
        if id(value) in self._members:
            return []
        if type(value) is types.FunctionType:
            for name, variable in _named_variables(value):
                if name in value.__globals__ and not is_tensor(variable):
                    self._globals.setdefault((id(value.__globals__), name), value.__globals__[name])
        found = members(value, with_slots=self._with_slots)
        if found or length_of(value) == 0:
            kept = {key: TensorWeakRef(member) if is_tensor(member) else member for key, member in found}
            self._members[id(value)] = value, kept
        in_model = in_model or is_module(value)
        return [(in_model, each) for each in (*_variables(value), *(member for _, member in found))]
