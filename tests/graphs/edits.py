"""Edits as (before, after). A snapshot must survive those in SAME and catch those in DIFFERENT."""

import collections
import dataclasses
import functools
import sys
import types

import torch
from torch import nn
from torch._dynamo import graph_break
from torch._higher_order_ops import while_loop
from torch.utils.checkpoint import checkpoint


def trainable(*shape, **options):
    return torch.randn(*shape or (3,), requires_grad=True, **options)


def fixed(*shape):
    return torch.randn(*shape or (3,))


def call(fn, *makers, dynamic=None, **options):
    """A case builds the arguments of one `check`. A maker is a shape, a function or a plain value."""

    def make(maker):
        return trainable(*maker) if isinstance(maker, tuple) else maker() if callable(maker) else maker

    return lambda: dict(
        fn=fn,
        args=[make(maker) for maker in makers or [(3,)]],
        compile_options={"dynamic": dynamic},
        **options,
    )


def pair(fn, **options):
    return call(fn, (3,), (3,), **options)


def gap(x):
    early, late = x.exp(), x.tanh()
    graph_break()
    return early - late


def gap_renamed(signal):
    zeta, alpha = signal.exp(), signal.tanh()

    graph_break()  # on another line
    return zeta - alpha


def gap_swapped(x):
    early, late = x.exp(), x.tanh()
    graph_break()
    return late - early


def gap_closed_over(x):
    early, late = x.exp(), x.tanh()
    graph_break()
    return (lambda: early - late)()


def gap_closed_over_renamed(x):
    zeta, alpha = x.exp(), x.tanh()
    graph_break()
    return (lambda: zeta - alpha)()


def gap_first(a, b):
    graph_break()
    return a - b


def gap_first_swapped(a, b):
    graph_break()
    return b - a


@torch.compiler.disable
def uncompiled(x):
    return x.exp(), x.tanh()


def from_eager(x):
    early, late = uncompiled(x)
    graph_break()
    return early - late


def from_eager_renamed(x):
    zeta, alpha = uncompiled(x)
    graph_break()
    return zeta - alpha


def from_eager_swapped(x):
    early, late = uncompiled(x)
    graph_break()
    return late - early


def closure(swapped=False):
    early, late = trainable(), trainable()
    return call((lambda x: x * late - early) if swapped else (lambda x: x * early - late))()


def closure_renamed():
    zeta, alpha = trainable(), trainable()
    return call(lambda x: x * zeta - alpha)()


def two_modules(swapped=False):
    early, late = nn.Linear(3, 3), nn.Linear(3, 3)
    return call((lambda x: late(early(x))) if swapped else (lambda x: early(late(x))))()


def two_modules_renamed():
    zeta, alpha = nn.Linear(3, 3), nn.Linear(3, 3)
    return call(lambda x: zeta(alpha(x)))()


def wrapped_linear():
    layer = nn.Linear(3, 3)
    return call(lambda x: layer(x))()


EARLY, LATE = fixed(), fixed()


def branches(x, y):
    early, late = x.exp(), y.tanh()
    return torch.cond(x.sum() > 0, lambda: early * late + early, lambda: late - early)


def branches_renamed(q, p):
    zeta, alpha = q.exp(), p.tanh()
    return torch.cond(q.sum() > 0, lambda: zeta * alpha + zeta, lambda: alpha - zeta)


def branches_swapped(x, y):
    early, late = x.exp(), y.tanh()
    return torch.cond(x.sum() > 0, lambda: early * late + early, lambda: early - late)


def repeat(a, b):
    return while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x * a + b), (torch.tensor(0), a.clone()))[1]


def repeat_renamed(b, a):
    return while_loop(lambda k, y: k < 3, lambda k, y: (k + 1, y * b + a), (torch.tensor(0), b.clone()))[1]


def recomputed(fn, *args):
    return checkpoint(fn, *args, use_reentrant=False)


Sample = dataclasses.make_dataclass("Sample", ["early", "late"])
Renamed = dataclasses.make_dataclass("Renamed", ["zeta", "alpha"])
Point = collections.namedtuple("Point", ["early", "late"])


def holding(kind):
    return lambda: kind(trainable(), trainable())


def mapping():
    return {"early": trainable(), "late": [trainable()]}


@torch.library.custom_op("edits::labelled", mutates_args=())
def labelled(x: torch.Tensor, label: str) -> torch.Tensor:
    return x + 1


labelled.register_fake(lambda x, label: torch.empty_like(x))


def with_label(label):
    return call(lambda x: labelled(x, label), fixed)


def with_gradient(factor):
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x + 1

        @staticmethod
        def backward(ctx, grad):
            return grad * factor

    return call(lambda x: Scale.apply(x))


def with_constant(last):
    @torch.compiler.assume_constant_result
    def table():
        return torch.tensor([1.0, 2.0, last])

    return call(lambda x: x * table())


class Heads(nn.Module):
    def __init__(self, used):
        super().__init__()
        self.heads = nn.ModuleDict({"a b": nn.Linear(3, 3), "c/d": nn.Linear(3, 3)})
        self.used = used

    def forward(self, x):
        return self.heads[self.used](x)


