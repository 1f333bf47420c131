import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.alignment import matches
from pytest_rockskip.graphs.diff.alignment import pair_graphs
from pytest_rockskip.graphs.diff.comparison import LinePair, align
from pytest_rockskip.graphs.statements import Statement, statements_of
from tests.graphs.diff.samples import chain

texts = st.lists(
    st.sampled_from(["a 1", "a 2", "b", "c", "d 1", ""]) | st.integers(0, 99).map(str), max_size=90
).map(lambda lines: list(map(Statement, lines)))


@given(texts, texts)
def test_rows_hold_both_sides_whole_and_in_order(old, new):
    rows = align(old, new)
    assert [row.old for row in rows if row.old is not None] == old
    assert [row.new for row in rows if row.new is not None] == new
    assert any(row.changed for row in rows) == (old != new)


def test_two_versions_of_a_value_stand_opposite_each_other():
    old, new = (
        statements_of("    a = f(1)\n    b = f(1)"),
        statements_of("    c = f(1)\n    a = f(2)\n    b = f(2)"),
    )
    assert align(old, new) == [LinePair(None, new[0]), LinePair(old[0], new[1]), LinePair(old[1], new[2])]


def test_a_moved_line_does_not_drag_the_rest_along():
    old = list(range(500))
    assert len(matches(old, [*old[1:], 0])) == 499


def test_long_texts_without_a_unique_line_still_match():
    old = ["alloc", "call", "free"] * 200
    assert len(matches(["x", *old, "y"], ["z", *old, "w"])) == 600


class Counted:
    """An item that counts the work done on it."""

    work = 0

    def __init__(self, value):
        self.value = value

    def __hash__(self):
        Counted.work += 1
        return hash(self.value)

    def __eq__(self, other):
        Counted.work += 1
        return self.value == other.value


@pytest.mark.parametrize(
    "edit",
    [
        lambda items: [item if item % 2 else -item for item in items],
        lambda items: items[::-1],
        lambda items: random.Random(0).sample(items, len(items)),
    ],
    ids=["every other", "reversed", "shuffled"],
)
@pytest.mark.parametrize("distinct", [3, 10**9])
def test_work_is_linear(edit, distinct):
    old = [n % distinct for n in range(4000)]
    Counted.work = 0
    found = matches([Counted(item) for item in old], [Counted(item) for item in edit(old)])
    assert Counted.work < 200 * len(old)
    assert all(i < k and j < m for (i, j), (k, m) in itertools.pairwise(found))


def numbered(*graphs):
    return dict(enumerate(map(statements_of, graphs), 1))


def test_graphs_that_all_changed_a_little_still_find_their_partners():
    old = [chain("sin", "cos"), chain("exp", "log"), chain("abs", "neg")]
    new = [text.replace("f32", "f16") for text in (old[0], chain("relu"), *old[1:])]
    assert pair_graphs(numbered(*old), numbered(*new)) == [(1, 1), (None, 2), (2, 3), (3, 4)]
    assert pair_graphs(numbered(*new), numbered(*old)) == [(1, 1), (2, None), (3, 2), (4, 3)]


@given(*[st.lists(st.text("ab\n ", max_size=4), max_size=7)] * 2)
def test_every_graph_is_paired_once(old, new):
    pairs = pair_graphs(numbered(*old), numbered(*new))
    assert [i for i, _ in pairs if i] == list(numbered(*old))
    assert [j for _, j in pairs if j] == list(numbered(*new))
