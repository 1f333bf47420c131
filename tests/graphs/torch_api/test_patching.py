"""Intercepting a function by swapping its code."""

import contextlib
import sys

import torch

from pytest_rockskip.graphs.torch_api.patching import intercepted

WITH_A_CLOSURE = "torch._dynamo.eval_frame:OptimizeContext.__init__"  # `super()` needs a cell


def test_the_trampolines_variables_can_be_read():
    """pytest reads them to show a traceback, and free variables that were never filled crashed Python."""
    seen = []

    def hook(original, *args, **kwargs):
        seen.append(dict(sys._getframe(1).f_locals))
        return original(*args, **kwargs)

    with intercepted(WITH_A_CLOSURE, hook):
        torch.compile(abs, backend="eager")

    assert seen[0]["cell0"] is torch._dynamo.eval_frame.OptimizeContext


def test_hooks_may_leave_in_any_order():
    function, heard = torch._dynamo.eval_frame.OptimizeContext.__init__, []
    before = function.__code__, function.__kwdefaults__

    def saying(word):
        stack = contextlib.ExitStack()
        stack.enter_context(intercepted(WITH_A_CLOSURE, lambda f, *a, **k: heard.append(word) or f(*a, **k)))
        return stack

    for stack in [saying("first"), saying("second")]:
        torch.compile(abs, backend="eager")
        stack.close()

    assert heard == ["second", "first", "second"]
    assert (function.__code__, function.__kwdefaults__) == before
