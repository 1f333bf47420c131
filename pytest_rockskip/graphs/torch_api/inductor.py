"""Watches Inductor: its graphs after the passes, the wrapper that it generates, and each kernel's ops."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._guards import TracingContext
from torch._subclasses.fake_tensor import maybe_get_fake_mode

from pytest_rockskip.graphs.program import GeneratedCode, TritonCall
from pytest_rockskip.graphs.torch_api import frames
from pytest_rockskip.graphs.torch_api.audience import guarded, hooked
from pytest_rockskip.graphs.torch_api.manifest import find
from pytest_rockskip.graphs.torch_api.patching import Original, forced, intercepted
from pytest_rockskip.graphs.torch_api.reading.distributed import groups_in
from pytest_rockskip.graphs.torch_api.reading.triton_calls import defined_kernel
from pytest_rockskip.messages import RockskipError

_Loops = tuple[tuple[str, ...], ...]

_NO_COMPILER = re.compile(r"Compiler: \S+ is not found")
# Kernels are named through the function that tells us their ops only under these settings.
_NAMING: dict[str, object] = {
    "cpp.descriptive_names": "original_aten",
    "triton.descriptive_names": "original_aten",
}
_WRAPPER = "torch._inductor.codegen.wrapper:PythonWrapperCodegen"
_MULTI_KERNELS = "torch._inductor.codegen.multi_kernel:MultiKernelState"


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


def sparing_fake_tensors() -> contextlib.AbstractContextManager[None]:
    """Generated code would read the memory that they lack. So it is compiled, and Dynamo's graph runs."""

    def on_backend(
        original: Original, backend: Any, module: Any, inputs: Any, *args: Any, **kwargs: Any
    ) -> Any:
        __tracebackhide__ = True
        compiled = original(backend, module, inputs, *args, **kwargs)
        # Under DDP the inputs are fake too, but of Dynamo's own mode.
        dynamos = getattr(TracingContext.try_get(), "fake_mode", None)
        is_fake = dynamos and any(maybe_get_fake_mode(item) not in (None, dynamos) for item in inputs)
        return module.forward if is_fake else compiled

    return intercepted("torch:_TorchCompileInductorWrapper.__call__", on_backend)


def compiling_backward_at_once() -> contextlib.AbstractContextManager[None]:
    """Torch would compile a backward graph at the first call of it, which may never come."""

    def on_aot_config(original: Original, config: Any) -> Any:
        object.__setattr__(config, "force_non_lazy_backward_lowering", True)
        return original(config)

    return hooked({"torch._functorch._aot_autograd.schemas:AOTConfig.__post_init__": on_aot_config})


