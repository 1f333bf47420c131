"""The numbers of a model, the limits on its sizes, and whether the same call would compile again."""

import functools
import types

import numpy as np
import pytest
import torch
from torch import nn
from torch._dynamo import graph_break

from pytest_rockskip.graphs.formats.fact_lines import folded
from tests.graphs.capture.capturing import captured, checked, facts

SLOPE = 0.375
CALLS = 0


def x(*shape):
    return torch.randn(*shape or (5, 4))


class Gain(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = gain

    def forward(self, x):
        return x * self.gain


class Method(nn.Module):
    """A module with any `forward`, and any attributes."""

    def __init__(self, body, **attributes):
        super().__init__()
        self.body = body
        vars(self).update(attributes)

    def forward(self, x):
        return self.body(self, x)


class Plain:
    def __init__(this):
        this.gain = 0.7

    def apply(this, x, shift=0.25):
        return x * this.gain + shift


def closing_over(number):
    return lambda x: x * number


def with_default(x, shift=0.75):
    return x + shift


def default_after_a_break(x, shift=0.625):
    graph_break()
    return x + shift


def carried(self, x):
    gain, half = self.gain, 1 / self.heads
    graph_break()
    return x * gain + half


def from_data(self, x):
    peak = x.abs().max().item()
    graph_break()
    return x / peak


def stored_from_data(self, x):
    self.peak = x.abs().max().item()
    graph_break()
    return x / self.peak


def passed_on(x, scale):
    other = scale
    graph_break()
    return x * other


@pytest.mark.parametrize(
    ("fn", "args", "expected"),
    [
        (Gain(0.25), (), {"self.gain": "0.25"}),
        (Gain(np.float32(0.5)), (), {"self.gain": "0.5"}),
        (lambda x, layer: layer(x), (Gain(0.25),), {"arg1.gain": "0.25"}),
        (
            Method(lambda m, x: x + m.config.eps, config=types.SimpleNamespace(eps=1e-5)),
            (),
            {"self.config.eps": "1e-05"},
        ),
        (closing_over(0.125), (), {"free0": "0.125"}),
        (Plain().apply, (), {"self.gain": "0.7", "default of arg2": "0.25"}),
        (Plain().apply, (0.5,), {"self.gain": "0.7"}),
        (closing_over(7), (), {"free0": "7"}),
        (lambda x: x * SLOPE, (), {"free0": "0.375"}),
        (with_default, (), {"default of arg1": "0.75"}),
        (default_after_a_break, (), {"default of arg1": "0.625"}),
        (functools.partial(with_default, shift=0.3), (), {"free0.keywords.shift": "0.3"}),
        (Method(carried, gain=0.2, heads=8), (), {"local0 of graph 2": "0.2", "local1 of graph 2": "0.125"}),
        (with_default, (0.75,), {}),
        (passed_on, (0.3,), {}),
        (lambda x, scale: x * scale, (np.float64(0.3),), {}),
        (lambda x, options: x * options["scale"], ({"scale": 0.3},), {}),
        (Method(from_data), (), {}),
        (Method(stored_from_data, peak=1.0), (), {}),
    ],
)
def test_a_number_counts_if_the_model_holds_it(fn, args, expected):
    assert facts(checked(fn, x(), *args, dynamic=True), "number") == expected


def test_a_helpers_default_is_a_fact_or_stands_in_the_graph():
    snapshot = checked(lambda x: with_default(x), x(), dynamic=True)

    assert facts(snapshot, "number") == {"free0.default0": "0.75"} or "0.75" in snapshot.sections[0].text


def test_blocks_that_share_a_graph_each_give_their_number():
    model = nn.Sequential(*map(Gain, (0.5, 0.5, 0.25)))
    for block in model:
        block.compile(backend="eager", dynamic=True)

    snapshot = captured(lambda: model(x()))

    assert (snapshot.graphs, facts(snapshot, "number")) == (1, {"self.gain": "0.5 (2 times), 0.25"})


def test_so_do_closures_of_one_factory_but_not_one_whose_variable_keeps_changing():
    rate = 0.5
    scaled = [torch.compile(closing_over(each), backend="eager", dynamic=True) for each in (0.5, 0.25)]
    decaying = torch.compile(lambda x: x * rate, backend="eager", dynamic=True)

    def decay():
        nonlocal rate
        for _ in range(3):
            decaying(x())
            rate *= 0.9

    assert facts(captured(lambda: [each(x()) for each in scaled]), "number") == {"free0": "0.5, 0.25"}
    assert facts(captured(decay), "number") == {"free0": "0.5"}


def test_a_number_that_the_loop_keeps_changing_does_not_count():
    layer = Gain(1.5)
    compiled = torch.compile(layer, backend="eager")

    def loop():
        for _ in range(3):
            layer.gain = compiled(x()).mean().item()

    snapshot = captured(loop)

    assert (snapshot.recompiles, facts(snapshot, "number")) == (1, {})


def test_a_number_of_every_layer_is_one_line_and_an_odd_one_another():
    model = nn.Sequential(*(Gain(0.1 if index == 7 else 0.5) for index in range(40)))

    assert facts(checked(model, x(), dynamic=True), "number") == {
        "self.7.gain": "0.1",
        "self.[0-6,8-39].gain": "0.5",
    }


def test_a_llamas_eps_shows_though_its_graph_is_the_same():
    pytest.importorskip("transformers")
    from tests.graphs.models import llama, tokens

    old, new = (checked(llama(rms_norm_eps=eps), tokens(), dynamic=True) for eps in (1e-6, 1e-2))

    assert old.sections == new.sections
    assert {fact.subject: fact.value for fact in folded(set(new.facts) - set(old.facts))} == {
        "self.layers.[0-1].input_layernorm.variance_epsilon": "0.01",
        "self.layers.[0-1].post_attention_layernorm.variance_epsilon": "0.01",
        "self.norm.variance_epsilon": "0.01",
    }


def asserting(x):
    assert x.shape[1] < 100
    torch._check(x.shape[1] > 2)
    return x.sin()


def choosing_before_a_break(x):
    name = "cos" if x.shape[0] > 64 else "sin"
    graph_break()
    return getattr(x, name)()


def limited_by(longest):
    return lambda x: x.sin() if x.shape[0] <= longest else x.cos()


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (lambda x: x.cos() if x.shape[0] > 512 else x.sin(), "s0 <= 512"),
        (lambda x: x.sin() if 2 * len(x) < 1026 and len(x) < 9000 else x.cos(), "s0 <= 512"),
        (lambda x: x.sin() if x.size(1) % 4 == 0 else x.cos(), "Mod(s1, 4) == 0"),
        (lambda x: x.sin() if x.numel() < 1000 else x.cos(), "s0*s1 <= 999"),
        (lambda x: x.sin() if x.shape[0] > x.shape[1] else x.cos(), "s1 < s0"),
        (asserting, "s1 <= 99, s1 >= 3"),
        (choosing_before_a_break, "s0 <= 64"),
        (limited_by(300), "s0 <= 300"),
        (lambda x: x[:700].view(-1, 2) + x[3, 0], None),
        (lambda x: x.sin() if x.shape[0] > 0 and SLOPE > 0.1 else x.cos(), None),
    ],
)
def test_only_the_users_limits_count(fn, expected):
    assert facts(checked(fn, x(), dynamic=True), "limit").get("sizes in graph 1") == expected


