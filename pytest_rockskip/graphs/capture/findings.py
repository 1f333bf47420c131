"""What a capture has found so far, frame by frame, and the `Program` that it makes in the end."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import threading
import traceback
import types
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from packaging.version import Version
from torch._dynamo import utils

from pytest_rockskip.graphs.capture.call_facts import CallFacts, FrameOfCall, HeldNumber
from pytest_rockskip.graphs.capture.events import (
    Break,
    History,
)
from pytest_rockskip.graphs.capture.graph_reader import GraphReader
from pytest_rockskip.graphs.capture.holdings import files_by_reach
from pytest_rockskip.graphs.capture.module_counts import ModuleCounter, Outermost
from pytest_rockskip.graphs.capture.names import Names, call_labels
from pytest_rockskip.graphs.capture.patching import InternalsMovedError, hide_from_dynamo
from pytest_rockskip.graphs.capture.sources import (
    InputLabels,
    Scope,
    guard_namespace,
    labels_after_break,
    signature_of,
)
from pytest_rockskip.graphs.program import (
    Compiled,
    CompileEvent,
    Function,
    GeneratedCode,
    Program,
    main_device,
    map_stages,
    relabel,
)
from pytest_rockskip.graphs.snapshot import Fact, Origin
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.detect import operating_system
from pytest_rockskip.platform.device import describe_device

# Read once, before a test can fake them.
_SYSTEM = operating_system() or "linux"
_TORCH = ".".join(map(str, Version(torch.__version__).release))


@dataclass
class Attempt:
    """Dynamo may start a frame over, even after its backend has run. Only the last attempt counts."""

    code: types.CodeType | None = None
    rewritten: types.CodeType | None = None
    output_graph: Any = None
    stack_at_break: list[Any] | None = None
    has_graph: bool = False
    reader: GraphReader | None = None
    stages: list[tuple[str, Function]] = field(default_factory=list)
    modules: list[tuple[str, torch.fx.GraphModule]] = field(default_factory=list)  # by stage
    generated: list[GeneratedCode] = field(default_factory=list)
    facts: list[Fact] = field(default_factory=list)
    outermost: list[Outermost] = field(default_factory=list)
    numbers: list[HeldNumber] = field(default_factory=list)
    limits: tuple[str, ...] = ()
    ending: Break | None = None
    leaves_rest_eager: bool = False


class Findings:
    def __init__(self, *, light: bool) -> None:
        self.problems: list[RockskipError] = []
        self.history = History()
        self.outermost_scope: Scope | None = None  # of the latest call
        self._light = light
        self._compiles: list[Compiled] = []
        self._more_facts: list[Fact] = []
        self._seen_code: set[types.CodeType] = set()
        self._names = Names()
        self._modules = ModuleCounter()
        self._devices: Counter[str] = Counter()
        self._call_is_named = False
        self._is_open = True
        self.call_facts = CallFacts(self._names, self.guarded)

    @property
    def next_graph(self) -> int:
        """The number that the graph of the running attempt will have."""
        return len(self._compiles) + 1

    def close(self) -> None:
        """Compiled code may outlive the capture, and its later runs do not count."""
        self._is_open = False

    def call(
        self,
        fn: Callable[..., Any],
        compiled: Callable[..., Any],
        args: Sequence[object],
        kwargs: Mapping[str, object],
    ) -> Any:
        """Inputs are named after this call's signature, whichever frames Dynamo meets first."""
        __tracebackhide__ = True
        if self._light:
            return compiled(*args, **kwargs)
        values: dict[int | str, object] = dict([*enumerate(args), *kwargs.items()])
        arguments = {label: values[key] for key, label in call_labels(fn, args, kwargs).items()}
        self._names.start_call(fn, arguments)
        self._call_is_named = True
        with self.call_facts.checking(fn, arguments) as results:
            results.append(compiled(*args, **kwargs))
        return results[0]

    def program(self) -> Program:
        __tracebackhide__ = True
        if self.problems:
            raise self.problems[0]
        accelerators = [name for name, _ in self._devices.most_common() if name not in ("cpu", "meta")]
        origin = origin_of(accelerators[0] if accelerators else main_device(self._compiles))
        program = Program(
            tuple(self._compiles),
            (*self.history.events, *self.call_facts.events()),
            (*self._more_facts, *self.call_facts.facts(), *self._modules.facts()),
            self._modules.counts(),
            origin,
        )
        by_name = self._names.final_names(os.path.basename)
        if len(files := self._names.files()) > 1:
            ranks = list(dict.fromkeys([*files_by_reach(self.call_facts.callees), *files]))
            by_reach = self._names.final_names(lambda file: f"{ranks.index(file):09}")
            if by_reach != by_name:
                program = replace(program, renumbered=_with_final_names(program, by_reach))
        return _with_final_names(program, by_name)

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        """Dynamo would wrap or swallow an error of ours, so it waits for the end of the capture."""
        try:
            yield
        except RockskipError as error:
            self.problems.append(error)
        except Exception as error:
            problem = InternalsMovedError(f"reading a graph raised {type(error).__name__}: {error}")
            problem.__cause__ = error
            self.problems.append(problem)

    def scope_of(
        self, code: types.CodeType, globals_: dict[str, Any], locals_: dict[str, Any], *, is_nested: bool
    ) -> Scope:
        running = (frame.f_code for frame, _ in traceback.walk_stack(sys._getframe()))
        is_inner = any(outer in utils.orig_code_map or outer in self._seen_code for outer in running)
        self._seen_code.add(code)
        if is_inner or is_nested:
            labels = labels_after_break(self.outermost_scope, code, locals_) if self.outermost_scope else {}
            return Scope(code, globals_, locals_, labels, labels_tensors=False)
        owner, labels = signature_of(code, locals_)
        if not self._call_is_named:
            values = {
                label: locals_[name][key[0]] if key else locals_.get(name)
                for (name, *key), label in labels.items()
            }
            self._names.start_call(owner, values)
        self.outermost_scope = Scope(
            code, globals_, dict(locals_), labels, labels_tensors=not self._call_is_named
        )
        return self.outermost_scope

    def add_frame(self, scope: Scope, attempt: Attempt, recompile: CompileEvent | None) -> None:
        history = self.history
        if recompile:
            history.events.append(recompile)
        if attempt.has_graph:
            self._compiles.append(
                Compiled(tuple(attempt.stages), tuple(attempt.generated), limits=attempt.limits)
            )
            history.events.append(CompileEvent("graph"))
            self._more_facts += attempt.facts
            self.call_facts.numbers.keep(attempt.numbers, len(self._compiles))
            self._modules.add_run(attempt.outermost, scope.locals, scope.globals)
        if attempt.ending:
            history.add_break(attempt.ending, threading.get_ident())
            if checked := self.call_facts.checked:
                is_resumed = bool(attempt.output_graph) and not attempt.leaves_rest_eager
                checked.add_break(attempt.ending, is_resumed=is_resumed)
            if attempt.leaves_rest_eager:
                history.add_fallback(attempt.ending, scope.code)

    def read_dynamo_graph(
        self, module: torch.fx.GraphModule, attempt: Attempt, scope: Scope, in_call: FrameOfCall | None
    ) -> None:
        attempt.has_graph = True
        attempt.modules.append(("dynamo", module))
        if self._light:
            values = (node.meta.get("example_value") for node in module.graph.nodes)
            self._devices.update(str(value.device) for value in values if isinstance(value, torch.Tensor))
            return
        attempt.reader = GraphReader(self._names, InputLabels(scope, self._names), scope.locals.get("self"))
        graph = attempt.reader.dynamo(module, attempt.output_graph, attempt.stack_at_break)
        attempt.stages.append(("dynamo", graph))
        if checked := self.call_facts.checked:
            checked.add_graph(module.graph)
        if in_call:
            inputs = attempt.reader.signature.inputs
            attempt.numbers = list(self.call_facts.numbers.of_graph(module.graph, inputs, in_call))

    def watching_runs(self, compiled: Callable[..., Any], attempt: Attempt) -> Callable[..., Any]:
        graph, outermost = self.next_graph, attempt.outermost
        numbers = attempt.numbers
        outside_modules = [
            each
            for each in numbers
            if each.module is None and not each.label.startswith(("local", "default"))
        ]
        signature = attempt.reader.signature if attempt.reader else None

        def before() -> None:
            if (outermost or outside_modules) and self._is_open:
                caller = sys._getframe(2)
                variables, globals_ = caller.f_locals, caller.f_globals
                for module in outermost:
                    if module.unseen(variables, globals_) is not None:
                        with self.guarded():
                            self._modules.add_run(outermost, variables, globals_)
                            namespace = guard_namespace(variables, globals_)
                            self.call_facts.numbers.keep_for_other_modules(numbers, namespace)
                if outside_modules:
                    with self.guarded():
                        namespace = guard_namespace(variables, globals_)
                        self.call_facts.numbers.keep_for_other_callees(outside_modules, namespace)
                if isinstance(variables, dict):
                    variables.clear()  # Before Python 3.13 it is a copy, which would keep tensors alive.

        def after(outputs: object) -> None:
            if signature and self._is_open and isinstance(outputs, tuple | list):
                results = {signature.result_label(n): value for n, value in enumerate(outputs)}
                self._names.add_results(graph, results)

        def run(*inputs: Any) -> Any:
            __tracebackhide__ = True
            before()
            outputs = compiled(*inputs)
            after(outputs)
            return outputs

        hide_from_dynamo(before.__code__)
        hide_from_dynamo(after.__code__)
        hide_from_dynamo(run.__code__, with_callees=False)
        return functools.wraps(compiled)(run)


def _with_final_names(program: Program, roots: Mapping[str, str]) -> Program:
    def final(text: str) -> str:
        return re.sub(r"\A\?\d+", lambda match: roots.get(match[0], match[0]), text)

    if not roots:
        return program
    facts = tuple(Fact(fact.kind, final(fact.subject), final(fact.value)) for fact in program.facts)
    return map_stages(replace(program, facts=facts), functools.partial(relabel, roots=roots))


def origin_of(device: str) -> Origin:
    """The real platform. A graph on a GPU has started its context already, so no probe is needed."""
    kind, _, index = device.partition(":")
    try:
        found = describe_device(torch, kind, int(index or 0))
    except (AssertionError, RuntimeError):  # fake tensors, of a device that is not there
        found = {"backend": kind}
    return Origin(_SYSTEM, _TORCH, found["backend"], found.get("gpu"))
