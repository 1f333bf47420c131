from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.graphs.diff.describe import describe_change
from pytest_rockskip.graphs.formats import FIRST_PARTS, parse, write
from pytest_rockskip.graphs.snapshot import DETAILS, Event, Fact, Modules
from pytest_rockskip.graphs.statements import Place
from tests.graphs.diff.samples import chain, mlp, note, noted, placed, snapshot


def titles(lines):
    return [line for line in lines if line.startswith("## ")]


def test_a_changed_op_is_summarised_and_then_shown():
    old, new = snapshot(mlp(), saved=(4, 1000)), snapshot(mlp("gelu", first=1), saved=(5, 1500))
    assert describe_change(old, new) == [
        "+1 aten.gelu.default, -1 aten.silu.default; saved for backward +50%; first in layers.1.act",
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
        (mlp(scale="0.25"), "mul: 0.5 -> 0.25 in 2 ops; first in layers.0"),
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
    lines = describe_change(old, new, breaks=[Event("Tensor.item\n  Explanation: no", "model.py", 12)] * 3)
    assert lines[:4] == [
        "graphs 3 -> 4; breaks 2 -> 3",
        "  graphs: 3 -> 4",
        "  breaks: 2 -> 3",
        "      model.py:12: Tensor.item Explanation: no (3 times)",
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
    assert "recompiles 0 -> 1 (train.py:3: size mismatch at index 0)" in lines[0]
    assert "      new: train.py:3: size mismatch at index 0" in lines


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
    assert "mul: 0.5 -> 2" in describe_change(old, snapshot(mlp(scale="2")))[0]


def test_symbolic_bytes_are_shown_as_they_are():
    lines = describe_change(snapshot(mlp(), saved=(1, "8*s0")), snapshot(mlp(), saved=(2, "16*s0")))
    assert lines[0] == "saved for backward +100%"
    assert lines[1].endswith(": 1 tensor, 8*s0 bytes -> 2 tensors, 16*s0 bytes (+100.0% for large sizes)")


def test_an_outline_that_is_not_made_of_ops_is_diffed():
    old, new = (snapshot({"inductor": f"kernel 0:\n    fuses {ops}"}) for ops in ("sin, cos", "sin"))
    lines = describe_change(old, new)
    assert lines[0] == "lines in inductor: 1 changed"
    assert lines[-2:] == ["-    fuses sin, cos", "+    fuses sin"]


def test_a_long_diff_is_cut_to_a_screen_that_shows_both_sides():
    long = chain(*["sin"] * 400)
    old, new = snapshot(long), snapshot(long.replace("f32", "f16"))
    cut = describe_change(old, new)
    assert len(cut) < 50
    assert {"-", "+"} <= {line[:1] for line in cut}
    assert "-vv" in cut[-1]
    assert sum(line.startswith("+") for line in describe_change(old, new, whole=True)) == 400 + 1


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


@pytest.mark.parametrize(
    ("old", "new", "ending"),
    [
        (mlp(), mlp("gelu"), "; first in layers.0.act at model.py:7"),
        (chain("sin", "cos"), chain("sin", "gelu", "cos"), "; first at model.py:7"),
        (chain("sin", "abs", "cos"), chain("sin", "cos"), "; first near model.py:8"),
        (chain("cos", "abs"), chain("cos"), "; first near model.py:8"),
    ],
    ids=["replaced", "added", "removed", "the last removed"],
)
def test_the_first_op_that_differs_has_the_users_line(old, new, ending):
    lines = describe_change(snapshot(old), placed(snapshot(new), sin_0=6, gelu_0=7, cos_0=8, mul_0=9))
    assert lines[0].endswith(ending)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        (1000, 1100, None),
        (1000, 500, "-50%"),
        (0, 4096, "0 -> 4,096 bytes"),
        ("8*s0 + 40", "4*s0**2", "+50851%"),
        (32, "8*s0", None),
        ("8*s0", "8*Max(1, s0)", None),
    ],
)
def test_only_a_large_change_of_saved_memory_is_on_the_summary_line(before, after, said):
    headline = describe_change(
        snapshot(chain("sin"), saved=(1, before)), snapshot(chain("cos"), saved=(1, after))
    )[0]
    assert headline.partition("; saved for backward ")[2] == (said or "")


def test_a_change_in_every_layer_is_shown_once_and_an_odd_layer_stands_out():
    new = mlp("gelu", layers=80).replace("layers.40.act/gelu_0, 0.5", "layers.40.act/gelu_0, 1.5")
    lines = describe_change(snapshot(mlp(layers=80)), snapshot(new))
    assert "@@ as in layer 0, in 78 more: 1 to 39, 41 to 79 @@" in lines
    assert [line.split("/")[0] for line in lines if "= aten.gelu" in line] == [
        "+    layers.0.act",
        "+    layers.40.act",
    ]
    whole = describe_change(snapshot(mlp(layers=80)), snapshot(new), whole=True)
    assert sum("= aten.gelu" in line for line in whole) == 80


def test_a_number_that_changes_in_every_layer_takes_one_line():
    def model(eps, odd):
        values = {n: odd if n == 3 else eps for n in range(80)}
        return snapshot(mlp(), facts=tuple(Fact("number", f"self.layers.{n}.eps", values[n]) for n in values))

    assert describe_change(model("1e-06", "1e-06"), model("0.01", "0.5"))[1:] == [
        "  number: self.layers.0.eps 1e-06 -> 0.01 (and 78 more like it)",
        "  number: self.layers.3.eps 1e-06 -> 0.5",
    ]


