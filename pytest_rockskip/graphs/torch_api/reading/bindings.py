"""Where the source binds a global or a closure's variable, and what it calls it."""

from __future__ import annotations

import ast
import functools
import linecache
import types
import warnings
from collections.abc import Iterator
from typing import Any

import torch

from pytest_rockskip.graphs.torch_api.manifest import TORCH_FOLDER
from pytest_rockskip.graphs.torch_api.reading.names import Spelling, step

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def spelling_in_module(namespace: dict[str, Any], name: object, reader: dict[str, Any]) -> Spelling | None:
    """`reader` holds the globals of the code that uses it.

    None for a function, since another helper in its place is no change, and for torch's own globals.
    """
    value = namespace.get(str(name))
    if type(value) is types.FunctionType or str(namespace.get("__file__")).startswith(TORCH_FOLDER):
        return None
    # A variable that a call assigns holds None at first.
    alike = (key for key, each in _globals_in(namespace) if each is None or _kind_of(each) is _kind_of(value))
    return Spelling(str(name), (*alike, *_rivals(value, reader, namespace)), _home_of(namespace))


def spelling_in_closure(
    code: types.CodeType, name: str, value: object, reader: dict[str, Any]
) -> Spelling | None:
    """A closure holds only what it uses, so the others come from the source."""
    if code.co_filename.startswith(TORCH_FOLDER):
        return None
    return Spelling(name, (*_bindings_beside(code, name), *code.co_freevars, *_rivals(value, reader, None)))


def _rivals(value: object, reader: dict[str, Any], home: object) -> Iterator[str]:
    """The other tensors or modules in the reader's globals, and in those of the modules that it imports."""
    if (kind := _kind_of(value)) not in (torch.Tensor, torch.nn.Module):
        return
    imported = (vars(each) for _, each in _globals_in(reader) if type(each) is types.ModuleType)
    for namespace in (reader, *imported):
        if namespace is not home and not str(namespace.get("__file__")).startswith(TORCH_FOLDER):
            found = (
                key for key, each in _globals_in(namespace) if _kind_of(each) is kind and each is not value
            )
            yield from (f"{_home_of(namespace)}.{key}" for key in found)


def _globals_in(namespace: dict[str, Any]) -> list[tuple[str, object]]:
    return [(str(key), value) for key, value in namespace.items() if not str(key).startswith(("__", "@"))]


def _kind_of(value: object) -> type:
    kinds = (kind for kind in (torch.Tensor, torch.nn.Module) if issubclass(type(value), kind))
    return next(kinds, type(value))


def _home_of(namespace: dict[str, Any]) -> str:
    """Without its packages, which depend on how pytest imports a test file."""
    return step(str(namespace.get("__name__")).rpartition(".")[2])


def binding_position(code: types.CodeType, name: str) -> tuple[int, int]:
    """The line and column at which the function, or one that encloses it, first binds `name`.

    Closures and the locals that live across a graph break have no place in a signature, and Python sorts
    them by name. The order of binding survives a rename, and still tells `a - b` from `b - a`.
    """
    return _bindings_beside(code, name).get(name, (0, 0))


def _bindings_beside(code: types.CodeType, name: str) -> dict[str, tuple[int, int]]:
    """Where each variable is first bound, in the innermost function around the code that binds `name`."""
    functions = _functions_around("".join(linecache.getlines(code.co_filename)), code.co_firstlineno)
    return next((bindings for bindings in map(_bindings_in, functions) if name in bindings), {})


@functools.lru_cache(maxsize=64)
def _bindings_in(function: ast.AST) -> dict[str, tuple[int, int]]:
    places, shared = [], []
    pending: list[ast.AST] = list(ast.iter_child_nodes(function))
    while pending:
        node = pending.pop()
        match node:
            case ast.arg(bound) | ast.Name(bound, ast.Store()) | ast.FunctionDef(bound) | ast.ClassDef(bound):
                places.append((bound, (node.lineno, node.col_offset)))
            case ast.Nonlocal(names):
                shared += names
        if not isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
            pending.extend(ast.iter_child_nodes(node))
    return {name: place for name, place in sorted(places, reverse=True) if name not in shared}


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
