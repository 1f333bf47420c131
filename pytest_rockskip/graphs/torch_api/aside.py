"""Running things on the side, where neither an observer nor the test notices."""

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Iterator

import torch
from torch._C._dynamo import eval_frame
from torch._dynamo.utils import counters
from torch.fx._lazy_graph_module import _LazyGraphModule

from pytest_rockskip.graphs.torch_api import audience
from pytest_rockskip.graphs.torch_api.surroundings import may_wait_for_the_gpu


class _Eagerness(threading.local):
    is_eager = False


this_thread = _Eagerness()


@contextlib.contextmanager
def aside(*, compiling: bool = False) -> Iterator[None]:
    """In this thread no observer is told of anything, and Dynamo's counters are put back afterwards.

    While a watch is open, compiled functions run eagerly, unless `compiling`. `torch.cond` and its kin
    compile in any case, as they do in eager mode.
    """
    with contextlib.ExitStack() as stack:
        stack.callback(eval_frame.set_eval_frame, eval_frame.set_eval_frame(None))
        stack.callback(setattr, audience.this_thread, "is_muted", audience.this_thread.is_muted)
        stack.callback(setattr, this_thread, "is_eager", this_thread.is_eager)
        audience.this_thread.is_muted, this_thread.is_eager = True, not compiling
        # A call with `fullgraph=True` raises if it compiled nothing, unless an outer one does the counting.
        count_frames = getattr(eval_frame, "set_fullgraph_compiled_frame_count", None)
        if count_frames and not compiling and count_frames(0) < 0:
            stack.callback(count_frames, -1)
        stack.enter_context(keeping_counters())
        stack.enter_context(may_wait_for_the_gpu())
        yield


@contextlib.contextmanager
def keeping_counters() -> Iterator[None]:
    """A test may hold one of the counters, so each is put back in place."""
    saved = {key: (counter, counter.copy()) for key, counter in counters.items()}
    try:
        yield
    finally:
        counters.clear()
        for key, (counter, counts) in saved.items():
            counter.clear()
            counter.update(counts)
            counters[key] = counter


def copy_of(module: torch.fx.GraphModule) -> torch.fx.GraphModule:
    """A module whose graph and subgraphs can be rewritten by themselves. It shares the tensors."""
    graph = copy.deepcopy(module.graph)
    copied: torch.fx.GraphModule = _LazyGraphModule(module, graph)
    for old, new in zip(module.graph.nodes, graph.nodes, strict=True):
        vars(new).update({name: value for name, value in vars(old).items() if name not in vars(new)})
    for name, child in module.named_children():
        setattr(copied, name, copy_of(child) if isinstance(child, torch.fx.GraphModule) else child)
    # What Dynamo has noted on the module for the backend.
    vars(copied).update({name: value for name, value in vars(module).items() if name not in vars(copied)})
    copied.meta = dict(module.meta)
    return copied
