"""Explanations of what real torch compiled, and of what real depyf dumped."""

import re
import subprocess
import sys

import pytest
import torch

from pytest_rockskip.cli.main import main
from pytest_rockskip.graphs.diff.describe import describe_change
from pytest_rockskip.hooks.snapshots.comparing import CheckOfTest
from pytest_rockskip.report.changes import SnapshotChange
from pytest_rockskip.report.grouping import group_changes


@pytest.fixture
def seen(monkeypatch):
    """The snapshots of the test's checks, which are compared with no file."""
    seen = []
    monkeypatch.setattr(CheckOfTest, "compare", lambda check: seen.append(check._rendering.snapshot))
    return seen


@pytest.fixture
def describe(graph_snapshot, seen):
    """Explains the change from one program to another."""

    def describe(old, new, *args):
        graph_snapshot.check(old, args, name="old", parity=False)
        graphs = graph_snapshot.check(new, args, name="new", parity=False)
        return describe_change(*seen, breaks=graphs.breaks, recompiles=graphs.recompiles)

    return describe


def test_a_changed_activation(describe):
    old, new = (torch.nn.Sequential(torch.nn.Linear(4, 4), act()) for act in (torch.nn.ReLU, torch.nn.Tanh))
    lines = describe(old, new, torch.randn(2, 4))
    assert lines[0] == "+1 aten.tanh.default, -1 aten.relu.default; first in self.1"
    assert "## graph 1: dynamo" in lines


def test_a_new_break_leaves_the_later_graphs_unchanged(describe):
    def program(extra_break):
        def run(x):
            x = x.sin().cos()
            if extra_break:
                torch._dynamo.graph_break()
            x = x.tan()
            torch._dynamo.graph_break()
            x = x.exp()
            torch._dynamo.graph_break()
            x = x.log()
            torch._dynamo.graph_break()
            return x.abs()

        return run

    lines = describe(program(False), program(True), torch.randn(3))
    place = f"test_real_programs.py:{program(True).__code__.co_firstlineno + 3}: "
    assert lines[0].startswith("graphs 4 -> 5; breaks 3 -> 4 (") and place in lines[0]
    assert [place in line for line in lines[1:] if "new: " in line] == [True]
    # The third takes its input from the new graph.
    assert [line for line in lines if line.startswith("## ")] == [
        "## graph 1: dynamo",
        "## graph 2 (added): dynamo",
        "## graph 3 (was 2): dynamo",
    ]


def test_an_op_that_changed_is_traced_to_its_line(describe):
    def before(x):
        return x.sin().cos()

    def after(x):
        x = x.sin()
        return x.tan()

    line = after.__code__.co_firstlineno + 2
    assert describe(before, after, torch.ones(2))[0].endswith(f"test_real_programs.py:{line}")


def test_a_layer_added_to_tests_of_different_sizes_is_one_group(graph_snapshot, seen):
    entries = []
    for batch in (1, 3, 8):
        for extra in ([], [torch.nn.Linear(8, 16)]):
            model = torch.nn.Sequential(torch.nn.Tanh(), *extra)
            graph_snapshot.check(model, (torch.ones(batch, 3, 8, requires_grad=True),), parity=False)
        entries.append(SnapshotChange(str(batch), "failed", *seen[-2:]))
    assert [len(group.members) for group in group_changes(entries)] == [3]


def test_another_spelling_and_another_order_are_the_same_computation(describe):
    def before(x):
        a, b = x.sin() * 2, x.cos() * 3
        return a - b

    def after(x):
        b, a = torch.cos(x) * 3, x.sin() * 2
        return a - b

    said = "the same computation: only Dynamo's spelling and the order of independent ops changed"
    assert describe(before, after, torch.ones(2, requires_grad=True))[0].startswith(said)


def test_a_call_that_would_recompile_gives_the_cause_and_the_place(describe):
    class Counting(torch.nn.Module):
        def __init__(self, by):
            super().__init__()
            self.by, self.step = by, 0

        def forward(self, x):
            if self.by:
                self.step += 1
            return x.sin()

    headline = describe(Counting(False), Counting(True), torch.ones(2))[0]
    assert re.search(r"the next call would recompile \(.*test_real_programs.py:\d+: .*step", headline)


DUMP = """
import sys, depyf, torch

def branching(a, b):
    x = a / (a.abs() + 1)
    if b.sum() < 0:
        b = b * -1
    return x * b

def straight(a, b):
    return a / (a.abs() + 1) * b

with depyf.prepare_debug(sys.argv[1]):
    compiled = torch.compile(globals()[sys.argv[1]], backend="aot_eager")
    compiled(torch.ones(3, requires_grad=True), torch.ones(3))
"""


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="stock depyf 0.20 cannot decompile a branch there")
def test_depyf_dumps_name_the_ops_that_went_with_a_break(tmp_path, capsys):
    (tmp_path / "dump.py").write_text(DUMP)
    for name in ("branching", "straight"):
        subprocess.run([sys.executable, "dump.py", name], cwd=tmp_path, check=True, capture_output=True)
    old, new = str(tmp_path / "branching"), str(tmp_path / "straight")
    assert main(["diff", old, old]) == 0
    assert main(["diff", old, new]) == 1
    out = capsys.readouterr().out
    assert "graphs 2 -> 1; breaks 1 -> 0" in out
    assert "-1 aten.lt.Scalar" in out
    assert "## graph 1: dynamo" in out
