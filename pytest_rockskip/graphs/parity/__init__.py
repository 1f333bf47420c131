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

from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.compare import Difference, Tolerance
from pytest_rockskip.graphs.parity.failure import ParityError, describe, describe_unsteady
from pytest_rockskip.graphs.parity.mismatch import OWN_RANDOM_NUMBERS, Mismatches, compare_with_eager
from pytest_rockskip.graphs.parity.named_values import NO_VALUES
from pytest_rockskip.graphs.parity.observation import Observation
from pytest_rockskip.graphs.parity.replay import Function, Replay, eagerly
from pytest_rockskip.graphs.torch_api.patching import without_trace_log
from pytest_rockskip.messages import RockskipError

__all__ = ["ParityError", "run_checked"]

Compile = Callable[[Function], Function]

_NO_VALUES = f"parity had no values to compare ({NO_VALUES})"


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
            found = _against_eager(call, observed, tolerance, drew_as_eager)
            if not found.differences and OWN_RANDOM_NUMBERS in found.not_compared.values():
                # The snapshot keeps the graph that its format asks for; parity takes one that it can judge.
                found = _against_eager(call, _compiled_anew(call, compile), tolerance)
            if not found.differences:
                return _not_compared(found)
            if not found.repeatable:
                raise ParityError(describe_unsteady(found))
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
    found = _against_eager(part, _compiled_anew(part, compile), tolerance)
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


def _disagrees(found: Mismatches, culprit: str | None, searched: bool) -> str:
    head, *lines = describe(found, "pass rtol= and atol= to check()")
    if searched and not culprit:
        lines.append("No submodule diverges when compiled alone, so look at the code that calls them.")
    if found.other_random_numbers:
        lines.append(
            "The two runs drew different amounts of random numbers. The compiler drops an unused draw and"
            " replaces NumPy's; if that is the cause, pass parity=False."
        )
    head = f"{head}; first submodule that diverges: {culprit}" if culprit else head
    return "\n".join([head, *lines, "Nothing was recorded."])


def _against_eager(
    call: Replay, compiled: Observation, tolerance: Tolerance, draws_as_eager: bool = True
) -> Mismatches:
    __tracebackhide__ = True
    found = _findings(call, compiled, tolerance, draws_as_eager)
    has_encoder = any(isinstance(module, nn.TransformerEncoder) for _, module in call.modules)
    if found.differences and has_encoder and torch.backends.mha.get_fastpath_enabled():
        # Its fast path zeroes the padded positions, and not every torch takes it when compiling.
        torch.backends.mha.set_fastpath_enabled(False)
        try:
            without = _findings(call, compiled, tolerance, draws_as_eager)
        finally:
            torch.backends.mha.set_fastpath_enabled(True)
        return found if without.differences else without
    return found


def _findings(call: Replay, compiled: Observation, tolerance: Tolerance, draws_as_eager: bool) -> Mismatches:
    __tracebackhide__ = True
    try:
        eager = call.observe(call.fn, eagerly())
    except Exception as error:
        note = "Raised in the eager run that checks parity; the compiled run passed. parity=False skips it."
        # `add_note` is new in Python 3.11.
        vars(error).setdefault("__notes__", []).append(note)
        raise
    if compiled.backward_error and not (eager.backward_error or eager.why_no_backward):
        raise compiled.backward_error
    found = compare_with_eager(
        compiled,
        eager,
        lambda modes: call.observe(call.fn, eagerly(modes)),
        tolerance,
        draws_as_eager=draws_as_eager or eager.random_state == call.random_state(),
    )
    if found.repeatable:
        found.differences = _new_aliases(compiled, eager) | found.differences
    return found


def _new_aliases(compiled: Observation, eager: Observation) -> dict[str, Difference]:
    """A write to such a result would change the input. The reverse is harmless, and idle dropout does it."""
    return {
        name: Difference(f"the compiled one shares memory with {source}, and eager's does not")
        for name, sources in compiled.shares_with.items()
        for source in sources
        if name in eager.shares_with and source not in (*eager.shares_with[name], eager.labels[name].name)
    }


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
