"""Which of the user's Python functions lie behind a compiled call, a frame and a graph."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Iterable
from types import CodeType, FunctionType, MethodType
from typing import Any

import torch
from torch._dynamo.resume_execution import ContinueExecutionCache

from pytest_rockskip.graphs.torch_api.reading.holdings import is_module

_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
_RESUMED = re.compile(r"\A(?:torch_dynamo_resume_in_)+(.+?)(?:_at_\d+)+\Z")
_TORCH = torch.__path__[0]

# Some are functions only up to Python 3.11, so their ops count for the function around them.
COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")

SourceLine = tuple[str, int, str]  # a file, a number and a function


def code_behind(compiled: Any) -> CodeType | None:
    """That of a function, a module's `forward` or another callable, behind its decorators."""
    while issubclass(type(compiled), functools.partial):
        compiled = compiled.func
    if not issubclass(type(compiled), FunctionType | MethodType):
        compiled = compiled.forward if is_module(compiled) else type(compiled).__call__
    compiled = compiled.__func__ if isinstance(compiled, MethodType) else compiled
    inner = inspect.unwrap(compiled) if isinstance(compiled, FunctionType) else None
    inner = inner.__func__ if isinstance(inner, MethodType) else inner
    return inner.__code__ if isinstance(inner, FunctionType) else None


def before_breaks(code: CodeType) -> CodeType:
    """The function of which this may be the rest after a break."""
    resumed = ContinueExecutionCache.generated_code_metadata.get(code)
    return resumed.code if resumed else code


def plain_name(function: str) -> str:
    """Without what Dynamo adds to the name of a function's rest after a break."""
    return _RESUMED.sub(r"\1", function)


def lines_with_ops(module: torch.fx.GraphModule) -> set[SourceLine]:
    """For each op, the innermost line outside torch that led to it."""
    traces = {
        node.meta.get("stack_trace") or ""
        for part in module.modules()
        if isinstance(part, torch.fx.GraphModule)
        for node in part.graph.nodes
        if node.op.startswith("call_")
    }
    outside = ([line for line in _FRAME.findall(trace) if not is_torchs(line[0])] for trace in traces)
    return {(file, int(number), plain_name(name)) for lines in outside for file, number, name in lines[-1:]}


def holds_any(code: CodeType, lines: Iterable[SourceLine]) -> bool:
    names = (code.co_name, *COMPREHENSIONS)
    numbers = {number for file, number, name in lines if file == code.co_filename and name in names}
    return bool(numbers) and any(number in numbers for _, _, number in code.co_lines())


def is_torchs(file: str) -> bool:
    return file.startswith(_TORCH) and file[len(_TORCH) : len(_TORCH) + 1] in "/\\"
