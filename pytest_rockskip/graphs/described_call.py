"""Where the values of a call end up: in its result, and in the attributes and variables it sets."""

from __future__ import annotations

import enum
import inspect
import itertools
import re
import types
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from pytest_rockskip.graphs.objects import is_tensor, slots_of, walk
from pytest_rockskip.graphs.restating import UNSEEN, name_fact
from pytest_rockskip.graphs.snapshot import Fact
from pytest_rockskip.graphs.torch_api.events import (
    CompiledCall,
    GraphBreak,
)
from pytest_rockskip.graphs.torch_api.reading.bindings import spelling_in_closure, spelling_in_module
from pytest_rockskip.graphs.torch_api.reading.fx_nodes import value_of
from pytest_rockskip.graphs.torch_api.reading.holdings import (
    UNKNOWN,
    Holdings,
    constants_of,
    container_type,
    holds_a_tensor,
    is_module,
    is_number,
    labelled_members,
    length_of,
    members,
    named_in_order,
    variables_in_order,
)
from pytest_rockskip.graphs.torch_api.reading.names import (
    MAX_DEPTH,
    MAX_OBJECTS,
    Names,
    Spelling,
    call_labels,
    field_names,
    key_step,
    labelled_arguments,
)
from pytest_rockskip.graphs.torch_api.reading.user_code import redoes_arithmetic

_SHALLOW = (bool, int, float, complex, str, bytes, type(None))
_LONGEST_CONSTANT = 200
_SMALLEST_ADDRESS = 2**32
_REMOVED = object()
_COMPUTES_NOTHING = re.compile(r"graph_break\(\)|`print`|\b[Ll]ogg(er|ing)\b")  # in a break's cause


