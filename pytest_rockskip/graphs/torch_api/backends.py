"""What Dynamo and its backends know about a graph, and compiling one apart from Dynamo."""

from __future__ import annotations

import re
import sys
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.source import is_from_global_source
from torch._dynamo.utils import counters

from pytest_rockskip.graphs.torch_api.aside import copy_of
from pytest_rockskip.graphs.torch_api.events import Trace
from pytest_rockskip.graphs.torch_api.manifest import require

_CONFIGS = ("torch._dynamo.config", "torch._functorch.config", "torch._inductor.config")


@dataclass(frozen=True)
class Write:
    """An object that existed before the call, and that Dynamo's rewritten code changes."""

    target: Any
    names: tuple[str, ...] = ()  # of its attributes, or for a dictionary of globals, of its variables
    is_globals: bool = False


def writes_in(trace: Trace) -> list[Write]:
    """Cells that the function's own closure leads to are left out."""
    effects, writes = trace.output_graph.side_effects, []
    for target in effects.keepalive:
        variable = effects.id_to_variable.get(id(target))
        if variable is None or not variable.source or not effects.is_modified(variable):
            continue
        if type(variable.mutation_type).__name__.endswith("New"):
            continue
        names = tuple(effects.store_attr_mutations.get(variable, ()))
        if type(target) is object:  # It stands for a global.
            writes.append(Write(trace.output_graph.global_scope, names, is_globals=True))
        elif type(target) is not types.CellType or is_from_global_source(variable.source):
            writes.append(Write(target, names))
    return writes


def runs_without_subclasses(trace: Trace) -> bool:
    """Whether the graph already holds what its inputs' `__torch_function__` does."""
    return bool(getattr(trace.output_graph, "torch_function_subclass_inlined", False))


def without_subclasses(function: Callable[..., Any], *args: Any) -> Any:
    with torch._C.DisableTorchFunctionSubclass():
        return function(*args)


def inductors_work() -> int:
    """A number that grows when Inductor compiles a graph or finds it in its cache, under any backend."""
    return sum(counters.get("inductor", {}).values())


def config_as_source(backend: str, compiler: Any) -> list[str]:
    """Statements that give a new process torch's present settings, and a compiler's options."""
    lines = []
    for name in _CONFIGS:
        if config := sys.modules.get(name):
            defaults = {f"{name}.{key} = {entry.default!r}" for key, entry in config._config.items()}
            changed = [line for line in config.codegen_config().splitlines() if line not in defaults]
            lines += [f"import {name}", *changed] if changed else []
    if backend == "inductor" and (options := getattr(compiler, "config", None)):
        lines += [
            f"import {_CONFIGS[-1]}",
            *(f"{_CONFIGS[-1]}.{key} = {value!r}" for key, value in options.items()),
        ]
    return [line for line in dict.fromkeys(lines) if "<" not in line]  # An object's `repr` is no source.


def compiled_by_inductor(module: torch.fx.GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
    """For these sizes alone. It leaves nothing in the caches that a later test could be served."""
    require("side compiles")
    from torch._functorch import config as functorch_config
    from torch._inductor import config
    from torch._inductor.compile_fx import compile_fx
    from torch._subclasses.fake_tensor import FakeTensorMode
    from torch.fx.experimental.symbolic_shapes import ShapeEnv

    copied = copy_of(module)
    for node in copied.graph.find_nodes(op="placeholder"):
        vars(node).pop("_dynamo_source", None)
    vars(copied).pop("_param_name_to_source", None)
    with (
        torch._guards.tracing(torch._guards.TracingContext(FakeTensorMode(shape_env=ShapeEnv()))),
        config.patch(fx_graph_cache=False),
        functorch_config.patch(enable_autograd_cache=False),
    ):
        compiled: Callable[..., Any] = compile_fx(copied, list(inputs), ignore_shape_env=True)
    return compiled


def bisect_compiler(passes: Callable[[], bool]) -> tuple[str, str, str] | None:
    """The first backend that fails, and there the step and its pass or op, as far as torch can tell."""
    require("bisection")
    from torch._inductor.compiler_bisector import CompilerBisector

    found = CompilerBisector.do_bisect(passes)
    if not found:
        return None
    culprit = re.sub(r"<OpOverload\(op='(.*?)', overload='(.*?)'\)>", r"\1.\2", found.debug_info or "")
    return found.backend, found.subsystem or "", culprit
