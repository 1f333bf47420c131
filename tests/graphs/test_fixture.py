"""The fixture as a user calls it. These tests keep their snapshots in the project's `snapshots/`."""

import dataclasses
import inspect
import re
import traceback
from collections import Counter
from importlib import metadata

import pytest
import torch
from torch import nn

from pytest_rockskip import Graph
from pytest_rockskip.graphs import requirements
from pytest_rockskip.graphs.statements import SOURCES, statements_of

Failed = pytest.fail.Exception


def toy(a, b):
    x = a / (torch.abs(a) + 1)
    b = b * -1 + b.sum()
    return x * b


def vectors(count=1):
    return [torch.randn(10, requires_grad=True) for _ in range(count)]


def aten_ops(graph):
    lines = [line for line in statements_of(graph.text) if line.kind == "value"]
    return " ".join(line.op.split(".")[1] for line in lines if line.op not in SOURCES)


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(number for number, line in enumerate(lines) if text in line)


def test_toy(graph_snapshot):
    graphs = graph_snapshot.check(toy, vectors(2))

    assert [graph.stage for graph in graphs] == ["dynamo", "joint", "forward", "backward"]
    _, joint, forward, backward = graphs
    assert aten_ops(forward) == "abs add div mul sum add mul"
    assert aten_ops(backward) == "abs add div mul mul add mul sum expand mul add div neg mul div sgn mul add"
    assert aten_ops(joint) == (
        "abs add div mul sum add mul mul mul sum expand mul add div div neg mul div sgn mul add"
    )
    assert isinstance(forward, Graph)
    assert isinstance(forward.ops, Counter)
    assert (forward.ops["aten.mul.Tensor"], forward.ops.total()) == (2, 7)
    assert (graphs.breaks, graphs.recompiles) == ((), ())
    with pytest.raises(dataclasses.FrozenInstanceError):
        forward.text = ""


def test_values_are_named_by_module_path_and_signature(graph_snapshot):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.body = nn.Sequential(nn.Linear(10, 2))
            self.register_buffer("shift", torch.ones(2))

        def forward(self, unused, batch, *, scale):
            return (self.body(batch["x"][0]) + self.shift) * scale

    kwargs = {"scale": torch.ones(2), "batch": {"x": vectors()}}
    (graph,) = graph_snapshot.check(Block(), (None,), kwargs, stages=("dynamo",))

    names = [line.name for line in statements_of(graph.text) if line.name]
    assert names == [
        *("arg1.x.0", "arg2", "self.body.0.bias", "self.body.0.weight", "self.shift"),
        *("body.0/linear_0", "add_0", "mul_0"),
    ]


def test_a_break_inside_a_call_counts_once_and_names_the_users_line(graph_snapshot):
    def noisy(y):
        y = y + 1
        print("a break")
        return y * 2

    graphs = graph_snapshot.check(lambda x: noisy(x.sin()).cos(), vectors(), detail="structure")

    (found,) = graphs.breaks
    assert (found.file, found.line) == (__file__, line_of(noisy, "print"))
    assert "print" in found.reason


def test_a_break_that_dynamo_cannot_resume_after_is_counted(graph_snapshot):
    def looping(x):
        for _ in range(2):
            x = x.sin() if x.sum() > 100 else x.cos()
        return x

    graphs = graph_snapshot.check(lambda x: looping(x.exp()) + 1, vectors(), detail="structure")

    assert [found.file for found in graphs.breaks] == [__file__]


def test_capture_sees_recompiles(graph_snapshot):
    def double(x):
        return x * 2

    compiled = torch.compile(double, backend="aot_eager")
    with graph_snapshot.capture(detail="summary") as graphs:
        for size in (3, 3, 4, 5):
            compiled(torch.ones(size))
        with pytest.raises(RuntimeError, match="only after"):
            assert not graphs.recompiles

    (recompile,) = graphs.recompiles
    assert "size mismatch" in recompile.reason
    assert (recompile.file, recompile.line) == (__file__, line_of(double, "def"))
    assert ['"f32[s0]"' in graph.text for graph in graphs] == [False, False, True, True]