def update_then_read(a, b):
    a.add_(1)
    return a * b


def overlapping(offset):
    def build():
        base = fixed(8)
        return dict(fn=update_then_read, args=(base[:4], base[offset : offset + 4]))

    return build


def one_tensor_twice():
    return dict(fn=torch.mul, args=[trainable()] * 2)


def seeded_linear(seed):
    def build():
        torch.manual_seed(seed)
        return call(nn.Linear(3, 3))()

    return build


def rebinding(x):
    kept = x.sin()
    x = kept.cos()
    graph_break()
    return x - kept


def not_rebinding(x):
    kept = x.sin()
    new = kept.cos()
    graph_break()
    return new - kept


def shared_encoder(swapped):
    def run(a, b):
        first, second = gap(a), gap(b)
        return second - first if swapped else first - second

    return pair(run)


def number_after_break(index):
    def run(x, m, n):
        x = x.sin()
        graph_break()
        return x * n if index else x * m

    return call(run, (3,), 5, 7, dynamic=True)


def modules_around_break(swapped):
    def build():
        early, late = nn.Linear(3, 3), nn.Linear(3, 3)

        def run(x):
            x = late(x) if swapped else early(x)
            graph_break()
            return early(x) if swapped else late(x)

        return call(run)()

    return build


class Trainer:
    def __init__(self, used):
        self.teacher, self.student, self.used = nn.Linear(3, 3), nn.Linear(3, 3), used

    def step(self, x):
        return getattr(self, self.used)(x)


def scaler():
    factor = trainable()
    return lambda x: x * factor


def closures_of_one_factory(swapped):
    early, late = scaler(), scaler()
    return call(lambda x: late(early(x) + 1) if swapped else early(late(x) + 1))


def hooked():
    layer, mask = nn.Linear(3, 3), fixed()
    layer.register_forward_hook(functools.partial(lambda mask, module, args, out: out * mask, mask))
    return call(nn.Sequential(layer))()


DYNAMIC = dict(dynamic=True)
FORWARD = dict(stages=("forward",))


def in_a_module(source, **variables):
    """Torch 2.9 imports the module of a function that it inlines."""
    module = sys.modules["renamed"] = types.ModuleType("renamed")
    vars(module).update(variables)
    return eval(source, vars(module))


SAME = {
    "weights": (seeded_linear(0), seeded_linear(1)),
    "module_in_a_lambda": (seeded_linear(0), wrapped_linear),
    "keywords": (
        pair(lambda a, b: a - b),
        lambda: dict(fn=lambda x, y: x - y, kwargs={"y": trainable(), "x": trainable()}),
    ),
    "names_across_a_break": (call(gap), call(gap_renamed)),
    "cells_across_a_break": (call(gap_closed_over), call(gap_closed_over_renamed)),
    "eager_values": (call(from_eager), call(from_eager_renamed)),
    "rebinding_before_a_break": (call(rebinding), call(not_rebinding)),
    "hook_ids": (hooked, hooked),
    "size_of_an_unused_tensor": (
        call(lambda x, a, b: x * (2 * a.size(0) + b.size(0)), (3,), (5,), (7,), **DYNAMIC),
        call(lambda x, b, a: x * (2 * b.size(0) + a.size(0)), (3,), (5,), (7,), **DYNAMIC),
    ),
    "cond_with_an_unused_operand": (
        pair(
            lambda a, b: torch.cond(a.sum() > 0, lambda u, v: u.sin(), lambda u, v: v.cos(), (a, b)) * a * b
        ),
        pair(
            lambda b, a: torch.cond(b.sum() > 0, lambda u, v: u.sin(), lambda u, v: v.cos(), (b, a)) * b * a
        ),
    ),
    "closure": (closure, closure_renamed),
    "closed_over_modules": (two_modules, two_modules_renamed),
    "globals": (
        call(lambda x: x * EARLY - LATE),
        call(in_a_module("lambda x: x * ZETA - ALPHA", ZETA=EARLY, ALPHA=LATE)),
    ),
    "cond": (pair(branches), pair(branches_renamed)),
    "while_loop": (call(repeat, fixed, fixed), call(repeat_renamed, fixed, fixed)),
    "dataclass_fields": (
        call(lambda s: s.early - s.late, holding(Sample)),
        call(lambda s: s.zeta - s.alpha, holding(Renamed)),
    ),
    "checkpointed_dropout": (call(lambda x: recomputed(nn.functional.dropout, x).cos()),) * 2,
    "symbols": (
        call(lambda a, b: torch.cat([a.flatten(), b]).softmax(0), (3, 5), (7,), **DYNAMIC),
        call(lambda b, a: torch.cat([b.flatten(), a]).softmax(0), (4, 6), (9,), **DYNAMIC),
    ),
    "symbols_in_a_subgraph": (
        call(lambda a, b: recomputed(torch.sin, torch.cat([a, b])), (3,), (5,), **DYNAMIC),
        call(lambda b, a: recomputed(torch.sin, torch.cat([b, a])), (3,), (5,), **DYNAMIC),
    ),
}

