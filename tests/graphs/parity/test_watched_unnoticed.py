"""A sound test passes under parity, and cannot tell that it is there."""

import copy
import gc
import logging
import random
import threading
import types
import warnings
import weakref
from unittest import mock

import numpy
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._dynamo.testing import CompileCounter
from torch._dynamo.utils import counters
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from pytest_rockskip.graphs.parity import comparer
from tests.graphs.parity.checking import leaf
from tests.graphs.parity.watching import differing, quick, said, watched

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
STEPS = 0
library = types.ModuleType("library")


def training(backend):
    net = nn.Sequential(
        nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(inplace=True), nn.Dropout(), nn.Linear(8, 1)
    )
    optimizer, fn = torch.optim.AdamW(net.parameters()), quick(net, backend)
    for _ in range(3):
        with torch.autocast("cpu"):
            loss = fn(torch.randn(6, 4)).mean() + fn(torch.randn(6, 4)).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
    return list(net.state_dict().values())


def recurrence(backend):
    cell, state = nn.GRUCell(3, 3), torch.zeros(2, 3, requires_grad=True)
    fn = quick(lambda x, state: cell(x, state), backend)
    for _ in range(3):
        state = fn(torch.randn(2, 3), state)
    state.sum().backward()
    return [each.grad for each in cell.parameters()]


def mutated_histories(backend):
    weight, total = leaf(4), torch.zeros(2, 4)
    hidden = weight.exp() * 1
    y = quick(lambda total, row, x: total.add_(x).sum() + row.add_(x) + x, backend)(total, hidden, weight)
    (y.sum() + total[1].sum() + hidden.sum()).backward()
    return [weight.grad, total, hidden]


def overlapping_views(backend):
    weight = leaf(4, 4)
    base = weight * 2
    quick(lambda row, column: row.mul_(2).sum() + column, backend)(base[0], base[:, 1]).sum().backward()
    return [weight.grad]


def outputs_that_feed_each_other(backend):
    x = leaf(4)
    first, second, unused = quick(lambda x: (y := x.sin(), y * 3, x.sqrt()), backend)(x)
    first.register_hook(lambda gradient: gradient * 2)
    x.register_hook(lambda gradient: gradient + 1)
    (first.sum() + second.square().sum()).backward()
    return [x.grad, unused]


def a_view_that_is_overwritten_afterwards(backend):
    linear = nn.Linear(3, 3)
    quick(linear, backend)(torch.randn(2, 2, 3)).relu_().sum().backward()
    return [linear.weight.grad]


def inputs_that_change_before_the_backward(backend):
    x, scale = leaf(3), types.SimpleNamespace(by=2)
    library.shift = 1
    y = quick(lambda x: (x + library.shift).sin() * scale.by, backend)(x)
    scale.by, library.shift = 5, 2
    y.sum().backward()
    return [x.grad]


def some_gradients_and_then_others(backend):
    x, weight = leaf(3), leaf(3)
    y = quick(lambda x, weight: (x * weight).sin(), backend)(x, weight).sum()
    with torch._functorch.config.patch(donated_buffer=False):
        return [*torch.autograd.grad(y, x, retain_graph=True), *torch.autograd.grad(y, weight)]


def a_backward_inside_the_call(backend):
    net = nn.Linear(3, 1)
    optimizer = torch.optim.SGD(net.parameters(), lr=0.1, momentum=0.9)

    def step(x):
        net(x).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    for _ in range(2):
        quick(step, backend)(torch.randn(4, 3))
    return list(net.parameters())


def checkpointed(backend):
    x, fn = leaf(4), quick(lambda x: F.dropout(x.sin()).cos(), backend)
    checkpoint(fn, checkpoint(fn, x, use_reentrant=False), use_reentrant=True).sum().backward()
    return [x.grad]


def every_generator(backend):
    generator = torch.Generator().manual_seed(1)
    fns = [
        lambda x: x + random.random(),
        lambda x: x + torch.rand(2, generator=generator),
        lambda x: x + torch.from_numpy(numpy.random.rand(2)),
    ]
    return [
        *(quick(fn, backend)(torch.ones(2)) for fn in fns),
        torch.tensor([random.random(), numpy.random.rand()]),
    ]


def lazy_and_conditional(backend):
    net = nn.Sequential(nn.LazyLinear(2), nn.Dropout())
    branch = quick(lambda x: torch.cond(x.sum() > 0, torch.sin, torch.cos, (x,)), backend)
    return [branch(quick(net, backend)(torch.ones(3))), net[0].weight]


def inference(backend):
    cache = torch.zeros(4, 2)
    with torch.inference_mode():
        fn = quick(lambda x, at: cache.index_copy_(0, at, x).sum(0), backend)
        return [fn(torch.randn(1, 2), torch.tensor([at])) for at in range(3)]


