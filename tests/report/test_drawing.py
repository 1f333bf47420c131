import pytest

from pytest_rockskip.graphs.diff.comparison import Diff
from pytest_rockskip.graphs.statements import statements_of
from pytest_rockskip.report.drawing import MAX_NODES, draw
from tests.graphs.diff.samples import chain, mlp


def drawn(old, new):
    return draw(Diff("forward", statements_of(old), statements_of(new), 1, 1))


def edges(part):
    return {(part.nodes[a].name, part.nodes[b].name or "return", state) for a, b, state in part.edges}


def test_a_replaced_op_is_drawn_between_its_neighbours():
    (part,) = drawn(chain("abs", "sin", "cos", "exp", "log"), chain("abs", "sin", "tan", "exp", "log")).parts
    states = {node.name: node.state for node in part.nodes}
    assert states == {"sin_0": "same", "cos_0": "removed", "tan_0": "added", "exp_0": "same"}
    assert edges(part) == {
        ("sin_0", "cos_0", "removed"),
        ("cos_0", "exp_0", "removed"),
        ("sin_0", "tan_0", "added"),
        ("tan_0", "exp_0", "added"),
    }


def test_a_rewiring_is_drawn_though_no_op_changed():
    old = chain("sin", "cos")
    (part,) = drawn(old, old.replace("(cos_0,)", "(sin_0,)")).parts
    assert {("cos_0", "return", "removed"), ("sin_0", "return", "added")} <= edges(part)


@pytest.mark.parametrize(
    ("before", "after"), [("0.5", "0.25"), ("(arg0, layers.0/mul_0)", "(layers.0/mul_0, arg0)")]
)
def test_what_edges_cannot_show_marks_the_op(before, after):
    (part,) = drawn(mlp(layers=1), mlp(layers=1).replace(before, after)).parts
    assert [node.state for node in part.nodes].count("changed") == 1


def test_a_change_that_every_layer_repeats_is_drawn_once():
    drawing = drawn(mlp(layers=12), mlp("gelu", layers=12))
    assert [(len(part.nodes), part.times) for part in drawing.parts] == [(4, 12)]
    assert drawing.left_out == 0


def test_a_change_throughout_is_cut_and_says_by_how_much():
    drawing = drawn(mlp(layers=100), mlp(layers=100, dtype="f16"))
    assert sum(len(part.nodes) for part in drawing.parts) == MAX_NODES
    assert drawing.left_out == 100 * 13 + 1 - MAX_NODES


def test_a_subgraph_has_names_of_its_own():
    main, body = chain("sin"), chain("sin", "cos").replace("forward", "body_0")
    (part,) = drawn(f"{main}\n{body}", f"{main}\n{body.replace('cos', 'tan')}").parts
    assert min(node.row for node in part.nodes) > main.count("\n")


def test_a_value_that_is_newly_saved_is_drawn_without_all_the_others():
    def saving(*names):
        returned = "".join(f"\n        {name},  # saved" for name in names)
        return chain("abs", "sin", "cos").replace("(cos_0,)", f"(\n        cos_0,{returned}\n    )")

    (part,) = drawn(saving("arg0"), saving("arg0", "sin_0")).parts
    assert edges(part) == {("sin_0", "return", "added")}


def test_an_outline_or_a_whole_new_graph_has_no_drawing():
    assert draw(Diff("inductor", statements_of(chain("sin")), statements_of(chain("cos")), 1, 1)) is None
    assert drawn("", chain("sin")) is None
