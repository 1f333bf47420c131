"""The release recorded `snapshots` from this file, and then `received` with ACTIVATION=tanh."""

import os

import pytest
import torch

ACTIVATION = os.environ.get("ACTIVATION", "relu")
STAGES = ("forward",)


def test_changed(graph_snapshot):
    graph_snapshot.check(lambda x: getattr(torch, ACTIVATION)(x), (torch.ones(4),), stages=STAGES)


def test_same(graph_snapshot):
    with graph_snapshot.capture(name="Sine", stages=STAGES):
        torch.compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(4))


@pytest.mark.skipif(ACTIVATION == "relu", reason="added with the change")
def test_new(graph_snapshot):
    graph_snapshot.check(lambda x: x.cos(), (torch.ones(4),), detail="summary")
