"""How many of a model's modules run in compiled code.

The graphs do not tell: blocks of one class share a graph, however many of them are compiled.
"""

from __future__ import annotations

import contextlib
import inspect
import weakref
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, cast

import torch
from torch.nn import Module

from pytest_rockskip.graphs.objects import walk
from pytest_rockskip.graphs.snapshot import Fact, Modules
from pytest_rockskip.graphs.torch_api.events import GraphMade, Variables
from pytest_rockskip.graphs.torch_api.reading.holdings import is_module
from pytest_rockskip.graphs.torch_api.reading.sources import guard_namespace, source_text
from pytest_rockskip.graphs.torch_api.reading.user_code import frames_within_the_call, running_frames

_Path = tuple[str, ...]
_GUARD_HELPERS = guard_namespace({}, {})
_CALLING_A_MODULE = Module._call_impl.__code__


class _ModuleSet:
    """Counts modules by identity, without keeping them alive."""

    def __init__(self) -> None:
        self._alive: weakref.WeakValueDictionary[int, Module] = weakref.WeakValueDictionary()
        self.count = 0

    def __contains__(self, module: Module) -> bool:
        return self._alive.get(id(module)) is module

    def add(self, module: Module) -> bool:
        is_new = module not in self
        if is_new:
            self._alive[id(module)] = module
            self.count += 1
        return is_new


@dataclass
class Outermost:
    """A module that a graph runs, and that lies in no other. Each run of the graph may have another."""

    expression: CodeType  # finds it among the frame's variables
    paths: list[_Path] = field(default_factory=list)  # of the modules in it that have ops in the graph
    is_called: bool = False  # by the graph's code. Otherwise the frame is one of its methods.
    seen: _ModuleSet = field(default_factory=_ModuleSet)

    def meet(self, frame: Variables) -> Module | None:
        """This frame's module, unless the graph has run for it before. Every run of the graph asks."""
        try:
            module: Module = eval(self.expression, _GUARD_HELPERS, {"L": frame.locals, "G": frame.globals})
        except Exception:
            return None
        return module if is_module(module) and self.seen.add(module) else None


def outermost_modules(made: GraphMade) -> list[Outermost]:
    with_ops = {
        key.partition("@")[0]
        for part in made.module.modules()
        if isinstance(part, torch.fx.GraphModule)
        for node in part.graph.nodes
        for key in node.meta.get("nn_module_stack") or ()
    }
    source, owner = _first_argument(made.frame.variables)
    modules = {id(owner): (source, owner)} if is_module(owner) else {}
    for key, source, module in made.trace.modules:
        if key in with_ops:
            modules.setdefault(id(module), (source_text(source), module))
    found, called = [], {id(module) for _, _, module in made.trace.modules}
    while modules:
        source, module = next(iter(modules.values()))
        paths = [path for path, inner in _within(module) if modules.pop(id(inner), None)]
        with contextlib.suppress(SyntaxError):
            found.append(Outermost(compile(source, "<source>", "eval"), paths, id(module) in called))
    return found


def _first_argument(frame: Variables) -> tuple[str, Any]:
    """The module whose method this is, even behind a decorator. After a break, arguments are in no order."""
    code, variables = frame.code, frame.locals
    if "self" in variables or "resume_in_" in code.co_name or not code.co_varnames:
        return "L['self']", variables.get("self")
    name = code.co_varnames[0]
    if name == inspect.getargs(code).varargs and variables.get(name):
        return f"L[{name!r}][0]", variables[name][0]
    return f"L[{name!r}]", variables.get(name)


class ModuleCounter:
    def __init__(self, *, counts_callers: bool = False) -> None:
        self._compiled, self._total, self._models = _ModuleSet(), _ModuleSet(), _ModuleSet()
        self._entered = _ModuleSet()
        # With the callers of helpers too, which version 1 of the part "modules" does not count.
        self.with_callers = ModuleCounter() if counts_callers else None
        self.eager_by_class: Counter[type[Module]] = Counter()
        self.has_eager_caller = False  # whether a model may have been called outside compiled code

    def counts(self) -> Modules:
        return Modules(self._compiled.count, self._total.count, self._models.count)

    def facts(self) -> list[Fact]:
        """What the graphs do not show. A further layer within one of them leaves this count as it is."""
        count = self._entered.count
        return [Fact("compiled", "models or blocks", str(count))] if count else []

    def add_run(self, modules: Iterable[Outermost], frame: Variables) -> None:
        for position, outermost in enumerate(modules):
            if (module := outermost.meet(frame)) is not None:
                if not position or outermost.seen.count > 1:
                    self._entered.add(module)
                self._add(module, outermost.paths)
                if self.with_callers:
                    self.with_callers._add(module, outermost.paths, is_called=outermost.is_called)

    def add_callers(self) -> None:
        """The modules within this compiled call that led to the running graph, as through a helper."""
        for module in _being_called(frames_within_the_call()):
            if module not in self._compiled:
                self._add(module, [()])

    def _add(self, module: Module, paths: list[_Path], *, is_called: bool = False) -> None:
        for path in paths:
            inner: Any = module
            for name in path:
                inner = None if inner is None else inner._modules.get(name)
            if inner is not None and not _is_wrapper(inner) and self._compiled.add(inner):
                self.eager_by_class[type(inner)] -= 1
        if module not in self._total and self._models.add(model := _model_around(module)):
            self.has_eager_caller |= not ((is_called and model is module) or _is_called_compiled(model))
            for _, inner in _within(model):
                if not _is_wrapper(inner) and self._total.add(inner):
                    self.eager_by_class[type(inner)] += 1


def _model_around(module: Module) -> Module:
    """The outermost module that is being called and holds this one."""
    callers = reversed(_being_called(running_frames()))
    model = next((each for each in callers if any(inner is module for _, inner in _within(each))), module)
    return cast(Module, model._modules.get("_orig_mod", model))


def _is_called_compiled(model: Module) -> bool:
    within = _being_called(frames_within_the_call())
    wrapped = (each._modules.get("_orig_mod") for each in _being_called(running_frames()))
    return any(each is model for each in (*within, *wrapped))


def _being_called(frames: Iterable[FrameType]) -> list[Module]:
    return [frame.f_locals["self"] for frame in frames if frame.f_code is _CALLING_A_MODULE]


def _is_wrapper(module: Module) -> bool:
    return "_orig_mod" in module._modules


def _within(module: Module) -> Iterator[tuple[_Path, Module]]:
    def children(path: _Path, parent: Module) -> list[tuple[_Path, Module]]:
        return [((*path, name), child) for name, child in parent._modules.items() if child is not None]

    return walk([((), module)], children)
