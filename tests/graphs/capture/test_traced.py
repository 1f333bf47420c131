import collections
import dataclasses
import operator

import pytest
import torch
from torch import fx, nn
from torch.export import Dim, export
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.passes.shape_prop import ShapeProp
from torch.fx.passes.split_module import split_module

from pytest_rockskip.graphs.torch_api.reading.traced import read_traced
from pytest_rockskip.messages import RockskipError
from tests.graphs.rendering import rendered, text_of


def snapshot(traced, detail="full"):
    return rendered(read_traced(traced, detail), ("fx",), detail)


def facts(traced, detail="full"):
    return {f"{fact.kind} {fact.subject}": fact.value for fact in snapshot(traced, detail).facts}


def ones(*shape):
    return torch.ones(shape or (3, 4))


class Calling(nn.Module):
    def __init__(self, fn):
        super().__init__()
        self.forward = fn


class Block(nn.Module):
    def __init__(self, inner=None, offset=1.0):
        super().__init__()
        self.inner, self.gain, self.offset = inner or nn.Linear(4, 4), nn.Parameter(torch.randn(4)), offset
        self.register_buffer("mean", torch.randn(4))

    def forward(self, x):
        return (self.inner(x) - self.mean) * self.gain + torch.tensor([self.offset, 2.0, 3.0, 4.0])


def test_a_graph_without_metadata():
    lines = text_of(snapshot(fx.symbolic_trace(Block()))).splitlines()

    assert lines[:7] == [
        "def forward():",
        "    arg0 = input()",
        '    self.gain: "f32[4]" = parameter(requires_grad=True)',
        '    self.mean: "f32[4]" = buffer()',
        "    inner/Linear_0 = nn.Linear(arg0, "
        "module={'bias': 'f32[4]', 'in_features': 4, 'out_features': 4, 'weight': 'f32[4, 4]'})",
        "    sub_0 = operator.sub(inner/Linear_0, self.mean)",
        "    mul_0 = operator.mul(sub_0, self.gain)",
    ]
    assert lines[7].startswith("""    constant_0: "f32[4]" = constant(sha256='""")


def test_a_graph_is_its_module_and_shape_prop_gives_types():
    traced = fx.symbolic_trace(Block())
    assert snapshot(traced.graph) == snapshot(traced)

    ShapeProp(traced).propagate(ones())
    assert 'sub_0: "f32[3, 4]" = operator.sub' in text_of(snapshot(traced))


def test_a_graph_that_belongs_to_no_module():
    text = text_of(snapshot(fx.Tracer().trace(Block())))
    assert "self.gain = input()" in text and "inner/call_module_0 = call_module(arg0)" in text


def test_an_exported_programs_signature_and_ranges():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(1), persistent=False)

        def forward(self, x, factor, *, extra):
            self.calls.add_(1)
            return {"sum": x * factor + extra["shift"][1:], "both": [x.sin(), x.cos()]}

    rows = Dim("rows", min=3, max=64)
    shapes = {"x": {0: rows}, "factor": None, "extra": {"shift": {0: rows + 1}}}
    exported = export(Counting(), (ones(), 0.5), {"extra": {"shift": ones(4, 4)}}, dynamic_shapes=shapes)
    exported = exported.run_decompositions({})

    assert facts(exported, "structure") == {
        "range arg0.size0": "at least 3, at most 64",
        "range kwargs.extra.shift.size0": "at least 4, at most 65",
        "signature arg1": "always 0.5",
        "signature arguments": "((arg0, arg1), {'extra': {'shift': kwargs.extra.shift}})",
        "signature result": "{'sum': out0, 'both': [out1, out2]}",
        "signature self.calls": "changed by the call, not in the state dict",
    }
    assert "add_0,  # new value of self.calls" in text_of(snapshot(exported))


def two_sizes(fn, names):
    first, second = (Dim(name, max=9) for name in names)
    return export(Calling(fn), (ones(3, 1), ones(1, 4)), dynamic_shapes=({0: first}, {1: second}))


def branching(otherwise):
    return export(
        Calling(lambda x: torch.cond(x.sum() > 0, lambda: x.sin(), lambda: otherwise(x))), (ones(),)
    )


def split(inner):
    block = Block(inner)
    return split_module(fx.symbolic_trace(block), block, lambda node: int(node.op != "call_module"))


def detached(times):
    graph = fx.Graph()
    value = graph.placeholder("x")
    for _ in range(times):
        value = graph.call_function(torch.ops.aten.detach.default, (value,))
    graph.output(value)
    return graph


def fields(*names):
    result = collections.namedtuple("Result", names)
    return make_fx(lambda x: result(x.sin(), x.cos()))(ones())


