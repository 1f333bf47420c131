"""Both halves of pytest-rockskip. The rules are in rockskip.toml, and the graphs in snapshots/."""

import pytest
import torch


def gate(x, weight):
    return torch.sin(x) * weight


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_on_the_gpu(dtype):
    x = torch.randn(8, dtype=getattr(torch, dtype))
    torch.testing.assert_close(gate(x.cuda(), x.cuda()).cpu(), gate(x, x), rtol=1e-2, atol=1e-2)


def test_gate(graph_snapshot):
    # Change `sin` to `cos` above, and this fails with a diff.
    x, weight = torch.randn(8, requires_grad=True), torch.randn(8)
    graphs = graph_snapshot.check(gate, args=(x, weight))
    assert not graphs.breaks
