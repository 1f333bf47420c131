from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.graphs.diff.describe import describe_change
from pytest_rockskip.graphs.results import Event
from pytest_rockskip.graphs.snapshot import DETAILS
from tests.graphs.diff.samples import chain, mlp, snapshot


def titles(lines):
    return [line for line in lines if line.startswith("## ")]


def test_a_changed_op_is_summarised_and_then_shown():
    old, new = snapshot(mlp(), saved=(4, 1000)), snapshot(mlp("gelu", first=1), saved=(5, 1500))
    assert describe_change(old, new) == [
        "+1 aten.gelu.default, -1 aten.silu.default; first in layers.1.act",
        "  ops in forward: +1 aten.gelu.default, -1 aten.silu.default",
        "  lines in forward: 2 changed (arguments in 1)",
        "  saved for backward: 4 tensors, 1,000 bytes -> 5 tensors, 1,500 bytes (+50.0%)",
        "  first module that differs: layers.1.act",
        "",
        "## graph 1: forward",
        "@@ -16,8 +16,8 @@ def forward():",
        '     layers.0/neg_6: "f32[4, 8]" = aten.neg.default(layers.0/sub_0)',
        '     layers.1.fc/t_0: "f32[8, 8][1, 8]" = aten.t.default(self.layers.1.fc.weight)',
        '     layers.1.fc/mm_0: "f32[4, 8]" = aten.mm.default(layers.0/neg_6, layers.1.fc/t_0)',
        '-    layers.1.act/silu_0: "f32[4, 8]" = aten.silu.default(layers.1.fc/mm_0)',
        '-    layers.1/mul_0: "f32[4, 8]" = aten.mul.Tensor(layers.1.act/silu_0, 0.5)',
        '+    layers.1.act/gelu_0: "f32[4, 8]" = aten.gelu.default(layers.1.fc/mm_0)',
        '+    layers.1/mul_0: "f32[4, 8]" = aten.mul.Tensor(layers.1.act/gelu_0, 0.5)',
        '     layers.1/sub_0: "f32[4, 8]" = aten.sub.Tensor(layers.0/neg_6, layers.1/mul_0)',
        '     layers.1/neg_0: "f32[4, 8]" = aten.neg.default(layers.1/sub_0)',
        '     layers.1/neg_1: "f32[4, 8]" = aten.neg.default(layers.1/sub_0)',
    ]


@pytest.mark.parametrize(
    ("new", "headline"),
    [
        (mlp(scale="0.25"), "lines in forward: 2 changed (arguments in 2); first in layers.0"),
        (mlp(batch=5), "lines in forward: 23 changed (shapes in 23); first in layers.0.fc"),
        (mlp().replace("[1, 8]", ""), "lines in forward: 2 changed (strides in 2); first in layers.0.fc"),
        (mlp(dtype="bf16"), "dtypes: f32 -> bf16 in 27 values; first in layers.0.fc"),
    ],
    ids=["scalar", "shape", "strides", "dtype"],
)
def test_a_change_that_no_op_count_shows_is_named(new, headline):
    assert describe_change(snapshot(mlp()), snapshot(new))[0] == headline


def test_a_dtype_that_only_new_values_have_is_named():
    new = chain("sin", "cast").replace('cast_0: "f32', 'cast_0: "f64')
    assert "  dtypes: f64 is new" in describe_change(snapshot(chain("sin")), snapshot(new))


def test_only_the_earliest_stage_is_shown_but_all_are_counted():
    old = snapshot({"dynamo": chain("sin"), "forward": chain("sin"), "backward": chain("cos")})
    new = snapshot({"dynamo": chain("sin"), "forward": chain("tan"), "backward": chain("pow")})
    lines = describe_change(old, new)
    assert titles(lines) == ["## graph 1: forward"]
    assert "  ops in backward: +1 aten.pow.default, -1 aten.cos.default" in lines


def test_a_new_break_gives_its_reason_and_leaves_later_graphs_alone():
    later = [chain("exp"), chain("log")]
    old = snapshot(chain("sin", "cos", "tan"), *later)
    new = snapshot(chain("sin", "cos"), chain("tan"), *later)
    lines = describe_change(old, new, breaks=[Event("Tensor.item\n  Explanation: no", "model.py", 12)])
    assert lines[:4] == [
        "graphs 3 -> 4; breaks 2 -> 3",
        "  graphs: 3 -> 4",
        "  breaks: 2 -> 3",
        "      model.py:12: Tensor.item Explanation: no",
    ]
    assert titles(lines) == ["## graph 1: forward", "## graph 2 (added): forward"]
    assert titles(describe_change(new, old)) == ["## graph 1: forward", "## graph 2 (removed): forward"]


def test_of_many_breaks_those_near_the_change_are_listed():
    graphs = [chain(f"op{n}") for n in range(30)]
    old, new = snapshot(*graphs), snapshot(*graphs[:20], chain("extra"), *graphs[20:])
    breaks = [Event(f"reason {n}", "model.py", n) for n in range(30)]
    cut = describe_change(old, new, breaks=breaks)
    assert "      model.py:20: reason 20" in cut
    assert "      and 25 more" in cut
    assert sum("model.py" in line for line in describe_change(old, new, breaks=breaks, whole=True)) == 30


