"""Graph breaks and recompiles, as a user would count and locate them."""

from __future__ import annotations

import os
import sys
import traceback
from collections.abc import Iterable
from dataclasses import dataclass
from types import CodeType

import torch

import pytest_rockskip
from pytest_rockskip.graphs.results import Event

_LIBRARY_FOLDERS = tuple(
    os.path.dirname(package.__file__ or "") + os.sep for package in (torch, pytest_rockskip)
)

Place = tuple[str, int]


@dataclass(frozen=True)
class Break:
    event: Event
    stack: tuple[Place, ...]  # from the frame being compiled, inwards

    def repeats(self, earlier: Break) -> bool:
        """A break inside a call breaks each function on the way to it, one after the other."""
        return 0 < len(self.stack) < len(earlier.stack) and earlier.stack[-len(self.stack) :] == self.stack


def break_at(reason: str, frames: Iterable[traceback.FrameSummary] | None, code: CodeType) -> Break:
    stack = tuple((frame.filename, frame.lineno or 0) for frame in frames or ())
    return Break(
        Event(_gist(reason), *_users_place(stack or [(code.co_filename, code.co_firstlineno)])), stack
    )


def recompile_of(reasons: list[str], code: CodeType) -> Event:
    reason = reasons[0].splitlines()[0] if reasons else "torch gives no reason"
    return Event(
        reason.partition("  # ")[0].strip(), *_users_place([(code.co_filename, code.co_firstlineno)])
    )


def _gist(reason: str) -> str:
    """Torch's title and explanation, without its hints and debugging context."""
    lines = [line.strip() for line in reason.strip().splitlines()] or ["torch gives no reason"]
    explanation = next((line for line in lines[1:] if line.startswith("Explanation:")), "")
    return lines[0] + explanation.removeprefix("Explanation")


def _users_place(traced: Iterable[Place]) -> Place:
    """The innermost line outside torch, among the traced frames and then the running ones."""
    inwards = list(traced)
    running = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_stack(sys._getframe())]
    outside = (
        place
        for place in (*reversed(inwards), *running)
        if not place[0].startswith(_LIBRARY_FOLDERS) and os.path.basename(place[0]) != "contextlib.py"
    )
    return next(outside, inwards[-1])
