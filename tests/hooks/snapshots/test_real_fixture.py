"""The store behind the real fixture and a real torch."""

from importlib.metadata import version

SOURCE = """
    import torch

    def model(x):
        return torch.{op}(x) * 2

    class TestModel:
        @pytest.mark.parametrize("device", ["cpu:0"])
        def test_forward(self, graph_snapshot, device):
            graph_snapshot.check(model, (torch.randn(3, requires_grad=True),))
            with graph_snapshot.capture(name="inference"):
                torch.compile(model, backend="aot_eager")(torch.randn(3))
"""


def test_record_change_accept_and_prune(project):
    run = project.pytester.runpytest_subprocess
    project.write("conftest.py", "")
    project.tests(SOURCE.format(op="relu"))
    run("--snapshot-update").assert_outcomes(passed=1)
    recorded = project.contents()
    series = ".".join(version("torch").split(".")[:2])
    assert [name.endswith(f".torch{series}-cpu.fx") for name in recorded] == [True, True]

    project.tests(SOURCE.format(op="tanh"))
    red = run("--rockskip-received=out")
    red.assert_outcomes(failed=1)
    red.stdout.fnmatch_lines(
        ["*aten.tanh.default*", "snapshot: snapshots/test_m/*", "to accept the change: *"]
    )
    assert project.contents() == recorded

    assert project.accept("out") == 0
    project.put("snapshots/test_m/test_gone.torch2.13-cpu.fx")
    run("--rockskip-prune").assert_outcomes(passed=1)
    assert project.contents().keys() == recorded.keys()
