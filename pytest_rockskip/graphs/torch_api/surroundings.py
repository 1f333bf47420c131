"""The state that torch keeps around a call: modes, autocast, process groups and settings."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._device import DeviceContext
from torch.utils._python_dispatch import _disable_current_modes

from pytest_rockskip.graphs.torch_api.patching import Original, intercepted

_ASKING = ("is_compiling", "is_dynamo_compiling")


@contextmanager
def bookkeeping() -> Iterator[None]:
    """Handle tensors plainly, whatever their subclass and the caller's grad, function and dispatch modes."""
    with ExitStack() as stack:
        if torch._C._len_torch_dispatch_stack() or is_faking():
            stack.enter_context(_disable_current_modes())
        stack.enter_context(with_autograd())
        stack.enter_context(may_wait_for_the_gpu())
        stack.enter_context(torch._C.DisableTorchFunction())
        yield


@contextmanager
def may_wait_for_the_gpu() -> Iterator[None]:
    """A test may have asked for an error or a warning whenever its own code does."""
    mode = torch.cuda.get_sync_debug_mode() if torch.cuda.is_initialized() else 0
    with ExitStack() as stack:
        if mode:
            stack.callback(torch.cuda.set_sync_debug_mode, mode)
            torch.cuda.set_sync_debug_mode(0)
        yield


@contextmanager
def with_autograd() -> Iterator[None]:
    with torch._C.DisableTorchFunctionSubclass(), torch.inference_mode(False), torch.enable_grad():
        yield


def is_faking() -> bool:
    """Whether the caller is inside a `FakeTensorMode`."""
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


def ranks_are_faked() -> bool:
    group = torch.distributed
    return bool(group.is_available() and group.is_initialized() and group.get_backend() == "fake")


def ranks_are_real() -> bool:
    group = torch.distributed
    return bool(group.is_available() and group.is_initialized() and not ranks_are_faked())


def accelerator_types() -> list[str]:
    """The device types whose modules may keep random state. The last is a plugin's, such as `npu`."""
    return ["cuda", "xpu", "mtia", "hpu", torch._C._get_privateuse1_backend_name()]


def why_not_replayable() -> str | None:
    """What is in force in this thread that would see a second run, or break it."""
    compiled_autograd = sys.modules.get("torch._dynamo.compiled_autograd")
    modes = torch.overrides._get_current_function_mode_stack()
    obstacles = {
        "fake or meta tensors": is_faking(),
        "a dispatch or function mode is active": torch._C._len_torch_dispatch_stack()
        or any(type(mode) is not DeviceContext for mode in modes),
        "it is inside a torch.func transform": torch._C._functorch.get_dynamic_layer_stack_depth(),
        "it is being traced": torch.compiler.is_compiling() or torch._guards.TracingContext.try_get(),
        "it is inside a backward": torch._C._current_graph_task_id() != -1,
        "compiled autograd is on": compiled_autograd and compiled_autograd.compiled_autograd_enabled,
        "the profiler is on": torch.autograd._profiler_enabled(),
        "a CUDA graph is being captured": torch.cuda.is_initialized()
        and torch.cuda.is_current_stream_capturing(),
    }
    return next((why for why, applies in obstacles.items() if applies), None)


@dataclass(frozen=True)
class ThreadSettings:
    """What a call computes under, and what may be another by the time of its backward."""

    autocast: tuple[tuple[str, bool, torch.dtype], ...]  # for each device type
    has_grad: bool
    default_dtype: torch.dtype
    saves_through_hooks: bool

    @classmethod
    def now(cls, device_types: Collection[str]) -> ThreadSettings:
        devices = [each for each in sorted({"cpu", *device_types}) if torch.amp.is_autocast_available(each)]
        return cls(
            tuple(
                (each, torch.is_autocast_enabled(each), torch.get_autocast_dtype(each)) for each in devices
            ),
            torch.is_grad_enabled(),
            torch.get_default_dtype(),
            torch._C._autograd._top_saved_tensors_default_hooks(True) is not None,
        )

    @contextmanager
    def applied(self) -> Iterator[None]:
        before = self.now([device for device, _, _ in self.autocast])
        with ExitStack() as stack:
            stack.callback(before._set)
            self._set()
            if before.saves_through_hooks:  # The test's, such as a checkpoint's, would count our tensors too.
                stack.enter_context(
                    torch.autograd.graph.saved_tensors_hooks(Tensor.detach, lambda each: each)
                )
            yield

    def autocast_as_source(self) -> list[str]:
        return [f"torch.autocast({device!r}, {dtype})" for device, is_on, dtype in self.autocast if is_on]

    def as_source(self) -> list[str]:
        """Expressions for a `with` statement."""
        return self.autocast_as_source() + ([] if self.has_grad else ["torch.no_grad()"])

    def _set(self) -> None:
        for device, is_on, dtype in self.autocast:
            torch.set_autocast_enabled(device, is_on)
            torch.set_autocast_dtype(device, dtype)
        torch.set_grad_enabled(self.has_grad)
        if torch.get_default_dtype() != self.default_dtype:
            torch.set_default_dtype(self.default_dtype)


@contextmanager
def thread_state_kept() -> Iterator[None]:
    """A graph enters autocast and transforms with no `with`, so one that raises would leave them on.

    Autocast's cache is off meanwhile, since the test's later ops would be given the casts of this run.
    """
    transforms, depth = torch._C._functorch.get_dynamic_layer_stack_depth(), _autocast_depth()
    was_caching = torch.is_autocast_cache_enabled()
    torch.set_autocast_cache_enabled(False)
    try:
        yield
    finally:
        torch._C._functorch.pop_dynamic_layer_stack_and_undo_to_depth(transforms)
        for _ in range(_autocast_depth() - depth):
            torch.autocast_decrement_nesting()
        torch.set_autocast_cache_enabled(was_caching)


def _autocast_depth() -> int:
    torch.autocast_increment_nesting()
    return int(torch.autocast_decrement_nesting())


@contextmanager
def refusing_is_compiling(error: Callable[[], Exception]) -> Iterator[None]:
    """End the block with the error as soon as code outside torch asks whether it is being compiled."""
    thread, askers = threading.get_ident(), []

    def on_question(original: Original) -> Any:
        frame: Any = sys._getframe()
        # Past this package's frames, and torch's older spellings of the question with their decorators.
        while frame.f_code.co_name in (*_ASKING, "trampoline") or (
            frame.f_globals.get("__name__")
            in (
                __name__,
                "typing_extensions",
                "warnings",
                "_py_warnings",
            )
            and frame.f_back
        ):
            frame = frame.f_back
        if (
            threading.get_ident() == thread
            and str(frame.f_globals.get("__name__")).partition(".")[0] != "torch"
        ):
            askers.append(frame.f_code)
            raise _Refusal
        return original()

    try:
        with (
            intercepted("torch.compiler:is_compiling", on_question),
            intercepted("torch.compiler:is_dynamo_compiling", on_question),
        ):
            yield
    except _Refusal:
        pass
    if askers:
        raise error()


class _Refusal(BaseException):
    """No `except Exception` around the question can catch it."""


def draws_as_eager() -> bool:
    """Whether `eager_random_numbers` is in force. Without Inductor loaded, nobody has set it."""
    config = sys.modules.get("torch._inductor.config")
    return bool(config and config.fallback_random)


def eager_random_numbers() -> AbstractContextManager[Any]:
    """Make Inductor, and any backend's checkpointing on a GPU, draw the numbers that eager draws."""
    from torch._inductor import config

    patch: AbstractContextManager[Any] = config.patch(fallback_random=True)
    return patch
