from dataclasses import replace

import pytest

from pytest_rockskip.graphs.cost.measures import notes_of
from pytest_rockskip.graphs.snapshot import Event, Expense, Fact, Modules, Note, Snapshot
from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.report.changes import SnapshotChange
from pytest_rockskip.report.grouping import group_changes
from tests.graphs.diff.samples import chain, mlp, placed, snapshot
from tests.report.samples import entry


def names(*entries):
    return [[one.name for one in group.members] for group in group_changes(entries)]


def test_one_edit_is_one_group_whatever_the_sizes_and_the_order_of_tests():
    same = [entry(f"same{n}", mlp(batch=n), mlp("gelu", batch=n)) for n in (1, 2)]
    other = entry("other", new=mlp("relu"))
    assert names(other, *same) == names(*same[::-1], other) == [["same1", "same2"], ["other"]]


def test_an_added_op_is_one_group_whatever_its_size():
    old, new = chain("sin"), chain("sin", "cos")
    larger = entry("b", old.replace("[4]", "[9]"), new.replace("[4]", "[9]"))
    assert names(entry("a", old, new), larger) == [["a", "b"]]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (mlp(scale="0.1"), mlp(scale="0.2")),
        (mlp(batch=5), mlp(batch=6)),
        (mlp(dtype="f16"), mlp(dtype="bf16")),
        (mlp("gelu"), mlp("gelu", first=1)),
        (mlp("gelu"), mlp("gelu", scale="0.1")),
    ],
    ids=["scalar", "shape", "dtype", "place", "a further edit"],
)
def test_different_edits_are_never_merged(one, other):
    assert names(entry("a", new=one), entry("b", new=other)) == [["a"], ["b"]]


def test_breaks_with_different_reasons_are_not_merged():
    old, new = snapshot(mlp(), detail="structure"), snapshot(mlp(), mlp(), detail="structure")
    entries = [
        SnapshotChange(reason, "failed", old, new, breaks=(Event(reason, "m.py", 1),)) for reason in "ab"
    ]
    assert names(*entries) == [["a"], ["b"]]


def test_new_and_removed_snapshots_come_after_changes():
    two = snapshot(mlp(), mlp())
    groups = group_changes(
        [SnapshotChange("a", "added", None, two), SnapshotChange("b", "removed", two, None), entry("c")]
    )
    assert [group.summary.headline for group in groups[1:]] == [
        "new snapshot: 2 graphs, 1 break",
        "removed snapshot: 2 graphs, 1 break",
    ]


def one_call(call, size=4, shape=None):
    lines = [f'    arg0: "f32[{size}, 8]" = input()', f'    op_0: "f32[{shape or f"{size}, 8"}]" = {call}']
    return "\n".join(["def forward():", *lines, "    return (op_0,)"])


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            ("clamp(arg0, min=0, max=1)", "clamp(arg0, min=0, max=2)"),
            ("clamp(arg0, min=1, max=6)", "clamp(arg0, min=2, max=6)"),
        ),
        (("clamp(arg0, 0, 1)", "clamp(arg0, 0, 2)"), ("clamp(arg0, 1, 6)", "clamp(arg0, 2, 6)")),
        (("clamp(arg0, max=1)", "clamp(arg0, max=2)"), ("clamp(arg0, min=1)", "clamp(arg0, min=2)")),
        (("sin(arg0)", "mul(arg0, 3)"), ("sin(arg0)", "mul(arg0, 6)")),
        (("mul(arg0, 2)", "mul(arg0, 4)"), ("mul(arg0, 2)", "mul(arg0, 8)")),
        (("sin(arg0)", "roll(arg0, [1], [0])"), ("sin(arg0)", "roll(arg0, [1], [1])")),
    ],
    ids=[
        "keyword",
        "position",
        "only keyword",
        "a scalar in step with the sizes",
        "a scalar that is a size",
        "dimension",
    ],
)
@pytest.mark.parametrize("size", [4, 8])
def test_edits_that_only_look_alike_are_not_merged(one, other, size):
    entries = entry("a", *map(one_call, one)), entry("b", *(one_call(call, size) for call in other))
    assert names(*entries) == [["a"], ["b"]]


def test_a_size_that_the_edit_brings_is_part_of_it_and_the_tests_own_sizes_are_not():
    def reshaped(name, size, width):
        new = one_call(f"view(arg0, [{size * 8 // width}, {width}])", size, f"{size * 8 // width}, {width}")
        return entry(name, one_call("sin(arg0)", size), new)

    assert names(reshaped("a", 5, 2), reshaped("b", 7, 2), reshaped("c", 5, 4)) == [["a", "b"], ["c"]]


def test_summaries_of_different_sizes_share_a_group():
    def summaries(name, size):
        old, new = (
            snapshot(mlp(op), detail="summary", saved=(n, n * size)) for n, op in ((1, "silu"), (2, "gelu"))
        )
        return SnapshotChange(name, "failed", old, new)

    assert names(summaries("a", 16), summaries("b", 48)) == [["a", "b"]]