@pytest.mark.parametrize(
    ("kept", "torch"),
    [
        (note("item", 3), "2.13.0"),
        (note("item", 3, function="renamed"), "2.13.0"),
        (note("item", 3, file="moved.py"), "2.13.0"),
        (note("item, in other words", 3), "2.14.1"),
    ],
    ids=["as it was", "renamed", "moved", "reworded"],
)
def test_only_the_new_break_is_named(kept, torch):
    assert describe_change(noted(note("item")), noted(note("print", 9, "log"), kept, torch=torch)) == [
        "breaks 1 -> 2 (model.py:9: print)",
        "  breaks: 1 -> 2",
        "      new: model.py:9: print",
    ]


def test_a_new_break_has_the_users_line_and_each_hint_is_given_once():
    first = replace(note("Branching: not supported", 3), source="if x.sum() > 0:", hints=("Use torch.cond.",))
    second = replace(first, place=Place("model.py", 9), source="while x.any():")
    assert describe_change(noted(), noted(first, second))[2:] == [
        "      new: model.py:3: Branching: not supported",
        "        > if x.sum() > 0:",
        "        hint: Use torch.cond.",
        "      new: model.py:9: Branching: not supported",
        "        > while x.any():",
    ]


def test_of_two_breaks_with_one_cause_in_one_function_either_may_be_new():
    lines = describe_change(noted(note("print")), noted(note("print", 3), note("print", 9)))
    assert lines[2:] == ["      new or old: model.py:3: print", "      new or old: model.py:9: print"]


def test_a_break_that_went_is_named_and_a_file_gives_the_function_for_the_line():
    few, many = noted(note("item")), noted(note("item"), note("print", function="log"))
    assert describe_change(many, few)[2:] == ["      gone: model.py, in log: print"]
    assert describe_change(few, many)[2:] == ["      new: model.py, in log: print"]


def test_a_budget_says_which_way_it_went():
    old = replace(noted(detail="budget"), modules=Modules(13, 13, 1))
    fallback = replace(
        noted(note("recompile limit", 4, kind="fallback"), detail="budget"), modules=old.modules
    )
    partly = replace(old, modules=Modules(4, 13, 1))
    assert (
        describe_change(old, fallback)[0]
        == "over budget: frames left to eager 0 -> 1 (model.py:4: recompile limit)"
    )
    assert describe_change(old, partly)[0] == "over budget: modules compiled 13 of 13 -> 4 of 13"
    assert describe_change(partly, old)[0] == "under budget: modules compiled 4 of 13 -> 13 of 13"
    assert describe_change(old, replace(old, graphs=0))[0] == "over budget: nothing compiles any more"


def test_two_formats_are_compared_on_what_both_hold():
    new = snapshot(chain("cos"), facts=(Fact("number", "eps", "1"),))
    lines = describe_change(snapshot(chain("sin"), older_parts=FIRST_PARTS), new)
    assert lines[0] == "+1 aten.cos.default, -1 aten.sin.default"
    assert "  not compared: what only the newer snapshot holds" in lines


@pytest.mark.parametrize(
    ("kind", "subject", "before", "after", "headline"),
    [
        ("number", "self.eps", "1e-06", "0.01", "number self.eps 1e-06 -> 0.01"),
        ("result", "result.k", "arg0", "graph1.out0", "result.k is now graph1.out0 (was arg0)"),
        ("assigns", "self.mean", "graph1.out1", None, "self.mean is no longer assigned"),
        ("limit", "sizes in graph 1", None, "s0 <= 1024", "new limit on sizes in graph 1: s0 <= 1024"),
        ("compiled", "models or blocks", "4", "1", "models or blocks compiled 4 -> 1"),
        ("splits", "graph 1", "3 parts", None, "graph 1 no longer splits (was 3 parts)"),
        ("Triton kernel", "scale(factor)", "2.5", "3.0", "Triton kernel scale(factor) 2.5 -> 3.0"),
        ("range", "{x}", None, "{y}", "range {x} = {y} is new"),
    ],
)
def test_each_kind_of_fact_has_its_words(kind, subject, before, after, headline):
    old, new = (
        snapshot(mlp(), facts=(Fact(kind, subject, value),) if value else ()) for value in (before, after)
    )
    assert describe_change(old, new)[0] == headline


def test_one_odd_layer_is_named_though_the_files_fold_their_layers():
    old = (Fact("number", "self.layers.[0-79].eps", "1e-06"),)
    new = (Fact("number", "self.layers.[0-2,4-79].eps", "1e-06"), Fact("number", "self.layers.3.eps", "0.5"))
    lines = describe_change(*(parse(write(snapshot(mlp(), facts=facts)), "f") for facts in (old, new)))
    assert lines == ["number self.layers.3.eps 1e-06 -> 0.5", "  number: self.layers.3.eps 1e-06 -> 0.5"]


def test_what_follows_from_other_ops_stays_off_the_summary_line():
    new = snapshot(chain("sin", "cos"), facts=(Fact("number", "self.scale", "2"),))
    lines = describe_change(snapshot(chain("sin")), new)
    assert lines[:2] == ["+1 aten.cos.default", "  number: self.scale = 2 is new"]


def test_a_placement_is_no_shape():
    old = chain("sin").replace("f32[4]", "DTensor[mesh(tp=2), Shard(0)](f32[4])")
    lines = describe_change(snapshot(old), snapshot(old.replace("Shard(0)", "Replicate()")))
    assert lines[0] == "lines in forward: 2 changed (types in 2)"
