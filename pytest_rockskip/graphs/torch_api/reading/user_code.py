"""Which of the user's Python functions lie behind a compiled call, a frame and a graph."""

from __future__ import annotations

import functools
import inspect
import itertools
import os
import re
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any

import torch
from torch._dynamo.resume_execution import ContinueExecutionCache

import pytest_rockskip
from pytest_rockskip.graphs.torch_api.manifest import TORCH_FOLDER
from pytest_rockskip.graphs.torch_api.reading.holdings import is_module

_FRAME = re.compile(r'^  File "(.*)", line (\d+), in (.*)$', re.MULTILINE)
_RESUMED = re.compile(r"\A(?:torch_dynamo_resume_in_)+(.+?)(?:_at_\d+)+\Z")
_STACK = re.compile(r"___stack(\d+)")
OUR_FOLDER = os.path.dirname(pytest_rockskip.__file__) + os.sep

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
    """For the rest of a function after a break, the whole function. Other code stays as it is."""
    resumed = ContinueExecutionCache.generated_code_metadata.get(code)
    return resumed.code if resumed else code


def resumes(rewritten: CodeType) -> bool:
    """Whether a frame goes on after its break. Dynamo makes no rest of one that only has to return."""
    # Torch 2.9 keeps the rest of a closure among the constants.
    nested = (each for each in rewritten.co_consts if isinstance(each, CodeType))
    is_installed = any(name.startswith("__resume_at") for name in rewritten.co_names)
    return is_installed or any(_RESUMED.match(each.co_name) for each in nested)


def redoes_arithmetic(rewritten: CodeType) -> bool:
    """Whether Dynamo's code works out Python values anew in each call, and draws none at random.

    From torch 2.14 on it does, where it used to hold each such value as a constant.
    """
    names = " ".join(rewritten.co_names)
    return "__import_operator" in names and "__gen_rand_values" not in names


def result_at_break(variables: Mapping[str, object]) -> object:
    """What the call that broke a graph returned, from the variables of the frame that goes on after it."""
    stack = {int(match[1]): value for name, value in variables.items() if (match := _STACK.fullmatch(name))}
    return stack[max(stack)] if stack else None


def plain_name(function: str) -> str:
    """Without what Dynamo adds to the name of a function's rest after a break."""
    return _RESUMED.sub(r"\1", function)


def start_of(code: CodeType) -> SourceLine:
    return code.co_filename, code.co_firstlineno, code.co_name


def running_frames() -> Iterator[FrameType]:
    """From the innermost outwards."""
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


def frames_within_the_call() -> Iterator[FrameType]:
    """Those up to the nearest `torch.compile`."""
    return itertools.takewhile(lambda each: each.f_code.co_name != "compile_wrapper", running_frames())


def callers_within_the_call() -> tuple[SourceLine, ...]:
    """The user's lines between `torch.compile` and the frame that Dynamo is about to compile."""
    frames = (each for each in frames_within_the_call() if is_users(each.f_code.co_filename))
    return tuple((each.f_code.co_filename, each.f_lineno, plain_name(each.f_code.co_name)) for each in frames)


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
    return file.startswith(TORCH_FOLDER)


def is_users(file: str) -> bool:
    return not file.startswith((TORCH_FOLDER, OUR_FOLDER)) and os.path.basename(file) != "contextlib.py"
