"""Reads the type annotations of a stock depyf dump, such as "f32[s77, 4]" and "Sym(s77)"."""

from __future__ import annotations

import ast
import functools
import re

from pytest_rockskip.graphs.program import SymbolicType, TensorType, Type

_TENSOR = re.compile(r"(?:(\w+)\()?(\w+)\[([^\]]*)\](?:\[([^\]]*)\])?([\w:]*)(?:[,)].*)?")
_SYMBOLIC = re.compile(r"Sym\((.*)\)")
_FLOAT = re.compile(r"zu?f\d|\d\.\d|Float|TrueDiv")


def parse_annotation(tree: ast.expr | None) -> Type:
    is_text = isinstance(tree, ast.Constant) and isinstance(tree.value, str)
    return _parse(str(tree.value)) if is_text and isinstance(tree, ast.Constant) else None


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> Type:
    if symbolic := _SYMBOLIC.fullmatch(text):
        return SymbolicType(symbolic[1], is_float=bool(_FLOAT.search(text)))
    tensor = _TENSOR.fullmatch(text)
    if not tensor:
        return None
    variety, dtype, shape, strides, device = tensor.groups()
    return TensorType(
        dtype, _split(shape), _split(strides) if strides else None, device or "cpu", variety or ""
    )


def _split(sizes: str) -> tuple[str, ...]:
    """Split at the commas outside brackets, since `Max(1, s77)` is one size."""
    parts, depth, start = [], 0, 0
    for position, character in enumerate(sizes):
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append(sizes[start:position].strip())
            start = position + 1
    return (*parts, sizes[start:].strip()) if sizes else ()
