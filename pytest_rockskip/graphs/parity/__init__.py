"""Running a function compiled, and checking it against eager."""

from __future__ import annotations

import functools
import numbers
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import nn

from pytest_rockskip.graphs.capture.patching import without_trace_log
from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.compare import Tolerance
from pytest_rockskip.graphs.parity.mismatch import Mismatches, compare_with_eager
from pytest_rockskip.graphs.parity.named_values import NO_VALUES
from pytest_rockskip.graphs.parity.replay import Function, Observation, Replay, eagerly
from pytest_rockskip.messages import RockskipError

Compile = Callable[[Function], Function]

_VALUES_LISTED = 8
_NO_VALUES = f"parity had no values to compare ({NO_VALUES})"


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
    rtol: float | None,
    atol: float | None,
) -> str | None:
    """Call `compile(fn)` once inside `recording`, and leave the caller's state as it was.

    Says what parity could not compare, if anything. The compiled run comes first, so that no eager run has
    warmed a cache or initialised a lazy module.
    """
    __tracebackhide__ = True
    tolerance = Tolerance(_checked("rtol", rtol), _checked("atol", atol))
    call = Replay(fn, args, kwargs or {})
    drew_as_eager = False

    def compiled(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        nonlocal drew_as_eager
        drew_as_eager = torch_internals.draws_as_eager()
        return compile(fn)(*args, **kwargs)

    if not parity or call.is_fake:
        call.run(compiled, recording)
        return _NO_VALUES if parity else None
    observed = call.observe(compiled, recording)
    try:
        with without_trace_log():
            found = compare_with_eager(call, observed, tolerance)
            if found.differences and found.repeatable and found.draws_random_numbers and not drew_as_eager:
                # The snapshot keeps the graph that its format asks for; parity takes one that it can judge.
                found = compare_with_eager(call, _compiled_anew(call, compile), tolerance)
            if not found.differences:
                return _not_compared(found)
            if not found.repeatable:
                raise ParityError(_not_repeatable(found))
            diverges = functools.partial(_diverges, found, compile, tolerance)
            # A part of a sharded model cannot be run alone: the root gathers and frees its parameters.
            can_search = bool(call.submodules) and not call.is_sharded
            culprit = _first_diverging(call, diverges) if can_search else None
        raise ParityError(_disagrees(found, culprit, can_search))
    finally:
        torch.compiler.reset()  # `torch.cond` compiles even in eager mode.


def _checked(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real) or not float(value) >= 0:
        raise RockskipError(f"{name} must be a number that is not negative, or None; got {value!r}")
    return float(value)


def _compiled_anew(call: Replay, compile: Compile) -> Observation:
    __tracebackhide__ = True
    torch.compiler.reset()
    with torch.compiler.set_stance("default"):
        return call.observe(
            lambda *args, **kwargs: compile(call.fn)(*args, **kwargs), torch_internals.eager_random_numbers()
        )


def _diverges(whole: Mismatches, compile: Compile, tolerance: Tolerance, part: Replay) -> bool:
    """Whether a submodule, compiled alone in the middle of an eager run, could explain the mismatch."""
    found = compare_with_eager(part, _compiled_anew(part, compile), tolerance)
    return bool(found.differences) and found.repeatable and (whole.in_backward or not found.in_backward)


def _not_compared(found: Mismatches) -> str | None:
    if not found.compared_values and set(found.not_compared.values()) == {NO_VALUES}:
        return _NO_VALUES
    by_cause: dict[str, list[str]] = {}
    for name, why in found.not_compared.items():
        by_cause.setdefault(why, []).append(name.removeprefix("mutated "))
    parts = [
        f"{names[0]}{f' and {len(names) - 1} more' if names[1:] else ''} ({why})"
        for why, names in by_cause.items()
    ]
    return f"parity could not compare {'; '.join(parts)}" if parts else None


def _disagrees(mismatch: Mismatches, culprit: str | None, searched: bool) -> str:
    head = f"compiled and eager results differ in {next(iter(mismatch.differences))}"
    lines = [f"{head}; first submodule that diverges: {culprit}" if culprit else head, *_listed(mismatch)]
    if searched and not culprit:
        lines.append("No submodule diverges when compiled alone, so look at the code that calls them.")
    if mismatch.other_random_numbers:
        lines.append(
            "The two runs drew different amounts of random numbers. The compiler drops an unused draw and"
            " replaces NumPy's; if that is the cause, pass parity=False."
        )
    if any(", allowed difference " in problem for problem in mismatch.differences.values()):
        lines.append("Nothing was recorded. If this much error is expected, pass rtol= and atol= to check().")
    else:
        lines.append("Nothing was recorded. If the difference is meant, pass parity=False to check().")
    return "\n".join(lines)


def _not_repeatable(mismatch: Mismatches) -> str:
    head = "the function is not repeatable even in eager mode; pass parity=False to check only its graphs"
    cause = "Two eager runs from the same arguments, module and random state differ in:"
    return "\n".join([head, cause, *_listed(mismatch)])


def _listed(mismatch: Mismatches) -> list[str]:
    lines = [f"  {name}: {problem}" for name, problem in mismatch.differences.items()]
    if len(lines) > _VALUES_LISTED:
        lines[_VALUES_LISTED:] = [f"  and {len(lines) - _VALUES_LISTED} more"]
    return lines


Diverges = Callable[[Replay], bool]

# Each check is a compile, and a recurrent cell may be called a thousand times.
_CHECKS_PER_MODULE = 3


def _first_diverging(call: Replay, diverges: Diverges) -> str | None:
    """The path and class of the first submodule that diverges.

    During an eager run, each is compiled alone and checked on the very inputs that it is about to get. The
    search enters one that diverges and passes over one that does not, so it ends on the innermost.
    """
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
