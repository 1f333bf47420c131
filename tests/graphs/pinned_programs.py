"""The programs of the pinned snapshots, which the release of each format wrote. Never edit one."""

import pytest
import torch
from edits import DIFFERENT, SAME
from torch import nn
from torch.utils.checkpoint import checkpoint


def block():
    return nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU(), nn.Dropout(0.0), nn.Linear(4, 2))


def matrix():
    return torch.randn(3, 4, requires_grad=True)


@pytest.mark.parametrize("detail", ["full", "summary", "structure"])
def test_module(graph_snapshot, detail):
    graph_snapshot.check(block(), (matrix(),), detail=detail)


def test_break_closure_and_constant(graph_snapshot):
    shift = torch.randn(4)

    def run(batch, *, scale):
        y = batch["x"].t() * torch.tensor([1.0, 2.0, 3.0])
        torch._dynamo.graph_break()
        return y.t().mul_(scale) + shift

    graph_snapshot.check(run, ({"x": matrix()},), {"scale": 1e-3})


def test_subgraphs(graph_snapshot):
    def run(x, y):
        z = checkpoint(torch.tanh, x, use_reentrant=False)
        return torch.cond(x.sum() > 0, lambda: z * y, lambda: y - z)

    graph_snapshot.check(run, (matrix(), matrix()))


def test_sizes(graph_snapshot):
    def run(x, y):
        joined = torch.cat([x.flatten(), y])
        return joined[joined.exp() > 0].sin() * x.size(1)

    options = {"dynamic": True, "fullgraph": True}
    graph_snapshot.check(run, (matrix(), torch.randn(7)), compile_options=options)


@pytest.mark.parametrize("stage", ["dynamo", "joint", "forward", "backward"])
@pytest.mark.parametrize("detail", ["full", "summary"])
def test_stage(graph_snapshot, stage, detail):
    graph_snapshot.check(lambda x: x.sin().t() @ x, (matrix(),), stages=(stage,), detail=detail)


@pytest.mark.parametrize("detail", ["full", "summary"])
def test_inductor(graph_snapshot, detail):
    stages = ("forward", "inductor") if detail == "full" else ("inductor",)
    graph_snapshot.check(
        lambda x: (x @ x.t()).sin().sum(), (matrix(),), backend="inductor", stages=stages, detail=detail
    )


def test_inductor_with_sizes_and_a_library_call(graph_snapshot):
    graph_snapshot.check(
        lambda x: x.cumsum(1).view(-1).sort().values,
        (torch.randn(3, 4),),
        backend="inductor",
        stages=("inductor",),
        compile_options={"dynamic": True},
    )


@pytest.mark.parametrize("detail", ["full", "summary", "structure"])
def test_capture_with_recompiles(graph_snapshot, detail):
    def run(x, scale):
        y = x.sin() * scale
        torch._dynamo.graph_break()
        return y.sum(0)

    with graph_snapshot.capture(detail=detail):
        compiled = torch.compile(run, backend="aot_eager")
        compiled(torch.randn(3, 4), 0.5)
        compiled(torch.randn(5, 4), 0.25)


def test_capture_of_a_training_step(graph_snapshot):
    model = nn.Linear(4, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9)
    with graph_snapshot.capture(name="step"):
        torch.compile(model, backend="aot_eager")(matrix()).sum().backward()
        torch.compile(optimizer.step, backend="aot_eager")()


def test_repeated_layers(graph_snapshot):
    layers = [nn.Sequential(nn.Linear(4, 4), nn.Tanh()) for _ in range(4)]
    graph_snapshot.check(nn.Sequential(*layers), (matrix(),))


def test_what_dynamo_keeps_of_python(graph_snapshot):
    def run(x, index):
        y = x.clone()
        y[0, 1:3] = float("inf")
        y += -2
        with torch.autocast("cpu", dtype=torch.bfloat16):
            z = y @ y.T
        return (
            z[..., None, index],
            (-y) ** 2,
            torch.full((2,), 1 + 2j, device="cpu"),
            ~(y > 0),
            y.to(torch.half),
        )

    graph_snapshot.check(run, (torch.randn(3, 4), torch.tensor([1])), parity=False)


EDITS = {f"same-{name}": pair[0] for name, pair in SAME.items()} | {
    f"different-{name}-{side}": pair[side] for name, pair in DIFFERENT.items() for side in (0, 1)
}


@pytest.mark.parametrize("name", EDITS)
def test_edit(graph_snapshot, name):
    graph_snapshot.check(**EDITS[name](), parity=False)
