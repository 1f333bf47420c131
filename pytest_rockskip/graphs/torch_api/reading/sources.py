"""Labels for a Dynamo graph's inputs, from the `Source` that says where each came from."""

from __future__ import annotations

import inspect
import re
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch._dynamo import source as kinds
from torch._dynamo.guards import _get_closure_vars

from pytest_rockskip.graphs.torch_api.events import Variables
from pytest_rockskip.graphs.torch_api.reading.bindings import (
    binding_position,
    spelling_in_closure,
    spelling_in_module,
)
from pytest_rockskip.graphs.torch_api.reading.names import (
    File,
    Names,
    Spelling,
    call_labels,
    field_names,
    key_step,
    step,
)

# A local's name, and for *args and **kwargs also an index or key.
Slot = tuple[Any, ...]

_LENGTH_GUARDS = re.compile(r"SEQUENCE_LENGTH|DICT_KEYS_MATCH")
_VALUE_GUARDS = re.compile(r"(CONSTANT|EQUALS|BOOL|NONE)_MATCH")
_INVISIBLE_STEPS = frozenset({"_modules", "_parameters", "_buffers", "__dict__", "_orig_mod"})


@dataclass(frozen=True)
class LabelledFrame(Variables):
    """The frame that Dynamo is compiling, with the labels of its arguments."""

    # Only the outermost frame has labels: an inner function's signature changes with every refactoring.
    labels: Mapping[Slot, str] = field(default_factory=dict)
    labels_tensors: bool = True


def labels_after_break(call: LabelledFrame, code: types.CodeType, values: dict[str, Any]) -> dict[Slot, str]:
    """Numbers have no identity to go by, so the rest of the outermost function finds them by name."""
    if code.co_filename != call.code.co_filename or f"resume_in_{call.code.co_name}_at" not in code.co_name:
        return {}
    return {
        slot: label
        for slot, label in call.labels.items()
        if slot[0] in values and values[slot[0]] is call.locals.get(slot[0])
    }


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


def guard_namespace(locals_: Mapping[str, Any], globals_: dict[str, Any]) -> dict[str, Any]:
    return {**_get_closure_vars(), "L": locals_, "G": globals_}


def guarded_sources(output_graph: Any) -> Iterator[tuple[str, Any]]:
    """What a frame's guards hold fixed: a "length", a static "tensor" or a "value", with its source."""
    is_static = not output_graph.shape_env.var_to_range
    for guard in output_graph.guards:
        name = guard.create_fn_name()
        if _LENGTH_GUARDS.fullmatch(name):
            yield "length", guard.originating_source
        elif name == "TENSOR_MATCH" and is_static:
            yield "tensor", guard.originating_source
        elif _VALUE_GUARDS.fullmatch(name):
            yield "value", guard.originating_source


def number_sources(module: torch.fx.GraphModule) -> list[Any]:
    """For each input of a Dynamo graph, its source if it is a Python value, else None."""
    arguments = (node.meta["grapharg"] for node in module.graph.find_nodes(op="placeholder"))
    return [each.source if each.pass_arg_as_tensor or not each.is_tensor else None for each in arguments]


def is_size(source: Any) -> bool:
    return any(isinstance(link, kinds.TensorPropertySource) for link in links_of(source))


def is_global(source: Any) -> bool:
    return isinstance(plain_source(source), kinds.GlobalSource)


def local_behind(source: Any) -> str | None:
    """The name of the local variable that a source starts from."""
    *_, root = links_of(source)
    return getattr(root, "local_name", None)


def source_text(source: Any) -> str:
    return str(source.name() if callable(source.name) else source.name)


def denoted(source: Any, namespace: dict[str, Any]) -> Any:
    """What a source stands for, found the way Dynamo's guards find it."""
    try:
        return eval(source_text(source), namespace)
    except Exception:
        return None


def links_of(source: Any) -> Iterator[Any]:
    while source is not None:
        yield source
        source = getattr(source, "base", None)


