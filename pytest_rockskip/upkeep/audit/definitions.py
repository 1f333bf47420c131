"""What the source of a test says: which decorators may skip it, and which statements do its work."""

from __future__ import annotations

import ast
import linecache
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_SKIPPING = re.compile(r"(?i)skip|xfail|expected_?fail|require|only|slow")
_CHECKING = re.compile(r"(?i)assert|check|raises|warns|verify|compare|expect")
_IDLE_CALLS = re.compile(r"print|(?:warnings|logging|logger|log)\.\w+")


@lru_cache(maxsize=16)
def _tree_of(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])


@lru_cache(maxsize=16)
def _definitions_in(source: str) -> dict[int, _Definition]:
    """By their first line, which is that of the first decorator."""
    found = (node for node in ast.walk(_tree_of(source)) if isinstance(node, _Definition))
    return {min(one.lineno for one in (node, *node.decorator_list)): node for node in found}


def _definition_at(file: str, line: int) -> _Definition | None:
    return _definitions_in("".join(linecache.getlines(file))).get(line)


def decorator_line(file: str, first_line: int, words: str) -> int:
    """The line of a definition's decorator that has these words, or else looks like a skip."""
    definition = _definition_at(file, first_line)
    texts = {one.lineno: ast.unparse(one) for one in (definition.decorator_list if definition else ())}
    likely = [line for line, text in texts.items() if words and words in text]
    return next(iter(likely or [line for line, text in texts.items() if _SKIPPING.search(text)]), first_line)


def possible_skips(source: str, names: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The line and text of each decorator or `pytestmark` above a test that is named like a skip."""
    body: Sequence[ast.stmt] = _tree_of(source).body
    for name in names:
        marks = (
            one
            for one in body
            if isinstance(one, ast.Assign) and "pytestmark" in map(ast.unparse, one.targets)
        )
        yield from ((one.lineno, ast.unparse(one)) for one in marks if _SKIPPING.search(ast.unparse(one)))
        # PyTorch appends a device to the name of a class, and that and a dtype to the name of a test.
        named = [one for one in body if isinstance(one, _Definition) and name.startswith(one.name)]
        if (definition := max(named, key=lambda one: len(one.name), default=None)) is None:
            return
        for one in definition.decorator_list:
            if _SKIPPING.search(ast.unparse(one.func if isinstance(one, ast.Call) else one)):
                yield one.lineno, f"@{ast.unparse(one)}"
        body = definition.body


@lru_cache(maxsize=1024)
def working_lines(code: CodeType) -> frozenset[int] | None:
    """The lines of a test's checks, or without any those of its last calls. None if its source is unknown."""
    if (definition := _definition_at(code.co_filename, code.co_firstlineno)) is None:
        return None
    checks: set[int] = set()
    calls: set[int] = set()
    preparing: set[int] = set()  # The calls before a `return`, which may be a skip in all but name.
    for statement in _statements_in(definition.body):
        # What a compound statement calls in its head only decides whether anything runs.
        parts: Sequence[ast.AST] = statement.items if isinstance(statement, ast.With) else [statement]
        if hasattr(statement, "body") and not isinstance(statement, ast.With):
            continue
        if isinstance(statement, ast.Raise):  # A test that passes has not reached it.
            continue
        nodes = [node for part in parts for node in ast.walk(part)]
        names = [ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)]
        lines = {statement.lineno, *(node.lineno for node in nodes if isinstance(node, ast.expr))}
        if isinstance(statement, ast.Assert):
            checks |= set() if isinstance(statement.test, ast.Constant) else lines
        elif any(map(_CHECKING.search, names)):
            checks |= lines
        elif isinstance(statement, ast.Import | ast.ImportFrom) or not all(map(_IDLE_CALLS.fullmatch, names)):
            calls |= lines
        if isinstance(statement, ast.Return) and calls:
            preparing, calls = calls, set()
    return frozenset(checks or calls or preparing)


def _statements_in(body: Sequence[ast.AST]) -> Iterator[ast.stmt]:
    """Those that run in the function's own frame."""
    for node in body:
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, _Definition | ast.expr):
            yield from _statements_in(list(ast.iter_child_nodes(node)))


@contextmanager
def watching_for_work(code: CodeType, on_work: Callable[[], None]) -> Iterator[None]:
    """Calls `on_work` once the function has run one of its `working_lines`."""
    lines, previous = working_lines(code), sys.gettrace()

    def in_test(frame: FrameType, event: str, _: object) -> Any:
        if lines is None or (event == "line" and frame.f_lineno in lines):
            on_work()
            sys.settrace(previous)
            frame.f_trace = None
            return None
        return in_test

    def until_test(frame: FrameType, event: str, _: object) -> Any:
        if frame.f_code is not code:
            return None
        # Tracing has to stay on, but Dynamo would try to compile a tracer that is written in Python.
        # This one is in C, and gives None for `(frame, "call", None)`.
        sys.settrace(getattr)
        return in_test

    sys.settrace(until_test)
    try:
        yield
    finally:
        sys.settrace(previous)
