"""What the source of a test says: which decorators may skip it, and which statements do its work."""

from __future__ import annotations

import ast
import linecache
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import filterfalse
from types import CodeType, FrameType
from typing import Any, NamedTuple

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef

_SKIPPING = re.compile(r"(?i)skip|xfail|expected_?fail|require|only|slow")
_ALWAYS_SKIPPING = re.compile(r"(?:@|pytestmark = )(?:(?:pytest\.)?mark|unittest)\.skip(?:\(.*\))?")
_CHECKING = re.compile(r"(?i)assert|check|raises|warns|verify|compare|expect")
_IDLE_CALLS = re.compile(r"print|(?:warnings|logging|logger|log)\.\w+")


class PossibleSkip(NamedTuple):
    line: int
    text: str
    is_certain: bool  # It has no condition, and is sure to be this test's.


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


def possible_skips(source: str, names: Sequence[str]) -> Iterator[PossibleSkip]:
    """Each decorator or `pytestmark` above a test that is named like a skip."""
    body: Sequence[ast.stmt] = _tree_of(source).body
    is_exact = True

    def found(line: int, text: str) -> PossibleSkip:
        return PossibleSkip(line, text, is_exact and bool(_ALWAYS_SKIPPING.fullmatch(text)))

    for name in names:
        for mark in (one for one in body if isinstance(one, ast.Assign)):
            if "pytestmark" in map(ast.unparse, mark.targets) and _SKIPPING.search(ast.unparse(mark)):
                yield found(mark.lineno, ast.unparse(mark))
        # PyTorch appends a device to the name of a class, and that and a dtype to the name of a test.
        named = [one for one in reversed(body) if isinstance(one, _Definition) and name.startswith(one.name)]
        if (definition := max(named, key=lambda one: len(one.name), default=None)) is None:
            return
        is_exact &= definition.name == name.partition("[")[0]
        for one in definition.decorator_list:
            if _SKIPPING.search(ast.unparse(one.func if isinstance(one, ast.Call) else one)):
                yield found(one.lineno, f"@{ast.unparse(one)}")
        body = definition.body


@lru_cache(maxsize=1024)
def _work_in(code: CodeType, is_test: bool) -> dict[int, ast.stmt] | None:
    """The statements that count as work, by line. None if the function's source is unknown."""
    if (definition := _definition_at(code.co_filename, code.co_firstlineno)) is None:
        return None
    statements = _statements_in(definition.body)
    # A helper may be the code under test, or a check such as `assertIn` that calls nothing if it holds.
    working = _checks_among(statements) if is_test else filterfalse(_is_idle, statements)
    return {line: one for one in working for line in (one.lineno, *(e.lineno for e in _expressions_in(one)))}


def _checks_among(statements: Iterable[ast.stmt]) -> list[ast.stmt]:
    """A test's checks, or without any its last calls."""
    checks: list[ast.stmt] = []
    calls: list[ast.stmt] = []
    preparing: list[ast.stmt] = []  # The calls before a `return`, which may be a skip in all but name.
    for statement in statements:
        if isinstance(statement, ast.Raise):  # A test that passes has not reached it.
            continue
        names = [ast.unparse(node.func) for node in _expressions_in(statement) if isinstance(node, ast.Call)]
        if isinstance(statement, ast.Assert) or any(map(_CHECKING.search, names)):
            checks += [] if _is_idle(statement) else [statement]
        elif isinstance(statement, ast.Import | ast.ImportFrom) or not all(map(_IDLE_CALLS.fullmatch, names)):
            calls.append(statement)
        if isinstance(statement, ast.Return) and calls:
            preparing, calls = calls, []
    return checks or calls or preparing


def _expressions_in(statement: ast.stmt) -> list[ast.expr]:
    """The head of a compound statement other than `with` has none, as it only decides what runs."""
    if hasattr(statement, "body") and not isinstance(statement, ast.With):
        return []
    parts: Sequence[ast.AST] = statement.items if isinstance(statement, ast.With) else [statement]
    return [node for part in parts for node in ast.walk(part) if isinstance(node, ast.expr)]


def _is_idle(statement: ast.stmt) -> bool:
    match statement:
        case ast.Pass() | ast.Expr(ast.Constant()) | ast.Assert(ast.Constant()):
            return True
        case ast.Return(None | ast.Constant(None)):
            return True
        case ast.Expr(ast.Call()):
            calls = (node for node in _expressions_in(statement) if isinstance(node, ast.Call))
            return all(_IDLE_CALLS.fullmatch(ast.unparse(call.func)) for call in calls)
    return False


def _statements_in(body: Sequence[ast.AST]) -> Iterator[ast.stmt]:
    """Those that run in the function's own frame."""
    for node in body:
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, _Definition | ast.expr):
            yield from _statements_in(list(ast.iter_child_nodes(node)))


@contextmanager
def watching_for_work(code: CodeType, on_work: Callable[[], None]) -> Iterator[None]:
    """Calls `on_work` once the test has done some. A call is work if what it calls does some, or is in C."""
    _work_in(code, True)  # Before the test can patch how files are read.
    previous, is_over = sys.gettrace(), False
    call: ast.stmt | None = None  # The statement that is running, until it enters a function in Python.

    def in_frame(frame: FrameType, event: str, _: object) -> Any:
        nonlocal call, is_over
        if is_over:
            frame.f_trace = None
            return None
        work = _work_in(frame.f_code, frame.f_code is code)
        statement = work.get(frame.f_lineno) if work and event == "line" else None
        is_call = isinstance(getattr(statement, "value", None), ast.Call | ast.Await)
        if work is None or (statement and not is_call) or call not in (None, statement):
            is_over = True
            on_work()
            sys.settrace(previous)
            return None
        call = statement
        # Tracing has to stay on, but Dynamo would try to compile a tracer that is written in Python.
        # `getattr` is in C, and gives None for `(frame, "call", None)`.
        sys.settrace(entering if call or (event == "return" and frame.f_code is not code) else getattr)
        return in_frame

    def entering(frame: FrameType, event: str, _: object) -> Any:
        nonlocal call
        call = None
        return in_frame(frame, event, None)

    sys.settrace(lambda frame, event, _: entering(frame, event, None) if frame.f_code is code else None)
    try:
        yield
    finally:
        is_over = True
        sys.settrace(previous)