def plain_source(source: Any) -> Any:
    """Without the links that only convert a value or mark it."""
    return next(
        link
        for link in links_of(source)
        if not hasattr(link, "base")
        or any(hasattr(link, name) for name in ("member", "index", "idx_key", "prop"))
    )


def holders_on_the_way(source: Any, namespace: dict[str, Any]) -> Iterator[object]:
    return (denoted(link, namespace) for link in list(links_of(plain_source(source)))[1:])


def holder_and_key(source: Any, namespace: dict[str, Any]) -> tuple[object, object]:
    source = plain_source(source)
    if isinstance(source, kinds.GlobalSource):
        return namespace["G"], source.global_name
    key = getattr(source, "member", getattr(source, "index", None))
    if not isinstance(key, str | int):
        return None, None
    base = plain_source(source.base)
    if getattr(base, "member", None) in ("__dict__", "_buffers", "_parameters"):
        base = base.base
    holder = denoted(base, namespace)
    return vars(holder) if type(holder) is types.ModuleType else holder, key


@dataclass(frozen=True)
class _Variable:
    """A variable that has no label yet."""

    is_local: bool
    identity: object
    # By file, by where it is bound, and for closures from one factory by how each was reached.
    order: tuple[str, tuple[int, ...], tuple[Any, ...]] = field(compare=False)
    spelling: Spelling | None = field(default=None, compare=False)


@dataclass(frozen=True)
class _Whereabouts:
    anchor: str | _Variable
    steps: tuple[str, ...] = ()
    fields: tuple[tuple[int, Spelling], ...] = ()  # with the number of steps that lead to each

    def order(self) -> tuple[Any, ...]:
        if isinstance(self.anchor, str):
            return ("", (), ()), (self.anchor, *self.steps)
        return self.anchor.order, self.steps