@contextlib.contextmanager
def watching_post_grad() -> Iterator[None]:
    depth = 0

    def on_passes(original: Original, module: torch.fx.GraphModule, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        nonlocal depth
        depth += 1  # it calls itself for each subgraph
        try:
            result = original(module, *args, **kwargs)
        finally:
            depth -= 1
        if not depth:
            frames.tell_of_graph("post_grad", module)
        return result

    with (
        hooked({"torch._inductor.compile_fx:_recursive_post_grad_passes": on_passes}),
        compiling_backward_at_once(),
    ):
        yield


@contextlib.contextmanager
def watching_inductor() -> Iterator[None]:
    watcher = _CodeWatcher()
    hooks: dict[str, Original] = {
        "torch._inductor.utils:get_fused_kernel_name": watcher.on_naming,
        f"{_WRAPPER}.define_kernel": watcher.on_kernel,
        f"{_WRAPPER}.define_user_defined_triton_kernel": watcher.on_users_kernel,
        "torch._inductor.codegen.mps:MetalScheduling.define_kernel": watcher.on_metal_kernel,
        # Torch 2.16 renamed it, and passes the multi-kernel in place of its list of kernels.
        f"{_MULTI_KERNELS}.define_dispatcher|define_kernel": watcher.on_choice_of_kernels,
        "torch._inductor.graph:GraphLowering._compile_to_module_lines": watcher.on_wrapper,
    }
    with forced("torch._inductor.config", _NAMING), compiling_backward_at_once(), hooked(hooks):
        yield


@dataclass
class _Kernels:
    """Those of the wrapper that is being generated, as `GeneratedCode` describes them."""

    with_every_origin: dict[str, _Loops] = field(default_factory=dict)
    loops: dict[str, _Loops] = field(default_factory=dict)
    triton_calls: dict[str, TritonCall] = field(default_factory=dict)
    called_directly: dict[object, set[object]] = field(default_factory=dict)  # FX nodes, by Inductor's graph


class _CodeWatcher:
    def __init__(self) -> None:
        self._state = find("torch._inductor.virtualized:V")
        self._kernels = _Kernels()
        self._last_named: tuple[_Loops, _Loops] = (), ()

    def on_naming(self, original: Original, schedule: Any, *args: Any, **kwargs: Any) -> Any:
        with guarded():
            self._last_named = self._loops(schedule, ()), self._loops(schedule, self._called_directly())
        return original(schedule, *args, **kwargs)

    def on_kernel(self, original: Original, wrapper: Any, kernel_name: str, *args: Any, **kwargs: Any) -> Any:
        self._kernels.with_every_origin[kernel_name], self._kernels.loops[kernel_name] = self._last_named
        self._last_named = (), ()
        return original(wrapper, kernel_name, *args, **kwargs)

    def on_users_kernel(self, original: Original, wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        defined = original(wrapper, *args, **kwargs)
        with guarded():
            self._kernels.triton_calls[defined[0]] = defined_kernel(*args[:3])
        return defined

    def on_metal_kernel(
        self, original: Original, scheduling: Any, code: str, schedule: Any, *args: Any
    ) -> Any:
        name = original(scheduling, code, schedule, *args)
        with guarded():
            if not self._kernels.loops.get(name):  # torch 2.9 also defines it in the wrapper, without its ops
                self._kernels.loops[name] = self._loops(schedule, self._called_directly())
        return name

    def on_choice_of_kernels(
        self, original: Original, state: Any, kernels: Any, *args: Any, **kwargs: Any
    ) -> Any:
        """Under `triton.multi_kernel`, the fastest of several kernels with the same ops runs."""
        name = original(state, kernels, *args, **kwargs)
        with guarded():
            first = getattr(kernels, "kernels", kernels)[0]
            self._kernels.loops[name] = self._kernels.loops.get(first.kernel_name, ())
        return name

    def on_wrapper(self, original: Original, graph: Any, wrapper: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        kernels, self._kernels = self._kernels, _Kernels()
        with guarded():
            if not graph.is_const_graph:
                direction, groups = "backward" if graph.is_backward else "forward", groups_in(graph.module)
                frames.tell_of_code(
                    GeneratedCode(
                        direction,
                        wrapper.value,
                        kernels.with_every_origin,
                        kernels.loops,
                        kernels.triton_calls,
                        groups,
                    )
                )
        return original(graph, wrapper, *args, **kwargs)

    def _called_directly(self) -> set[object]:
        """Torch also counts such an op among the origins of the kernels that compute its inputs."""
        graph, known = self._state.graph, self._kernels.called_directly
        if graph not in known:
            known[graph] = {getattr(item, "fx_node", None) for item in getattr(graph, "operations", ())}
        return known[graph]

    def _loops(self, schedule: Any, left_out: Container[object]) -> _Loops:
        """A kernel's ops, by loop: one C++ kernel also holds neighbouring loops that were not fused."""
        fused_into = getattr(getattr(self._state.graph, "scheduler", None), "name_to_fused_node", {})
        loops: dict[int, set[Any]] = {}
        for group in schedule:
            for node in group.get_nodes() if hasattr(group, "get_nodes") else ():
                origins = loops.setdefault(id(fused_into.get(node.get_name(), group)), set())
                origins.update(item for item in node.node.origins if hasattr(item.target, "overloadpacket"))
        return tuple(
            tuple(sorted(str(item.target) for item in origins if item not in left_out))
            for origins in loops.values()
        )
