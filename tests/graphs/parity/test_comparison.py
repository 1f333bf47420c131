"""What counts as a mismatch, and what the message says."""

import dataclasses
import itertools
import types

import numpy
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from pytest_rockskip.hooks.parity import ParityError
from pytest_rockskip.messages import RockskipError
from tests.graphs.parity.checking import check, check_pair, leaf, scale_gradient

pytestmark = pytest.mark.filterwarnings("error:::pytest_rockskip")


def message(*args, **options):
    with pytest.raises(ParityError) as caught:
        check_pair(*args, **options)
    return str(caught.value)


def with_factor(fn, factor):
    """A wrong compiled function and the right eager one, from `fn(factor, ...)`."""
    return (lambda *args: fn(factor, *args)), (lambda *args: fn(1, *args))


@dataclasses.dataclass
class Result:
    logits: object


@pytest.mark.parametrize(
    ("wrap", "name"),
    [
        (lambda y: y, "output"),
        (lambda y: {"a": [0, y]}, "output['a'][1]"),
        (Result, "output.logits"),
        (lambda y: types.SimpleNamespace(inner=(y,)), "output.inner[0]"),
        (lambda y: y.max(0), "output.values"),
        (lambda y: {object(): y}, "output[<key 0>]"),
        (lambda y: y.sum().item(), "output"),
        (lambda y: f"{y.sum():.1f}", "output"),
        (lambda y: {int(y.sum())}, "output"),
        (lambda y: y.detach().numpy(), "output"),
        (lambda y: numpy.array([str(y)]), "output"),
        (lambda y: y.long(), "output"),
        (lambda y: y > 3, "output"),
        (lambda y: y * 1j, "output"),
        (lambda y: y.to_sparse(), "output"),
        (lambda y: (y - 2).to_sparse(), "output"),
        (lambda y: y.to(torch.float8_e4m3fn), "output"),
        (lambda y: torch.nested.as_nested_tensor([y, y[1:]], layout=torch.jagged), "output"),
    ],
)
def test_any_output_is_compared_and_named(wrap, name):
    wrong, right = with_factor(lambda factor, x: wrap(x * factor), 2)
    x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    check_pair(right, right, x)
    assert message(wrong, right, x).splitlines()[0] == f"compiled and eager results differ in {name}"


@pytest.mark.parametrize(
    ("wrong", "says"),
    [
        (lambda x: [x], "compiled list of 1, eager tuple of 1"),
        (lambda x: (x, x), "compiled tuple of 2, eager tuple of 1"),
        (lambda x: (None,), "compiled None, eager float32[2] on cpu"),
        (lambda x: (print,), "compiled an object that cannot be compared"),
        (lambda x: (x.double(),), "compiled float64[2] on cpu, eager float32[2] on cpu"),
        (lambda x: (x[None],), "compiled float32[1, 2] on cpu"),
        (lambda x: (x.detach(),), "gradient of input x: compiled None"),
        (
            lambda x: (x * torch.tensor([1, torch.nan]),),
            "1 of 2 elements differ; at [1]: compiled nan, eager 1",
        ),
        (lambda x: (x / 0,), "2 of 2 elements differ; at [0]: compiled inf"),
    ],
)
def test_a_difference_in_form_is_described(wrong, says):
    assert says in message(wrong, lambda x: (x,), torch.ones(2, requires_grad=True))


def test_the_gradient_through_softmax_is_compared():
    wrong, right = with_factor(lambda factor, x: scale_gradient(x, factor).softmax(0), 1.001)
    assert "gradient of input args[0]: " in message(wrong, right, leaf(8))


@pytest.mark.parametrize(
    ("make", "name"), [(lambda: leaf(4) * 2, "input x"), (lambda: leaf(2, 4)[0], "the base of input x")]
)
def test_the_gradient_of_a_non_leaf_is_compared(make, name):
    assert f"gradient of {name}:" in message(lambda x: scale_gradient(x, 2), lambda x: x * 1, make())


def test_the_gradient_of_what_is_closed_over_is_compared():
    w, library = leaf(4), types.ModuleType("library")
    library.w = leaf(3)
    wrong, right = with_factor(lambda k: (scale_gradient(w, k), scale_gradient(library.w, k)), 2)
    text = message(wrong, right)
    assert "gradient of closed-over w:" in text and "gradient of closed-over tensor 1 of shape [3]:" in text
    assert w.grad is None and library.w.grad is None


def test_the_gradient_through_a_mutated_input_is_compared():
    def fn(factor, total, x):
        total.add_(scale_gradient(x, factor))

    assert "gradient of input args[1]:" in message(*with_factor(fn, 2), torch.zeros(4), leaf(4))


