"""Around a test that did not ask for it, a capture sees every stage and leaves the real compile alone."""

import copy

import pytest
import torch
from torch._dynamo.utils import counters
from torch._inductor.compile_fx import compile_fx

from pytest_rockskip.graphs.capture import Capture
from tests.graphs.rendering import needs_a_compiler, rendered

STAGES = ("dynamo", "joint", "forward", "backward")
SETTINGS = {"torch._inductor.config": {"shape_padding": False}}


def around(body, detail="full"):
    with Capture(settings=SETTINGS, detail=detail, unasked=True) as capture:
        seen = body()
    return seen, capture.program


def test_no_setting_is_forced():
    assert around(lambda: torch._inductor.config.shape_padding)[0]


@needs_a_compiler
def test_a_cache_hit_stays_one_and_still_shows_its_graphs():
    def step(x):
        return x.sin() * x.shape[0]

    def body():
        backend_calls = []

        def backend(module, inputs):
            backend_calls.append(module)
            return compile_fx(module, inputs)

        counters.clear()
        torch.manual_seed(0)
        torch.compile(step, backend=backend, dynamic=True)(torch.ones(3, requires_grad=True)).sum().backward()
        return len(backend_calls), torch.rand(1).item(), copy.deepcopy(dict(counters))

    with Capture() as missing_the_caches:
        body()
    torch.compiler.reset()
    plain = body()
    seen, program = around(body)

    assert seen == plain and seen[2]["aot_autograd"]["autograd_cache_hit"] == 1
    assert rendered(program, STAGES) == rendered(missing_the_caches.program, STAGES)


@pytest.mark.slow
@needs_a_compiler
@pytest.mark.parametrize("detail", ["structure", "full"])
def test_a_fault_of_the_cache_is_not_hidden(detail):
    """Torch 2.13 takes the third call's graph from its cache, without the guard on the float."""

    def body():
        cap = torch.compile(lambda x, top: x.clamp(min=-top, max=top) * top)
        return [cap(torch.full((1,), 50.0), top).item() for top in (1.5, 2.5, 3.5, 4.5)]

    for _ in range(2):  # The first fills the cache.
        torch.compiler.reset()
        plain = body()

    assert around(body, detail)[0] == plain
