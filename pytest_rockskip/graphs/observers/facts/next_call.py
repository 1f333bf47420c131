"""Finds out whether the same call would compile again."""

from __future__ import annotations

import contextlib
import inspect
import re
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from pytest_rockskip.graphs.objects import is_tensor
from pytest_rockskip.graphs.program import CompileEvent, Program
from pytest_rockskip.graphs.snapshot import Fact
from pytest_rockskip.graphs.torch_api.causes import recompile_of
from pytest_rockskip.graphs.torch_api.events import (
    CallEnded,
    CompiledCall,
    DynamoFrame,
    FrameCompiled,
    Observer,
)
from pytest_rockskip.graphs.torch_api.reading.holdings import UNKNOWN, Holdings, length_of, members
from pytest_rockskip.graphs.torch_api.reading.sources import (
    denoted,
    guard_namespace,
    holder_and_key,
    is_global,
    source_text,
)
from pytest_rockskip.graphs.wanted import Wanted


@dataclass(frozen=True)
class _Assumption:
    """A setting, a length or a tensor's type that a frame after a break was compiled for."""

    frame: DynamoFrame
    source: str
    holder: Any
    key: object  # None for the holder's length
    value: object

    def has_changed(self) -> bool:
        if self.key is None:
            return length_of(self.holder) != self.value
        now = dict(members(self.holder)).get(self.key, self.value)
        now = _tensor_type(now) if is_tensor(now) else now
        return now is not self.value and (type(now) is not type(self.value) or now != self.value)


@dataclass
class _CallSoFar:
    at_start: Holdings = field(default_factory=Holdings)
    outermost: list[tuple[DynamoFrame, dict[str, Any]]] = field(default_factory=list)  # with its variables
    assumptions: list[_Assumption] = field(default_factory=list)


class NextCallObserver(Observer):
    def __init__(self, _: Wanted) -> None:
        self._calls: dict[CompiledCall, _CallSoFar] = {}  # those that are running and have met a frame
        self._refusals: dict[types.CodeType, list[Callable[[dict[str, Any]], list[str] | None]]] = {}
        self._causes: dict[types.CodeType, CompileEvent] = {}

    def frame_began(self, frame: DynamoFrame) -> None:
        if (call := frame.call) and call not in self._calls:
            self._calls[call] = _CallSoFar()
            self._calls[call].at_start.add(call.entry, (*call.args, *call.kwargs.values()))

    def frame_compiled(self, done: FrameCompiled) -> None:
        frame, code, values = done.frame, done.frame.variables.code, done.frame.variables.locals
        if not frame.call or not done.rewritten or not (so_far := self._calls.get(frame.call)):
            return
        if not frame.is_outermost:
            self._causes.pop(code, None)
            so_far.assumptions += _assumptions(done, so_far.at_start)
        elif done.refusal:
            keywords = inspect.getargs(code).varkw  # The function may pop from them.
            self._refusals.setdefault(code, []).append(done.refusal)
            so_far.outermost.append(
                (frame, values | ({keywords: dict(values[keywords])} if keywords else {}))
            )

    def call_ended(self, end: CallEnded) -> None:
        """A later compile of the same frame has the last word."""
        if not (so_far := self._calls.pop(end.call, None)):
            return
        for frame, values in so_far.outermost:
            code = frame.variables.code
            self._causes.pop(code, None)
            # The call may have rebound a closure's variable.
            for name, cell in zip(code.co_freevars, frame.closure, strict=False):
                with contextlib.suppress(ValueError):  # an empty cell
                    values[name] = cell.cell_contents
            reasons = [refusal(values) for refusal in self._refusals[code]]
            if None not in reasons:
                self._add(frame, reasons[-1] or ())
        for assumption in sorted(so_far.assumptions, key=lambda each: each.source):
            if assumption.has_changed():
                self._add(assumption.frame, [f"{assumption.source} changes"])

    def finish(self, program: Program) -> Program:
        # The fact is without the cause, which holds names.
        facts = [Fact("next call", "the same call", "compiles again")] if self._causes else []
        return replace(
            program, events=(*program.events, *self._causes.values()), facts=(*program.facts, *facts)
        )

    def _add(self, frame: DynamoFrame, reasons: Iterable[str]) -> None:
        plain = [re.sub(r"\b[LG]\['(\w+)'\]", r"\1", reason) for reason in reasons]
        self._causes.setdefault(frame.variables.code, replace(recompile_of(plain, frame), kind="next call"))


def _assumptions(done: FrameCompiled, at_start: Holdings) -> Iterable[_Assumption]:
    """An inner frame's variables are new in every call, so only what outlives a call can be checked."""
    frame = done.frame
    namespace = guard_namespace(frame.variables.locals, frame.variables.globals)
    for kind, source in done.guarded:
        if kind == "length":
            holder = denoted(source, namespace)
            if (length := at_start.length(holder)) is not None:
                yield _Assumption(frame, source_text(source), holder, None, length)
            continue
        holder, key = holder_and_key(source, namespace)
        value = at_start.held(holder, key)
        if kind == "value" and value is UNKNOWN and is_global(source):
            value = denoted(source, namespace)
        if kind == "tensor" and isinstance(value, torch.Tensor) and not isinstance(value, torch.nn.Parameter):
            yield _Assumption(frame, source_text(source), holder, key, _tensor_type(value))
        elif kind == "value" and (value is None or type(value) in (bool, int, float, str)):
            yield _Assumption(frame, source_text(source), holder, key, value)


def _tensor_type(tensor: torch.Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.requires_grad
