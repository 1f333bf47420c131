"""The way in: run a function compiled, and check it against eager."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.call import Call, Function
from pytest_rockskip.graphs.parity.compare import Tolerance
from pytest_rockskip.graphs.parity.locate import first_diverging
from pytest_rockskip.graphs.parity.verdict import Mismatch, mismatch_with_eager
from pytest_rockskip.graphs.trace_log import without_trace_log

Compile = Callable[[Function], Function]

_VALUES_LISTED = 8


class ParityError(AssertionError):
    """The compiled function and the eager one disagree."""

    # As pytest's own outcomes do: a module path would crowd the message out of the short summary.
    __module__ = "builtins"


def run_checked(
    fn: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None,
    *,
    compile: Compile,
    recording: AbstractContextManager[Any],
    parity: bool,
    backend: str,
    rtol: float | None,
    atol: float | None,
) -> None:
    """Call `compile(fn)` once inside `recording`, and leave the caller's state as it was.

    The compiled run comes first, so that no eager run has warmed a cache or initialised a lazy module.
    """
    __tracebackhide__ = True
    tolerance = Tolerance(_checked("rtol", rtol), _checked("atol", atol))
    call = Call(fn, args, kwargs or {})

    def compiled(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return compile(fn)(*args, **kwargs)

    if not parity:
        call.run(compiled, recording)
        return
    outcome = call.observe(compiled, recording)
    try:
        with without_trace_log():
            mismatch = mismatch_with_eager(call, outcome, tolerance)
        if mismatch is None:
            return
        if not mismatch.repeatable:
            raise ParityError(_not_repeatable(mismatch))
        diverges = functools.partial(_diverges, mismatch, compile, backend, tolerance)
        with without_trace_log():
            culprit = first_diverging(call, diverges) if call.submodules else None
        raise ParityError(_disagrees(mismatch, culprit, bool(call.submodules)))
    finally:
        torch.compiler.reset()  # `torch.cond` compiles even in eager mode.


def _checked(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise RockskipError(f"{name} must be a number that is not negative, or None; got {value!r}")
    return float(value)


def _diverges(whole: Mismatch, compile: Compile, backend: str, tolerance: Tolerance, part: Call) -> bool:
    """Whether a submodule, compiled alone in the middle of an eager run, could explain the mismatch."""
    torch.compiler.reset()
    with torch.compiler.set_stance("default"):
        random_numbers = torch_internals.eager_random_numbers() if backend == "inductor" else nullcontext()
        outcome = part.observe(compile(part.fn), random_numbers)
    found = mismatch_with_eager(part, outcome, tolerance)
    return found is not None and found.repeatable and (whole.in_backward or not found.in_backward)


def _disagrees(mismatch: Mismatch, culprit: str | None, has_submodules: bool) -> str:
    head = f"compiled and eager results differ in {next(iter(mismatch.differences))}"
    lines = [f"{head}; first submodule that diverges: {culprit}" if culprit else head, *_listed(mismatch)]
    if has_submodules and not culprit:
        lines.append("No submodule diverges when compiled alone, so look at the code that calls them.")
    if mismatch.other_random_numbers:
        lines.append(
            "The two runs drew different amounts of random numbers. The compiler drops an unused draw and"
            " replaces NumPy's; if that is the cause, pass parity=False."
        )
    lines.append("Nothing was recorded. If this much error is expected, pass rtol= and atol= to check().")
    return "\n".join(lines)


def _not_repeatable(mismatch: Mismatch) -> str:
    head = "the function is not repeatable even in eager mode; pass parity=False to check only its graphs"
    cause = "Two eager runs from the same arguments, module and random state differ in:"
    return "\n".join([head, cause, *_listed(mismatch)])


def _listed(mismatch: Mismatch) -> list[str]:
    lines = [f"  {name}: {problem}" for name, problem in mismatch.differences.items()]
    if len(lines) > _VALUES_LISTED:
        lines[_VALUES_LISTED:] = [f"  and {len(lines) - _VALUES_LISTED} more"]
    return lines
