"""How figures are compared, stored and added up. No test here compiles."""

import random
from dataclasses import replace

import pytest

from pytest_rockskip.graphs import formats, parts
from pytest_rockskip.graphs.cost.measures import Figure, facts_of, notes_of
from pytest_rockskip.graphs.diff.describe import describe_change
from pytest_rockskip.graphs.snapshot import Expense, Fact, Modules, Origin, Snapshot, in_order
from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.messages import RockskipError

NONE = "not measured"


def costing(kind="kernels", **figures):
    facts = in_order(Fact(kind, name, str(value)) for name, value in figures.items())
    origin = Origin("linux", "2.13.0", "cpu")
    return Snapshot("cost", 1, 0, 0, origin=origin, modules=Modules(), facts=facts)


def verdict(old, new):
    old, new = costing(**old), costing(**new)
    return "worse" if parts.is_worse(old, new) else "better" if parts.is_better(old, new) else "same"


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"f": 100}, {"f": 105}, "same"),
        ({"f": 100}, {"f": 106}, "worse"),
        ({"f": 100}, {"f": 96}, "same"),
        ({"f": 100}, {"f": 90}, "better"),
        ({"f": 0}, {"f": 1}, "worse"),
        # A large function neither hides nor pays for a small one.
        ({"f": 1000, "g": 2}, {"f": 1000, "g": 4}, "worse"),
        ({"f": 1000, "g": 2}, {"f": 500, "g": 4}, "worse"),
        ({"f": 1000, "g": 2}, {"f": 1000, "h": 4}, "worse"),
        # Renamed, split, joined and added.
        ({"f": 1000, "g": 2}, {"f": 1000, "h": 2}, "same"),
        ({"f": 10}, {"f": 6, "g": 4}, "same"),
        ({"f": 6, "g": 4}, {"f": 10}, "same"),
        ({"f": 10}, {"f": 6, "g": 40}, "worse"),
        ({"f": 10}, {"f": 10, "g": 4}, "same"),
        ({"f": 10}, {"f": 12, "g": 4}, "worse"),
        # A backward is added to its forward, if both runs had one.
        ({"f": "4 + 6 in backward"}, {"f": "6 + 4 in backward"}, "same"),
        ({"f": "4 + 6 in backward"}, {"f": "4 + 7 in backward"}, "worse"),
        ({"f": "4"}, {"f": "4 + 6 in backward"}, "better"),
        ({"f": "4 + 6 in backward"}, {"f": "4"}, "better"),
        ({"f": "4 + 6 in backward"}, {"f": "5"}, "worse"),
        # Another backend.
        ({"f": 0}, {"f": NONE}, "worse"),
        ({"f": 5, "g": NONE}, {"h": NONE, "g": NONE}, "worse"),
        ({"f": NONE}, {"f": 5}, "better"),
        ({"f": NONE}, {"g": NONE}, "same"),
    ],
)
def test_what_passes(old, new, expected):
    assert verdict(old, new) == expected


def test_a_test_without_a_file_has_no_figures_to_keep():
    assert parts.costs_nothing(costing(f=1000))
    assert not parts.costs_nothing(replace(costing(f=1000), breaks=1))


def test_a_budget_and_a_cost_never_stand_for_each_other():
    cost, budget = costing(f=3), replace(costing(), detail="budget")
    assert not (parts.are_budgets(cost, budget) or formats.same(cost, budget) or formats.same(budget, cost))
    assert describe_change(cost, budget)[0] == "detail cost -> budget"


def test_the_order_of_calls_does_not_matter_and_files_keep_every_figure():
    rng = random.Random(0)
    for _ in range(50):
        figures = [None, Figure(0), Figure(rng.randrange(99), 0), Figure(rng.randrange(9), rng.randrange(9))]
        calls = [(rng.choice(["f", "<lambda>", "Net"]), rng.choice(figures)) for _ in range(6)]
        facts = in_order(facts_of("kernels", calls))
        assert len(facts) == 6
        assert facts == in_order(facts_of("kernels", rng.sample(calls, len(calls))))
        snapshot = replace(costing(), facts=facts)
        assert formats.parse(formats.write(snapshot), "f.fx") == snapshot


@pytest.mark.parametrize("value", ["", "-3", "1,000", "12 + many in backward", "9" * 5000])
def test_a_damaged_figure_is_refused_with_its_line(value):
    text = formats.write(costing(f=7)).replace("f = 7", f"f = {value}".strip())
    with pytest.raises(RockskipError, match=r"f\.fx:12: .*a figure such as"):
        formats.parse(text, "f.fx")


def test_a_failure_names_only_what_is_new():
    def allocating(*buffers):
        expenses = [Expense("allocated", "f", what, size, (Place("m.py", at),)) for what, size, at in buffers]
        snapshot = costing("allocated", f=sum(one.amount for one in expenses))
        return replace(snapshot, notes=tuple(notes_of(expenses)), expenses=tuple(expenses))

    old = allocating(("float32[250] for relu", 1000, 3))
    new = allocating(
        ("float32[250] for tanh", 1000, 4), ("int8[50] for sort", 50, 5), ("int8[99] for cat", 99, 6)
    )

    assert describe_change(formats.parse(formats.write(old), "f.fx"), new) == [
        "over budget: allocated: f: 1,000 -> 1,149 bytes (+15%) at m.py:6",
        "  allocated: f: 1,000 -> 1,149 bytes (+15%)",
        "      new: 1 x int8[99] for cat (99 bytes) at m.py:6",
        "      new: 1 x int8[50] for sort (50 bytes) at m.py:5",
    ]
