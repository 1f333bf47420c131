"""Capture leaves torch as it found it, and says so when it cannot do its work."""

import contextlib
import sys

import pytest
import torch
import torch._dynamo.output_graph
import torch._functorch._aot_autograd.graph_capture
import torch._inductor.config

Failed = pytest.fail.Exception


def state_of_torch():
    modules = [sys.modules[name] for name in ("torch.fx._utils", "torch._dynamo.convert_frame")]
    owners = [*modules, torch._dynamo.output_graph.OutputGraph, torch._dynamo.exc.Unsupported]
    functions = [value for owner in owners for value in vars(owner).values() if hasattr(value, "__code__")]
    configs = (torch._dynamo.config, torch._functorch.config, torch._inductor.config)
    return (
        [
            (function, function.__code__, function.__defaults__, function.__kwdefaults__)
            for function in functions
        ],
        [{name: repr(getattr(config, name)) for name in config._config} for config in configs],
    )


@pytest.mark.filterwarnings("ignore::FutureWarning")  # reading a deprecated setting warns
@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt])
def test_nothing_stays_patched(graph_snapshot, error):
    torch.compile(torch.cos, backend="aot_eager")(torch.ones(2))
    before = state_of_torch()

    with (
        pytest.raises(error) if error else contextlib.nullcontext(),
        graph_snapshot.capture(detail="structure"),
    ):
        assert state_of_torch() != before
        torch.compile(lambda x: x.sin(), backend="aot_eager")(torch.ones(2))
        if error:
            raise error

    assert state_of_torch() == before


def test_a_missing_function_is_a_clear_error(graph_snapshot, monkeypatch):
    monkeypatch.delattr(torch.fx._utils, "lazy_format_graph_code")
    with pytest.raises(Failed, match=r"internals are not where.*lazy_format_graph_code is missing"):
        graph_snapshot.check(torch.sin, (torch.ones(2),))


@pytest.mark.parametrize(
    ("module", "stage"),
    [(torch._dynamo.output_graph, "dynamo"), (torch._functorch._aot_autograd.graph_capture, "forward")],
)
def test_a_graph_that_torch_no_longer_logs_is_a_clear_error(graph_snapshot, monkeypatch, module, stage):
    monkeypatch.setattr(module, "lazy_format_graph_code", lambda *args, **kwargs: "")
    with pytest.raises(Failed, match=f"compiled a {stage} graph without logging it"):
        graph_snapshot.check(torch.sin, (torch.ones(2),))


def test_no_warning_and_no_stray_file(pytester, monkeypatch):
    temporary = pytester.mkdir("100% témp")
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv("TORCHINDUCTOR_AUTOGRAD_CACHE", "1")
    pytester.makepyfile(
        test_quiet="""
        import torch

        def broken(x):
            y = x.sin()
            torch._dynamo.graph_break()
            return y * x

        def test_check(graph_snapshot):
            graph_snapshot.check(broken, (torch.ones(2, requires_grad=True),))

        def test_capture(graph_snapshot):
            with graph_snapshot.capture():
                torch.compile(broken, backend="aot_eager")(torch.ones(2, requires_grad=True))
        """
    )
    result = pytester.runpytest_subprocess("-W", "error", "-p", "no:cacheprovider", "--snapshot-update")

    result.assert_outcomes(passed=2, warnings=0)
    files = {path.name for path in pytester.path.rglob("*") if path.is_file()}
    assert {name for name in files if not name.endswith(".fx")} == {"test_quiet.py", "stdout", "stderr"}
