"""The detail "cost" through pytest, with real captures."""

import pytest

TESTS = """
    import os, pytest, torch

    def step(x):
        for _ in range(int(os.environ["DEPTH"])):
            x = x @ x
        return x

    def run():
        compiled = torch.compile(step, backend=os.environ["BACKEND"])
        compiled(torch.eye(10, requires_grad=True))

    def test_option(): run()

    @pytest.mark.rockskip_capture("cost")
    def test_marker(): run()

    def test_check(graph_snapshot):
        x = torch.eye(10, requires_grad=True)
        graph_snapshot.check(step, (x,), detail="cost", backend=os.environ["BACKEND"])

    def test_capture(graph_snapshot):
        with graph_snapshot.capture(detail="cost"):
            run()
"""
TOTAL = "cost of 4 checks, for one call of each function: 3,200 bytes kept for backward"


@pytest.fixture
def run(pytester, monkeypatch):
    import torch._dynamo  # noqa: F401  # A run in this process forgets the modules that it imported itself.

    pytester.makeini("[pytest]\nrockskip_capture = cost")
    pytester.makepyfile(test_m=TESTS)

    def run(*args, depth=3, backend="aot_eager", runner=pytester.runpytest):
        monkeypatch.setenv("DEPTH", str(depth))
        monkeypatch.setenv("BACKEND", backend)
        return runner(*args)

    return run


def test_the_life_of_a_cost_file(run, pytester):
    unmeasured = "  not measured in 4 of them: kernels and allocations, which need Inductor"
    run("--snapshot-update").stdout.fnmatch_lines([TOTAL, unmeasured], consecutive=True)

    worse = run("--rockskip-report=review.html", depth=4)
    worse.assert_outcomes(failed=4)
    headline = "over budget: kept: step: 800 -> 1,200 bytes for backward (+50%) at test_m.py:5"
    assert worse.outlines.count(headline) == 4
    assert "new: 1 x float32[10, 10] (400 bytes) at test_m.py:5" in (pytester.path / "review.html").read_text(
        "utf-8"
    )

    unseen = run("-k", "option", backend="eager")
    unseen.stdout.fnmatch_lines(
        ["over budget: kept: step: no longer measured, since that needs *AOTAutograd"]
    )
    run("-k", "option", "--rockskip-capture=budget").stdout.fnmatch_lines(
        ["detail cost -> budget", "*1 failed*"]
    )

    strict = run("-k", "option", "--rockskip-strict", depth=2)
    strict.assert_outcomes(passed=1)
    strict.stdout.fnmatch_lines(["error: 1 budget improved, *"])
    assert strict.ret == 1
    run("-k", "option", "--snapshot-update", depth=2)
    assert "kept: step = 400\n" in next(pytester.path.rglob("test_option.*.fx")).read_text("utf-8")


@pytest.mark.slow
def test_the_sum_takes_in_every_worker(run, pytester):
    run("-n2", "--snapshot-update", runner=pytester.runpytest_subprocess).stdout.fnmatch_lines([TOTAL])
