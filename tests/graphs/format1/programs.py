"""The programs of the snapshots beside this file, which the first release wrote. Never record them again."""

import pytest
import torch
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
