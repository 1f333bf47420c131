"""What comes first in the one line that sums a change up."""

import random
from collections import Counter

import pytest

from pytest_rockskip.graphs.diff.describe import describe_change
from tests.graphs.diff.samples import chain, placed, snapshot

REORDERED = "the same computation: only the order of independent ops changed"


def headline(old, new):
    return describe_change(snapshot(old), snapshot(new))[0]


def graph(*steps, result="out"):
    """Each step is "label op argument ...". Values are named as in a snapshot, by counting their ops."""
    lines = ["def forward():", '    x: "f32[4]" = input()', '    y: "f32[4]" = input()']
    names, seen = {}, Counter()
    for label, op, *arguments in map(str.split, steps):
        call = f"aten.{op}.default({', '.join(names.get(one, one) for one in arguments)})"
        names[label] = f"{op}_{seen[op]}"
        lines.append(f'    {names[label]}: "f32[4]" = {call}')
        seen[op] += 1
    return "\n".join([*lines, f"    return ({names[result]},)"])


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("mul x 2", "mul x 4", "mul: 2 -> 4"),
        ("clamp x min=0 max=1", "clamp x min=0 max=6", "clamp: max=1 -> max=6"),
        ("gelu x", "gelu x approximate='a,(b'", "gelu: approximate='a,(b' is new"),
        ("sum x [0 1] True", "sum x [0 2] True", "sum: [0, 1] -> [0, 2]"),
        ("sub x y", "sub y x", "lines in forward: 1 changed (arguments in 1)"),
    ],
)
def test_a_scalar_is_named_and_another_input_is_none(old, new, said):
    assert headline(graph(f"out {old}"), graph(f"out {new}")) == said


def test_scalars_and_dtypes_come_before_ops():
    new = graph("a mul x 8", "out cos a").replace('mul_0: "f32', 'mul_0: "f16')
    assert headline(graph("a mul x 2", "out sin a"), new) == (
        "mul: 2 -> 8; dtypes: f32 -> f16 in 1 value; +1 aten.cos.default, -1 aten.sin.default"
    )


def test_an_inserted_op_changes_no_scalar_of_the_one_whose_name_it_takes():
    assert headline(graph("out mul x 3"), graph("a mul x 2", "out mul a 3")) == "+1 aten.mul.default"


def test_a_lost_fused_op_comes_first_whichever_stage_shows_it():
    small = ["view", "bmm", "expand", "div", "clone", "amax"] * 2
    lost = "-1 aten._scaled_dot_product_flash_attention.default, +2 aten.amax"
    fused = chain("_scaled_dot_product_flash_attention")
    assert headline(fused, chain(*small)).startswith(lost)
    old, new = (
        {"forward": chain("sin"), "post_grad": fused},
        {"forward": chain("cos"), "post_grad": chain(*small)},
    )
    assert headline(old, new).startswith(lost)


def test_dynamos_one_op_is_named_rather_than_its_many_pieces():
    old = {"dynamo": chain("silu"), "forward": chain("neg", "exp", "div")}
    new = {"dynamo": chain("gelu"), "forward": chain("mul", "erf")}
    assert headline(old, new) == "+1 aten.gelu.default, -1 aten.silu.default"


def test_every_edited_line_is_named_and_not_those_that_only_follow():
    new = placed(snapshot(chain("cos", "neg", "cosh")), cos_0=3, neg_0=4, cosh_0=5)
    lines = describe_change(snapshot(chain("sin", "neg", "sinh")), new)
    at = lines.index("  first op that differs: at model.py:3")
    assert lines[at + 1 : at + 3] == ["      also at model.py:5", ""]


def test_another_spelling_is_the_same_computation_only_if_a_later_stage_shows_that():
    old, new = (chain("sin").replace("aten.sin.default", op) for op in ("Tensor.sin", "torch.sin"))
    later = {"forward": chain("sin")}
    said = headline({"dynamo": old, **later}, {"dynamo": new, **later})
    assert said == "the same computation: only Dynamo's spelling changed"
    assert "same" not in headline({"dynamo": old}, {"dynamo": new})
    mode = new.replace("    return", "    set_0 = torch._C._set_grad_enabled(False)\n    return")
    assert "same" not in headline({"dynamo": old, **later}, {"dynamo": mode, **later})
    tables = (f"""    table: "f32[2]" = constant(sha256='{digest}')\n    return""" for digest in "ab")
    assert "same" not in headline(*({"dynamo": old.replace("    return", one), **later} for one in tables))


@pytest.mark.parametrize(
    ("first", "second"),
    [("a sin x", "b relu_ x"), ("a rand_like x", "b rand_like y"), ("a sin x", "b cos y out=x")],
    ids=["in place", "random", "out"],
)
def test_ops_with_effects_are_not_independent(first, second):
    assert "same" not in headline(graph(first, second, "out sub a b"), graph(second, first, "out sub a b"))


@pytest.mark.parametrize("seed", range(20))
def test_any_other_order_is_the_same_computation_and_any_rewiring_is_not(seed):
    dice, values, steps = random.Random(seed), ["x", "y"], []
    for n in range(12):
        steps.append([f"v{n}", dice.choice(["sub", "div"]), *dice.sample(values, 2), f"alpha={n}"])
        values.append(f"v{n}")
    shuffled, ready = [], {"x", "y"}
    while waiting := [step for step in steps if step[0] not in ready and {*step[2:4]} <= ready]:
        shuffled.append(dice.choice(waiting))
        ready.add(shuffled[-1][0])

    def text(steps):
        return graph(*map(" ".join, steps), result="v11")

    old = text(steps)
    assert headline(old, text(shuffled)) == (REORDERED if shuffled != steps else "no change")
    step = dice.choice(shuffled)
    step[2:4] = step[3], step[2]
    assert "same" not in headline(old, text(shuffled))


def test_each_graph_shows_its_own_earliest_stage():
    old = snapshot(*[{"dynamo": chain(op), "forward": chain(op)} for op in ("sin", "exp")])
    new = snapshot(
        {"dynamo": chain("cos"), "forward": chain("cos")}, {"dynamo": chain("exp"), "forward": chain("pow")}
    )
    assert [line for line in describe_change(old, new) if line.startswith("##")] == [
        "## graph 1: dynamo",
        "## graph 2: forward",
    ]


def test_an_older_files_figure_for_saved_memory_is_kept_off_the_headline():
    old, new = (
        snapshot(chain(op), saved=(1, size), older_parts={"saved": 1})
        for op, size in (("sin", 800), ("cos", 400))
    )
    lines = describe_change(old, new)
    assert lines[0] == "+1 aten.cos.default, -1 aten.sin.default"
    assert "  saved for backward, with inputs and parameters: 1 tensor, 800 bytes" in "\n".join(lines)
