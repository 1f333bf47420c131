"""A capture leaves a test free to do whatever it could without one."""

import copy
import subprocess
import sys
import warnings
from unittest import mock

import pytest
import torch
from torch._dynamo.utils import counters

from pytest_rockskip.graphs.capture import Capture
from tests.graphs.capture.capturing import captured

unasked = pytest.mark.parametrize("detail", ["budget", "full"])


def wave(x):
    return x.sin() * 2


def compile_and_call(fn=wave, **options):
    return torch.compile(fn, **{"backend": "aot_eager", **options})(torch.ones(2))


@pytest.mark.rockskip(torch="<2.10", action="xfail", error="Serializable", reason="aot_eager cannot be saved")
@unasked
def test_aot_compile_works_and_is_captured(detail):
    def body():
        fn = torch.compile(wave, fullgraph=True, backend="aot_eager").aot_compile(((torch.ones(2),), {}))
        assert torch.equal(fn(torch.ones(2)), wave(torch.ones(2)))

    with torch._dynamo.config.patch(enable_aot_compile=True):
        assert captured(body, detail).graphs == 1


@unasked
def test_counters_and_warning_filters_are_as_without_it(detail):
    def observe():
        counters.clear()
        filters = []
        compile_and_call(backend=lambda graph, inputs: filters.extend(warnings.filters) or graph)
        seen.append((copy.deepcopy(dict(counters)), filters))

    seen = []
    torch.compiler.reset()
    observe()
    captured(observe, detail, unasked=True)

    assert seen[0] == seen[1]


def test_callbacks_outlive_the_reset():
    compile_and_call()
    started = []
    callback = torch._dynamo.on_compile_start(started.append)
    try:
        captured(compile_and_call, "budget", unasked=True)
    finally:
        torch._dynamo.callback_handler.remove_start_callback(callback)

    assert len(started) == 1


@unasked
def test_a_function_that_is_disabled_for_one_frame_stays_so(detail):
    outer = torch.compiler.disable(lambda x: wave(x.cos()), recursive=False)

    snapshot = captured(lambda: compile_and_call(lambda x: outer(x)), detail, unasked=True)

    assert snapshot.graphs == 1


def test_a_spy_on_dynamo_and_a_faked_platform_do_no_harm():
    real = captured(compile_and_call, "budget", unasked=True)
    spy = mock.Mock(wraps=torch._dynamo.convert_frame._compile)
    with (
        mock.patch("torch._dynamo.convert_frame._compile", spy),
        mock.patch("torch.__version__", "0.1"),
        torch._dynamo.config.patch(verbose=True),
    ):
        spied_on = captured(compile_and_call, "budget", unasked=True)

    assert (spied_on, spied_on.origin, spy.call_count) == (real, real.origin, 1)


def test_an_unasked_capture_gives_way():
    with Capture(detail="budget", unasked=True) as outer:
        assert captured(compile_and_call).graphs == 1

    assert outer.displaced


LATE_IMPORT = """
import sys, threading
from pytest_rockskip.graphs.capture import Capture

finders = list(sys.meta_path)
with Capture(detail="budget", unasked=True) as idle:
    pass
assert idle.program is None and "torch" not in sys.modules and sys.meta_path == finders

def test():
    import torch._inductor.compile_fx
    torch.compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(2))

settings = {"torch._inductor.config": {"fallback_random": True}}
with Capture(settings=settings, unasked=True) as capture:
    thread = threading.Thread(target=test)
    thread.start()
    thread.join()
print([stage for stage, _ in capture.program.compiles[0].stages])
print(sys.modules["torch._inductor.config"].fallback_random, end=" ")
print(type(sys.modules["torch._dynamo"].__loader__).__name__)
"""


def test_it_waits_for_torch_without_importing_it():
    done = subprocess.run([sys.executable, "-c", LATE_IMPORT], capture_output=True, text=True)

    assert done.stdout.splitlines() == ["['dynamo', 'forward']", "False SourceFileLoader"], done.stderr


@pytest.mark.slow
def test_inductors_cache_is_filled_but_hides_no_graph():
    def body():
        compile_and_call(backend="inductor")
        assert torch.compiler.save_cache_artifacts()

    for _ in range(2):
        with Capture() as capture:
            body()
        assert [stage for stage, _ in capture.program.compiles[0].stages] == ["dynamo", "forward"]
