"""Shows the code that Inductor would generate for several threads, where that for one thread differs.

On one thread, Inductor fuses a scatter that adds, which it otherwise leaves to the library. Only a graph
with such a scatter is compiled again, on the side. Its code is never run.
"""

from __future__ import annotations

import contextlib
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import torch
from torch._functorch.aot_autograd import SerializableAOTDispatchCompiler

from pytest_rockskip.graphs.torch_api import frames
from pytest_rockskip.graphs.torch_api.aside import copy_of
from pytest_rockskip.graphs.torch_api.audience import guarded, hooked, tell
from pytest_rockskip.graphs.torch_api.events import CodeForThreads
from pytest_rockskip.graphs.torch_api.inductor import compiling_backward_at_once
from pytest_rockskip.graphs.torch_api.manifest import find
from pytest_rockskip.graphs.torch_api.patching import Original, by_name, forced
from pytest_rockskip.graphs.torch_api.side_trace import AOT, unnoticed

_ADDING_SCATTER = re.compile(r"\baten\.scatter(_add|_reduce|_?\.reduce)")


@dataclass
class _Generated:
    """What one compile has generated or taken from the cache."""

    sources: dict[str, str] = field(default_factory=dict)  # by direction
    scatters: bool = False


class _Generating(threading.local):
    now: _Generated | None = None


_thread = _Generating()


def watching_one_thread() -> contextlib.AbstractContextManager[None]:
    return hooked({AOT: _on_aot})


def _on_aot(original: Original, *args: Any, **kwargs: Any) -> Any:
    __tracebackhide__ = True
    compiling, spare = frames.users_compile(), None
    with guarded():
        given = by_name(AOT, *args, **kwargs)
        if compiling and not _thread.now and _is_inductor_on_one_thread(given):
            spare = given | {"mod": copy_of(given["mod"])}  # The passes before autograd rewrite it.
    if not compiling or not spare:
        return original(*args, **kwargs)
    with _noting() as real:
        compiled = original(*args, **kwargs)
    if real.scatters and "forward" in real.sources:
        with guarded(), _for_several_threads(compiling), _noting() as several:
            # A backward that cannot be compiled is no fault while the test does not run it.
            with contextlib.suppress(Exception):
                original(**spare)
            tell("code_for_threads", CodeForThreads(real.sources["forward"], several.sources))
    return compiled


def _is_inductor_on_one_thread(given: dict[str, Any]) -> bool:
    return (
        isinstance(given["fw_compiler"], SerializableAOTDispatchCompiler)
        and isinstance(given["mod"], torch.fx.GraphModule)
        and find("torch._inductor.utils:parallel_num_threads")() == 1
        and any(isinstance(each, torch.Tensor) and each.device.type == "cpu" for each in given["args"])
    )


@contextlib.contextmanager
def _noting() -> Iterator[_Generated]:
    generated = _thread.now = _Generated()

    def on_code(original: Original, code: Any, *args: Any, **kwargs: Any) -> Any:
        if _thread.now is generated:
            with guarded():
                direction = "backward" if code.fx_kwargs["is_backward"] else "forward"
                generated.sources[direction] = code.source_code
                generated.scatters |= bool(_ADDING_SCATTER.search(code.inductor_post_grad_graph_str))
        return original(code, *args, **kwargs)

    def on_graph(original: Original, name: str, module: Any, *args: Any, **kwargs: Any) -> Any:
        """After a miss, the backward has no code until it first runs."""
        if _thread.now is generated and name == "Backward graph":
            with guarded():
                generated.scatters |= any(
                    _ADDING_SCATTER.match(str(one.target)) for one in module.graph.nodes
                )
        return original(name, module, *args, **kwargs)

    hooks: dict[str, Original] = {
        "torch._inductor.output_code:CompiledFxGraph.post_compile": on_code,
        "torch.fx._utils:lazy_format_graph_code": on_graph,
    }
    try:
        with hooked(hooks):
            yield generated
    finally:
        _thread.now = None


@contextlib.contextmanager
def _for_several_threads(compiling: frames.Compiling) -> Iterator[None]:
    """A test may count Inductor's kernels or collect its code, and must not see this compile."""
    metrics = vars(find("torch._inductor.metrics"))
    counts = {name: value for name, value in metrics.items() if type(value) is int}
    with (
        unnoticed(),
        mock.patch.object(compiling, "hides_later_stages", True),
        mock.patch.object(find("torch._inductor.graph:GraphLowering"), "save_output_code", None),
        forced("torch._inductor.config", {"cpp.threads": 2}),
        compiling_backward_at_once(),
    ):
        try:
            yield
        finally:
            metrics.update(counts)
