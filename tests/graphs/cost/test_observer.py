"""The figures of real programs."""

import functools
import gc
import inspect
import weakref

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters
from torch._inductor.utils import run_and_get_code
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

from pytest_rockskip.graphs import formats, parts
from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.diff.describe import describe_change
from tests.graphs.rendering import needs_a_compiler, rendered


def cost_of(body):
    with Capture(detail="cost", unasked=True) as capture:
        body()
    return rendered(capture.program, ("dynamo",), "cost")


def figures(snapshot, kind):
    return {fact.subject: fact.value for fact in snapshot.facts if fact.kind == kind}


def quick(fn, **options):
    return torch.compile(fn, backend="aot_eager", **options)


def leaf(*shape):
    return torch.ones(shape, requires_grad=True)


def squared(x):
    """A matrix product is kept, where torch would compute a cheap op again."""
    return x @ x.T


def line_of(fn, text):
    lines, first = inspect.getsourcelines(fn)
    return first + next(number for number, line in enumerate(lines) if text in line)


class Cubing(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.square = squared(x)
        return ctx.square @ x

    @staticmethod
    def backward(ctx, gradient):
        return ctx.square @ gradient


def test_a_checkpoint_around_the_compiled_call_keeps_nothing():
    def step(x):
        return squared(x).sin()

    kept = figures(cost_of(lambda: quick(step)(leaf(4, 4))), "kept")
    dropped = cost_of(lambda: checkpoint(quick(step), leaf(4, 4), use_reentrant=False).sum().backward())

    assert (kept, figures(dropped, "kept")) == ({"step": "64"}, {"step": "0"})


def test_what_is_newly_kept():
    def twice(x):
        return squared(x).sin()

    def views_of_inputs(x, weight):
        return x[1:] @ weight.T

    def slice_of_a_copy(x):
        return squared(x)[:1] @ x

    def broken(x):
        y = squared(x)
        torch._dynamo.graph_break()
        return y.sin()

    def recomputed(x):
        return checkpoint(twice, x, use_reentrant=False)

    def own_function(x):
        return Cubing.apply(x)

    def subclass(x):
        return squared(x).sin()

    def inference(x):
        return squared(x).sin()

    def without_autograd(x):
        return squared(x).sin()

    def body():
        for fn in (twice, slice_of_a_copy, broken, recomputed, own_function):
            quick(fn)(leaf(3, 2))
        quick(views_of_inputs)(leaf(3, 4), leaf(5, 4))
        quick(subclass)(TwoTensor(torch.ones(3, 2), torch.ones(3, 2)).requires_grad_())
        quick(inference)(torch.ones(3, 2))
        quick(nn.Linear(4, 4))(leaf(3, 4))
        torch.compile(without_autograd, backend="eager")(leaf(3, 2))

    snapshot = cost_of(body)

    assert figures(snapshot, "kept") == {
        **dict.fromkeys(["twice", "slice_of_a_copy", "broken", "own_function"], "36"),
        **dict.fromkeys(["views_of_inputs", "recomputed", "inference", "Linear"], "0"),
        "subclass": "72",
        "without_autograd": "not measured",
    }
    assert set(figures(snapshot, "kernels").values()) == {"not measured"}


def test_the_first_call_of_each_compile_counts_at_its_own_sizes():
    def step(x):
        return squared(x).sin()

    def body():
        compiled = quick(step)
        for size in (5, 5, 7, 20, 30):
            compiled(leaf(size, 2)).sum().backward()

    assert figures(cost_of(body), "kept") == {"step": "196", "step #2": "100"}


def test_it_keeps_no_tensor_alive():
    def body():
        x = leaf(3, 2)
        result = quick(lambda x: squared(x).sin())(x)
        memory = [weakref.ref(tensor.untyped_storage()) for tensor in (x, result)]
        del x, result
        gc.collect()
        assert [alive() for alive in memory] == [None, None]

    assert figures(cost_of(body), "kept") == {"<lambda>": "36"}


def test_a_failure_names_the_line_that_keeps_more():
    def step(x, weight, mixes):
        x = x @ weight
        if mixes:
            weight = weight @ weight
        return x @ weight

    old, new = (cost_of(lambda: quick(step)(leaf(2, 8), leaf(8, 8), mixes)) for mixes in (False, True))  # noqa: B023
    headline, _, cause = describe_change(old, new)

    assert headline.startswith("over budget: kept: step: 64 -> 320 bytes for backward (+400%) at ")
    assert cause.strip().startswith("new: 1 x float32[8, 8] (256 bytes) at ")
    assert cause.endswith(f"test_observer.py:{line_of(step, 'weight @ weight')}")


def train(*, sizes=(6,), backward=True):
    def step(x, weight):
        hidden = (x @ weight).sin()
        return hidden.sum(1)

    def body():
        compiled, weight = torch.compile(step, dynamic=True), leaf(4, 5)
        losses = [compiled(torch.ones(size, 4), weight).sum() for size in sizes]
        if backward:
            sum(losses).backward()

    return cost_of(body), step


@needs_a_compiler
def test_inductors_figures_are_the_same_from_its_cache():
    with torch._inductor.config.patch(fx_graph_cache=False):
        missed, step = train()
    train()
    hits = counters["aot_autograd"]["autograd_cache_hit"]
    hit, _ = train(sizes=(6, 7, 60))
    forward_only, _ = train(backward=False)

    assert counters["aot_autograd"]["autograd_cache_hit"] == hits + 2
    assert formats.write(hit) == formats.write(missed)
    assert {fact.kind: fact.value for fact in hit.facts} == {
        "function": "compiled, breaks 0",
        "kept": "120",
        "kernels": "2 + 2 in backward",
        "allocated": "144 + 80 in backward",
    }
    assert figures(forward_only, "kernels") == {"step": "2"}
    assert not parts.is_worse(hit, forward_only) and not parts.is_worse(forward_only, hit)
    lines = {one.what: [place.line for place in one.places] for one in hit.expenses}
    assert lines["float32[6, 5] for mm"] == [line_of(step, "hidden =")]
    assert lines["float32[6] for sin_sum"] == [line_of(step, "return hidden")]


@pytest.mark.slow
@needs_a_compiler
def test_reordered_ops_and_another_activation_cost_the_same():
    def before(x, y, weight):
        first = x.relu()
        second = y.cos()
        return first, second, weight @ weight

    def after(a, b, weight):
        first = a.tanh()
        product = weight @ weight
        return first, b.cos(), product

    inputs = torch.ones(3), torch.ones(7), torch.ones(4, 4)
    old, new = (cost_of(lambda: torch.compile(fn)(*inputs)) for fn in (before, after))  # noqa: B023

    assert figures(new, "kernels") == {"after": "3"}
    assert not parts.is_worse(old, new) and not parts.is_better(old, new)


@pytest.mark.slow
@needs_a_compiler
def test_a_scatter_costs_the_same_on_any_number_of_threads(request):
    """Its backward adds with a scatter, which Inductor fuses on one thread only."""

    def picked(x, index):
        return x.gather(0, index).sin()

    def body():
        before = torch._inductor.metrics.generated_kernel_count
        _, sources = run_and_get_code(
            lambda: torch.compile(picked)(leaf(9), torch.tensor([1, 1, 4])).sum().backward()
        )
        seen.append((len(sources), "aten.scatter_reduce_" in sources[-1]))
        kernels.append(torch._inductor.metrics.generated_kernel_count - before)

    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    seen, kernels, files = [], [], []
    for threads in (2, 1, 1):
        torch.set_num_threads(threads)
        files.append(formats.write(cost_of(body)))
    torch.compiler.reset()
    body()

    assert seen == [(2, True), (2, False), (2, False), (2, False)]
    assert kernels[1] == kernels[2] == kernels[3]
    assert files[0] == files[1] == files[2]
    assert "1 x scatter_reduce" in files[1]