@pytest.mark.parametrize("backend", ["eager", "aot_eager"])
@pytest.mark.parametrize(
    "program",
    [
        training,
        recurrence,
        mutated_histories,
        overlapping_views,
        outputs_that_feed_each_other,
        a_view_that_is_overwritten_afterwards,
        inputs_that_change_before_the_backward,
        some_gradients_and_then_others,
        a_backward_inside_the_call,
        checkpointed,
        every_generator,
        lazy_and_conditional,
        inference,
    ],
)
def test_the_same_bits_and_the_same_compiles(program, backend):
    def run():
        torch.manual_seed(0), random.seed(0), numpy.random.seed(0)
        counters.clear()
        values = [repr(each.tolist()) for each in (*program(backend), torch.rand(2))]
        return values, copy.deepcopy(counters["frames"]), counters["stats"]["unique_graphs"]

    with watched(own_backend=False):
        plain = run()
    with watched() as findings:
        assert run() == plain
    is_poisoned = program is outputs_that_feed_each_other and backend == "aot_eager"  # by the unused `sqrt`
    assert differing(findings) == ["gradient of output[0]", "gradient of input x"] * is_poisoned
    assert "eagerly raised" not in said(findings) and "mode: 0 compiled" not in said(findings)


def test_a_training_loop_has_each_call_and_backward_compared():
    with watched() as findings:
        training("aot_eager")
    assert said(findings) == "compared with eager mode: 6 compiled calls and 6 backward passes"


@pytest.mark.rockskip(torch="2.9", reason="Dynamo breaks this call, so it is not compared whole")
def test_each_side_effect_of_a_whole_call_happens_once(capsys, caplog):
    class Counting(nn.Module):
        instances, log = 0, []

        def forward(self, x, numbers):
            global STEPS
            nonlocal calls
            STEPS, calls, self.last = STEPS + 1, calls + 1, x * 2
            type(self).instances += 1
            self.log.append(1)
            library.count += 1
            library.seen.append(x + 1)
            print("step")
            logging.warning("step")
            return x + numbers.pop()

    deferring = torch._dynamo.config.patch(reorderable_logging_functions={print, logging.warning})
    net, calls, numbers, library.count, library.seen, before = Counting(), 0, [1, 2], 0, [], STEPS
    with deferring, watched() as findings:
        assert quick(net)(torch.zeros(1), numbers) == 2
    assert said(findings) == "compared with eager mode: 1 compiled call"
    assert (STEPS - before, calls, net.instances, net.log, library.count, len(library.seen)) == (
        1,
        1,
        1,
        [1],
        1,
        1,
    )
    assert (numbers, capsys.readouterr().out, caplog.messages, findings.faults) == (
        [1],
        "step\n",
        ["step"],
        [],
    )


def test_what_cannot_be_put_back_is_not_run_again(tmp_path):
    class Net(nn.Module):
        def forward(self, x):
            return x.sin()

    def writes(x):
        (tmp_path / "log").write_text((tmp_path / "log").read_text() + ".")
        return x + 1

    net, hook, numbers, only_eagerly = Net(), mock.Mock(return_value=None), iter((1, 2, 3)), mock.Mock()
    net.register_forward_hook(hook)
    (tmp_path / "log").touch()
    with watched() as findings:
        quick(net)(torch.ones(2))
        quick(writes)(torch.ones(2))
        quick(lambda x: x + next(numbers))(torch.ones(2))
        quick(lambda x: x + 1 if torch.compiler.is_compiling() else only_eagerly())(torch.ones(2))
    assert (hook.call_count, (tmp_path / "log").read_text(), next(numbers), only_eagerly.called) == (
        1,
        ".",
        2,
        False,
    )
    assert findings.counts["by graph", ""] >= 3 and not (findings.counts["whole", ""] or findings.faults)


RUNS = []


@torch.library.custom_op("unnoticed_tests::counted", mutates_args=())
def counted(x: torch.Tensor) -> torch.Tensor:
    RUNS.append(1)
    return x * len(RUNS)


counted.register_fake(torch.empty_like)


def test_a_custom_ops_own_variables_are_put_back():
    RUNS.clear()
    with watched() as findings:
        quick(lambda x: counted(x))(torch.ones(2))
    assert RUNS == [1] and not findings.faults and said(findings).endswith(" 1 compiled call")


def test_a_tuple_that_refuses_len_is_no_obstacle():
    class Irrep(tuple):
        def __len__(self):
            raise NotImplementedError

    net = nn.Sequential(nn.Tanh())
    net.irrep = Irrep((1, -1))
    with watched() as findings:
        quick(net, "eager")(torch.ones(2))
    assert said(findings) == "compared with eager mode: 1 compiled call"


def test_gradient_hooks_run_once():
    x, weight, hook = leaf(2), leaf(2), mock.Mock(return_value=None)
    hidden = x * 2
    x.register_hook(hook), hidden.register_hook(hook), weight.register_hook(hook)
    weight.register_post_accumulate_grad_hook(hook)
    with watched() as findings:
        quick(lambda a, b: a * b)(hidden, weight).sum().backward()
    assert hook.call_count == 4 and "1 backward pass" in said(findings)


