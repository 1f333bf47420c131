"""The third release (0.3.0) recorded `snapshots` from this file and from the second release's tests.

Each test makes one kind of change under CHANGED=1. Never edit one, and never record the files again.
"""

import os

import pytest
import torch
from torch.utils.checkpoint import checkpoint

CHANGED = bool(os.environ.get("CHANGED"))
LOW, HIGH = torch.zeros(4), torch.ones(4)


def quick(fn):
    return torch.compile(fn, backend="aot_eager")


def helper(x):
    return x.cos()


@torch.compiler.disable
def never_compiled(x):
    return x.tan()


class Box:
    __slots__ = ("size", "value")


class Counting:
    calls = 0

    def count(self, x):
        self.calls += 1
        return x.cos()

    def step(self, x):
        if CHANGED:
            self.calls += 1
        return x.sin()


def test_name(graph_snapshot):
    graph_snapshot.check(lambda x: x - (HIGH if CHANGED else LOW), (torch.ones(4),), stages=("forward",))


def test_attribute(graph_snapshot):
    def run(x):
        box = Box()
        box.value, box.size = x.sin(), 768 if CHANGED else 512
        return box

    graph_snapshot.check(run, (torch.ones(4),), stages=("forward",))


@pytest.fixture(scope="module")
def warmed_up():
    def run(x):
        x = x.exp()
        if CHANGED:
            torch._dynamo.graph_break()
        return x + 1

    return quick(run)(torch.ones(4))


@pytest.mark.rockskip_capture("budget")
class TestBudget:
    def test_function(self):
        x = torch.ones(4)
        if CHANGED:
            helper(quick(lambda x: x.sin())(x))
        else:
            quick(lambda x: helper(x.sin()))(x)

    def test_disabled(self):
        x = quick(lambda x: never_compiled(x.exp()))(torch.ones(4))
        quick(lambda x: never_compiled(x.sin()) if CHANGED else x.sin())(x)

    def test_next_calls(self):
        quick(Counting().step)(quick(Counting().count)(torch.ones(4)))

    def test_fixtures(self, warmed_up):
        quick(helper)(warmed_up)


@pytest.mark.rockskip_capture("cost")
class TestCost:
    def test_kept(self):
        def block(x):
            return (x @ x).sin() @ x

        def run(x):
            return block(x) if CHANGED else checkpoint(block, x, use_reentrant=False)

        quick(run)(torch.ones(8, 8, requires_grad=True)).sum().backward()

    def test_kernels(self):
        torch.compile(lambda x: x @ x @ x if CHANGED else x @ x)(torch.ones(8, 8))

    def test_allocated(self):
        torch.compile(lambda x: x @ x if CHANGED else x[:4] @ x)(torch.ones(8, 8))