def test_capture_names_inputs_as_check_does(graph_snapshot):
    model, x = nn.Sequential(nn.Linear(10, 2)), vectors()[0]
    checked = graph_snapshot.check(model, (x,), name="check", detail="structure")
    with graph_snapshot.capture(name="capture", detail="structure") as captured:
        torch.compile(model, backend="aot_eager")(x)

    assert list(captured) == list(checked)


def test_only_dynamos_last_attempt_is_kept(graph_snapshot):
    def scaled(x, slope):
        return nn.functional.leaky_relu(x, slope)

    options = {"detail": "structure", "compile_options": {"dynamic": True}}
    assert len(graph_snapshot.check(scaled, (*vectors(), 0.25), **options)) == 4


@pytest.mark.rockskip(
    torch="==2.14.*",
    action="xfail",
    error="inspect.py",
    reason="With or without us, this torch compiles its own calls of inspect.getattr_static, which break",
)
@pytest.mark.filterwarnings("error:Dynamo does not know how to trace")
def test_capture_sees_compiled_autograd_under_dynamic_shapes(graph_snapshot):
    model = nn.Linear(10, 2)
    with (
        torch._dynamo.config.patch(compiled_autograd=True),
        graph_snapshot.capture(detail="structure") as graphs,
    ):
        step = torch.compile(lambda x: model(x).sum().backward(), backend="aot_eager", dynamic=True)
        step(torch.ones(3, 10))

    assert graphs[-1].stage == "forward"
    assert graphs[-1].ops["aten.mm.default"] == 1  # the weight's gradient


def test_the_recompile_limit_fails(graph_snapshot):
    compiled = torch.compile(lambda x, text: x + len(text), backend="eager")
    with (
        pytest.raises(Failed, match=r"test_fixture.py:\d+: <lambda> reached Dynamo's recompile limit"),
        torch._dynamo.config.patch(recompile_limit=2),
        graph_snapshot.capture(),
    ):
        for text in ("a", "bb", "ccc"):
            compiled(torch.ones(2), text)


def test_capturing_nothing_fails(graph_snapshot):
    with pytest.raises(Failed, match="no graph was captured"), graph_snapshot.capture():
        toy(*vectors(2))
    with pytest.raises(Failed, match="no graph was captured for stages"):
        graph_snapshot.check(torch.sin, (torch.ones(2),), stages=("backward",))


def test_the_users_exception_keeps_its_traceback(graph_snapshot):
    def broken(x):
        torch._dynamo.graph_break()
        raise KeyError("the user's own")

    with pytest.raises(KeyError, match="the user's own") as raised:
        graph_snapshot.check(broken, vectors())
    assert traceback.extract_tb(raised.tb)[-1].filename == __file__


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stages": ("foward",)}, "unknown stage 'foward'; did you mean 'forward'?"),
        ({"stages": "forward"}, "stages must be a tuple"),
        ({"stages": ()}, "stages must be a tuple"),
        ({"stages": ("inductor",)}, 'needs backend="inductor"'),
        ({"detail": "all"}, "choose from full, summary, structure"),
        ({"name": ""}, "name must be a string"),
        ({"args": torch.ones(1, 2)}, "args must be a tuple"),
        ({"fn": 3}, "takes a function or a module"),
        ({"compile_options": {"backend": "eager"}}, "pass backend= to check itself"),
    ],
)
def test_a_mistaken_call_is_refused(graph_snapshot, options, message):
    with pytest.raises(Failed, match=re.escape(message)):
        graph_snapshot.check(**{"fn": torch.sin, "args": vectors(), **options})


def test_captures_cannot_nest(graph_snapshot):
    with pytest.raises(Failed, match="cannot be nested"), graph_snapshot.capture():
        graph_snapshot.check(torch.sin, vectors())


def test_old_dependencies_are_named(request, monkeypatch):
    versions = {"pytest": "7.3.2", "syrupy": "6.0.0", "depyf": "0.20.0", "torch": "2.8.0a0+rocm6"}
    monkeypatch.setattr(metadata, "version", versions.get)
    requirements.load_capture.cache_clear()
    requirements.check_versions.cache_clear()

    with pytest.raises(Failed, match=r"needs pytest 8 or later \(this is 7.3.2\), torch 2.9 or later"):
        request.getfixturevalue("graph_snapshot")
