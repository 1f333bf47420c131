"""Where a variable is first bound in the source.

Closures and the locals that live across a graph break have no place in a signature, and Python sorts
them by name. The order in which the source binds them survives a rename, and still tells `a - b`
from `b - a`.
"""

from __future__ import annotations

import ast
import functools
import linecache
import warnings
from types import CodeType

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
UNKNOWN = (0, 0)


def binding_position(code: CodeType, name: str) -> tuple[int, int]:
    """The line and column at which the function, or one that encloses it, first binds `name`."""
    for function in _functions_around("".join(linecache.getlines(code.co_filename)), code.co_firstlineno):
        places, shared = [], False
        pending: list[ast.AST] = list(ast.iter_child_nodes(function))
        while pending:
            node = pending.pop()
            match node:
                case ast.arg(bound) | ast.Name(bound, ast.Store()) if bound == name:
                    places.append((node.lineno, node.col_offset))
                case ast.FunctionDef(bound) | ast.ClassDef(bound) if bound == name:
                    places.append((node.lineno, node.col_offset))
                case ast.Nonlocal(names):
                    shared |= name in names
            if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                pending.extend(ast.iter_child_nodes(node))
        if places and not shared:
            return min(places)
    return UNKNOWN


def _functions_around(source: str, line: int) -> list[ast.AST]:
    """Innermost first."""
    return [function for first, last, function in reversed(_functions(source)) if first <= line <= last]


@functools.lru_cache(maxsize=8)
def _functions(source: str) -> list[tuple[int, int, ast.AST]]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return []
    return [
        (
            min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))),
            node.end_lineno or 0,
            node,
        )
        for node in ast.walk(tree)
        if isinstance(node, _FUNCTIONS)
    ]
