"""Where the values of a call end up: in its result, and in the attributes and variables it sets."""

from __future__ import annotations

import enum
import re
import types
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch

from pytest_rockskip.graphs.objects import walk
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import Fact
from pytest_rockskip.graphs.torch_api.events import (
    CallEnded,
    CompiledCall,
    DynamoFrame,
    FrameCompiled,
    GraphBreak,
    GraphMade,
    Observer,
)
from pytest_rockskip.graphs.torch_api.reading.fx_nodes import value_of
from pytest_rockskip.graphs.torch_api.reading.holdings import (
    UNKNOWN,
    Holdings,
    constants_of,
    container_type,
    is_module,
    is_number,
    is_tensor,
    labelled_members,
    length_of,
    members,
    variables_in_order,
)
from pytest_rockskip.graphs.torch_api.reading.names import (
    MAX_DEPTH,
    MAX_OBJECTS,
    Names,
    field_names,
    key_step,
    labelled_arguments,
)
from pytest_rockskip.graphs.wanted import Wanted

_SHALLOW = (bool, int, float, complex, str, bytes, type(None))
_LONGEST_CONSTANT = 200
_SMALLEST_ADDRESS = 2**32
_REMOVED = object()
_COMPUTES_NOTHING = re.compile(r"graph_break\(\)|`print`|\b[Ll]ogg(er|ing)\b")  # in a break's cause


class ResultObserver(Observer):
    """Describes the one call of a `check`, or else each call that compiles its outermost frame.

    So more steps of a loop change nothing. Calls in other threads are left out, as their order is chance.
    """

    def __init__(self, wanted: Wanted) -> None:
        self._naming, self._thread = wanted.naming, wanted.thread
        self._running: dict[CompiledCall | None, _DescribedCall] = {}
        self._described: list[list[Fact]] = []

    def call_began(self, call: CompiledCall) -> None:
        if self._naming.one_call and not (self._running or self._described):
            self._running[call] = _DescribedCall(call, self._naming.names)

    def frame_began(self, frame: DynamoFrame) -> None:
        call = None if self._naming.one_call or not frame.is_outermost else frame.call
        if call and not call.by_torch and call.thread == self._thread and call not in self._running:
            self._running[call] = _DescribedCall(call, self._naming.names)

    def graph_made(self, made: GraphMade) -> None:
        if made.stage == "dynamo" and (call := self._running.get(made.frame.call)):
            call.add_graph(made.module.graph)

    def frame_compiled(self, done: FrameCompiled) -> None:
        if call := self._running.get(done.frame.call):
            call.add_code(done.traced, done.rewritten if done.frame.is_outermost else None)

    def broke(self, found: GraphBreak) -> None:
        if call := self._running.get(found.call):
            call.add_break(found)

    def call_ended(self, end: CallEnded) -> None:
        # In a block, a call that runs no graph may be one that Dynamo passes over, as often as it comes.
        if (
            (call := self._running.pop(end.call, None))
            and not end.error
            and (end.graphs or self._naming.one_call)
        ):
            self._described.append(call.facts(end.result))

    def finish(self, program: Program) -> Program:
        facts = (
            fact if number == 1 else replace(fact, subject=f"{fact.subject} in call {number}")
            for number, of_call in enumerate(self._described, 1)
            for fact in of_call
        )
        return replace(program, facts=(*program.facts, *facts))


