"""The numbers of the model that Dynamo made inputs, and the limits that its code puts on dynamic sizes.

A graph's text lacks both.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import types
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakSet

from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import Fact
from pytest_rockskip.graphs.torch_api.events import (
    CompiledCall,
    DynamoFrame,
    DynamoGraph,
    FrameCompiled,
    GraphMade,
    GraphRun,
    Observer,
)
from pytest_rockskip.graphs.torch_api.reading.holdings import (
    ABSENT,
    UNKNOWN,
    Holdings,
    constants_of,
    is_module,
    is_number,
    members,
)
from pytest_rockskip.graphs.torch_api.reading.modules import Outermost, outermost_modules
from pytest_rockskip.graphs.torch_api.reading.names import step
from pytest_rockskip.graphs.torch_api.reading.size_limits import limits_of
from pytest_rockskip.graphs.torch_api.reading.sources import (
    LabelledFrame,
    denoted,
    guard_namespace,
    holder_and_key,
    holders_on_the_way,
    is_size,
    local_behind,
    number_sources,
    plain_source,
)
from pytest_rockskip.graphs.wanted import Wanted


@dataclass(frozen=True)
class _HeldNumber:
    label: str
    source: Any
    value: object
    module: object  # the innermost that holds it, if any


@dataclass(frozen=True)
class _GraphNumbers:
    numbers: list[_HeldNumber]
    limits: tuple[str, ...]
    outermost: list[Outermost]


class NumberObserver(Observer):
    needs = frozenset({"sizes"})

    def __init__(self, wanted: Wanted) -> None:
        self._naming = wanted.naming
        self._at_first = Holdings()
        self._calls: WeakSet[CompiledCall] = WeakSet()
        self._graphs: dict[DynamoGraph, _GraphNumbers] = {}
        self._values: dict[str, dict[object, str]] = {}  # for each module that shares a graph, in turn
        # Both are held, so that their ids stay their own.
        self._callees: dict[int, object] = {}
        self._modules: dict[int, object] = {}

    def frame_began(self, frame: DynamoFrame) -> None:
        code, call = frame.variables.code, frame.call
        if call and call not in self._calls:
            self._calls.add(call)
            self._at_first.add(call.entry, (*call.args, *call.kwargs.values()))
        owner = frame.variables.locals.get("self")
        if is_module(owner):
            self._at_first.add(owner)
        # Dynamo does not say which function a frame belongs to, and so which defaults it has.
        for function in (frame.variables.globals.get(code.co_name), getattr(type(owner), code.co_name, None)):
            if type(function) is types.FunctionType:
                self._at_first.add(inspect.unwrap(function))
        self._at_first.add_constants(constants_of(code))

    def graph_made(self, made: GraphMade) -> None:
        if made.stage == "dynamo":
            numbers = list(self._numbers_of(made))
            limits = limits_of(made.trace, functools.partial(self._held_number, made=made))
            self._graphs[made.graph] = _GraphNumbers(
                numbers, limits, outermost_modules(made) if numbers else []
            )

    def frame_compiled(self, done: FrameCompiled) -> None:
        variables = done.frame.variables
        self._at_first.add_constants(each for code in done.traced for each in constants_of(code))
        # What Dynamo has worked out from the model's numbers, and passes on after a break.
        if done.rewritten and (done.frame.is_outermost or not any(map(is_number, variables.locals.values()))):
            self._at_first.add_constants(constants_of(done.rewritten))
        if done.graph:
            found, of_graph = self._graphs[done.graph], f" of graph {self._naming.numbers[done.graph]}"
            for module in found.outermost:
                module.meet(variables)
            for number in found.numbers:
                self._add(
                    number.label + of_graph * number.label.startswith("local"), number.value, number.module
                )

    def graph_began(self, run: GraphRun) -> None:
        if (found := self._graphs.get(run.graph)) and found.numbers:
            namespace = guard_namespace(run.variables.locals, run.variables.globals)
            if [module for module in found.outermost if module.meet(run.variables) is not None]:
                self._add_for_another_module(found.numbers, namespace)
            loose = [
                n for n in found.numbers if n.module is None and not n.label.startswith(("local", "default"))
            ]
            if loose and run.call:
                self._add_for_another_callee(loose, run.call, namespace)

    def finish(self, program: Program) -> Program:
        compiles = tuple(
            replace(compiled, limits=self._graphs[graph].limits)
            for compiled, graph in zip(program.compiles, self._naming.numbers, strict=True)
        )
        facts = (
            Fact("number", subject, _listed(values.values())) for subject, values in self._values.items()
        )
        return replace(program, compiles=compiles, facts=(*program.facts, *facts))

    def _numbers_of(self, made: GraphMade) -> Iterator[_HeldNumber]:
        namespace = guard_namespace(made.frame.variables.locals, made.frame.variables.globals)
        inputs = self._naming.readers[made.graph].signature.inputs
        for source, item in zip(number_sources(made.module), inputs, strict=True):
            if source and item.kind == "input" and (value := self._held_number(source, made)) is not None:
                is_default = item.label.startswith("arg") and "." not in item.label
                module = next(filter(is_module, holders_on_the_way(source, namespace)), None)
                yield _HeldNumber(
                    f"default of {item.label}" if is_default else item.label, source, value, module
                )

    def _add_for_another_module(self, numbers: Iterable[_HeldNumber], namespace: dict[str, Any]) -> None:
        """Modules of one class share a graph, which reads each one's own numbers."""
        for number in numbers:
            holder, key = holder_and_key(number.source, namespace)
            value = denoted(plain_source(number.source), namespace)
            modules = [each for each in holders_on_the_way(number.source, namespace) if is_module(each)]
            if modules and is_number(value):
                self._at_first.add(modules[-1])
                if self._is_unchanged(holder, key, value) is not False:
                    owner = self._naming.names.of(holder) if is_module(holder) else None
                    self._add(f"{owner}.{step(key)}" if owner else number.label, value, modules[0])

    def _add_for_another_callee(
        self, numbers: Iterable[_HeldNumber], call: CompiledCall, namespace: dict[str, Any]
    ) -> None:
        """The closures of one factory share a graph too, as do plain objects of one class."""
        callee = call.entry if _owner_of(call) is None else _owner_of(call)
        if id(callee) not in self._callees:
            self._callees[id(callee)] = callee
            held = Holdings()
            held.add(call.entry)
            for number in numbers:
                value = denoted(plain_source(number.source), namespace)
                if is_number(value) and held.is_of_the_model(value):
                    self._add(number.label, value, None)

    def _held_number(self, source: Any, made: GraphMade) -> object:
        """None for a size, for one of the test's own arguments, and for what may be computed from data."""
        frame, call = self._naming.frames[made.frame], made.frame.call
        namespace = guard_namespace(frame.locals, frame.globals)
        value = denoted(plain_source(source), namespace)
        if not is_number(value) or is_size(source):
            return None
        local, owner = local_behind(source), call and _owner_of(call)
        if local and not any(
            is_module(each) or type(each) is types.FunctionType or (each is not None and each is owner)
            for each in holders_on_the_way(source, namespace)
        ):
            outermost = self._naming.outermost or frame
            is_shared = local in outermost.locals and outermost.locals[local] is frame.locals[local]
            if is_shared and any(slot[0] == local for slot in outermost.labels):
                return value if call and not _is_passed(local, call, outermost) else None
            if not (is_shared and (local in outermost.code.co_freevars or local == "self")):
                return value if self._comes_from_the_model(value, call) else None
        unchanged = self._is_unchanged(*holder_and_key(source, namespace), value)
        # A number that first becomes an input in a recompile has changed since the first compile.
        return value if unchanged or (unchanged is None and not made.is_recompile) else None

    def _comes_from_the_model(self, value: Any, call: CompiledCall | None) -> bool:
        """After a break a number is only a local variable, and so goes by identity. Small ints have none."""
        if type(value) is int and -5 <= value <= 256:
            return False
        arguments = (*call.args, *call.kwargs.values()) if call else ()
        return self._at_first.is_of_the_model(value) and not any(value is each for each in arguments)

    def _is_unchanged(self, holder: object, key: object, value: object) -> bool | None:
        """Whether the holder had this very value when it was first met. None if that is unknown."""
        before = self._at_first.held(holder, key)
        if before is UNKNOWN or (before is ABSENT and key not in dict(members(holder))):
            return None
        return before is value

    def _add(self, subject: str, value: Any, module: object) -> None:
        text = repr(value if type(value) in (int, float) else value.item())
        self._modules[id(module)] = module
        self._values.setdefault(subject, {})[id(module), text] = text


def _owner_of(call: CompiledCall) -> object:
    return getattr(call.entry, "__self__", None)


def _is_passed(name: str, call: CompiledCall, frame: LabelledFrame) -> bool:
    """Whether the caller gave this parameter, and did not leave it to its default."""
    if (name,) not in frame.labels or name in call.kwargs:
        return True
    positional = frame.code.co_varnames[: frame.code.co_argcount]
    is_method = bool(positional) and (
        positional[0] == "self" or frame.locals[positional[0]] is _owner_of(call)
    )
    return name in positional[: len(call.args) + is_method]


def _listed(texts: Iterable[str]) -> str:
    runs = [(text, len(list(run))) for text, run in itertools.groupby(texts)]
    return ", ".join(f"{text} ({times} times)" if times > 1 and runs[1:] else text for text, times in runs)
