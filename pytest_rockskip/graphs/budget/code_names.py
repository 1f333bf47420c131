"""A function's name, which is the same on every machine and when lines move: `model.py::Block.forward`."""

from __future__ import annotations

import functools
import linecache
import os
import sys
from collections.abc import Iterator
from types import CodeType

SEPARATOR = "::"
LAMBDA = "<lambda"
_WORDS_OF_A_LAMBDA = 6


def name_of(code: CodeType) -> str:
    """A lambda is told from its neighbours by the first names and numbers that it uses."""
    name = f"{os.path.basename(code.co_filename)}{SEPARATOR}{qualified_name(code)}"
    if code.co_name == "<lambda>":
        numbers = (str(constant) for constant in code.co_consts if type(constant) in (int, float))
        used = (*code.co_names, *code.co_freevars, *numbers)[:_WORDS_OF_A_LAMBDA]
        return " ".join([name.removesuffix(">"), *used]) + ">"
    return name


def qualified_name(code: CodeType) -> str:
    if sys.version_info >= (3, 11):
        return code.co_qualname.replace("<locals>.", "")
    return _qualified_names(code.co_filename).get((code.co_name, code.co_firstlineno), code.co_name)


def nested_in(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


@functools.cache
def _qualified_names(file: str) -> dict[tuple[str, int], str]:
    """By name and first line. Python 3.10 keeps them on functions only, and Dynamo hands over code."""

    def within(outer: CodeType, prefix: str) -> Iterator[tuple[tuple[str, int], str]]:
        for code in nested_in(outer):
            yield (code.co_name, code.co_firstlineno), prefix + code.co_name
            yield from within(code, f"{prefix}{code.co_name}.")

    try:
        return dict(within(compile("".join(linecache.getlines(file)), file, "exec", dont_inherit=True), ""))
    except (SyntaxError, ValueError):
        return {}
