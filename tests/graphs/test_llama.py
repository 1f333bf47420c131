import difflib
import shutil
from pathlib import Path

import pytest

TEST = """
import os
from models import llama, tokens


def test_llama(graph_snapshot):
    graph_snapshot.check(llama(), (tokens(),))


def test_activation(graph_snapshot):
    graph_snapshot.check(llama(hidden_act=os.environ["ACTIVATION"]), (tokens(),), parity=False)


def test_one_more_op(graph_snapshot):
    model = llama()
    forward = model.layers[0].mlp.forward
    model.layers[0].mlp.forward = lambda x: forward(x) * 2
    graph_snapshot.check(model, (tokens(),), parity=False)
"""


@pytest.mark.slow
def test_a_llama_records_moves_and_explains_a_change(pytester, monkeypatch):
    first = pytester.mkdir("first")
    shutil.copy(Path(__file__).with_name("models.py"), first)
    (first / "pytest.ini").write_text("[pytest]\n")
    (first / "test_model.py").write_text(TEST)
    monkeypatch.setenv("ACTIVATION", "silu")
    pytester.runpytest_subprocess(first, "--snapshot-update").assert_outcomes(passed=3)

    plain, extended = (
        next(first.rglob(f"{test}.*.fx")).read_text().splitlines()
        for test in ("test_llama", "test_one_more_op")
    )
    changed = [line for line in difflib.ndiff(plain, extended) if line[0] in "+-"]
    print(f"{len(changed)} lines changed")
    assert 4 <= len(changed) <= 80

    moved = first.rename(pytester.path / "ein anderer Ordner")
    monkeypatch.setenv("ACTIVATION", "gelu")
    result = pytester.runpytest_subprocess(moved, "-k", "not one_more_op")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.no_fnmatch_line("*torch.__trace*")
    result.stdout.fnmatch_lines(["*layers.0.mlp*", "-*silu*", "+*gelu*", "to accept the change: *"])
