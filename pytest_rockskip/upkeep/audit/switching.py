"""Copies of a test function in which the decorators that would skip it have no effect."""

from __future__ import annotations

import functools
import inspect
import unittest
from collections.abc import Callable, Iterator
from traceback import walk_tb
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

SKIP_FLAG, SKIP_REASON = "__unittest_skip__", "__unittest_skip_why__"
XFAIL_FLAG = "__unittest_expecting_failure__"

_Function = Callable[..., Any]
# Given a wrapper and the exception with which it skips, says whether to run what it wraps all the same.
Bypass = Callable[[_Function, BaseException], bool]

_UNITTEST_SKIP = unittest.skip("")(lambda: None).__code__
_MAX_WRAPPERS = 100


def layers_of(function: _Function) -> Iterator[_Function]:
    """From the outermost wrapper to the function that the test's author wrote."""
    for _ in range(_MAX_WRAPPERS):
        yield (function := getattr(function, "__func__", function))
        inner = getattr(getattr(function, "hypothesis", None), "inner_test", None)
        if (inner := getattr(function, "__wrapped__", inner)) is None:
            return
        function = inner


def is_unittest_skip(layer: _Function) -> bool:
    return getattr(layer, "__code__", None) is _UNITTEST_SKIP


def without_skips(function: _Function, skips: tuple[type[BaseException], ...], bypass: Bypass) -> _Function:
    """unittest's decorators are left out. Any other wrapper runs, since only it knows whether it skips."""
    if isinstance(function, MethodType):
        return MethodType(without_skips(function.__func__, skips, bypass), function.__self__)
    if not isinstance(function, FunctionType):
        return function
    if (wrapped := getattr(function, "__wrapped__", None)) is None:
        return _copy(function, None, None) if vars(function).keys() & {SKIP_FLAG, XFAIL_FLAG} else function
    inner = without_skips(wrapped, skips, bypass)
    if is_unittest_skip(function):
        return inner
    wrapper = _copy(function, wrapped, inner)
    if inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(function):
        return wrapper
    body = getattr([*layers_of(function)][-1], "__code__", None)

    @functools.wraps(wrapper)
    def guard(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        try:
            return wrapper(*args, **kwargs)
        except skips as skip:
            if _has_reached(body, skip) or not bypass(function, skip):
                raise
        return inner(*args, **kwargs)

    return guard


def _copy(function: FunctionType, old: object, new: object) -> FunctionType:
    """Without unittest's flags, and calling `new` for `old`. Other tests may share the original."""

    def replaced(cell: CellType) -> CellType:
        try:
            return CellType(new) if old is not None and cell.cell_contents is old else cell
        except ValueError:  # It is empty.
            return cell

    closure = function.__closure__ and tuple(map(replaced, function.__closure__))
    copy = FunctionType(
        function.__code__, function.__globals__, function.__name__, function.__defaults__, closure
    )
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    flags = (SKIP_FLAG, SKIP_REASON, XFAIL_FLAG)
    vars(copy).update({name: value for name, value in vars(function).items() if name not in flags})
    return copy


def _has_reached(body: CodeType | None, skip: BaseException) -> bool:
    """Whether the wrapper had called what it wraps. It may have turned a failure there into this skip."""
    errors = filter(None, (skip, skip.__context__))
    guard, *codes = (frame.f_code for error in errors for frame, _ in walk_tb(error.__traceback__))
    return any(code is guard or code is body for code in codes)