class _DescribedCall:
    """Made before the call has done anything, told of each frame, and asked for its facts just after."""

    def __init__(self, call: CompiledCall, names: Names) -> None:
        fn, arguments = call.function, labelled_arguments(call.function, call.args, call.kwargs)
        self._fn, self._arguments, self._names = fn, arguments, names
        self._before = Holdings()
        self._before.add(fn, arguments.values())
        self._variables_before = dict(_variables(fn))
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
        """`rewritten` holds what Dynamo has worked out, which may come from the test's own arguments."""
        for code in (*traced, *([rewritten] if rewritten and not self._given else [])):
            self._before.add_constants(constants_of(code))

    def facts(self, result: object) -> list[Fact]:
        places = list(self._places())
        for label, before, value in places:
            if before is value and is_tensor(value):
                self._kept.setdefault(id(value), label)
        assigned = (
            Fact("assigns", label, self._described(value))
            for label, before, value in places
            if self._is_assignment(label, before, value)
        )
        return [*self._result_facts(result), *assigned]

    def _result_facts(self, result: object) -> Iterator[Fact]:
        def inside(place: tuple[str, bool], value: object) -> list[tuple[tuple[str, bool], Any]]:
            if self._names.of(value) or is_module(value) or not self._shows_members(value):
                return []
            # An object's other attributes are its own business, and change with the library that defines it.
            is_plain = container_type(value) or field_names(value) or type(value) is types.SimpleNamespace
            in_object = place[1] or not is_plain
            return [((label, in_object), member) for label, _, member in labelled_members(place[0], value)]

        roots = [(("result", False), result)]
        found = walk(roots, inside, again=_is_leaf, max_depth=MAX_DEPTH, max_entered=MAX_OBJECTS)
        for (label, in_object), value in found:
            if is_tensor(value) or not in_object:
                yield Fact("result", label, self._described(value))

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
        for label, value in _variables(fn):
            if is_tensor(value):
                yield label, self._variables_before.get(label), value

    def _places_in(self, label: str, root: object, seen: dict[int, Any]) -> Iterator[tuple[str, Any, Any]]:
        def in_order(label: str, holder: object) -> list[tuple[str, Any, Any]]:
            return sorted(labelled_members(label, holder), key=lambda member: member[0])

        def inside(label: str, holder: object) -> list[tuple[str, Any]]:
            return [(path, value) for path, _, value in in_order(label, holder) if not is_tensor(value)]

        for path, holder in walk([(label, root)], inside, max_entered=MAX_OBJECTS, seen=seen):
            had_tensors = self._before.keys_of_tensors(holder)
            for place, key, value in in_order(path, holder):
                if is_tensor(value):
                    yield place, self._before.held(holder, key), value
                elif value is None and key in had_tensors:
                    yield place, UNKNOWN, None
                had_tensors.discard(key)
            for key in had_tensors:
                if isinstance(key, str | int):
                    yield f"{path}.{key_step(key, 0)}", UNKNOWN, _REMOVED

    def _is_assignment(self, label: str, before: object, value: object) -> bool:
        """Of tensors only: a counter's or a flag's value says more about earlier calls than about this."""
        if isinstance(value, torch.nn.Parameter):  # FSDP and lazy modules swap parameters.
            return (
                before is not value and not is_tensor(before) and self._names.of(value) not in (None, label)
            )
        return before is not value

    def _shows_members(self, value: object) -> bool:
        return self._shows_constants or _holds_a_tensor(value)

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
        is_enum = isinstance(value, enum.Enum)
        kind = "enum" if is_enum else type(value).__name__
        if not self._shows_constants:
            return kind
        if id(value) in self._given:
            return self._given[id(value)] or kind
        if is_enum:
            return f"enum member {value.value!r}" if type(value.value) in _SHALLOW else kind
        # By identity, since a number that is drawn at run time is no constant.
        is_constant = type(value) in (bool, torch.dtype) or self._before.is_of_the_model(value)
        is_address = (type(value) is int and value >= _SMALLEST_ADDRESS) or " at 0x" in repr(value)
        return (
            repr(value) if is_constant and not is_address and len(repr(value)) <= _LONGEST_CONSTANT else kind
        )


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
    return (value for value in _behind(fn) if not container_type(value) and members(value))


def _variables(fn: object) -> Iterator[tuple[str, object]]:
    """The globals and closure variables that could hold a tensor, and the named entries of dictionaries."""
    functions = (each for each in _behind(fn) if type(each) is types.FunctionType)
    values = [value for function in functions for value in variables_in_order(function, with_defaults=False)]
    for number, value in enumerate(value for value in values if value is None or is_tensor(value)):
        yield f"variable{number}", value
    # These have no number, which one more dictionary of settings would shift.
    for entries in (value for value in values if container_type(value) is dict):
        for label, key, value in labelled_members("dictionary", entries):
            if type(key) is str:
                yield label, value


def _is_python_value(value: object) -> bool:
    return type(value) in _SHALLOW or issubclass(type(value), enum.Enum | torch.dtype)


def _is_leaf(value: object) -> bool:
    return is_tensor(value) or type(value) in _SHALLOW or not members(value)


def _holds_a_tensor(root: object) -> bool:
    found = walk([(None, root)], lambda _, value: members(value), max_depth=MAX_DEPTH)
    return any(is_tensor(value) for _, value in found)