def test_facts_split_groups():
    old = snapshot(mlp(), facts=(Fact("number", "eps", "1"),))
    values = {"a": "2", "b": "3", "c": "2"}
    entries = [
        SnapshotChange(name, "failed", old, replace(old, facts=(Fact("number", "eps", values[name]),)))
        for name in values
    ]
    assert names(*entries) == [["a", "c"], ["b"]]


def test_one_new_break_is_one_group_whatever_breaks_the_tests_had():
    def budget(name, had, cause):
        notes = (Note("break", "m.py", "f", "item"),) * had
        old = replace(snapshot(mlp(), detail="budget"), breaks=had, notes=notes)
        return SnapshotChange(
            name,
            "failed",
            old,
            replace(old, breaks=had + 1, notes=(*notes, Note("break", "m.py", "f", cause))),
        )

    assert names(budget("a", 0, "print"), budget("b", 3, "print"), budget("c", 3, "sleep")) == [
        ["a", "b"],
        ["c"],
    ]


def test_a_fill_value_is_no_size_though_it_equals_the_shape():
    def filled(name, size, value):
        return entry(
            name, one_call("sin(arg0)", size), one_call(f"full(({size},), {value})", size, str(size))
        )

    assert names(filled("a", 4, 4), filled("b", 8, 8), filled("c", 8, 4)) == [["a", "c"], ["b"]]


def test_a_wider_layer_is_no_batch_size():
    def widened(name, batch, width):
        return entry(name, mlp(batch=batch), mlp(batch=batch).replace("[8, 8]", f"[{width}, 8]"))

    assert names(widened("a", 2, 16), widened("b", 4, 32), widened("c", 4, 16)) == [["a", "c"], ["b"]]


def test_other_strides_are_another_edit():
    old = chain("sin")
    assert len(names(*(entry(n, old, old.replace("[4]", f"[4][{n}]", 1)) for n in "23"))) == 2


def test_one_edit_in_two_dtypes_is_one_group_that_says_how_its_members_differ():
    narrow = entry("b", mlp(dtype="bf16", batch=6), mlp("gelu", dtype="bf16", batch=6))
    (group,) = group_changes([entry("a"), narrow])
    assert [member.remark for member in group.members] == ["", "with bf16 for f32, 6 for 4"]


def test_a_cast_to_each_tests_own_dtype_is_two_edits():
    def cast(name, short):
        calls = "sin(arg0)", f"to(arg0, torch.{name})"
        return entry(name, *(one_call(call).replace("f32", short) for call in calls))

    assert len(names(cast("float32", "f32"), cast("bfloat16", "bf16"))) == 2


def test_an_edit_in_another_file_is_another_group_and_one_on_another_line_is_named():
    def edited(name, file, line):
        new = placed(snapshot(chain("cos")), file, cos_0=line)
        return SnapshotChange(name, "failed", snapshot(chain("sin")), new)

    first, second = group_changes(
        [edited("a", "enc.py", 3), edited("b", "dec.py", 3), edited("c", "enc.py", 9)]
    )
    assert first.summary.headline.endswith("at enc.py:3") and second.summary.headline.endswith("at dec.py:3")
    assert [member.remark for member in first.members] == ["", "at enc.py:9"]


def test_a_later_stage_that_changed_in_its_own_way_is_kept_and_one_that_follows_the_sizes_is_not():
    def staged(name, size, backward):
        old, new = (
            snapshot({"dynamo": one_call(op, size), "backward": one_call(call, size)})
            for op, call in (("sum(arg0)", "neg(arg0)"), ("mean(arg0)", backward))
        )
        return SnapshotChange(name, "failed", old, new)

    own = [staged(name, 4, "div(arg0, 0.5)") for name in "cd"]
    (group,) = group_changes([staged("a", 4, "div(arg0, 32)"), staged("b", 5, "div(arg0, 40)"), *own])
    assert (len(group.members), group.own_stages) == (4, ((2, "backward"),))


@pytest.mark.parametrize(("lines", "sizes"), [((3, 3), [2]), ((3, 9), [1, 1])])
@pytest.mark.parametrize("kind", ["kept", "next calls"])
def test_like_overruns_are_one_change_only_if_they_come_from_one_line(kind, lines, sizes):
    old = Snapshot("cost", 1, 0, 0, modules=Modules(), facts=(Fact("kept", "step", "0"),))

    def over_budget(place):
        if kind == "kept":
            expenses = (Expense(kind, "step", "float32[16]", 64, (place,)),)
            facts, notes = (Fact(kind, "step", "64"),), tuple(notes_of(expenses))
            return replace(old, facts=facts, notes=notes, expenses=expenses)
        note = Note("next call", "m.py", "forward", "self.calls == 0", place)
        return replace(old, facts=(*old.facts, Fact(kind, "would compile again", "1")), notes=(note,))

    changes = [
        SnapshotChange(f"test_{number}", "failed", old, over_budget(Place("m.py", line)))
        for number, line in enumerate(lines)
    ]

    assert [len(group.members) for group in group_changes(changes)] == sizes
