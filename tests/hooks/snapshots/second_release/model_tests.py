"""The second release (ca3bb3c) recorded `snapshots` from this file, then `received` with CHANGED=1.

Each test makes one kind of change under CHANGED=1. Never edit one, and never record the files again.
"""

import collections
import os

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table, triton_kernel_wrapper_mutation

CHANGED = bool(os.environ.get("CHANGED"))
PASSWORD = "pear-tree-0815" if CHANGED else "plum-tree-4711"  # Made up. The files hold it in plain.
FORWARD = ("forward",)


def quick(fn, **options):
    return torch.compile(fn, backend="aot_eager", **options)


def ones(*shape):
    return torch.ones(shape or (4,))


class Scaled(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, x):
        return x.sin() * self.scale


class Counting(nn.Module):
    def __init__(self, counts):
        super().__init__()
        self.counts, self.calls = counts, 0

    def forward(self, x):
        if self.counts:
            self.calls += 1
        return x.sin()


class Caching(nn.Module):
    def __init__(self):
        super().__init__()
        self.keys = self.values = None

    def forward(self, x):
        if CHANGED:
            self.values, self.keys = x.sin(), x.cos()
        else:
            self.keys, self.values = x.sin(), x.cos()
        return x + 1


class Wide(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(600, 600) for _ in range(6)))

    def forward(self, x):
        return self.layers(x)


def limited(x):
    return x.sin() if len(x) < (300 if CHANGED else 200) else x.cos()


def breaking(x):
    x = x.sin()
    torch._dynamo.graph_break()
    x = x.cos()
    if CHANGED:
        torch._dynamo.graph_break()
    return x + 1


def two_blocks():
    blocks = [Scaled(2), Scaled(2)]
    for block in blocks[: 1 if CHANGED else 2]:
        block.compile(backend="aot_eager")
    return nn.Sequential(*blocks)


def test_check_number(graph_snapshot):
    model = Scaled(0.25 if CHANGED else 0.5)
    graph_snapshot.check(model, (ones(),), compile_options={"dynamic": True}, detail="summary")


def test_check_limit(graph_snapshot):
    graph_snapshot.check(limited, (ones(),), compile_options={"dynamic": True}, stages=FORWARD)


def test_check_next_call(graph_snapshot):
    graph_snapshot.check(Counting(counts=CHANGED), (ones(),), detail="structure")


def test_check_next_call_gone(graph_snapshot):
    graph_snapshot.check(Counting(counts=not CHANGED), (ones(),), detail="structure")


def test_check_assigns(graph_snapshot):
    graph_snapshot.check(Caching(), (ones(),), stages=FORWARD)


def test_check_result_order(graph_snapshot):
    def run(x):
        low, high = x.sin(), x.cos()
        return {"low": high, "high": low} if CHANGED else {"low": low, "high": high}

    graph_snapshot.check(run, (ones(),), stages=FORWARD)


def test_check_result_constant(graph_snapshot):
    graph_snapshot.check(lambda x: (x.sin(), 768 if CHANGED else 512, None, True), (ones(),), stages=FORWARD)


def test_check_result_strings(graph_snapshot):
    def run(x):
        return x.sin(), ["layer0", "layer1", "layer2", "layer3", "last" if CHANGED else "layer4"]

    graph_snapshot.check(run, (ones(),), stages=FORWARD)


def test_check_result_password(graph_snapshot):
    graph_snapshot.check(lambda x: {"out": x.sin(), "login": PASSWORD}, (ones(),), stages=FORWARD)


def test_check_key_password(graph_snapshot):
    graph_snapshot.check(lambda batch: batch[PASSWORD].sin(), ({PASSWORD: ones()},), stages=FORWARD)


def test_check_result_that_was_vague(graph_snapshot):
    """The file calls the 1 an argument, and says of the 6 only that it is an int."""
    pair, heads = collections.namedtuple("Pair", "mean spread"), 3

    def run(x, unused, mode):
        return pair(x.sin(), x.cos()), 1, heads * 2, [mode] if CHANGED else mode

    graph_snapshot.check(run, (ones(), 1, "train"), stages=FORWARD)


def test_check_result_grid(graph_snapshot):
    """The file's one line could also stand for the transposed grid."""
    row = (1000, 2000, 3000, 4000)

    def run(x):
        return x.sin(), [list(row[::-1] if CHANGED else row) for _ in range(4)]

    graph_snapshot.check(run, (ones(),), stages=FORWARD)


def test_check_saved(graph_snapshot):
    weight = nn.Parameter(ones(4, 4))
    x = ones(3 if CHANGED else 2, 4).requires_grad_()
    graph_snapshot.check(lambda x: (x @ weight.t()).sin(), (x,), detail="summary")