def test_nothing_is_kept_alive():
    gc.disable()
    try:
        with watched() as findings:
            x, net = leaf(3), nn.Linear(3, 3)
            y = quick(lambda net, x: net(x))(net, x)
            gc.collect()  # Dynamo's own circles.
            again = leaf(3)
            quick(lambda net, x: net(x))(net, again).sum().backward()
            kept = [weakref.ref(each) for each in (x, y, again)]
            del x, y, again
            gc.collect(0)
            assert [each() for each in kept] == [None] * 3
    finally:
        gc.enable()
    assert "2 compiled calls" in said(findings)


def test_calls_in_several_threads():
    net, counter, results = nn.Linear(2, 2), CompileCounter(), []
    with watched() as findings:
        fn = quick(net, counter)
        fn(torch.ones(2))
        in_threads(lambda: results.append(fn(torch.ones(2))), 4)
    assert len(results) == 4 and counter.frame_count == 1 and not findings.faults
    assert "5 compiled calls (4 of them graph by graph)" in said(findings)


def in_threads(work, count):
    threads = [threading.Thread(target=work) for _ in range(count)]
    [each.start() for each in threads], [each.join() for each in threads]


def test_a_backward_is_matched_with_its_own_threads_call():
    net, results = nn.Linear(2, 2), []
    with watched() as findings:
        fn = quick(net)
        for _ in range(3):
            in_threads(lambda: results.append(fn(torch.randn(2))), 1)
        for each in results:
            each.square().sum().backward()
    assert not findings.faults and "3 backward passes" in said(findings)


def test_threads_that_share_a_tensor_lose_no_write():
    total = torch.zeros(50_000)
    with watched() as findings:
        fn = quick(lambda x: total.add_(x).sum(), "eager")
        fn(torch.ones(1))
        in_threads(lambda: [fn(torch.ones(1)) for _ in range(5)], 3)
    assert total.unique().tolist() == [16] and not findings.faults


def test_graphs_that_wait_for_each_other_are_left_out(monkeypatch):
    monkeypatch.setattr(comparer, "_SECONDS_FOR_A_TURN", 0.01)
    barriers = [threading.Barrier(1)]
    with watched() as findings:
        fn = quick(lambda x: x + 1, lambda module, _: lambda x: (barriers[-1].wait(60), module(x))[1])
        fn(torch.ones(1))
        barriers.append(threading.Barrier(2))
        in_threads(lambda: fn(torch.ones(1)), 2)
    assert "not compared: 2 calls (another thread ran a graph meanwhile)" in said(findings)


def test_a_warning_that_is_shown_once_stays_so():
    with watched(), warnings.catch_warnings(record=True) as shown:
        fn = quick(lambda x: x + 1, "eager")
        fn(torch.ones(1))
        warnings.simplefilter("default")
        shown.clear()
        for _ in range(2):
            warnings.warn("once", stacklevel=1)
            fn(torch.ones(1))
    assert len(shown) == 1


def test_what_is_left_out_is_counted_by_cause():
    with watched() as findings:
        fn = quick(lambda x: x @ x, "eager")
        fn(torch.ones(2, 2))
        with pytest.raises(IndexError):
            quick(lambda x, i: x[i])(torch.ones(2), torch.tensor([5]))
        with torch.profiler.profile() as profile:
            fn(torch.ones(2, 2))
        for _ in range(36):
            fn(torch.ones(2, 2))
        with FlopCounterMode(display=False) as flops:
            quick(lambda x: x @ x, "eager")(torch.ones(2, 2))
    assert flops.get_total_flops() == 16 and [each.name for each in profile.events()].count("aten::mm") == 1
    lines = said(findings).splitlines()
    assert lines[:2] == [
        "compared with eager mode: 31 compiled calls",
        "not compared: 6 calls (after 32 calls of a function, ever fewer are)",
    ]
    assert {"not compared: 1 call (it raised)", "not compared: 1 call (the profiler is on)"} < set(lines)


@pytest.mark.skipif(not torch.distributed.is_available(), reason="needs torch.distributed")
def test_a_collective_on_a_real_group_runs_once(tmp_path):
    """The group is real, and has one rank."""
    distributed = torch.distributed
    distributed.init_process_group("gloo", init_method=(tmp_path / "store").as_uri(), rank=0, world_size=1)

    def reduce(x):
        distributed.all_reduce(x)
        return x + 1

    try:
        with watched() as findings:
            before = distributed.group.WORLD._get_sequence_number_for_group()
            quick(reduce)(torch.ones(2))
            assert distributed.group.WORLD._get_sequence_number_for_group() == before + 1
            quick(torch.sin)(torch.ones(2))
    finally:
        distributed.destroy_process_group()
    assert said(findings).splitlines() == [
        "compared with eager mode: 1 compiled call (1 of them graph by graph)",
        "not compared: 1 call (it may talk to other ranks)",
    ]
