"""The way in: run a function compiled, and check it against eager."""

from __future__ import annotations

import functools
import numbers
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import torch
from torch import nn

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.capture.patching import without_trace_log
from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.compare import Tolerance
from pytest_rockskip.graphs.parity.mismatch import Mismatch, mismatch_with_eager
from pytest_rockskip.graphs.parity.replay import Function, Replay, eagerly

Compile = Callable[[Function], Function]

_VALUES_LISTED = 8


class ParityError(AssertionError):
    """The compiled function and the eager one disagree."""

    # As pytest's own outcomes do: a module path would crowd the message out of the short summary.
    __module__ = "builtins"

    @property
    def summary(self) -> str:
        return str(self).partition("\n")[0]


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
    call = Replay(fn, args, kwargs or {})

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


def _diverges(whole: Mismatch, compile: Compile, backend: str, tolerance: Tolerance, part: Replay) -> bool:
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


Diverges = Callable[[Replay], bool]

# Each check is a compile, and a recurrent cell may be called a thousand times.
_CHECKS_PER_MODULE = 3


def first_diverging(call: Replay, diverges: Diverges) -> str | None:
    """Its path and class."""
    # A scripted module takes no hooks.
    modules = [(path, each) for path, each in call.submodules if not isinstance(each, torch.jit.ScriptModule)]
    search = _Search(diverges)
    # The mismatch is reported in any case, so a function that cannot run under hooks only loses this hint.
    with suppress(Exception):
        call.run(call.fn, search.watching([module for _, module in modules]))
    for path, module in modules:
        if module is search.culprit:
            return f"{path} ({type(module).__name__})"
    return None


class _Search:
    def __init__(self, diverges: Diverges) -> None:
        self.culprit: nn.Module | None = None
        self._diverges = diverges
        self._checks: Counter[int] = Counter()
        self._checking = self._finished = False
        self._depth_in_sound_module = 0

    @contextmanager
    def watching(self, modules: list[nn.Module]) -> Iterator[None]:
        with eagerly(), ExitStack() as hooks:
            for module in modules:
                hooks.enter_context(
                    module.register_forward_pre_hook(self._enter, prepend=True, with_kwargs=True)
                )
                hooks.enter_context(module.register_forward_hook(self._leave, always_call=True))
            yield

    def _enter(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        if self._checking or self._finished:
            return
        if not self._depth_in_sound_module and self._check(module, args, kwargs):
            self.culprit = module
        else:
            self._depth_in_sound_module += 1

    def _leave(self, module: nn.Module, args: Any, output: Any) -> None:
        if self._checking:
            return
        if self._depth_in_sound_module:
            self._depth_in_sound_module -= 1
        else:
            self._finished = True

    def _check(self, module: nn.Module, args: Any, kwargs: Any) -> bool:
        self._checks[id(module)] += 1
        if self._checks[id(module)] > _CHECKS_PER_MODULE:
            return False
        self._checking = True
        try:
            return self._diverges(Replay(module, args, kwargs))
        except Exception:  # It cannot be compiled alone, as inside `vmap`.
            return False
        finally:
            self._checking = False
