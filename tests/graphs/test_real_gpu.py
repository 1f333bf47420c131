"""What only a real CUDA or ROCm device shows."""

import pytest
import torch

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA or ROCm device")

TESTS = """
import os, torch, triton, triton.language as tl
from torch.utils.checkpoint import checkpoint

EDITED = bool(os.environ.get("EDITED"))
EVERY_STAGE = ("dynamo", "forward", "backward", "post_grad", "inductor")

@triton.jit
def scale(source, target, count, factor, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, tl.load(source + at, mask=at < count) * factor, mask=at < count)

def scaled(x, factor):
    out = torch.empty_like(x)
    scale[(2,)](x, out, x.numel(), factor, BLOCK=64)
    return out.sin()

def random(*shape, **options):
    return torch.randn(shape, device="cuda", **options)

def test_same_kernel_after_another(graph_snapshot):
    if EDITED:
        torch.compile(lambda x: scaled(scaled(x, 7.0), 8.0), backend="aot_eager")(random(100))
    graphs = graph_snapshot.check(
        lambda x: scaled(x, 2.5), (random(100),), backend="inductor", stages=EVERY_STAGE
    )
    assert [graph.ops["triton.scale"] for graph in graphs] == [1, 1, 1, 1]

def test_other_scalar(graph_snapshot):
    graph_snapshot.check((lambda x: scaled(x, 0.5)) if EDITED else lambda x: scaled(x, 2.5), (random(100),))

def test_checkpointed_dropout_has_parity(graph_snapshot):
    def dropping(x):
        return checkpoint(lambda x: torch.nn.functional.dropout(x.sin()).cos(), x, use_reentrant=False)
    graph_snapshot.check(dropping, (random(64, 64, requires_grad=True),))

def test_no_padding(graph_snapshot):
    a, b = random(2047, 2049, dtype=torch.float16), random(2049, 2047, dtype=torch.float16)
    (graph,) = graph_snapshot.check(lambda a, b: a @ b, (a, b), backend="inductor", stages=("post_grad",))
    assert graph.ops == {"aten.mm.default": 1}

def test_multi_kernel(graph_snapshot):
    (graph,) = graph_snapshot.check(
        lambda x: x.exp().sum(1), (random(64, 1024),), backend="inductor", stages=("inductor",),
        compile_options={"options": {"triton.multi_kernel": 1}},
    )
    assert "loop(aten.exp.default, aten.sum.dim_IntList)" in graph.text

def test_partitions_after_a_rename(graph_snapshot):
    def by_the_host(x):
        return x.cpu().sin().cuda().sum(1)
    fn = (lambda z, y: by_the_host(z + y)) if EDITED else lambda a, b: by_the_host(a + b)
    graph_snapshot.check(
        fn, (random(5, 1), random(1, 7)), backend="inductor", stages=("inductor",),
        compile_options={"mode": "reduce-overhead", "dynamic": True},
    )
"""


def test_only_the_real_change_fails(pytester, monkeypatch):
    pytest.importorskip("triton")
    pytester.makepyfile(test_gpu=TESTS)
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=6)

    monkeypatch.setenv("EDITED", "1")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=5, failed=1)
    result.stdout.fnmatch_lines(["*scale(factor)*2.5 -> 0.5*"])