class InputLabels:
    def __init__(self, scope: LabelledFrame, names: Names) -> None:
        self._scope, self._names = scope, names
        self._namespace = guard_namespace(scope.locals, scope.globals)

    def label(self, sources: Sequence[Any]) -> list[str]:
        places = [self._place(source) for source in sources]
        variables = dict.fromkeys(place.anchor for place in places if isinstance(place.anchor, _Variable))
        in_order = sorted((variable for variable in variables if variable.is_local), key=lambda v: v.order)
        locals_ = {variable: f"local{number}" for number, variable in enumerate(in_order)}
        return [self._text(place, locals_) for place in places]

    def _text(self, place: _Whereabouts, locals_: Mapping[_Variable, str]) -> str:
        anchor = place.anchor
        if isinstance(anchor, _Variable):
            anchor = locals_.get(anchor) or self._free(anchor, anchor, is_module=False)
        for length, spelling in place.fields:
            self._names.spellings.setdefault(".".join([anchor, *place.steps[:length]]), spelling)
        return ".".join([anchor, *place.steps])

    def _free(self, identity: object, variable: _Variable, *, is_module: bool) -> str:
        label = self._names.free(identity, variable.order, is_module=is_module)
        if variable.spelling:
            self._names.spellings.setdefault(label, variable.spelling)
        return label

    def value(self, source: Any) -> Any:
        return denoted(source, self._namespace)

    def _place(self, source: Any) -> _Whereabouts:
        value = self.value(source)
        if name := self._names.of(value):
            return _Whereabouts(name)
        place = self._derive(source, value)
        if not isinstance(value, torch.nn.Module):
            return place
        if isinstance(place.anchor, _Variable) and not place.steps:
            name = self._free(id(value), place.anchor, is_module=True)
        else:
            name = self._text(place, {})
        self._names.add_module(value, name)
        return _Whereabouts(self._names.of(getattr(value, "_orig_mod", value)) or name)

    def _derive(self, source: Any, value: object) -> _Whereabouts:
        scope, base = self._scope, getattr(source, "base", None)
        key = getattr(source, "member", getattr(source, "index", None))
        slot: Slot | None = (base.local_name, key) if isinstance(base, kinds.LocalSource) else None
        if isinstance(source, kinds.LocalSource):
            slot = (source.local_name,)
        if slot and slot in scope.labels and (scope.labels_tensors or not isinstance(value, torch.Tensor)):
            return _Whereabouts(scope.labels[slot])
        if isinstance(source, kinds.LocalSource):
            return _Whereabouts(self._local(source.local_name))
        if isinstance(source, kinds.GlobalSource):
            return _Whereabouts(self._global(scope.globals, source.global_name))
        if base is None:  # such as a number that Dynamo draws for `random.random()`
            return _Whereabouts(_Variable(True, source, _order("", ())))

        owner = self.value(base)
        if isinstance(key, kinds.ConstDictKeySource):
            key = list(owner)[key.index] if isinstance(owner, dict) else key.index
        if isinstance(owner, types.ModuleType):
            return _Whereabouts(self._global(vars(owner), key))
        if isinstance(owner, dict) and "__builtins__" in owner:
            return _Whereabouts(self._global(owner, key))
        if isinstance(value, types.CellType) and isinstance(key, int):
            function = self.value(base.base)
            if code := getattr(function, "__code__", None):
                position = binding_position(code, code.co_freevars[key])
                order = _order(code.co_filename, position, self._place(base.base))
                spelling = spelling_in_closure(
                    code, code.co_freevars[key], value.cell_contents, scope.globals
                )
                return _Whereabouts(_Variable(False, id(value), order, spelling))
        place = self._place(base)
        if isinstance(key, str) and key in (fields := field_names(owner)):
            place = replace(
                place, fields=(*place.fields, (len(place.steps) + 1, Spelling(key, tuple(fields))))
            )
        return replace(place, steps=(*place.steps, *_steps(source, owner, key, place)))

    def _local(self, name: str) -> _Variable:
        code = self._scope.code
        position = binding_position(code, name)
        if name in code.co_freevars:
            identity, order = (code.co_filename, position, name), _order(code.co_filename, position)
            spelling = spelling_in_closure(code, name, self._scope.locals.get(name), self._scope.globals)
            return _Variable(False, identity, order, spelling)
        index = code.co_varnames.index(name) if name in code.co_varnames else 0
        return _Variable(True, name, _order(code.co_filename, (*position, index)))

    def _global(self, namespace: dict[str, Any], name: object) -> _Variable:
        # A module's dictionary keeps the order in which its globals were first bound.
        position = list(namespace).index(name) if isinstance(name, str) and name in namespace else 0
        order = _order(str(namespace.get("__file__")), (-1, position))
        spelling = spelling_in_module(namespace, name, self._scope.globals)
        return _Variable(False, (id(namespace), name), order, spelling)


def _steps(source: Any, owner: object, key: object, place: _Whereabouts) -> tuple[str, ...]:
    if isinstance(source, kinds.DefaultsSource):
        defaults = list(getattr(owner, "__kwdefaults__", None) or ())
        return (f"keyword{defaults.index(source.idx_key)}" if source.is_kw else f"default{source.idx_key}",)
    if isinstance(source, kinds.TensorPropertySource):
        return (f"{source.prop.name.lower()}{'' if source.idx is None else source.idx}",)
    if isinstance(owner, types.CellType) or key is None or (isinstance(key, str) and key in _INVISIBLE_STEPS):
        return ()
    if isinstance(owner, dict) and not hasattr(source, "member"):
        position = next((n for n, known in enumerate(owner) if _is_same_key(known, key)), 0)
        # A hook's key comes from a counter that the whole process shares.
        is_hook = bool(place.steps) and place.steps[-1].endswith("_hooks")
        return (key_step(None if is_hook else key, position),)
    fields = field_names(owner)
    return (str(fields.index(key)) if key in fields else step(key),) if isinstance(key, str | int) else ()


def _is_same_key(one: object, other: object) -> bool:
    return one is other or (isinstance(one, int) and isinstance(other, int) and one == other)


def _order(file: str, position: tuple[int, ...], via: _Whereabouts | None = None) -> tuple[Any, Any, Any]:
    return File(file), position, via.order() if via else ()