def test_the_gradient_from_the_functions_own_backward_is_compared():
    def fn(factor, x):
        loss = scale_gradient(x, factor).sin().sum()
        loss.backward()
        return loss

    assert ".grad of input args[0]:" in message(*with_factor(fn, 2), leaf(4))


def test_a_mutation_that_is_lost_is_named():
    def eager(total, log):
        log["last"] = total.add_(1)

    text = message(lambda total, log: None, eager, torch.zeros(2), {})
    assert "mutated input total: 2 of 2" in text
    assert "mutated input log: compiled dict with nothing, eager dict with ['last']" in text


def test_a_buffer_is_named():
    net = nn.Sequential(nn.BatchNorm1d(4))
    text = message(lambda x: (net(x), net[0].running_mean.data.add_(1))[0], net, leaf(3, 4))
    assert text.startswith("compiled and eager results differ in buffer 0.running_mean")


def test_a_long_list_is_cut():
    text = message(*with_factor(lambda factor: [factor] * 20, 2))
    assert "output[7]: compiled 2, eager 1\n  and 12 more\n" in text


@settings(max_examples=24)
@given(
    st.sampled_from(
        [(torch.float64, 1e-8), (torch.float32, 2e-4), (torch.float16, 0.02), (torch.bfloat16, 0.15)]
    ),
    st.sampled_from([1, 3, 200]),
    st.integers(-30, 30),
)
def test_one_step_of_rounding_passes_and_a_factor_does_not_at_any_scale(precision, size, exponent):
    dtype, error = precision
    x = ((torch.rand(size) + 1) * 10.0 ** (exponent // 10 if dtype == torch.float16 else exponent)).to(dtype)
    check_pair(lambda x: x.nextafter(x * 2), lambda x: x * 1, x)
    assert "differ in output" in message(*with_factor(lambda factor, x: x * factor, 1 + error), x)


def test_a_huge_element_does_not_hide_the_others():
    x = torch.tensor([torch.finfo().min, 1e-3, 1e-3, 1e-3])
    assert "1 of 4" in message(lambda x: x + torch.tensor([0, 0, 0, 1e-5]), lambda x: x + 0, x)


def causal_and_padded(scores, fill):
    blocked = torch.ones(32, 32).triu(1) + (torch.arange(32) >= 20)
    return scores + (blocked * fill).to(scores.dtype)


MASKS = {
    "filled": lambda x: x.masked_fill(torch.arange(32) > 1, -1e9),
    "filled with little": lambda x: (x / 1000).masked_fill(torch.arange(32) > 3, -10),
    "added twice": lambda x: causal_and_padded(x, -1e9),
    "added, and small": lambda x: causal_and_padded(x, -1e4),
    "overflowing": lambda x: causal_and_padded(x, torch.finfo(x.dtype).min),
    "scaled afterwards": lambda x: causal_and_padded(x, -1e9) * torch.linspace(1, 9, 32).to(x.dtype),
}


@pytest.mark.parametrize(("dtype", "factor"), [(torch.float32, 1.001), (torch.bfloat16, 1.1)])
@pytest.mark.parametrize("mask", MASKS)
def test_a_mask_does_not_set_the_tolerance(mask, dtype, factor):
    wrong, right = with_factor(lambda k, x: MASKS[mask](x * k), factor)
    x = torch.randn(32, 32).to(dtype)
    check_pair(lambda x: right(x.nextafter(x * 2)), right, x)
    assert "differ in output" in message(wrong, right, x)


def test_the_zeros_of_a_mask_are_compared():
    wrong, right = with_factor(lambda k, x: causal_and_padded(x + (k - 1), -1e9), 1.01)
    assert "differ in output" in message(wrong, right, torch.zeros(32, 32))


def test_rows_that_a_mask_makes_noisy_do_not_excuse_the_others():
    padding = (torch.arange(32) >= 8)[:, None] * -1e4
    wrong, right = with_factor(lambda k, x: (x * k + padding).softmax(1), 1.001)
    assert "differ in output" in message(wrong, right, torch.randn(32, 32))


def residual(widen, forward=1, backward=1):
    """`widen` keeps the sums in float32, as Inductor does within a kernel."""

    def block(x, weight):
        hidden, skip = x @ weight, scale_gradient(x, backward) if backward != 1 else x
        hidden, skip = (hidden.float(), skip.float()) if widen else (hidden, skip)
        return ((F.layer_norm(hidden, hidden.shape[1:]) + skip).relu() * forward).to(x.dtype)

    return block


@pytest.mark.parametrize("seed", range(6))
def test_rounding_across_a_relu_passes(seed):
    torch.manual_seed(seed)
    check_pair(residual(True), residual(False), *(leaf(64, 64, dtype=torch.bfloat16) for _ in range(2)))


@pytest.mark.parametrize(
    ("fault", "name"), [({"forward": 1.05}, "output"), ({"backward": 1.15}, "gradient of input x")]
)
def test_a_wrong_constant_beside_a_relu_does_not(fault, name):
    args = [leaf(64, 64, dtype=torch.bfloat16) for _ in range(2)]
    assert f"differ in {name}" in message(residual(True, **fault), residual(False), *args)


def test_rounding_may_tip_a_comparison_and_a_wrong_threshold_may_not():
    def eager(x, y):
        return x * 3 > y

    x, y = torch.randn(2, 2000).bfloat16()
    y[:40] = x[:40] * 3
    assert not eager(x.float(), y.float()).equal(eager(x, y))
    check_pair(lambda x, y: eager(x.float(), y.float()), eager, x, y)
    assert "differ in output" in message(lambda x, y: x * 3.5 > y, eager, x, y)


def test_running_statistics_are_not_excused_as_rounding():
    def fn(factor, x, mean, variance):
        return F.batch_norm(x, mean, variance, training=True, momentum=0.1 * factor)

    text = message(*with_factor(fn, 1.1), torch.randn(8, 4), torch.zeros(4), torch.ones(4))
    assert "differ in mutated input args[1]" in text


class Stateful(nn.Module):
    position = 0

    def __init__(self, update):
        super().__init__()
        self.update, self.steps, self._steps, self.scale, self.last = update, 0, 0, 1.0, None
        self.history, self.counts, self.stats = [], {"a": 0}, types.SimpleNamespace(seen=0)

    def forward(self, x, skip=False):
        if not skip:
            self.update(self)
        return x + 1


@pytest.mark.parametrize(
    ("update", "says"),
    [
        (lambda net: setattr(net, "steps", net.steps + 1), "attribute steps: compiled 0, eager 1"),
        (lambda net: setattr(net, "_steps", 1), "attribute _steps: compiled 0, eager 1"),
        (lambda net: setattr(net, "position", 1), "attribute position: compiled 0, eager 1"),
        (lambda net: setattr(net, "new", "a"), "attribute new: compiled not set, eager 'a'"),
        (lambda net: delattr(net, "steps"), "attribute steps: compiled 0, eager not set"),
        (lambda net: setattr(net, "scale", 0.5), "attribute scale: compiled 1, eager 0.5"),
        (lambda net: setattr(net, "last", torch.ones(2)), "attribute last: compiled None, eager float32[2]"),
        (lambda net: net.history.append(1), "attribute history: compiled list of 0, eager list of 1"),
        (lambda net: net.counts.update(a=2), "attribute counts['a']: compiled 0, eager 2"),
        (lambda net: net.counts.update(b=2), "eager dict with ['a'], ['b']"),
        (lambda net: setattr(net.stats, "seen", 3), "attribute stats.seen: compiled 0, eager 3"),
        (lambda net: net.eval(), "attribute training: compiled True, eager False"),
    ],
)
def test_a_lost_update_of_a_modules_plain_state_is_named(update, says):
    net = Stateful(update)
    assert check_pair(net, net, torch.ones(2)) is None
    assert says in message(lambda x: net(x, skip=True), net, torch.ones(2))


@pytest.mark.parametrize(
    "update",
    [
        lambda net: setattr(net, "_cache", torch.ones(2)),
        lambda net: setattr(net, "position", 0),
        lambda net: net.register_forward_hook(lambda *_: None),
    ],
)
def test_a_private_cache_a_default_and_a_hook_are_no_state(update):
    net = Stateful(update)
    assert check_pair(lambda x: net(x, skip=True), net, torch.ones(2)) is None


def test_state_that_is_new_in_every_run_is_left_out_and_named():
    clock = itertools.count()
    net = Stateful(lambda net: setattr(net, "last", next(clock)))
    assert check_pair(net, net, torch.ones(2)).startswith(
        "parity could not compare attribute last (it differs"
    )
    assert "differ in output" in message(lambda x: net(x) * 2, net, torch.ones(2))


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[1:], lambda x: {"a": x.detach()}])
def test_a_result_may_share_memory_with_an_input_only_where_eagers_does(part):
    def copying(x):
        return part(x.clone())

    assert "the compiled one shares memory with input x, and eager's" in message(part, copying, leaf(3))
    check_pair(copying, part, leaf(3))
    check_pair(part, part, leaf(3))


