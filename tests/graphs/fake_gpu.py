"""Compiles for a GPU that is not there. The tensors are fake, torch's questions about the device get
stand-in answers, and the generated code is neither built nor run."""

import contextlib
import types
from unittest import mock

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd
from torch._inductor.compile_fx import compile_fx
from torch._subclasses.fake_tensor import FakeTensorMode

from pytest_rockskip.graphs.torch_api.patching import intercepted
from tests.graphs.rendering import captured

H100 = types.SimpleNamespace(
    name="NVIDIA H100",
    major=9,
    minor=0,
    multi_processor_count=132,
    regs_per_multiprocessor=65536,
    max_threads_per_multi_processor=2048,
    max_threads_per_block=1024,
    warp_size=32,
    total_memory=80 << 30,
    gcnArchName="",
)
# Tracing Inductor's patterns would ask a CPU build for the device itself.
_WITHOUT_PATTERNS = {"pattern_matcher": False, "use_joint_graph_passes": False, "compile_threads": 1}


class NotRun(Exception):
    pass


def _refuse_to_run(*_):
    raise NotRun


def _unbuilt(_build, _graph, _wrapper):
    runner = types.SimpleNamespace(call=_refuse_to_run, recursively_apply_fns=lambda _: None, partitions=[])
    return types.SimpleNamespace(**vars(runner), runner=runner, key="unbuilt", __file__=__file__)


@contextlib.contextmanager
def _answering_for_the_gpu():
    interface = "torch._dynamo.device_interface.CudaInterface"
    answers = {
        "torch.cuda.get_device_properties": lambda *_: H100,
        "torch.cuda.get_device_capability": lambda *_: (9, 0),
        "torch.cuda.current_device": lambda: 0,
        "torch.cuda.device": lambda _: contextlib.nullcontext(),
        f"{interface}.get_device_properties": staticmethod(lambda *_: H100),
        f"{interface}.Worker.get_device_properties": staticmethod(lambda *_: H100),
        f"{interface}.get_compute_capability": staticmethod(lambda *_: 90),
        f"{interface}.device": staticmethod(lambda _: contextlib.nullcontext()),
        "torch.backends.mps.get_core_count": lambda: 10,
        "torch._inductor.scheduler.has_triton": lambda **_: True,
        "torch.utils._triton.triton_hash_with_backend": lambda: "none",
    }
    with contextlib.ExitStack() as stack:
        for name, answer in answers.items():
            stack.enter_context(mock.patch(name, answer))
        # Not a mock: the capture watches this function itself, and has to see it called.
        stack.enter_context(
            intercepted("torch._inductor.graph:GraphLowering._compile_to_module_lines", _unbuilt)
        )
        stack.enter_context(torch._inductor.config.patch(fx_graph_cache=False))
        stack.enter_context(torch._functorch.config.patch(enable_autograd_cache=False))
        yield


def compile_only(fn, shapes, stages, *, device="cuda", options=None, dynamic=None):
    """The captured program. Inductor takes part if a stage of its own is asked for."""

    def backend(module, inputs):
        if {"post_grad", "inductor"} & set(stages):
            compile_fx(module, inputs, config_patches=_WITHOUT_PATTERNS | (options or {}))
        else:
            aot_autograd(fw_compiler=lambda graph, _: graph)(module, inputs)
        return _refuse_to_run

    def body():
        with FakeTensorMode():
            tensors = [torch.empty(shape, device=device) for shape in shapes]
        with pytest.raises(NotRun):
            torch.compile(fn, backend=backend, dynamic=dynamic)(*tensors)

    with _answering_for_the_gpu():
        return captured(body, stages)
