"""Why Dynamo broke a graph or compiled again, and where, as a user would locate it."""

from __future__ import annotations

import inspect
import linecache
import re
import traceback
from collections.abc import Iterable, Iterator
from dataclasses import replace

from torch._dynamo import exc

from pytest_rockskip.graphs.budget.functions import LIBRARY_CACHE_HINT
from pytest_rockskip.graphs.program import CompileEvent
from pytest_rockskip.graphs.torch_api.events import DynamoFrame, GraphBreak
from pytest_rockskip.graphs.torch_api.reading.user_code import (
    SourceLine,
    code_behind,
    is_users,
    plain_name,
    running_frames,
    start_of,
)
from pytest_rockskip.secrecy import masked

_INSTALLED = re.compile(r"[/\\](?:site|dist)-packages[/\\]")
_GLOBAL = re.compile(r"\bG\['(\w+)'\]")
_DOTTED = re.compile(r"(?<![\w.'])[A-Za-z_][\w.]*(?![\w.\[(])")  # a whole variable, not an item of it
_NO_REASON = "torch gives no reason"
_HINT = re.compile(r"^  Hint: (.*(?:\n    .*)*)", re.MULTILINE)
_SECOND_BREAK = "*** While handling this graph break"
_SHORTEST_TELLING_STRING = 8  # A shorter one could as well be a word of torch's sentence.


def break_at(reason: str, stack: Iterable[traceback.FrameSummary] | None, frame: DynamoFrame) -> GraphBreak:
    traced = [(line.filename, line.lineno or 0, line.name) for line in stack or ()]
    lines = [*reversed(traced or [start_of(frame.variables.code)]), *_running()]
    hints = (" ".join(hint.split()) for hint in _HINT.findall(reason.partition(_SECOND_BREAK)[0]))
    event = replace(
        _event("break", _gist(_without_values(reason, frame)), next(_outside_torch(lines), lines[0])),
        hints=tuple(_without_values(hint, frame) for hint in hints),
    )
    return GraphBreak(event, tuple(line[:2] for line in traced), frame.call)


def break_from(error: BaseException, frame: DynamoFrame) -> GraphBreak:
    # "Graph break in loop" and its like only say why Dynamo could not resume after the real cause.
    while isinstance(cause := error.__cause__ or error.__context__, exc.Unsupported | exc.UserError):
        error = cause
    return break_at(getattr(error, "msg", None) or str(error), getattr(error, "real_stack", None), frame)


def with_fallback(found: GraphBreak, frame: DynamoFrame) -> GraphBreak:
    """The fallback names the function that is left to eager mode, where the break names the innermost."""
    outermost = [(*place, frame.variables.code.co_name) for place in found.stack[:1]]
    if line := next(_outside_torch(outermost), None):
        return replace(found, fallback=_event("fallback", found.event.cause, line))
    return replace(found, fallback=replace(found.event, kind="fallback", hints=()))


def recompile_of(reasons: list[str], frame: DynamoFrame) -> CompileEvent:
    """At the function's first line. If that is a library's, at the user's function or call behind it."""
    reason = masked(reasons[0]).splitlines()[0] if reasons else _NO_REASON
    given = code_behind(frame.call.function) if frame.call else None
    codes = [code for code in (frame.variables.code, given) if code]
    lines = list(_outside_torch([*map(start_of, codes), *_running()])) or [start_of(codes[0])]
    line = next((line for line in lines if not _INSTALLED.search(line[0])), lines[0])
    event = _event("recompile", reason.partition("  # ")[0].strip(), line)
    return replace(event, hints=(LIBRARY_CACHE_HINT,)) if _is_on_a_cache(event.cause, frame) else event


def is_needless(recompile: CompileEvent) -> bool:
    """Whether the guards of an earlier compile pass."""
    return recompile.cause == _NO_REASON or "Unexpected recompilation" in recompile.cause


def _without_values(text: str, frame: DynamoFrame) -> str:
    """Notes drop quoted strings. One that stands bare in a message can be told only here, by its value."""
    for value in frame.variables.locals.values():
        if type(value) is str and len(value) >= _SHORTEST_TELLING_STRING:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "...", text) if value in text else text
    return masked(text)


def _gist(reason: str) -> str:
    """Torch's title and explanation, without its hints and debugging context."""
    lines = [line.strip() for line in reason.splitlines() if line.strip()] or [_NO_REASON]
    if lines[0].endswith(":"):  # "backend='inductor' raised:", and then the error
        return " ".join(lines[:2])
    explanation = next((line for line in lines[1:] if line.startswith("Explanation:")), "")
    return lines[0] + explanation.removeprefix("Explanation")


def _is_on_a_cache(reason: str, frame: DynamoFrame) -> bool:
    """Whether the guard is on which keys a global dictionary or set has."""
    variables = frame.variables
    for match in _DOTTED.finditer(_GLOBAL.sub(r"\1", reason)):
        root, *steps = match[0].split(".")
        value = None if root in variables.locals else variables.globals.get(root)
        for step in steps:
            value = inspect.getattr_static(value, step, None)
        if issubclass(type(value), dict | set):
            return True
    return False


def _running() -> Iterator[SourceLine]:
    return ((frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name) for frame in running_frames())


def _outside_torch(lines: Iterable[SourceLine]) -> Iterator[SourceLine]:
    return (line for line in lines if is_users(line[0]))


def _event(kind: str, cause: str, line: SourceLine) -> CompileEvent:
    file, number, function = line
    source = masked(linecache.getline(file, number).strip())
    return CompileEvent(kind, cause, file, number, plain_name(function), source=source)
