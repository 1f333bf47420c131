import pytest

from pytest_rockskip.graphs.results import Event
from pytest_rockskip.report.groups import Entry, group_entries
from tests.graphs.diff.samples import chain, mlp, snapshot
from tests.report.samples import entry


def names(*entries):
    return [[one.name for one in group.entries] for group in group_entries(entries)]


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
    entries = [Entry(reason, "failed", old, new, breaks=(Event(reason, "m.py", 1),)) for reason in "ab"]
    assert names(*entries) == [["a"], ["b"]]


def test_new_and_removed_snapshots_come_after_changes():
    two = snapshot(mlp(), mlp())
    groups = group_entries([Entry("a", "added", None, two), Entry("b", "removed", two, None), entry("c")])
    assert [group.summary.headline for group in groups[1:]] == [
        "new snapshot: 2 graphs, 1 break",
        "removed snapshot: 2 graphs, 1 break",
    ]