def test_a_modules_tensors_count_as_inputs_and_as_results():
    class Keeping(nn.BatchNorm1d):
        def forward(self, x, copy=torch.clone):
            self.last = copy(x)
            return copy(self.running_mean)

    net = Keeping(2)
    text = message(lambda x: net(x, copy=lambda each: each), net, torch.ones(2))
    assert "output: the compiled one shares memory with buffer running_mean" in text
    assert "attribute last: the compiled one shares memory with input x" in text


def test_a_gradient_that_is_only_cancellation_passes_and_a_wrong_small_one_does_not():
    def fn(x, bias, scale):
        return F.batch_norm(x + bias + x.sin() * scale * 1e-9, None, None, training=True)

    def reordered(factor):
        return lambda x, bias, scale: fn(x.flip(0), bias, scale_gradient(scale, factor)).flip(0)

    args = leaf(64, 8), leaf(8), leaf(8)
    check_pair(reordered(1), fn, *args)
    text = message(reordered(1.01), fn, *args)
    assert "gradient of input scale:" in text and "bias" not in text


def test_only_what_went_through_half_precision_gets_its_tolerance():
    def eager(x):
        return (x.bfloat16().sin() * 3).float(), x.cos()

    x = leaf(100)
    check_pair(lambda x: (x.sin() * 3, x.cos()), eager, x)
    assert "in output[0]" in message(lambda x: (x.sin() * 3.3, x.cos()), eager, x)
    assert "in output[1]" in message(lambda x: (x.sin() * 3, x.cos() * 1.001), eager, x)


