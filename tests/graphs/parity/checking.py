"""Drives `run_checked` without the capture, which has its own tests."""

import contextlib

import torch

from pytest_rockskip.graphs.parity import run_checked
from pytest_rockskip.graphs.torch_api.patching import without_trace_log


@contextlib.contextmanager
def fresh_dynamo():
    torch.compiler.reset()
    with without_trace_log():
        yield
    torch.compiler.reset()


def check(fn, *args, kwargs=None, backend="aot_eager", parity=True, rtol=None, atol=None, compile=None):
    return run_checked(
        fn,
        args,
        kwargs or {},
        compile=compile or (lambda function: torch.compile(function, backend=backend)),
        recording=fresh_dynamo(),
        parity=parity,
        rtol=rtol,
        atol=atol,
    )


def check_pair(as_compiled, as_eager, *args, **options):
    """Check `as_eager` under a compiler that turns it into `as_compiled`."""
    return check(as_eager, *args, compile=lambda function: as_compiled, **options)


def leaf(*shape, **options):
    return torch.randn(*shape, requires_grad=True, **options)


def scale_gradient(x, factor):
    return x.detach() + (x - x.detach()) * factor
