"""Collects what Inductor generates: the wrapper's source, and the ops fused into each kernel."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import Any

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.capture.patching import find, forced, intercepted
from pytest_rockskip.graphs.capture.recorder import Original, Recorder
from pytest_rockskip.graphs.program import GeneratedCode

_NO_COMPILER = re.compile(r"Compiler: \S+ is not found")
_SETTINGS: dict[str, object] = {
    # Inductor schedules differently for one thread and for several. This code runs on any number.
    "cpp.threads": 8,
    "cpp.dynamic_threads": True,
    # Kernels are named through the function that tells us their ops only under this setting.
    "cpp.descriptive_names": "original_aten",
    "triton.descriptive_names": "original_aten",
    "cpp_wrapper": False,
}


@contextlib.contextmanager
def explaining_a_missing_compiler() -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except Exception as error:
        inner = getattr(error, "inner_exception", None)
        # On Windows torch raises a plain RuntimeError.
        if type(inner).__name__ != "InvalidCxxCompiler" and not _NO_COMPILER.match(str(inner)):
            raise
        raise RockskipError(
            "the inductor backend needs a C++ compiler, and torch found none that works. Install g++, "
            f"clang++ or MSVC, or point the CXX variable at one. Torch says: {inner}"
        ) from None


@contextlib.contextmanager
def watching_inductor(recorder: Recorder) -> Iterator[None]:
    state = find("torch._inductor.virtualized:V")
    kernels: dict[str, tuple[tuple[str, ...], ...]] = {}
    pending: list[tuple[tuple[str, ...], ...]] = []

    def on_naming(original: Original, schedule: Any, *args: Any, **kwargs: Any) -> Any:
        with recorder.guarded():
            pending[:] = [_fusions(schedule, getattr(state.graph, "scheduler", None))]
        return original(schedule, *args, **kwargs)

    def on_kernel(original: Original, wrapper: Any, kernel_name: str, *args: Any, **kwargs: Any) -> Any:
        kernels[kernel_name] = pending.pop() if pending else ()
        return original(wrapper, kernel_name, *args, **kwargs)

    def on_module(original: Original, graph: Any, wrapper_code: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with recorder.guarded():
            if not graph.is_const_graph:
                direction = "backward" if graph.is_backward else "forward"
                recorder.add_generated(GeneratedCode(direction, wrapper_code.value, dict(kernels)))
        kernels.clear()
        return original(graph, wrapper_code, *args, **kwargs)

    def on_aot_config(original: Original, config: Any) -> Any:
        # Torch generates the backward code at the first call of it, which may never come.
        object.__setattr__(config, "force_non_lazy_backward_lowering", True)
        return original(config)

    with (
        forced("torch._inductor.config", _SETTINGS),
        intercepted("torch._inductor.utils:get_fused_kernel_name", on_naming),
        intercepted("torch._inductor.codegen.wrapper:PythonWrapperCodegen.define_kernel", on_kernel),
        intercepted("torch._inductor.graph:GraphLowering._compile_to_module_lines", on_module),
        intercepted("torch._functorch._aot_autograd.schemas:AOTConfig.__post_init__", on_aot_config),
    ):
        yield


def _fusions(schedule: Any, scheduler: Any) -> tuple[tuple[str, ...], ...]:
    """A kernel's ops, by loop: one C++ kernel also holds neighbouring loops that were not fused."""
    fused_into = getattr(scheduler, "name_to_fused_node", {})
    loops: dict[int, set[Any]] = {}
    for group in schedule:
        for node in group.get_nodes() if hasattr(group, "get_nodes") else ():
            origins = loops.setdefault(id(fused_into.get(node.get_name(), group)), set())
            origins.update(origin for origin in node.node.origins if hasattr(origin.target, "overloadpacket"))
    return tuple(tuple(sorted(str(origin.target) for origin in origins)) for origins in loops.values())