def test_whole_numbers_on_a_step_do_not_widen_the_tolerance():
    assert "in output" in message(*with_factor(lambda k, x: x.floor() * k, 1.01), torch.arange(9.0))


def test_the_users_tolerances_replace_the_defaults():
    wrong, right = with_factor(lambda factor, x: x * factor, 1.01)
    check_pair(wrong, right, leaf(4), rtol=0.02)
    check_pair(wrong, right, leaf(4), atol=0.1)
    assert "in output" in message(wrong, right, leaf(4), rtol=0.001)
    assert "in output" in message(lambda x: x.nextafter(x * 2), lambda x: x, torch.ones(2), rtol=0, atol=0)


@pytest.mark.parametrize("bad", [-1, float("nan"), "0.1"])
def test_a_bad_tolerance_is_refused(bad):
    with pytest.raises(RockskipError, match="rtol must be a number"):
        check(torch.sin, leaf(2), rtol=bad)


@pytest.mark.parametrize("use", [lambda x, n: x + n, lambda x, n: x * 1e-9 * n, scale_gradient])
def test_a_function_that_is_not_repeatable_is_told_so(use):
    counter = itertools.count(1)

    def fn(x):
        return use(x, next(counter))

    text = message(fn, fn, leaf(4))
    assert "not repeatable even in eager mode; pass parity=False" in text and "second run" in text
    check_pair(fn, fn, leaf(4), parity=False)


def test_a_function_that_runs_dry_is_not_repeatable():
    batches = [1, 2]
    assert "second run raised IndexError" in message(batches.pop, lambda: batches.pop())


def test_other_random_numbers_are_pointed_out():
    assert "different amounts of random" in message(lambda: torch.rand(4), lambda: torch.rand(9)[5:])


def test_an_error_in_the_eager_run_says_where_it_came_from():
    with pytest.raises(ZeroDivisionError) as caught:
        check_pair(lambda: 1, lambda: 1 / 0)
    assert "eager run" in caught.value.__notes__[0]


def test_a_backward_that_eager_cannot_run_leaves_the_forward_to_compare():
    def overwrites(factor, x):
        return x.exp().mul_(factor)

    wrong, right = with_factor(overwrites, 2)
    assert check_pair(torch.exp, right, leaf(2)).startswith("parity could not compare gradients (eager's")
    assert "in output" in message(wrong, right, leaf(2))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        check_pair(right, torch.exp, leaf(2))


def test_an_op_without_a_derivative_leaves_the_forward_to_compare():
    wrong, right = with_factor(lambda factor, x: torch.unique(x * factor), 2)
    check_pair(right, right, leaf(2))
    assert "in output" in message(wrong, right, leaf(2))


def test_an_error_in_the_backward_comes_through():
    x = leaf(2)
    x.register_hook(lambda grad: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        check_pair(torch.sin, torch.sin, x)