class DescribedCall:
    """Made before the call has done anything, told of each frame, and asked for its facts just after."""

    def __init__(self, call: CompiledCall, names: Names) -> None:
        fn, arguments = call.function, labelled_arguments(call.function, call.args, call.kwargs)
        self._fn, self._arguments, self._names = fn, arguments, names
        self._before = Holdings(with_slots=True)
        self._before.add(fn, arguments.values())
        self._worked_out = Holdings()  # by Dynamo, from the model's constants or from the test's arguments
        self._redoes_arithmetic = False  # so that what was worked out has no identity to go by
        self._further = list(_keyword_facts(call))  # about names and attributes
        self._spellings: dict[str, Spelling] = {}  # of variables that hold a tensor, by label
        self._unseen_in_version_1: set[str] = set()  # labels; that goes for what lies within them too
        self._methods = [each for each in _methods_behind(fn, arguments) if each not in _functions_behind(fn)]
        for method in self._methods:
            self._before.add(method)
        self._variables_before = {label: value for label, value, _ in self._variables()}
        self._given = _python_arguments(arguments)
        self._kept: dict[int, str] = {}  # the labels of tensors that the call found in place
        self._shows_constants = True  # until a Python value could come from the data or a dynamic size

    def add_graph(self, graph: torch.fx.Graph) -> None:
        results = graph.output_node().all_input_nodes
        self._shows_constants &= all(is_tensor(value_of(result)) for result in results)

    def add_break(self, found: GraphBreak) -> None:
        is_resumed = not (found.fallback or found.raised)
        self._shows_constants &= is_resumed and bool(_COMPUTES_NOTHING.search(found.event.cause))

    def add_code(self, traced: Sequence[types.CodeType], rewritten: types.CodeType | None) -> None:
        self._before.add_constants(each for code in traced for each in constants_of(code))
        self._worked_out.add_constants(constants_of(rewritten) if rewritten else ())
        self._redoes_arithmetic |= bool(rewritten and redoes_arithmetic(rewritten))

    def facts(self, result: object) -> list[Fact]:
        places = list(self._places())
        for label, before, value in places:
            if before is value and is_tensor(value):
                self._kept.setdefault(id(value), label)
        assigned = (
            self._fact("assigns", label, value)
            for label, before, value in places
            if self._is_assignment(label, before, value)
        )
        return [*self._result_facts(result), *assigned, *self._further]

    def _fact(self, kind: str, label: str, value: object) -> Fact:
        steps = label.split(".")
        is_new = any(".".join(steps[: n + 1]) in self._unseen_in_version_1 for n in range(len(steps)))
        formerly = [UNSEEN] * is_new
        for variable in {label, self._kept.get(id(value), label)} & self._spellings.keys():
            self._further.append(name_fact(variable, *self._spellings[variable]))
        if _is_python_value(value):
            formerly += filter(None, [_kind_of(value), self._given.get(id(value))])
        elif container_type(value) and not holds_a_tensor(value, with_slots=False):
            formerly.append(container_type(value).__name__)
        return Fact(kind, label, self._described(value), tuple(formerly))

    def _members(self, label: str, holder: object) -> list[tuple[str, Any, Any]]:
        found = labelled_members(label, holder)
        if slots_of(holder):
            self._unseen_in_version_1.update(path for path, _, _ in found[len(members(holder)) :])
        return found

    def _spell_fields(self, label: str, record: object) -> None:
        fields = () if container_type(record) is dict else field_names(record)
        self._further += [name_fact(f"{label}.{n}", name, fields) for n, name in enumerate(fields)]

    def _result_facts(self, result: object) -> Iterator[Fact]:
        def inside(place: tuple[str, bool], value: object) -> list[tuple[tuple[str, bool], Any]]:
            if self._names.of(value) or is_module(value) or not self._shows_members(value):
                return []
            # An object's other attributes are its own business, and change with the library that defines it.
            is_plain = container_type(value) or field_names(value) or type(value) is types.SimpleNamespace
            in_object = place[1] or not is_plain
            self._spell_fields(place[0], value)
            found = self._members(place[0], value)
            if not (self._shows_constants or holds_a_tensor(value, with_slots=False)):
                self._unseen_in_version_1.update(label for label, _, _ in found)
            return [((label, in_object), member) for label, _, member in found]

        roots = [(("result", False), result)]
        found = walk(roots, inside, again=_is_leaf, max_depth=MAX_DEPTH, max_entered=MAX_OBJECTS)
        for (label, in_object), value in found:
            if is_tensor(value) or not in_object:
                yield self._fact("result", label, value)
            elif _is_python_value(value) and (text := self._python_value(value)) != _kind_of(value):
                yield Fact("attribute", label, text)

    def _places(self) -> Iterator[tuple[str, object, object]]:
        """Each place that holds or held a tensor, with its value before the call and now."""
        fn, seen = self._fn, dict[int, Any]()
        owner = fn.__self__ if type(fn) is types.MethodType else fn
        for label, root in {"self": owner, **self._arguments}.items():
            yield from self._places_in(label, root, seen)
        number = 0
        for root in _objects_behind(fn):
            name = self._names.of(root)
            found = list(self._places_in(name or f"object{number}", root, seen))
            number += not name and any(self._is_assignment(*place) for place in found)
            yield from found
        for label, value, spelling in self._variables():
            if is_tensor(value):
                self._spellings |= {label: spelling} if spelling else {}
                yield label, self._variables_before.get(label), value
        for position, value in enumerate(self._appended(seen)):
            self._unseen_in_version_1.add(f"list.{position}")
            yield f"list.{position}", None, value

    def _variables(self) -> Iterator[tuple[str, object, Spelling | None]]:
        """The globals and closure variables that could hold a tensor, and dictionaries' named entries."""
        numbers, seen = itertools.count(), set[tuple[int, object]]()
        for function in (*_functions_behind(self._fn), *self._methods):
            for name, value in named_in_order(function):
                is_own = name in function.__code__.co_freevars
                identity = id(function if is_own else function.__globals__), name
                if function in self._methods and identity in seen:
                    continue
                seen.add(identity)
                found: list[tuple[str, object, Spelling | None]] = []
                if value is None or is_tensor(value):
                    spelling = (
                        spelling_in_closure(function.__code__, name, value, function.__globals__)
                        if is_own
                        else spelling_in_module(function.__globals__, name, function.__globals__)
                    )
                    found = [(f"variable{next(numbers)}", value, spelling)]
                elif container_type(value) is dict:  # No number, which one more of them would shift.
                    entries = labelled_members("dictionary", value)
                    found = [(label, entry, None) for label, key, entry in entries if type(key) is str]
                if function in self._methods:
                    self._unseen_in_version_1.update(label for label, _, _ in found)
                yield from found

    def _appended(self, seen: dict[int, Any]) -> Iterator[object]:
        """The new tensors in lists that are variables. Tests may share such a log, so no index counts."""
        functions = (*_functions_behind(self._fn), *self._methods)
        variables = {id(value): value for each in functions for _, value in named_in_order(each)}
        for log in variables.values():
            if type(log) is list and id(log) not in seen and self._before.length(log) is not None:
                held = [self._before.held(log, index) for index in self._before.keys_of_tensors(log)]
                known = set(map(id, held))
                yield from (item for _, item in members(log) if is_tensor(item) and id(item) not in known)

    def _places_in(self, label: str, root: object, seen: dict[int, Any]) -> Iterator[tuple[str, Any, Any]]:
        def in_order(label: str, holder: object) -> list[tuple[str, Any, Any]]:
            return sorted(self._members(label, holder), key=lambda member: member[0])

        def inside(label: str, holder: object) -> list[tuple[str, Any]]:
            return [(path, value) for path, _, value in in_order(label, holder) if not is_tensor(value)]

        for path, holder in walk([(label, root)], inside, max_entered=MAX_OBJECTS, seen=seen):
            had_tensors = self._before.keys_of_tensors(holder)
            if field_names(holder) and any(is_tensor(value) for _, _, value in in_order(path, holder)):
                self._spell_fields(path, holder)
            for place, key, value in in_order(path, holder):
                if is_tensor(value):
                    yield place, self._before.held(holder, key), value
                elif value is None and key in had_tensors:
                    yield place, UNKNOWN, None
                elif self._is_set_to_a_constant(self._before.held(holder, key), value):
                    self._further.append(Fact("attribute", place, self._python_value(value)))
                had_tensors.discard(key)
            for key in had_tensors:
                if isinstance(key, str | int):
                    if slots_of(holder):
                        self._unseen_in_version_1.add(f"{path}.{key_step(key, 0)}")
                    yield f"{path}.{key_step(key, 0)}", UNKNOWN, _REMOVED

    def _is_assignment(self, label: str, before: object, value: object) -> bool:
        """Of tensors only: a counter's or a flag's value says more about earlier calls than about this."""
        if isinstance(value, torch.nn.Parameter):  # FSDP and lazy modules swap parameters.
            return (
                before is not value and not is_tensor(before) and self._names.of(value) not in (None, label)
            )
        return before is not value

    def _is_set_to_a_constant(self, before: object, value: object) -> bool:
        """An int that follows another may be a counter's, which is one object with any equal constant."""
        is_new = before is not value and before is not UNKNOWN and not type(before) is type(value) is int
        return is_new and type(value) in (int, float, str) and self._before.is_of_the_model(value)

    def _shows_members(self, value: object) -> bool:
        return self._shows_constants or holds_a_tensor(value)

    def _described(self, value: Any) -> str:
        """No class's name appears, so that a rename changes nothing."""
        if value is None or value is _REMOVED:
            return "None" if value is None else "nothing"
        if _is_python_value(value):
            return self._python_value(value)
        is_empty_tuple = type(value) is tuple and not value  # it is one object, wherever it comes from
        if not is_empty_tuple and (name := self._names.of(value)):
            return name
        if is_tensor(value):
            return self._kept.get(id(value), "a tensor from outside the graphs")
        if is_number(value):
            return "number"
        kind = container.__name__ if (container := container_type(value)) else "object"
        if kind != "dict" and (fields := field_names(value)):
            return f"record of {len(fields)}"
        if kind == "object" or not self._shows_members(value):
            return kind
        keys = ", ".join(label[1:] for label, _, _ in labelled_members("", value))
        return f"dict of {keys or 0}" if kind == "dict" else f"{kind} of {length_of(value)}"

    def _python_value(self, value: Any) -> str:
        kind = _kind_of(value)
        if not self._shows_constants:
            return kind
        # By identity, since a number that is drawn at run time is no constant. All ones are one object, so
        # an argument that is 1 cannot be told from a 1 in the code.
        is_constant = self._before.is_of_the_model(value)
        if id(value) in self._given and not is_constant:
            return self._given[id(value)] or kind
        if isinstance(value, enum.Enum):
            return f"enum member {value.value!r}" if type(value.value) in _SHALLOW else kind
        is_constant |= type(value) in (bool, torch.dtype) or self._worked_out.is_of_the_model(value)
        is_constant |= self._redoes_arithmetic
        is_address = (type(value) is int and value >= _SMALLEST_ADDRESS) or " at 0x" in repr(value)
        return (
            repr(value) if is_constant and not is_address and len(repr(value)) <= _LONGEST_CONSTANT else kind
        )


