"""Tells whether Python itself has run the functions that a budget names, without tracing any call.

CPython counts the runs of each code object in order to optimise it. So `forget_runs` gives a function that
has run an equal, unused copy of its code, and `have_run` later looks at that copy's counters.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import os
import sys
from collections.abc import Collection, Iterator
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from pytest_rockskip.graphs.budget.code_names import SEPARATOR, name_of, nested_in
from pytest_rockskip.graphs.statements import Place

_HOLDERS = (CellType, MethodType, classmethod, staticmethod, property, functools.partial)
_LONGEST_REGISTRY = 1000
_POINTER = ctypes.sizeof(ctypes.c_void_p)


def forget_runs(names: Collection[str]) -> None:
    for function in _functions_around(names):
        if (code := _unused(function.__code__, names)) is not function.__code__:
            function.__code__ = code


def have_run(names: Collection[str]) -> set[tuple[str, Place]]:
    return {
        (name_of(code), Place(code.co_filename, code.co_firstlineno))
        for function in _functions_around(names)
        for code in _with_nested(function.__code__)
        if name_of(code) in names and _has_run(code)
    }


def _unused(code: CodeType, names: Collection[str]) -> CodeType:
    """The very same code, unless one of these functions in it has run."""
    constants = tuple(_unused(each, names) if isinstance(each, CodeType) else each for each in code.co_consts)
    is_same = all(new is old for new, old in zip(constants, code.co_consts, strict=True))
    if is_same and not (name_of(code) in names and _has_run(code)):
        return code
    return code.replace(co_consts=constants)


def _has_run(code: CodeType) -> bool:
    return _counters(code) != _counters(code.replace())


def _counters(code: CodeType) -> bytes:
    if sys.version_info >= (3, 12):
        return bytes(getattr(code, "_co_code_adaptive", b""))
    # Python does not show these two fields. The layout of both versions is final.
    if sys.version_info >= (3, 11):
        return ctypes.string_at(id(code) + object.__basicsize__ + 4 * _POINTER + 4, 2)  # co_warmup
    return ctypes.string_at(id(code) + CodeType.__weakrefoffset__ + 4 * _POINTER, 4)  # co_opcache_flag


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for inner in nested_in(code):
        yield from _with_nested(inner)


def _functions_around(names: Collection[str]) -> Iterator[FunctionType]:
    """Those of the loaded modules that have one of these names, or define a function that has."""
    if not names:
        return
    files = tuple({os.sep + name.partition(SEPARATOR)[0] for name in names})
    outer = {name[:at] for name in names for at, letter in enumerate(f"{name}.") if letter == "."}
    for module in list(sys.modules.values()):
        if not issubclass(type(module), ModuleType):
            continue
        variables = object.__getattribute__(module, "__dict__")  # A lazy module would load.
        if isinstance(file := variables.get("__file__"), str) and file.endswith(files):
            yield from (each for each in _functions_in(variables) if name_of(each.__code__) in outer)


def _functions_in(variables: dict[str, object]) -> Iterator[FunctionType]:
    """A module's functions and methods, also behind decorators. No code of the user's runs for this."""
    pending: list[Any] = [value for name, value in variables.items() if name != "__builtins__"]
    seen = set()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if type(value) is FunctionType:
            pending += [*(value.__closure__ or ()), vars(value).get("__wrapped__")]
            if value.__globals__ is variables:
                yield value
        elif issubclass(type(value), type):
            members = type.__getattribute__(value, "__dict__")
            pending += members.values() if members.get("__module__") == variables.get("__name__") else ()
        elif type(value) in (dict, list, tuple):  # such as a registry
            pending += filter(callable, gc.get_referents(value)) if len(value) <= _LONGEST_REGISTRY else ()
        elif issubclass(type(value), _HOLDERS):
            pending += gc.get_referents(value)
        elif callable(value) and type(value).__dictoffset__:  # such as a fixture, or `functools.cache`
            pending.append(object.__getattribute__(value, "__dict__").get("__wrapped__"))
