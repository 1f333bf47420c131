"""Drives `run_checked` without the capture, which has its own tests."""

import contextlib

import torch

from pytest_rockskip.graphs.parity.checked_call import run_checked
from pytest_rockskip.graphs.parity.failure import describe
from pytest_rockskip.graphs.parity.findings import ParityFindings, ParitySettings
from pytest_rockskip.graphs.torch_api.patching import without_trace_log
from pytest_rockskip.hooks.parity import ParityError


@contextlib.contextmanager
def fresh_dynamo():
    torch.compiler.reset()
    with without_trace_log():
        yield
    torch.compiler.reset()


def check(fn, *args, kwargs=None, backend="aot_eager", parity=True, rtol=None, atol=None, compile=None):
    findings = ParityFindings(lambda: compile is None)
    not_compared = run_checked(
        fn,
        args,
        kwargs or {},
        compile=compile or (lambda function: torch.compile(function, backend=backend)),
        recording=fresh_dynamo(),
        settings=ParitySettings(own_backend=parity, rtol=rtol, atol=atol),
        findings=findings,
    )
    if findings.faults:
        lines = describe(findings.faults, "pass rtol= and atol=")
        raise ParityError("\n".join([*lines, f"cause: {findings.faults[0].cause}"]), pytrace=True)
    return not_compared


def check_pair(as_compiled, as_eager, *args, **options):
    """Check `as_eager` under a compiler that turns it into `as_compiled`."""
    return check(as_eager, *args, compile=lambda function: as_compiled, **options)


def leaf(*shape, **options):
    return torch.randn(*shape, requires_grad=True, **options)


def scale_gradient(x, factor):
    return x.detach() + (x - x.detach()) * factor