def _keyword_facts(call: CompiledCall) -> Iterator[Fact]:
    """Arguments are labelled by position, so two that are passed by name could trade places unseen."""
    labels = call_labels(call.function, call.args, call.kwargs)
    keywords = [key for key in call.kwargs if labels[key].startswith("arg")]
    return (name_fact(labels[key], key, keywords) for key in keywords)


def _python_arguments(arguments: Mapping[str, object]) -> dict[int, str]:
    """The label of each of the test's Python values, by identity. It is empty for one that is given twice."""

    def inside(label: str, value: object) -> list[tuple[str, Any]]:
        return [] if is_module(value) else [(path, each) for path, _, each in labelled_members(label, value)]

    found = walk(arguments.items(), inside, again=_is_python_value, max_entered=MAX_OBJECTS)
    given = [(id(value), label) for label, value in found if value is not None and _is_python_value(value)]
    times = Counter(identity for identity, _ in given)
    return {identity: label if times[identity] == 1 else "" for identity, label in given}


def _behind(fn: object) -> Iterator[object]:
    """The function, and what it reaches through globals, closures and wrappers."""

    def inside(_: None, value: object) -> list[tuple[None, Any]]:
        return [(None, variable) for variable in variables_in_order(value)]

    return (value for _, value in walk([(None, fn)], inside, max_depth=4))


