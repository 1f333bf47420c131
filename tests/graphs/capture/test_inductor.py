import pytest

from tests.graphs.rendering import needs_a_compiler

TESTS = """
import os, torch

torch.set_num_threads(int(os.environ["THREADS"]))
OUTLINE = dict(backend="inductor", stages=("inductor",))


def test_reduction(graph_snapshot):
    x = torch.randn(40, 40, requires_grad=True)
    graphs = graph_snapshot.check(lambda x: (x @ x).sin().sum(), (x,), **OUTLINE)
    assert [graph.text.splitlines()[0] for graph in graphs] == ["def forward():", "def backward():"]
    assert (graphs[0].ops["kernel"], graphs[0].ops["extern_kernels.mm"]) == (1, 1)
    assert "loop(aten.sin.default, aten.sum.default)" in graphs[0].text


def test_fusion(graph_snapshot):
    options = {"options": {"max_fusion_size": 1}} if os.environ.get("UNFUSED") else {}
    graph_snapshot.check(lambda x: (x.sin(), x.cos()), (torch.randn(8),), compile_options=options, **OUTLINE)
"""


@pytest.mark.slow
@needs_a_compiler
def test_the_outline_follows_fusion_and_not_the_machine(pytester, monkeypatch):
    pytester.makepyfile(test_outline=TESTS)
    monkeypatch.setenv("THREADS", "4")
    pytester.runpytest_subprocess("--snapshot-update", "-W", "error").assert_outcomes(passed=2)

    monkeypatch.setenv("THREADS", "1")
    monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    monkeypatch.setenv("TORCHINDUCTOR_FX_GRAPH_CACHE", "1")
    monkeypatch.setenv("UNFUSED", "1")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["-*loop(aten.cos.default, aten.sin.default)", "+*loop(aten.sin.default)"])


def test_a_missing_compiler_is_a_clear_error(pytester, monkeypatch):
    pytester.makepyfile(test_outline=TESTS)
    monkeypatch.setenv("THREADS", "1")
    monkeypatch.setenv("CXX", str(pytester.path / "no-such-compiler"))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(pytester.mkdir("cache")))
    result = pytester.runpytest_subprocess("--snapshot-update", "-k", "fusion")

    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["the inductor backend needs a C++ compiler*"])
    assert not list(pytester.path.rglob("*.fx"))
