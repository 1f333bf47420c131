"""One capture from start to end: torch is left as it was found."""

from __future__ import annotations

import contextlib
import importlib
import sys
import threading
import warnings
from collections.abc import Iterator

import torch
from packaging.version import Version

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.capture.inductor import explaining_a_missing_compiler, watching_inductor
from pytest_rockskip.graphs.capture.patching import forced
from pytest_rockskip.graphs.capture.recorder import Recorder
from pytest_rockskip.graphs.snapshot import DEVICE_KINDS, Origin
from pytest_rockskip.graphs.trace_log import without_trace_log

# A cache hit skips the graphs that we watch for, and a profile of earlier runs makes sizes dynamic.
_WITHOUT_CACHES: dict[str, dict[str, object]] = {
    "torch._dynamo.config": {
        "automatic_dynamic_local_pgo": False,
        "automatic_dynamic_remote_pgo": False,
        "caching_precompile": False,
    },
    "torch._functorch.config": {"enable_autograd_cache": False, "enable_remote_autograd_cache": False},
    "torch._inductor.config": {"fx_graph_cache": False, "fx_graph_remote_cache": False},
}

_capturing = threading.Lock()


@contextlib.contextmanager
def capturing(recorder: Recorder, *, generated_code: bool, inductor: bool = False) -> Iterator[None]:
    """`inductor` is for a check with that backend; `generated_code` also keeps what it generates."""
    __tracebackhide__ = True
    if not _capturing.acquire(blocking=False):
        raise RockskipError(
            "graph_snapshot.check and .capture cannot be nested, or run in two threads at once"
        )
    with contextlib.ExitStack() as stack:
        stack.callback(_capturing.release)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # these imports warn
            with contextlib.suppress(ImportError):
                importlib.import_module("torch.utils.mkldnn")  # Inductor would, where it cannot be silenced
            torch.compiler.reset()
            stack.callback(torch.compiler.reset)
            for config, settings in _WITHOUT_CACHES.items():
                stack.enter_context(forced(config, settings))
            if inductor:  # so that it draws random numbers as eager does, and parity can compare them
                stack.enter_context(forced("torch._inductor.config", {"fallback_random": True}))
            stack.enter_context(without_trace_log())
            stack.enter_context(recorder.installed())
            if generated_code:
                stack.enter_context(watching_inductor(recorder))
        with explaining_a_missing_compiler():
            yield
    recorder.finish()


def origin_of(device: str) -> Origin:
    """The real platform. A graph on a GPU has started its context already, so no probe is needed."""
    kind, gpu = device.partition(":")[0], None
    if kind == "cuda":
        properties = torch.cuda.get_device_properties(device)
        if torch.version.hip:
            kind, gpu = "rocm", properties.gcnArchName.partition(":")[0].lower()
        else:
            gpu = f"sm_{properties.major}{properties.minor}"
    if kind not in DEVICE_KINDS:
        raise RockskipError(
            f"graphs on {device} have no snapshot files; those have {', '.join(DEVICE_KINDS)}"
        )
    system = {"win32": "windows", "darwin": "macos"}.get(sys.platform, "linux")
    return Origin(system, ".".join(map(str, Version(torch.__version__).release)), kind, gpu)
