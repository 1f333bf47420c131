"""Parity for `check`, which makes the call itself.

So it can compare the whole call across breaks, run a backward of its own, and test for new aliases.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from typing import Any

import torch

from pytest_rockskip.graphs.parity.cause.submodules import first_diverging
from pytest_rockskip.graphs.parity.compare import Difference, Tolerance
from pytest_rockskip.graphs.parity.faults import DYNAMOS_TRACE, NO_GRAPH_SHOWS_IT
from pytest_rockskip.graphs.parity.findings import BY_GRAPH, WHOLE, Fault, ParityFindings, ParitySettings
from pytest_rockskip.graphs.parity.mismatch import OWN_RANDOM_NUMBERS, Mismatches, compare_with_eager
from pytest_rockskip.graphs.parity.named_values import NO_VALUES
from pytest_rockskip.graphs.parity.observation import Observation
from pytest_rockskip.graphs.parity.replay import Function, Replay, eagerly, without_fast_path
from pytest_rockskip.graphs.parity.scopes import comparing_alone
from pytest_rockskip.graphs.torch_api.aside import aside
from pytest_rockskip.graphs.torch_api.patching import without_trace_log
from pytest_rockskip.graphs.torch_api.surroundings import draws_as_eager, eager_random_numbers, ranks_are_real
from pytest_rockskip.graphs.torch_api.watch import Watch

Compile = Callable[[Function], Function]

_NO_VALUES = f"parity had no values to compare ({NO_VALUES})"
_SECONDS_FOR_SUBMODULES = 20


def run_checked(
    fn: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    *,
    compile: Compile,
    recording: AbstractContextManager[Any],
    settings: ParitySettings,
    findings: ParityFindings,
) -> str | None:
    """Call `compile(fn)` once inside `recording`, and leave the caller's state as it was.

    Faults go into `findings`. Says what parity could not compare, if anything. The compiled run comes first,
    so that no eager run has warmed a cache or initialised a lazy module.
    """
    __tracebackhide__ = True
    call, tolerance = Replay(fn, args, kwargs), Tolerance(settings.rtol, settings.atol)
    drew_as_eager = False

    def compiled(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        nonlocal drew_as_eager
        drew_as_eager = draws_as_eager()
        with comparing_alone(replace(settings, own_backend=False), findings):
            return compile(fn)(*args, **kwargs)

    if not settings.own_backend or call.is_fake:
        call.run(compiled, recording)
        return _NO_VALUES if settings.own_backend else None
    observed = call.observe(compiled, recording)
    with _judging():
        found = _against_eager(call, observed, tolerance, drew_as_eager)
        findings.counts[WHOLE, ""] += 1
        if found.repeatable and OWN_RANDOM_NUMBERS in found.not_compared.values():
            # The snapshot keeps the graph that its format asks for; parity takes one that it can judge.
            anew = _against_eager(call, _compiled_anew(call, compile), tolerance)
            found = found if found.differences and not anew.differences else anew
        if not found.differences:
            return _not_compared(found)
        fault = Fault(found, "")
        # Other ranks would not join the collectives of further runs.
        if found.repeatable and not ranks_are_real() and findings.may_look_for_cause():
            start = time.monotonic()
            fault = _with_cause(fault, call, compile, settings)
            fault.seconds_searched = time.monotonic() - start
        findings.faults.insert(0, fault)
    return None


def differs_when_compiled(fn: Function, args: Sequence[Any], compile: Compile) -> bool:
    call = Replay(fn, args, {})
    with _judging():
        found = _against_eager(call, _compiled_anew(call, compile), Tolerance())
    return bool(found.differences) and found.repeatable


@contextmanager
def _judging() -> Iterator[None]:
    """Compiled functions can be made to run eagerly only while a watch is open."""
    __tracebackhide__ = True
    try:
        with without_trace_log(), Watch((), at_once=True):
            yield
    finally:
        torch.compiler.reset()  # `torch.cond` compiles even in eager mode.


def _compiled_anew(call: Replay, compile: Compile) -> Observation:
    __tracebackhide__ = True
    torch.compiler.reset()
    with aside(compiling=True):
        return call.observe(_compiling(call, compile), eager_random_numbers())


def _compiling(call: Replay, compile: Compile) -> Function:
    return lambda *args, **kwargs: compile(call.fn)(*args, **kwargs)


def _with_cause(fault: Fault, call: Replay, compile: Compile, settings: ParitySettings) -> Fault:
    """Runs the call once more to compare it graph by graph, and then submodule by submodule."""
    found, in_graphs, fault.was_examined = fault.found, ParityFindings(lambda: True), True
    torch.compiler.reset()
    with (
        suppress(Exception),
        comparing_alone(replace(settings, inductor=False, by_graph_only=True), in_graphs),
    ):
        call.observe(_compiling(call, compile), nullcontext())
    if in_graphs.faults:
        fault = replace(in_graphs.faults[0], found=found)
    elif in_graphs.counts[BY_GRAPH, ""] and not any(why for _, why in in_graphs.counts):
        is_alias = all(each.is_alias for each in found.differences.values())
        fault.cause, fault.why_no_script = None if is_alias else DYNAMOS_TRACE, NO_GRAPH_SHOWS_IT
    else:
        fault.why_no_script = "not all of its graphs could be compared by themselves"
    # A part of a sharded model cannot be run alone: the root gathers and frees its parameters.
    if call.submodules and not call.is_sharded:
        diverges = functools.partial(_diverges, found, compile, Tolerance(settings.rtol, settings.atol))
        fault.submodule = first_diverging(call, diverges, time.monotonic() + _SECONDS_FOR_SUBMODULES)
    return fault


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


def _against_eager(
    call: Replay, compiled: Observation, tolerance: Tolerance, draws_as_eager: bool = True
) -> Mismatches:
    __tracebackhide__ = True
    return without_fast_path(call, lambda: _findings(call, compiled, tolerance, draws_as_eager))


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
    found.other_random_numbers = eager.random_state != compiled.random_state
    if found.repeatable:
        found.differences = _new_aliases(compiled, eager) | found.differences
    return found


def _new_aliases(compiled: Observation, eager: Observation) -> dict[str, Difference]:
    """Results that share an input's memory only when compiled. The reverse is harmless, and common."""
    return {
        name: Difference(f"the compiled one shares memory with {source}, and eager's does not", is_alias=True)
        for name, sources in compiled.shares_with.items()
        for source in sources
        if name in eager.shares_with and source not in (*eager.shares_with[name], eager.labels[name].name)
    }
