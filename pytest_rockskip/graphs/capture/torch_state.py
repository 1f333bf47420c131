"""The state that torch is put into for a capture, and taken out of afterwards."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch._dynamo import callback_handler, convert_frame

from pytest_rockskip.graphs.capture.distributed import counting_ddp_splits
from pytest_rockskip.graphs.capture.inductor import (
    explaining_a_missing_compiler,
    sparing_fake_tensors,
    watching_inductor,
    watching_post_grad,
)
from pytest_rockskip.graphs.capture.patching import forced, intercepted, without_trace_log
from pytest_rockskip.graphs.capture.recorder import Original, Recorder, Watcher

if TYPE_CHECKING:
    from pytest_rockskip.graphs.capture.session import Capture


@contextlib.contextmanager
def _missing_the_caches(recorder: Recorder) -> Iterator[None]:
    """A hit would skip the graphs. The caches stay on, since `aot_compile` and its like build on them."""

    def on_lookup(original: Original, *args: Any, **kwargs: Any) -> Any:
        return iter(()) if recorder.is_compiling else original(*args, **kwargs)

    with (
        forced("torch._dynamo.config", {"caching_precompile": False}),
        intercepted("torch._inductor.codecache:GuardedCache.iterate_over_candidates", on_lookup),
    ):
        yield


# For every capture that reads graphs, and for those that ask for a stage.
WATCHERS: tuple[Watcher, ...] = (
    _missing_the_caches,
    counting_ddp_splits,
)
STAGE_WATCHERS: dict[str, Watcher] = {"post_grad": watching_post_grad, "inductor": watching_inductor}


@contextlib.contextmanager
def recording(capture: Capture) -> Iterator[Recorder]:
    __tracebackhide__ = True
    recorder = Recorder(light=capture.light, unasked=capture.unasked)
    with contextlib.ExitStack() as stack:
        if not capture.unasked:
            with contextlib.suppress(ImportError):
                importlib.import_module("torch.utils.mkldnn")  # Inductor would, where its warning is heard
            stack.callback(_reset)
            stack.enter_context(explaining_a_missing_compiler())
            stack.enter_context(sparing_fake_tensors())
            stack.enter_context(without_trace_log())
        # A reset starts the GPU's driver, which a test that forks cannot bear. So only where it is needed.
        if not capture.unasked or convert_frame.input_codes.seen:
            _reset()
        stack.enter_context(recorder.installed())
        if not capture.light:
            for config, settings in capture.settings.items():
                stack.enter_context(forced(config, settings))
            for_stages = [STAGE_WATCHERS[stage] for stage in STAGE_WATCHERS if stage in capture.stages]
            for watcher in dict.fromkeys([*WATCHERS, *for_stages]):
                stack.enter_context(watcher(recorder))
        for watcher in capture.watchers:
            stack.enter_context(watcher(recorder))
        yield recorder


def _reset() -> None:
    """Forget what was compiled, but not the callbacks that the user has registered."""
    at_start, at_end = list(callback_handler.start_callbacks), list(callback_handler.end_callbacks)
    torch.compiler.reset()
    callback_handler.start_callbacks[:], callback_handler.end_callbacks[:] = at_start, at_end