def attending(heads):
    return fx.symbolic_trace(Block(nn.TransformerEncoderLayer(4, heads, 8)))


SAME = {
    "other weights": lambda: (fx.symbolic_trace(Block()), fx.symbolic_trace(Block())),
    "other weights in make_fx": lambda: [make_fx(nn.Linear(4, 4))(ones()) for _ in range(2)],
    "other weights in export": lambda: [export(Block(), (ones(),)) for _ in range(2)],
    "a mode that changes nothing": lambda: (fx.symbolic_trace(Block()), fx.symbolic_trace(Block().eval())),
    "renamed arguments": lambda: (
        fx.symbolic_trace(lambda a, b: a - b),
        fx.symbolic_trace(lambda b, a: b - a),
    ),
    "renamed sizes": lambda: (two_sizes(lambda a, b: a + b, "mn"), two_sizes(lambda z, y: z + y, "qp")),
}
DIFFERENT = {
    "operands": lambda: (fx.symbolic_trace(lambda a, b: a - b), fx.symbolic_trace(lambda a, b: b - a)),
    "index": lambda: (fx.symbolic_trace(lambda a: a[0]), fx.symbolic_trace(lambda a: a[1])),
    "default": lambda: (fx.symbolic_trace(lambda a, k=2: a * k), fx.symbolic_trace(lambda a, k=3: a * k)),
    "tuple or value": lambda: (fx.symbolic_trace(lambda a: -a), fx.symbolic_trace(lambda a: (-a,))),
    "constant": lambda: [fx.symbolic_trace(Block(offset=offset)) for offset in (1.0, 1.5)],
    "constant in export": lambda: [export(Block(offset=offset), (ones(),)) for offset in (1.0, 1.5)],
    "setting of a leaf": lambda: [fx.symbolic_trace(Block(nn.LayerNorm(4, eps))) for eps in (1e-5, 1e-6)],
    "setting within a leaf": lambda: (attending(1), attending(2)),
    "mode of a leaf": lambda: [fx.symbolic_trace(Block(nn.Dropout()).train(mode)) for mode in (True, False)],
    "branch": lambda: (branching(torch.cos), branching(torch.exp)),
    "submodule": lambda: (split(nn.ReLU()), split(nn.Tanh())),
    "result keys": lambda: [make_fx(lambda x, key=key: {key: -x})(ones(), key) for key in "kv"],
    "result fields": lambda: (fields("low", "high"), fields("high", "low")),
    "a pass drops a repeated detach": lambda: (detached(2), detached(1)),
}


@pytest.mark.parametrize("edit", SAME)
def test_what_does_not_count(edit):
    before, after = SAME[edit]()
    assert snapshot(before) == snapshot(after)


@pytest.mark.parametrize("edit", DIFFERENT)
def test_what_counts(edit):
    before, after = DIFFERENT[edit]()
    assert snapshot(before) != snapshot(after)


def test_a_dataclass_goes_by_its_fields():
    @dataclasses.dataclass
    class Pair:
        low: torch.Tensor
        high: torch.Tensor

    torch.export.register_dataclass(Pair, serialized_type_name="rockskip.Pair")
    exported = export(Calling(lambda pair: Pair(pair.high, -pair.low)), (Pair(ones(), ones()),))

    assert facts(exported)["signature result"] == "{'low': out0, 'high': out1}"
    assert "aten.neg.default(arg0.low)" in text_of(snapshot(exported))


def unfinished():
    graph = fx.Graph()
    graph.placeholder("x")
    return graph


def out_of_order():
    graph = detached(2)
    _, first, second, _ = graph.nodes
    first.prepend(second)
    return graph


def with_an_object():
    graph = unfinished()
    graph.output(graph.call_function(operator.add, (*graph.nodes, object())))
    return graph


def without_its_attribute():
    traced = fx.symbolic_trace(Block())
    del traced.gain
    return traced


@pytest.mark.parametrize(
    ("make", "detail", "message"),
    [
        (Block, "full", "not a Block; trace it first, with torch.export.export"),
        (lambda: "graph():", "full", "or an ExportedProgram, not a str$"),
        (unfinished, "full", "no output node"),
        (out_of_order, "full", "reads 'detach_default' before it is defined"),
        (with_an_object, "full", "node 'add' has an argument that FX cannot write"),
        (without_its_attribute, "full", "reads 'gain', which its module does not have"),
        (lambda: detached(1), "budget", "would compare nothing"),
        (lambda: detached(1), "structure", "would compare nothing"),
    ],
)
def test_what_is_refused(make, detail, message):
    with pytest.raises(RockskipError, match=message):
        read_traced(make(), detail)