@pytest.mark.parametrize("detail", DETAILS)
def test_a_recompile_gives_its_guard_at_every_detail(detail):
    old = snapshot(mlp(), detail=detail)
    new = snapshot(mlp(), mlp(batch=5), between="recompile", detail=detail)
    lines = describe_change(old, new, recompiles=[Event("size mismatch at index 0", "train.py", 3)])
    assert lines[0].startswith("graphs 1 -> 2; recompiles 0 -> 1")
    assert "      train.py:3: size mismatch at index 0" in lines


def test_summaries_show_the_diff_of_their_heads():
    lines = describe_change(snapshot(mlp(), detail="summary"), snapshot(mlp("gelu"), detail="summary"))
    assert titles(lines) == ["## head of the snapshot"]
    assert {"+    aten.gelu.default: 2", "-    aten.silu.default: 2"} <= set(lines)


@pytest.mark.parametrize("detail", ["summary", "structure"])
def test_a_change_of_detail_alone_shows_no_diff(detail):
    lines = describe_change(snapshot(mlp(), saved=(1, 8)), snapshot(mlp(), saved=(1, 8), detail=detail))
    assert lines[0] == f"detail full -> {detail}"
    assert not titles(lines)


def test_a_change_of_stages_does_not_bury_a_change_of_graph():
    old = snapshot({"dynamo": chain("sin"), "forward": chain("sin")})
    lines = describe_change(old, snapshot(chain("cos")))
    assert lines[0] == "stages (dynamo, forward) -> (forward); +1 aten.cos.default, -1 aten.sin.default"
    assert titles(lines) == ["## graph 1: forward"]


def test_a_change_of_stages_does_not_keep_a_changed_scalar_from_the_first_line():
    old = snapshot({"dynamo": chain("sin"), "forward": mlp()})
    assert "lines in forward: 2 changed" in describe_change(old, snapshot(mlp(scale="2")))[0]


def test_symbolic_bytes_are_shown_as_they_are():
    lines = describe_change(snapshot(mlp(), saved=(1, "8*s0")), snapshot(mlp(), saved=(2, "16*s0")))
    assert lines[0] == "saved for backward: 1 tensor, 8*s0 bytes -> 2 tensors, 16*s0 bytes"


def test_an_outline_that_is_not_made_of_ops_is_diffed():
    old, new = (snapshot({"inductor": f"kernel 0:\n    fuses {ops}"}) for ops in ("sin, cos", "sin"))
    lines = describe_change(old, new)
    assert lines[0] == "lines in inductor: 1 changed"
    assert lines[-2:] == ["-    fuses sin, cos", "+    fuses sin"]


def test_a_long_diff_is_cut_to_a_screen_that_shows_both_sides():
    old, new = snapshot(mlp(layers=400)), snapshot(mlp(layers=400, dtype="f16"))
    cut = describe_change(old, new)
    assert len(cut) < 50
    assert {"-", "+"} <= {line[:1] for line in cut}
    assert "-vv" in cut[-1]
    assert sum(line.startswith("+") for line in describe_change(old, new, whole=True)) == 400 * 13 + 1


def test_a_long_line_is_cut_around_its_difference():
    old = "def forward():\n    return (" + ", ".join(f"value_{n}" for n in range(500)) + ")"
    lines = describe_change(snapshot(old), snapshot(old.replace("value_300", "other")))
    assert "value_300" in lines[-2]
    assert "other" in lines[-1]
    assert max(map(len, lines)) < 260


graphs = st.dictionaries(
    st.sampled_from(["dynamo", "forward"]), st.sampled_from([chain("sin"), chain("cos"), ""]), min_size=1
)
snapshots = st.builds(
    lambda found, **options: snapshot(*found, **options),
    st.lists(graphs, min_size=1, max_size=3),
    detail=st.sampled_from(DETAILS),
    between=st.sampled_from(["break", "recompile", ""]),
    saved=st.sampled_from([None, (0, 0), (1, 8)]),
)


@given(snapshots, snapshots)
def test_only_equal_snapshots_have_no_explanation(old, new):
    lines = describe_change(old, new)
    assert (lines == ["no change"]) == (old == new) == (len(lines) == 1)


@pytest.mark.parametrize(
    "edit",
    [
        lambda old: {"sections": old.sections[::-1]},
        lambda old: {"sections": tuple(replace(part, graph=part.graph + 1) for part in old.sections)},
        lambda old: {"sections": old.sections * 2},
        lambda old: {"order": ("break", "graph", "graph")},
        lambda old: {"ops": {**old.ops, "joint": {}}},
        lambda old: {"ops": {"forward": {"aten.sin.default": 2, "aten.cos.default": 0}}},
        lambda old: {"stages": ("forward", "unheard of")},
    ],
)
def test_any_difference_is_explained(edit):
    old = snapshot(chain("sin"), chain("sin"))
    lines = describe_change(old, replace(old, **edit(old)))
    assert lines[0] != "no change"
    assert len(lines) > 1
