"""Which value ends up where in a call's result, and in the model."""

import collections
import dataclasses
import enum

import pytest
import torch
from torch import nn
from torch._dynamo import graph_break

from pytest_rockskip.graphs import formats
from pytest_rockskip.secrecy import digest
from tests.docs_examples import blocks
from tests.graphs.capture.capturing import captured, checked, facts

Pair = collections.namedtuple("Pair", "low high")


@dataclasses.dataclass
class Record:
    first: torch.Tensor
    second: object


class Box:
    def __init__(self, value):
        self.value, self.version = value, 3


def from_data(x):
    y = x.sin()
    return y, int(y.sum() * 100), (y > 0).nonzero().tolist()


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (lambda x: x.sin(), {"": "graph1.out0"}),
        (lambda x: [x.sin(), x], {"": "list of 2", ".0": "graph1.out0", ".1": "arg0"}),
        (
            lambda x: {"z": x.sin(), "mode": "train", "loss": None},
            {
                "": "dict of z, mode, loss",
                ".z": "graph1.out0",
                ".mode": f"<string {digest('train')}>",
                ".loss": "None",
            },
        ),
        (lambda x: Pair(high=x, low=x.sin()), {"": "record of 2", ".0": "graph1.out0", ".1": "arg0"}),
        (lambda x: Record(x.sin(), True), {"": "record of 2", ".0": "graph1.out0", ".1": "True"}),
        (lambda x: Box(x.sin()), {"": "object", ".value": "graph1.out0"}),
        (from_data, {"": "tuple of 3", ".0": "graph1.out0", ".1": "int", ".2": "list"}),
        (
            lambda x: [x + n for n in range(30)],
            {"": "list of 30", ".[0-29]": "graph1.out0, graph1.out1, ..., graph1.out29"},
        ),
    ],
)
def test_the_result_is_described(fn, expected):
    found = facts(checked(fn, torch.randn(4)), "result")

    assert found == {f"result{path}": value for path, value in expected.items()}


def test_a_returned_argument_and_a_dynamic_size_hide_their_values_and_no_other():
    static = checked(lambda x, tag: (x.sin(), tag, tag + "!"), torch.randn(4), "first")
    dynamic = checked(lambda x: (x + 4, x.shape[0]), torch.randn(4), dynamic=True)

    assert [facts(static, "result")[f"result.{n}"] for n in (1, 2)] == [
        "arg1",
        f"<string {digest('first!')}>",
    ]
    assert facts(dynamic, "result")["result.1"] == "int"


Phase = enum.Enum("Phase", "PREFILL DECODE")


def after_printing(x):
    y = x.sin()
    print("half way")
    return y.cos(), True


def after_a_branch(x):
    y = x.sin()
    return (y + 1, True) if y.sum() > 0 else (y + 1, False)


@pytest.mark.parametrize(
    ("fn", "dynamic", "expected"),
    [
        (lambda x: (x.sin(), "train"), True, f"<string {digest('train')}>"),
        (lambda x: (x.sin(), f"{len(x) * 100} rows"), False, f"<string {digest('400 rows')}>"),
        (lambda x: (x.sin(), Phase.DECODE), False, "enum member 2"),
        (lambda x: (x.sin(), x.dtype), False, "torch.float32"),
        (after_printing, False, "True"),
        (after_a_branch, False, "bool"),
        (lambda x: (x.sin(), len(x) > 2), True, "bool"),
    ],
)
def test_a_python_value_counts_unless_it_could_follow_the_data(fn, dynamic, expected):
    assert facts(checked(fn, torch.randn(4), dynamic=dynamic), "result")["result.1"] == expected


def test_a_tensor_that_the_model_kept_is_named_though_no_graph_reads_it():
    class Masked(nn.Module):
        def forward(self, x):
            return x.sin(), self.masks["causal"]

    model = Masked()
    model.masks = {"causal": torch.ones(4)}

    assert facts(checked(model, torch.randn(4)), "result")["result.1"] == "self.masks.causal"


class Keeping(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("total", torch.zeros(4))
        self.register_buffer("peak", torch.zeros(4))
        self.stale, self.calls = torch.ones(4), 0

    def forward(self, x):
        self.total.add_(x)
        self.peak = x.abs()
        self._last_input, self.stale = x, None
        self.calls += 1
        return x


KEPT = {"peak": "graph1.out0", "_last_input": "arg0", "stale": "None"}


def test_assigned_tensors_are_listed():
    assert facts(checked(Keeping(), torch.randn(4)), "assigns") == {f"self.{k}": v for k, v in KEPT.items()}


def test_so_are_those_of_a_model_that_the_function_closes_over():
    model = Keeping()

    found = facts(checked(lambda x: model(x), torch.randn(4)), "assigns")

    assert found == {f"self.{key}": value for key, value in KEPT.items()}


def test_so_are_those_in_an_argument_and_after_a_break():
    def step(x, cache):
        y = x.sin()
        graph_break()
        cache["keys"].append(y)

    snapshot = checked(step, torch.randn(4), {"keys": [torch.ones(4)]})

    assert facts(snapshot, "assigns") == {"arg1.keys.1": "graph1.out0"}


def test_so_are_variables_and_the_named_entries_of_their_dictionaries():
    first = second = None
    activations, log = {"old": torch.ones(1)}, []

    def step(x):
        nonlocal second
        second = activations["new"] = x.sin() if first is None else x
        log.append(second)

    found = facts(checked(step, torch.randn(4)), "assigns")

    assert found == {"variable1": "graph1.out0", "dictionary.new": "graph1.out0", "list.0": "graph1.out0"}


def test_so_is_a_tensor_that_is_taken_out():
    snapshot = checked(lambda x, cache: x + cache.pop("key"), torch.randn(4), {"key": torch.ones(4)})

    assert facts(snapshot, "assigns") == {"arg1.key": "nothing"}


def test_a_container_that_refuses_to_be_read_does_no_harm():
    def refuse(self, *_):
        raise NotImplementedError

    methods = dict.fromkeys(["__len__", "__iter__", "__contains__", "__bool__"], refuse)
    model = Keeping()
    model.odd = [type("Odd", (kind,), methods)() for kind in (tuple, list, dict, object)]

    assert facts(checked(model, torch.randn(4)), "assigns") == {f"self.{k}": v for k, v in KEPT.items()}


def test_the_manual_shows_the_facts_of_its_example():
    example = {}
    exec(next(code for code in blocks("docs/graph-snapshots.md", "python") if "Norm" in code), example)

    snapshot = checked(example["Norm"](), torch.randn(4, 8), dynamic=True)

    assert blocks("docs/graph-snapshots.md", "text")[0] in formats.write(snapshot)


def test_a_block_describes_each_call_that_compiles_however_many_steps_follow():
    def loop(steps):
        model, pair = (
            torch.compile(Keeping(), backend="eager"),
            torch.compile(lambda x: (x.sin(), x), backend="eager"),
        )
        return captured(lambda: [model(torch.ones(4)), *(pair(torch.ones(4)) for _ in range(steps))])

    snapshot = loop(1)

    assert facts(snapshot, "assigns") == {f"self.{key}": value for key, value in KEPT.items()}
    assert facts(snapshot, "result") == {
        "result": "arg0",
        "result in call 2": "tuple of 2",
        "result.0 in call 2": "graph2.out0",
        "result.1 in call 2": "arg0",
    }
    assert loop(3) == snapshot
