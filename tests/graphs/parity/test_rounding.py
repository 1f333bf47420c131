"""The measurement of rounding excuses rounding, and nothing else."""

import random
import re
import types

import pytest
import torch
import torch.nn.functional as F

from pytest_rockskip.graphs.parity import compare
from pytest_rockskip.hooks.parity import ParityError
from tests.graphs.parity.checking import check_pair, leaf, scale_gradient

ops = torch.library.Library("rounding_tests", "DEF")


def define(schema, kernel):
    name = ops.define(schema)
    ops.impl(name, kernel, "CPU")
    return getattr(torch.ops.rounding_tests, name)


def message(*args, **options):
    with pytest.raises(ParityError) as caught:
        check_pair(*args, **options)
    return str(caught.value)


def write_hundred(out):
    out.add_(100)


secretly_write = define("secretly_write(Tensor out) -> ()", write_hundred)
secretly_alias = define("secretly_alias(Tensor x) -> Tensor", lambda x: x.data)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_write_that_the_schema_leaves_out_is_no_rounding(dtype):
    def eager(x):
        out = x * 3
        secretly_write(out)
        return out

    text = message(lambda x: x * 3, eager, torch.rand(8, dtype=dtype))
    assert "Greatest absolute difference: 100" in text and "Rounding was not" not in text


def test_a_measurement_that_changes_the_value_by_itself_excuses_nothing():
    def eager(x):
        out = x * 3
        secretly_alias(out).add_(0.25)
        return out

    text = message(lambda x: x * 3, eager, torch.rand(8, dtype=torch.bfloat16) + 2)
    assert "the measuring run changes output even when it rounds nothing" in text


def test_a_measurement_that_moves_a_value_far_excuses_nothing():
    x = torch.rand(8)
    known = x.tolist()

    def eager(x):
        return x + 100 * ((x * 1).tolist() != known)

    assert "moved output far more than rounding can" in message(lambda x: x + 30, eager, x)


def test_a_measurement_that_fails_says_so():
    x = torch.rand(8)

    def eager(y):
        assert (y * 1).tolist() == x.tolist(), "not my input"
        return y * 1

    text = message(lambda y: y * 1.001, eager, x)
    assert "a run with coarser rounding raised AssertionError: not my input" in text


STEPS = [
    lambda x, w: x @ w,
    lambda x, w: x.tanh(),
    lambda x, w: F.gelu(x) + x,
    lambda x, w: F.layer_norm(x, x.shape[1:]),
    lambda x, w: x.softmax(1) * 8,
    lambda x, w: x * w[0] + w[1],
    lambda x, w: x - x.mean(0),
    lambda x, w: x.t().contiguous().t().clone().mul_(1.7),
    lambda x, w: x.cumsum(1) / 3,
    lambda x, w: (x.relu() + x / 4).flip(0),
]
FAULTS = {
    "factor": lambda y: y * 1.5,
    "sign": lambda y: -y,
    "zeros": lambda y: y * 0,
    "offset": lambda y: y + y.detach().abs().mean(),
    "one element": lambda y: y + (torch.arange(y.numel()) == 5).view_as(y) * y.detach().abs().max() * 4,
    "rows swapped": lambda y: y.roll(1, 0),
    "gradient": lambda y: scale_gradient(y, 2),
}


@pytest.mark.parametrize("seed", range(42))
def test_a_planted_error_fails_and_finer_rounding_passes(seed):
    """The stand-in compiler computes in the next wider type, as Inductor does within a kernel."""
    chance, fault = random.Random(seed), list(FAULTS.values())[seed % len(FAULTS)]
    dtype, wider = [
        (torch.float32, torch.float64),
        (torch.float16, torch.float32),
        (torch.bfloat16, torch.float32),
    ][seed % 3]
    steps = chance.choices(STEPS, k=chance.randint(2, 5))
    position = chance.randint(0, len(steps))

    def program(steps, inside):
        def run(x, w):
            x, w = x.to(inside), w.to(inside)
            for step in steps:
                x = step(x, w)
            return x.to(dtype)

        return run

    torch.manual_seed(seed)
    args = leaf(8, 8, dtype=dtype), (torch.randn(8, 8, dtype=dtype) / 2).requires_grad_()
    check_pair(program(steps, wider), program(steps, dtype), *args)

    faulty = [*steps[:position], lambda x, w: fault(x), *steps[position:]]
    exact = [program(each, torch.float64)(*args).double() for each in (faulty, steps)]
    if fault is not FAULTS["gradient"] and (exact[0] - exact[1]).norm() < 0.2 * exact[1].norm():
        faulty = [*steps, lambda x, w: fault(x)]  # A later norm has undone it.
    with pytest.raises(ParityError, match=r"^compiled and eager results differ in "):
        check_pair(program(faulty, wider), program(steps, dtype), *args)


