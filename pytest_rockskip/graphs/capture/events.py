"""Graph breaks, recompiles and frames left to eager mode, as a user would count and locate them."""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, replace
from types import CodeType

import torch
from torch._dynamo import exc

import pytest_rockskip
from pytest_rockskip.graphs.program import CompileEvent

LIBRARY_FOLDERS = tuple(
    os.path.dirname(package.__file__ or "") + os.sep for package in (torch, pytest_rockskip)
)
_RESUMED = re.compile(r"\A(?:torch_dynamo_resume_in_)+(.+?)(?:_at_\d+)+\Z")
_NO_REASON = "torch gives no reason"

_Line = tuple[str, int, str]  # a file, a number and a function


@dataclass(frozen=True)
class Break:
    event: CompileEvent
    stack: tuple[tuple[str, int], ...]  # from the frame being compiled, inwards

    def repeats(self, earlier: Break) -> bool:
        """A break inside a call breaks each function on the way to it, one after the other."""
        return 0 < len(self.stack) < len(earlier.stack) and earlier.stack[-len(self.stack) :] == self.stack


class History:
    """The events of one capture, in the order in which they happened."""

    def __init__(self) -> None:
        self.events: list[CompileEvent] = []
        self._last_break: dict[int, Break] = {}  # by thread

    def add_break(self, found: Break, thread: int) -> None:
        # Of threads that call a function at once, one may compile it and another the function that it calls.
        for other in (thread, *self._last_break):
            if (last := self._last_break.get(other)) and found.repeats(last):
                self.events[:] = [event for event in self.events if event is not last.event]
                del self._last_break[other]
                break
        self._last_break[thread] = found
        self.events.append(found.event)

    def add_fallback(self, found: Break, code: CodeType) -> None:
        """It names the function that is left to eager mode, where the break names the innermost one."""
        outermost = [(*place, code.co_name) for place in found.stack[:1]]
        if outermost and not outermost[0][0].startswith(LIBRARY_FOLDERS):
            self.events.append(_event("fallback", found.event.cause, outermost))
        else:
            self.events.append(replace(found.event, kind="fallback"))


def break_at(reason: str, frames: Iterable[traceback.FrameSummary] | None, code: CodeType) -> Break:
    lines = [(frame.filename, frame.lineno or 0, frame.name) for frame in frames or ()]
    return Break(
        _event("break", _gist(reason), lines or [_start_of(code)]), tuple(line[:2] for line in lines)
    )


def break_from(error: BaseException, code: CodeType) -> Break:
    # "Graph break in loop" and its like only say why Dynamo could not resume after the real cause.
    while isinstance(cause := error.__cause__ or error.__context__, exc.Unsupported | exc.UserError):
        error = cause
    return break_at(getattr(error, "msg", None) or str(error), getattr(error, "real_stack", None), code)


def recompile_of(reasons: list[str], code: CodeType) -> CompileEvent:
    reason = reasons[0].splitlines()[0] if reasons else _NO_REASON
    return _event("recompile", reason.partition("  # ")[0].strip(), [_start_of(code)])


def is_needless(recompile: CompileEvent) -> bool:
    """Whether the guards of an earlier compile pass."""
    return recompile.cause == _NO_REASON or "Unexpected recompilation" in recompile.cause


def _gist(reason: str) -> str:
    """Torch's title and explanation, without its hints and debugging context."""
    lines = [line.strip() for line in reason.splitlines() if line.strip()] or [_NO_REASON]
    if lines[0].endswith(":"):  # "backend='inductor' raised:", and then the error
        return " ".join(lines[:2])
    explanation = next((line for line in lines[1:] if line.startswith("Explanation:")), "")
    return lines[0] + explanation.removeprefix("Explanation")


def _start_of(code: CodeType) -> _Line:
    return code.co_filename, code.co_firstlineno, code.co_name


def _event(kind: str, cause: str, traced: list[_Line]) -> CompileEvent:
    """At the innermost line outside torch, among the traced frames and then the running ones."""
    running = (
        (frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_stack(sys._getframe())
    )
    outside = (
        line
        for lines in (reversed(traced), running)
        for line in lines
        if not line[0].startswith(LIBRARY_FOLDERS) and os.path.basename(line[0]) != "contextlib.py"
    )
    file, number, function = next(outside, traced[-1])
    return CompileEvent(kind, cause, file, number, _RESUMED.sub(r"\1", function))
