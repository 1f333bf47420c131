"""Labels for a Dynamo graph's inputs, from the `Source` that says where each came from."""

from __future__ import annotations

import inspect
import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch._dynamo import source as kinds
from torch._dynamo.guards import _get_closure_vars

from pytest_rockskip.graphs.capture.bindings import binding_position
from pytest_rockskip.graphs.capture.names import Names, call_labels, field_names, key_step, step

# A local's name, and for *args and **kwargs also an index or key.
Slot = tuple[Any, ...]

_INVISIBLE_STEPS = frozenset({"_modules", "_parameters", "_buffers", "__dict__", "_orig_mod"})


@dataclass(frozen=True)
class Scope:
    """The frame that Dynamo is compiling."""

    code: types.CodeType
    globals: dict[str, Any]
    locals: dict[str, Any]
    # Only the outermost frame has labels: an inner function's signature changes with every refactoring.
    labels: Mapping[Slot, str] = field(default_factory=dict)
    labels_tensors: bool = True


def signature_of(code: types.CodeType, values: dict[str, Any]) -> tuple[Any, dict[Slot, str]]:
    """What a frame calls or is a method of, and its arguments' labels."""
    if set(values) >= {"fn", "args", "kwargs"} and code.co_filename.endswith("external_utils.py"):
        # torch's own wrapper around what it cannot trace directly, such as nn.Sequential
        found = call_labels(values["fn"], values["args"], values["kwargs"])
        return values["fn"], {
            ("args" if isinstance(key, int) else "kwargs", key): found[key] for key in found
        }
    arguments = inspect.getargs(code)
    positional, keyword_only = arguments.args[: code.co_argcount], arguments.args[code.co_argcount :]
    owner = values.get(positional.pop(0)) if positional[:1] == ["self"] else None
    slots: list[Slot] = [(name,) for name in positional]
    slots += [(arguments.varargs, index) for index in range(len(values.get(arguments.varargs or "", ())))]
    slots += [(name,) for name in keyword_only]
    labels = {slot: f"arg{position}" for position, slot in enumerate(slots)}
    labels |= {(arguments.varkw, key): f"kwargs.{step(key)}" for key in values.get(arguments.varkw or "", ())}
    return owner, labels


@dataclass(frozen=True)
class _Variable:
    """A variable that has no label yet."""

    is_local: bool
    identity: object = field(repr=False)
    file: str = field(compare=False)
    position: tuple[int, ...] = field(compare=False)


@dataclass(frozen=True)
class _Place:
    anchor: str | _Variable
    steps: tuple[str, ...] = ()
    module: torch.nn.Module | None = None  # the outermost one on the way that has no name


class InputLabels:
    def __init__(self, scope: Scope, names: Names) -> None:
        self._scope, self._names = scope, names
        self._namespace = {**_get_closure_vars(), "L": scope.locals, "G": scope.globals}

    def label(self, sources: Sequence[Any]) -> list[str]:
        places = [self._place(source) for source in sources]
        for place in _in_source_order([place for place in places if place.module is not None]):
            self._names.add_module(place.module)
        places = [self._place(s) if p.module is not None else p for s, p in zip(sources, places, strict=True)]

        anchors: dict[_Variable, str] = {}
        for place in _in_source_order(places):
            if isinstance(variable := place.anchor, _Variable) and variable not in anchors:
                count = sum(known.is_local for known in anchors)
                anchors[variable] = f"local{count}" if variable.is_local else self._names.free(variable)
        return [
            ".".join([place.anchor if isinstance(place.anchor, str) else anchors[place.anchor], *place.steps])
            for place in places
        ]

    def value(self, source: Any) -> Any:
        """What a source denotes, found the way Dynamo's guards find it."""
        try:
            return eval(source.name() if callable(source.name) else source.name, self._namespace)
        except Exception:
            return None

    def _place(self, source: Any) -> _Place:
        value = self.value(source)
        if name := self._names.of(value):
            return _Place(name)
        place = self._derive(source, value)
        if isinstance(value, torch.nn.Module) and place.module is None:
            return replace(place, module=value)
        return place

    def _derive(self, source: Any, value: object) -> _Place:
        scope, base = self._scope, getattr(source, "base", None)
        key = getattr(source, "member", getattr(source, "index", None))
        slot: Slot | None = (base.local_name, key) if isinstance(base, kinds.LocalSource) else None
        if isinstance(source, kinds.LocalSource):
            slot = (source.local_name,)
        if slot and slot in scope.labels and (scope.labels_tensors or not isinstance(value, torch.Tensor)):
            return _Place(scope.labels[slot])
        if isinstance(source, kinds.LocalSource):
            return _Place(self._local(source.local_name))
        if isinstance(source, kinds.GlobalSource):
            return _Place(_global(scope.globals, source.global_name))
        if base is None:  # such as a number that Dynamo draws for `random.random()`
            return _Place(_Variable(True, source, "", ()))

        owner = self.value(base)
        if isinstance(key, kinds.ConstDictKeySource):
            key = key_step(self.value(key), key.index)
        if isinstance(owner, types.ModuleType):
            return _Place(_global(vars(owner), key))
        if isinstance(owner, dict) and "__builtins__" in owner:
            return _Place(_global(owner, key))
        if isinstance(value, types.CellType) and isinstance(key, int):
            function = self.value(getattr(base, "base", None))
            if code := getattr(function, "__code__", None):
                position = binding_position(code, code.co_freevars[key])
                return _Place(_Variable(False, id(value), code.co_filename, position))
        place = self._place(base)
        return replace(place, steps=(*place.steps, *_steps(source, owner, key)))

    def _local(self, name: str) -> _Variable:
        code = self._scope.code
        position = binding_position(code, name)
        if name in code.co_freevars:
            return _Variable(False, (code.co_filename, position, name), code.co_filename, position)
        index = code.co_varnames.index(name) if name in code.co_varnames else 0
        return _Variable(True, name, code.co_filename, (*position, index))


def _global(namespace: dict[str, Any], name: object) -> _Variable:
    # A module's dictionary keeps the order in which its globals were first bound.
    position = list(namespace).index(name) if isinstance(name, str) and name in namespace else 0
    return _Variable(False, (id(namespace), name), str(namespace.get("__file__")), (-1, position))


def _steps(source: Any, owner: object, key: object) -> tuple[str, ...]:
    if isinstance(source, kinds.DefaultsSource):
        defaults = list(getattr(owner, "__kwdefaults__", None) or ())
        return (f"keyword{defaults.index(source.idx_key)}" if source.is_kw else f"default{source.idx_key}",)
    if isinstance(source, kinds.TensorPropertySource):
        return (f"{source.prop.name.lower()}{'' if source.idx is None else source.idx}",)
    if isinstance(owner, types.CellType) or not isinstance(key, str | int) or key in _INVISIBLE_STEPS:
        return ()
    fields = () if isinstance(owner, dict) else field_names(owner)
    return (str(fields.index(key)) if key in fields else step(key),)


def _in_source_order(places: list[_Place]) -> list[_Place]:
    """By file in order of first use, then by where the variable is bound. Ties stay in order of use."""
    files = list(dict.fromkeys(place.anchor.file for place in places if isinstance(place.anchor, _Variable)))

    def order(place: _Place) -> tuple[int, tuple[int, ...], tuple[str, ...]]:
        if isinstance(place.anchor, str):
            return -1, (), (place.anchor, *place.steps)
        is_module = place.module is not None
        return files.index(place.anchor.file), place.anchor.position, place.steps if is_module else ()

    return sorted(places, key=order)
