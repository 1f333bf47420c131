"""Reading a node directly must give what printing and parsing its graph gives, as format 1 was recorded."""

import collections
import enum
import math
import operator

import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_rockskip.graphs.fx_code import parse_dump
from pytest_rockskip.graphs.program import Call, Group, Literal, Ref
from pytest_rockskip.graphs.torch_api.reading.fx_nodes import NodeReader

INPUT = object()
Mode = enum.Enum("Mode", ["FAST"])
Pair = collections.namedtuple("Pair", ["first", "second"])

values = st.recursive(
    st.sampled_from([INPUT, None, ..., True, torch.half, torch.strided, torch.channels_last, 1 - 2j, b"x"])
    | st.sampled_from([torch.device("cpu"), torch.device("cuda:1")])
    | st.integers()
    | st.floats()
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.lists(inner, max_size=2).map(tuple)
        | st.builds(slice, inner, inner, st.none())
        | st.dictionaries(st.sampled_from("ab"), inner, max_size=2)
    ),
    max_leaves=4,
)
operands = st.sampled_from([INPUT, -2, 1.5])
binary = [operator.add, operator.pow, operator.getitem, operator.lt, operator.and_, operator.is_]
calls = st.one_of(
    st.tuples(st.sampled_from([torch.cat, torch.ops.aten.add.Tensor, max]), st.lists(values, max_size=3)),
    st.tuples(st.sampled_from(binary), st.tuples(operands, values)),
    st.tuples(st.sampled_from(["view", operator.iand, operator.ipow]), st.tuples(st.just(INPUT), values)),
    st.tuples(st.just(operator.setitem), st.tuples(st.just(INPUT), values, values)),
    st.tuples(st.just(getattr), st.tuples(st.just(INPUT), st.sampled_from(["T", "a b"]))),
)


def graph_of(nodes, results=None, **kwargs):
    graph = torch.fx.Graph()
    x = graph.placeholder("x")

    def with_input(value):
        return torch.fx.node.map_aggregate(value, lambda leaf: x if leaf is INPUT else leaf)

    for target, args in nodes:
        op = "call_method" if isinstance(target, str) else "call_function"
        graph.create_node(op, target, with_input(tuple(args)), with_input(kwargs))
    graph.output(with_input(results))
    return graph


def read(graph):
    reader = NodeReader(graph, {})
    return [reader.call(node) for node in graph.nodes if node.op.startswith("call_")], reader.outputs()


@settings(max_examples=200)
@given(st.lists(calls, min_size=1, max_size=6), values)
def test_nodes_read_as_their_printed_code_does(nodes, results):
    graph = graph_of(nodes, results)
    printed = parse_dump(graph.python_code("self").src, {"_operator_is_": "operator.is_"})
    assert read(graph) == ([node.call for node in printed.nodes], printed.outputs)


def test_foreign_names_hold_no_module_and_only_ascii():
    def größe(*args, **kwargs):
        pass

    (call,), _ = read(graph_of([(größe, [Pair(INPUT, "é"), Mode.FAST])], maß=[math.inf]))
    pair = Call("namedtuple", (Ref("x"), Literal("'\\xe9'")))
    assert call == Call(
        "python.größe", (pair, Literal("python.Mode.FAST")), (("ma_udf_", Group("[]", (Literal("inf"),))),)
    )
