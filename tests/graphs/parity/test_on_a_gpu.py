"""Parity on a real CUDA or ROCm device: its kernels, generators, streams, graphs and memory."""

import contextlib
import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tests.graphs.parity.watching import differing, quick, said, swapping, watched, with_gradients

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA or ROCm device")
MODES = ["default", "reduce-overhead"]


def random(*shape, **options):
    return torch.randn(shape, device="cuda", **options)


def block(dropout=0.0):
    return nn.TransformerEncoderLayer(64, 4, 128, dropout, batch_first=True, device="cuda")


def convolutions():
    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 16, 3), nn.MaxPool2d(2)
    return nn.Sequential(*layers).cuda()


class Lookup(nn.Module):
    """Its forward and its backward add in no fixed order."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(8, 32, device="cuda")

    def forward(self, x):
        at = (x.abs() * 4).long().clamp(max=7)
        return x.new_zeros(8, 32).index_add(0, at, self.table(at) * x[:, None])


MODELS = {
    "attention": (block, (4, 32, 64)),
    "convolutions": (convolutions, (8, 3, 16, 16)),
    "atomic adds": (Lookup, (4096,)),
}


def train(model, shape, *, steps=4, around=contextlib.nullcontext, **options):
    compiled, optimizer = torch.compile(model, **options), torch.optim.SGD(model.parameters(), lr=0.001)
    for _ in range(steps):
        with around():
            result = compiled(random(*shape))
        (result * torch.randn_like(result)).mean().backward()
        optimizer.step()
        optimizer.zero_grad()


def assert_all_compared(findings, calls, backwards):
    assert not differing(findings), [fault.found for fault in findings.faults]
    counts = findings.counts
    assert (counts["whole", ""] + counts["by graph", ""], counts["backward", ""]) == (calls, backwards), (
        counts
    )


@contextlib.contextmanager
def tf32():
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("precision", ["float32", "tf32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", MODELS)
def test_training_raises_no_false_alarm(name, precision, mode):
    build, shape = MODELS[name]
    dtype = getattr(torch, precision, torch.float32)
    with tf32() if precision == "tf32" else contextlib.nullcontext(), watched() as findings:
        train(build(), shape, around=lambda: torch.autocast("cuda", dtype, dtype != torch.float32), mode=mode)
    assert_all_compared(findings, 4, 4)


@pytest.mark.parametrize("mode", MODES)
def test_training_with_dropout_ends_with_the_same_bits(mode):
    def ends(model):
        torch.manual_seed(1)
        train(model, (4, 32, 64), steps=5, mode=mode)
        return [*model.parameters(), random(3)]

    model = block(0.1)
    torch.compiler.reset()
    alone = ends(copy.deepcopy(model))
    with watched() as findings:
        assert all(map(torch.equal, ends(model), alone))
    assert not differing(findings) and "random numbers" in said(findings)


@pytest.mark.parametrize("mode", MODES)
def test_a_cache_that_is_written_in_place(mode):
    cache = torch.zeros(6, 8, device="cuda")
    torch._dynamo.mark_static_address(cache)

    def decode(x, at):
        cache.index_copy_(0, at, x.sin())
        return cache.sum(0)

    rows = random(6, 1, 8)
    with watched() as findings, torch.no_grad():
        step = torch.compile(decode, mode=mode)
        for at, row in enumerate(rows):
            last = step(row, torch.tensor([at], device="cuda")).clone()
    assert_all_compared(findings, 6, 0)
    torch.testing.assert_close(last, rows.sin().sum((0, 1)))


@pytest.mark.parametrize("options", [{}, {"foreach": False}, {"capturable": True}, {"fused": True}], ids=str)
def test_an_optimizers_step(options):
    model = nn.Linear(16, 16, device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), **options)
    with watched() as findings:
        step = torch.compile(optimizer.step)
        for _ in range(3):
            model(random(4, 16)).square().sum().backward()
            step()
    assert not differing(findings), [fault.found for fault in findings.faults]
    assert all(state["step"] == 3 for state in optimizer.state.values())


def test_ties_and_writes_to_one_element_raise_no_false_alarm():
    def fn(x, at, rows):
        return x.sort(), x.topk(5), x[0].index_put((at,), rows), x[0].scatter(0, at, rows)

    with watched() as findings:
        torch.compile(fn)(random(64, 20).round(), torch.randint(20, (4096,), device="cuda"), random(4096))
    assert_all_compared(findings, 1, 0)


def test_inputs_and_a_backward_on_another_stream():
    model, side = block(), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with watched() as findings:
        compiled = quick(model)
        for _ in range(2):
            with torch.cuda.stream(side):
                torch.cuda._sleep(50_000_000)
                loss = compiled(random(4, 32, 64)).square().mean()
            torch.cuda.current_stream().wait_stream(side)
            loss.backward()
    assert_all_compared(findings, 2, 2)


def test_a_graph_that_the_test_captures_still_replays():
    x, graph = random(8), torch.cuda.CUDAGraph()
    with watched() as findings:
        compiled = torch.compile(lambda x: x.sin() + 1)
        compiled(x)
        with torch.cuda.graph(graph):
            result = compiled(x)
    x.zero_()
    graph.replay()
    assert result.tolist() == [1] * 8 and "a CUDA graph is being captured" in said(findings)


def test_a_test_that_forbids_waiting_for_the_device():
    x = random(8)
    with watched() as findings:
        compiled = quick(lambda x: x.sin(), swapping("sin", "cos"))
        torch.cuda.set_sync_debug_mode("error")
        try:
            compiled(x)
            assert torch.cuda.get_sync_debug_mode() == 2
        finally:
            torch.cuda.set_sync_debug_mode("default")
    assert differing(findings) == ["output"]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", MODELS)
def test_a_gradient_that_is_a_tenth_too_large(name, dtype):
    build, shape = MODELS[name]
    with watched() as findings:
        train(
            build(),
            shape,
            steps=1,
            around=lambda: torch.autocast("cuda", dtype, dtype != torch.float32),
            backend=with_gradients(lambda each: each * 1.1),
        )
    assert any(each.startswith("gradient of ") for each in differing(findings)), said(findings)


def test_a_wrong_mask_in_fused_attention():
    def attend(x):
        return F.scaled_dot_product_attention(x, x, x, is_causal=True)

    def unmasked(x, *_, **__):
        return F.scaled_dot_product_attention(x, x, x)

    with watched() as findings:
        quick(attend, swapping(F.scaled_dot_product_attention, unmasked))(random(2, 4, 32, 16).half())
    assert differing(findings) == ["output"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", MODELS)
def test_check_raises_no_false_alarm(graph_snapshot, monkeypatch, name, mode):
    monkeypatch.setattr("pytest_rockskip.hooks.snapshots.comparing.CheckOfTest.compare", lambda _: None)
    build, shape = MODELS[name]
    graphs = graph_snapshot.check(
        build(), (random(*shape),), backend="inductor", compile_options={"mode": mode}
    )
    assert [graph.stage for graph in graphs] == ["dynamo", "joint", "forward", "backward"]


def test_the_copies_are_kept_on_the_host():
    model = nn.Sequential(*(nn.Linear(2048, 2048, device="cuda") for _ in range(8)))
    weights, x = sum(each.nbytes for each in model.parameters()), random(4, 2048)

    def peak():
        torch.cuda.reset_peak_memory_stats()
        with torch.no_grad():
            quick(model)(x)
        return torch.cuda.max_memory_allocated()

    alone = peak()
    with watched() as findings:
        assert peak() - alone < weights / 4
    assert_all_compared(findings, 1, 0)


WRONG_LOWERING = """
import torch
from torch._inductor.lowering import lowerings

lowerings[torch.ops.aten.tanh.default] = lowerings[torch.ops.aten.sin.default]
"""


def test_a_fault_in_a_triton_kernel_gets_its_cause_and_a_script(pytester, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(pytester.path / "cache"))
    pytester.makepyfile(sitecustomize=WRONG_LOWERING)  # The search runs in a process of its own.
    pytester.makepyfile(
        """
        import torch

        def test_squash():
            torch.compile(lambda x: (x * 3).tanh() + 1)(torch.randn(64, device="cuda"))
        """
    )
    result = pytester.runpytest_subprocess("--rockskip-parity=on")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*cause: Inductor, in the lowering of tanh", "*op: tanh at *.py:4"])