def test_a_marked_range_is_a_limit():
    batch = x()
    torch._dynamo.mark_dynamic(batch, 0, min=2, max=48)

    assert facts(checked(lambda x: x.sin(), batch), "limit") == {"sizes in graph 1": "s0 <= 48"}


def counting(self, x):
    self.step += 1
    return x.sin()


@torch.no_grad()
def counting_after_a_break(self, x):
    x = x.cos()
    graph_break()
    self.step += 1
    return x.sin()


def growing_after_a_break(self, x):
    graph_break()
    self.seen.append(x.sin())
    return sum(self.seen)


def caching_after_a_break(self, x):
    graph_break()
    self.keys = torch.cat([self.keys, x])[-self.window :]
    return self.keys.sum()


def counting_globally(x):
    global CALLS
    graph_break()
    CALLS += 1
    return x * CALLS


def counting_in_a_closure():
    count = 0

    def step(x):
        nonlocal count
        count += 1
        return x * count

    return step


def flagged_for_a_while(self, x):
    self.busy = True
    graph_break()
    parts = [x.sin() if self.busy else x]
    graph_break()
    parts.append(x.cos())
    self.busy = False
    return parts[0] + parts[1]


def popping(x, **options):
    return x * options.pop("scale")


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: Method(counting, step=0), "self.step == 0"),
        (lambda: Method(counting_after_a_break, step=0), "self.step changes"),
        (lambda: Method(growing_after_a_break, seen=[]), "self.seen changes"),
        (lambda: Method(caching_after_a_break, keys=x(), window=99), "self.keys changes"),
        (lambda: Method(caching_after_a_break, keys=x(), window=5), None),
        (lambda: counting_globally, "CALLS changes"),
        (counting_in_a_closure, "count == 0"),
        (lambda: Method(flagged_for_a_while, busy=False), None),
        (lambda: Method(lambda m, x: x if m.verbose else x.sin(), verbose=False), None),
        (lambda: popping, None),
    ],
)
def test_the_next_call_is_foreseen_as_it_then_turns_out(build, cause):
    def calls(count):
        fn = build()
        compiled, kwargs = torch.compile(fn, backend="eager"), {"scale": 2} if fn is popping else {}
        return captured(lambda: [compiled(x(), **kwargs) for _ in range(count)])

    once = calls(1)

    assert facts(once, "next call") == ({"the same call": "compiles again"} if cause else {})
    assert [note.cause for note in once.notes if note.kind == "next call"] == [cause] * bool(cause)
    assert calls(2).recompiles == bool(cause)


def test_a_model_that_settles_does_not_compile_again():
    def warming_up(self, x):
        y, self.is_warm = x.sin() if self.is_warm else x.cos(), True
        return y

    compiled = torch.compile(Method(warming_up, is_warm=False), backend="eager")
    snapshot = captured(lambda: [compiled(x()) for _ in range(3)])

    assert (snapshot.recompiles, facts(snapshot, "next call")) == (1, {})