DIFFERENT = {
    "operands": (pair(lambda a, b: a - b), pair(lambda a, b: b - a)),
    "operands_across_a_break": (call(gap), call(gap_swapped)),
    "arguments_across_a_break": (pair(gap_first), pair(gap_first_swapped)),
    "eager_values": (call(from_eager), call(from_eager_swapped)),
    "closure": (closure, functools.partial(closure, swapped=True)),
    "closed_over_modules": (two_modules, functools.partial(two_modules, swapped=True)),
    "globals": (call(lambda x: x * EARLY - LATE), call(lambda x: x * LATE - EARLY)),
    "cond": (pair(branches), pair(branches_swapped)),
    "dataclass_fields": (
        call(lambda s: s.early - s.late, holding(Sample)),
        call(lambda s: s.late - s.early, holding(Sample)),
    ),
    "named_tuple_fields": (
        call(lambda s: s.early - s.late, holding(Point)),
        call(lambda s: s.late - s.early, holding(Point)),
    ),
    "dictionary_entries": (
        call(lambda d: d["early"] - d["late"][0], mapping),
        call(lambda d: d["late"][0] - d["early"], mapping),
    ),
    "two_runs_of_one_graph": (shared_encoder(False), shared_encoder(True)),
    "number_after_a_break": (number_after_break(0), number_after_break(1)),
    "modules_around_a_break": (modules_around_break(False), modules_around_break(True)),
    "module_of_an_object": (lambda: call(Trainer("teacher").step)(), lambda: call(Trainer("student").step)()),
    "closures_of_one_factory": (closures_of_one_factory(False), closures_of_one_factory(True)),
    "size_of_an_unused_tensor": (
        call(lambda x, ids: x * ids.size(0), (3,), (5, 7), **DYNAMIC),
        call(lambda x, ids: x * ids.size(1), (3,), (5, 7), **DYNAMIC),
    ),
    "dotted_key": (
        call(lambda d: d["a.b"].sin(), lambda: {"a.b": fixed(), "a": {"b": fixed()}}),
        call(lambda d: d["a"]["b"].sin(), lambda: {"a.b": fixed(), "a": {"b": fixed()}}),
    ),
    "results": (call(lambda x: (x.exp(), x.tanh())), call(lambda x: (x.exp(), x.tanh())[::-1])),
    "submodule": (lambda: call(Heads("a b"))(), lambda: call(Heads("c/d"))()),
    "break": (call(lambda x: x.exp() - x.tanh()), call(gap)),
    "last_digit": (call(lambda x: x + 0.1), call(lambda x: x + 0.10000000000000002)),
    "sign_of_zero": (call(lambda x: x * 0.0), call(lambda x: x * -0.0)),
    "literal_tensor": (
        call(lambda x: x * torch.tensor([1.0, 2.0, 3.0]), **FORWARD),
        call(lambda x: x * torch.tensor([1.0, 2.0, 4.0]), **FORWARD),
    ),
    "constant_result": (with_constant(3.0), with_constant(4.0)),
    "dtype": (call(torch.exp), call(torch.exp, lambda: trainable(dtype=torch.float64))),
    "strides": (call(torch.exp, lambda: fixed(3, 3)), call(torch.exp, lambda: fixed(3, 3).t())),
    "requires_grad": (call(torch.exp, stages=("dynamo",)), call(torch.exp, fixed, stages=("dynamo",))),
    "gradient": (with_gradient(2), with_gradient(3)),
    "detach": (
        call(lambda x: (x.sin(), x.cos()), **FORWARD),
        call(lambda x: (x.sin(), x.cos().detach()), **FORWARD),
    ),
    "clone": (call(lambda x: x.sin().cos(), **FORWARD), call(lambda x: x.sin().clone().cos(), **FORWARD)),
    "checkpoint": (
        call(lambda x: x.sin().sin(), stages=("joint",)),
        call(lambda x: recomputed(lambda y: y.sin().sin(), x), stages=("joint",)),
    ),
    "mutation": (call(lambda x: x.mul(2), fixed), call(lambda x: x.mul_(2), fixed)),
    "overlap": (overlapping(1), overlapping(2)),
    "one_tensor_twice": (pair(torch.mul), one_tensor_twice),
    "dimension": (
        call(lambda x: x * x.size(0), (3, 5), **DYNAMIC),
        call(lambda x: x * x.size(1), (3, 5), **DYNAMIC),
    ),
    "integer_arguments": (
        call(lambda x, m, n: x * m + n, (3,), 5, 7, **DYNAMIC),
        call(lambda x, m, n: x * n + m, (3,), 5, 7, **DYNAMIC),
    ),
    "text_like_a_symbol": (with_label("u0"), with_label("u1")),
    "text_that_depyf_rewrites": (with_label("é %s <lambda>"), with_label("é %s GraphModule")),
}