def test_the_first_line_has_no_figure_and_the_bound_covers_every_value():
    def eager(x):
        return x * 1, x * 2, x * 3

    lines = message(lambda x: (x + 0.5, x * 2 + 8, x * 3 + 2), eager, torch.ones(4)).splitlines()
    assert lines[0] == "compiled and eager results differ in output[0]"
    assert "Greatest absolute difference: 8.0" in lines
    assert "difference: inf" in message(lambda x: (x + 0.5, x.half() * 2, x * 3), eager, torch.ones(4))
    assert "Greatest" not in message(lambda x: (x * 1, x.half() * 2, x * 3), eager, torch.ones(4))


@pytest.mark.parametrize("before", [90, 190])
def test_shortening_a_value_leaves_no_part_of_a_secret(monkeypatch, before):
    monkeypatch.setenv("SERVICE_TOKEN", "correct-horse-battery")
    note = f"{'.' * before}correct-horse-battery{'.' * 300}"
    assert "correct" not in message(lambda x: (x, note), lambda x: (x, ""), torch.ones(1))


@pytest.mark.parametrize(("factor", "is_advised"), [(1.0002, True), (-1, False), (0, False), (1.5, False)])
def test_a_tolerance_is_advised_only_near_one(factor, is_advised):
    assert ("atol" in message(lambda x: x * factor, lambda x: x * 1, torch.rand(9))) == is_advised


def test_one_wrong_element_of_a_large_tensor_is_found():
    x = torch.randn(300_000)
    check_pair(lambda x: x.nextafter(x * 2), lambda x: x * 1, x)
    text = message(
        lambda x: x.index_add(0, torch.tensor([299_999]), torch.tensor([1e-3])), lambda x: x * 1, x
    )
    assert "1 of 300000 elements differ; at [299999]" in text


def test_rounding_in_a_large_tensor_is_measured_on_excerpts_and_hides_no_fault(monkeypatch):
    def eager(x):
        return (x + 300) - 300

    x, sizes, judge = torch.randn(300_000), [], compare._compare_elements
    monkeypatch.setattr(
        compare, "_compare_elements", lambda first, *more: sizes.append(first.numel()) or judge(first, *more)
    )
    check_pair(lambda x: x * 1, eager, x)
    assert 0 < max(sizes) < 50_000
    text = message(lambda x: x.index_add(0, torch.tensor([7]), torch.tensor([0.1])), eager, x)
    assert "1 of 300000 elements differ; at [7]" in text


# What follows stands in for GPUs. `test_on_a_gpu.py` needs a real one.


def test_a_kernel_that_insists_on_padded_strides_is_still_measured():
    class Aligned(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, op, types, args=(), kwargs=None):
            if op is torch.ops.aten.sin.default and args[0].stride(0) % 8:
                raise RuntimeError("attn_bias is not correctly aligned")
            return op(*args, **(kwargs or {}))

    def eager(x):
        return (F.pad(x.bfloat16(), (0, 3))[:, :5].sin() * 3).float()

    with Aligned():
        check_pair(lambda x: F.pad(x, (0, 3))[:, :5].sin() * 3, eager, torch.randn(6, 5))


def add_in_any_order(terms, chance=random.Random(0)):  # noqa: B008
    total = torch.zeros_like(terms[0])
    for row in chance.sample(range(len(terms)), len(terms)):
        total += terms[row]
    return total


atomic_sum = define("atomic_sum(Tensor terms) -> Tensor", add_in_any_order)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_atomic_adds_in_half_precision_pass_and_a_wrong_sum_does_not(dtype):
    torch.manual_seed(0)
    terms = torch.randn(200, 32).to(dtype)
    check_pair(lambda x: atomic_sum(x), lambda x: atomic_sum(x), terms)
    assert "differ in output" in message(lambda x: atomic_sum(x) * 2, lambda x: atomic_sum(x), terms)


def test_running_out_of_memory_for_a_copy_is_no_mismatch(monkeypatch):
    clone, refusals = torch.Tensor.clone, [torch.OutOfMemoryError()]

    def scarce(tensor, **options):
        if tensor.shape == (7,) and refusals:
            raise refusals.pop()
        return clone(tensor, **options)

    monkeypatch.setattr(torch.Tensor, "clone", scarce)
    said = check_pair(lambda x: (x * 2, x[1:] * 2), lambda x: (x * 2, x[1:] * 2), torch.ones(8))
    assert re.fullmatch(r"parity could not compare output\[1\] .*OutOfMemoryError\)", said)


@pytest.mark.parametrize("name", ["hpu", "mtia", "privateuseone"])
def test_the_random_state_of_any_accelerator_is_put_back(monkeypatch, name):
    generator = torch.Generator()
    module = types.SimpleNamespace(
        is_initialized=lambda: True, get_rng_state=generator.get_state, set_rng_state=generator.set_state
    )
    monkeypatch.setattr(torch, name, module, raising=False)
    monkeypatch.setattr(torch.compiler, "reset", lambda: None)

    def draw():
        return torch.rand(4, generator=generator)

    before = generator.get_state()
    assert check_pair(draw, draw) is None and generator.get_state().equal(before)
