import ast

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.graphs.formats.printer import print_graph
from pytest_rockskip.graphs.formats.simplify import simplify
from pytest_rockskip.graphs.formats.sizes import Symbols
from pytest_rockskip.graphs.fx_code import DumpError, parse_dump
from pytest_rockskip.graphs.statements import statements_of


def lines_of(*statements):
    source = "def forward(self, x, y):\n" + "".join(f"    {statement}\n" for statement in statements)
    return [line.text for line in print_graph(simplify(parse_dump(source)), Symbols(), "cpu").statements[3:]]


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("z = x + 1;  x = None", "add_0 = operator.add(arg0, 1)"),
        ("z = x.__eq__(y)", "eq_0 = operator.eq(arg0, arg1)"),
        ("z = x == y", "eq_0 = operator.eq(arg0, arg1)"),
        ("x //= y;  z = x", "ifloordiv_0 = operator.ifloordiv(arg0, arg1)"),
        ("x[y] = -0.0;  z = x", "setitem_0 = operator.setitem(arg0, arg1, -0.0)"),
        ("z = x.T", "getattr_0 = getattr(arg0, 'T')"),
        ("z = x.sum(keepdim = True, dim = (0,))", "sum_0 = Tensor.sum(arg0, dim=(0,), keepdim=True)"),
        ("z = torch.ops.aten.full.default([s9 + 1], -inf)", "full_0 = aten.full.default([s0 + 1], -inf)"),
        ("z = torch.f({'k': [x]}, torch.float32)", "f_0 = torch.f({'k': [arg0]}, torch.float32)"),
    ],
)
def test_statements(statement, expected):
    assert lines_of(statement, "return (z,)")[0].strip() == expected


data = st.recursive(
    st.text()
    | st.sampled_from(["s77", "x", "# File: a.py"])
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner),
    max_leaves=4,
)


@given(data)
def test_arguments_stay_exact_and_on_one_line(value):
    text, _ = lines_of(f"z = torch.f({value!r})", "return (z,)")
    (line,) = statements_of(text)
    assert repr(ast.literal_eval(line.arguments)) == repr(value)
    assert "arg0" not in line.reads


@given(st.lists(st.from_regex(r"[a-r]_[a-z]{1,5}", fullmatch=True), min_size=2, max_size=2, unique=True))
def test_python_names_make_no_difference(names):
    a, b = names
    assert lines_of(f"{a} = x.sin()", f"{b} = {a} - y", f"return ({b},)") == [
        "    sin_0 = Tensor.sin(arg0)",
        "    sub_0 = operator.sub(sin_0, arg1)",
        "    return (sub_0,)",
    ]


@pytest.mark.parametrize(
    ("statement", "cause"),
    [("z = (", "not valid Python"), ("import os", "not FX code"), ("z = x.sin()", "no `return`")],
)
def test_a_bad_dump_names_its_line(statement, cause):
    with pytest.raises(DumpError, match=cause) as raised:
        lines_of(statement)
    assert raised.value.line == 2