def _objects_behind(fn: object) -> Iterator[object]:
    """A bare list or dictionary is left out: a log that tests share grows with each of them."""
    return (value for value in _behind(fn) if not container_type(value) and members(value, with_slots=True))


def _functions_behind(fn: object) -> list[types.FunctionType]:
    return [each for each in _behind(fn) if type(each) is types.FunctionType]


def _methods_behind(fn: object, arguments: Mapping[str, object]) -> list[types.FunctionType]:
    """The `forward` of each kind of module that the call reaches, except torch's own."""

    def children(_: None, module: object) -> list[tuple[None, Any]]:
        return [(None, each) for _, each in members(module) if is_module(each)]

    roots = [(None, root) for root in (*_behind(fn), *arguments.values()) if is_module(root)]
    kinds = dict.fromkeys(type(module) for _, module in walk(roots, children))
    methods = (inspect.getattr_static(kind, "forward") for kind in kinds)
    own = (inspect.unwrap(each) for each in methods if type(each) is types.FunctionType)
    return [
        each
        for each in dict.fromkeys(own)
        if type(each) is types.FunctionType and not str(each.__module__).startswith("torch.")
    ]


def _kind_of(value: object) -> str:
    return "enum" if isinstance(value, enum.Enum) else type(value).__name__


def _is_python_value(value: object) -> bool:
    return type(value) in _SHALLOW or issubclass(type(value), enum.Enum | torch.dtype)


def _is_leaf(value: object) -> bool:
    return is_tensor(value) or type(value) in _SHALLOW or not members(value, with_slots=True)