def test_check_budget(graph_snapshot):
    graph_snapshot.check(breaking, (ones(),), detail="budget")


def test_check_post_grad(graph_snapshot):
    def run(x):
        return torch.mm(x, x) if CHANGED else torch.mm(x, x.t())

    graph_snapshot.check(run, (ones(4, 4),), backend="inductor", stages=("post_grad", "inductor"))


def test_capture_number(graph_snapshot):
    with graph_snapshot.capture(stages=FORWARD):
        quick(Scaled(0.25 if CHANGED else 0.5), dynamic=True)(ones())


def test_capture_next_call(graph_snapshot):
    with graph_snapshot.capture(detail="structure"):
        quick(Counting(counts=CHANGED))(ones())


def test_capture_compiled(graph_snapshot):
    with graph_snapshot.capture(detail="structure"):
        two_blocks()(ones())


def test_capture_with_a_result_and_assignments(graph_snapshot):
    with graph_snapshot.capture(stages=FORWARD):
        quick(Caching())(ones())
        quick(lambda x: {"out": x.tanh() if CHANGED else x.exp(), "size": 512})(ones())


def test_capture_splits(graph_snapshot):
    from torch.testing._internal.distributed.fake_pg import FakeStore

    dist.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        model = nn.parallel.DistributedDataParallel(Wide(), bucket_cap_mb=25 if CHANGED else 2)
        with graph_snapshot.capture(detail="structure"):
            torch.compile(model, backend="eager")(ones(2, 600))
    finally:
        dist.destroy_process_group()


def test_export_range(graph_snapshot):
    batch = torch.export.Dim("batch", max=32 if CHANGED else 64)
    graph_snapshot.assert_match(torch.export.export(Scaled(2), (ones(),), dynamic_shapes=({0: batch},)))


def test_trace_signature(graph_snapshot):
    graph_snapshot.assert_match(torch.fx.symbolic_trace(lambda x: [x.sin()] if CHANGED else x.sin()))


def test_trace_literal_password(graph_snapshot):
    graph_snapshot.assert_match(torch.fx.symbolic_trace(lambda x: x.fetch(f"as ci with {PASSWORD}")))


def scale(source, factor):
    return source * factor


class KernelStandIn:
    fn, arg_names = staticmethod(scale), ("source", "factor")


def test_trace_triton_kernel(graph_snapshot):
    graph = torch.fx.Graph()
    launch = {
        "kernel_idx": kernel_side_table.add_kernel(KernelStandIn()),
        "constant_args_idx": kernel_side_table.add_constant_args({"factor": 0.5 if CHANGED else 2.5}),
        "grid": [(4, 1, 1)],
        "tma_descriptor_metadata": {},
        "kwargs": {"source": graph.placeholder("x")},
    }
    graph.call_function(triton_kernel_wrapper_mutation, kwargs=launch)
    graph.output(())
    graph_snapshot.assert_match(graph, detail="summary")


@pytest.mark.rockskip_capture("budget")
class TestBudget:
    def test_breaks(self):
        quick(breaking)(ones())

    def test_recompiles(self):
        fn = quick(lambda x, key: x + len(key))
        for key in ("plum-tree-4711", "a", "abc")[: 3 if CHANGED else 2]:
            fn(ones(), key)

    def test_frames_left_to_eager(self):
        def run(x):
            for _ in range(2 if CHANGED else 0):
                torch._dynamo.graph_break()
            return x

        quick(lambda x: x.sin())(ones())
        quick(run)(ones())

    def test_modules(self):
        two_blocks()(ones())

    def test_graphs(self):
        (torch.tanh if CHANGED else quick(lambda x: x.tanh()))(ones())


@pytest.mark.rockskip_capture("structure")
def test_suite_structure():
    quick(Counting(counts=CHANGED))(ones())


@pytest.mark.rockskip_capture("summary")
def test_suite_summary():
    quick(limited, dynamic=True)(ones())


@pytest.mark.rockskip_capture("full")
def test_suite_full():
    quick(Scaled(3 if CHANGED else 2))(ones().requires_grad_()).sum().backward()


def test_unchanged(graph_snapshot):
    graph_snapshot.check(lambda x: x.sin(), (ones(),), stages=FORWARD)


@pytest.mark.parametrize("login", ["plum-tree-4711"])
def test_unchanged_with_a_password_in_its_id(graph_snapshot, login):
    graph_snapshot.check(lambda x: x.sin(), (ones(),), stages=FORWARD)
