"""Measures the difference behind a failed `assert torch.allclose(a, b)`, whose message does not give it."""

from __future__ import annotations

import ast
import math
import re
import warnings
from contextlib import suppress
from traceback import walk_tb
from types import FrameType
from typing import Any

from pytest_rockskip.skips.statements import Frame, statement_at

_COMPARISONS = frozenset({"allclose", "isclose", "equal", "array_equal"})
_NEGATION = re.compile(r"\bassert not\b|\bassertFalse\(")
# An operand is computed a second time, so it may call nothing that could change the test's state.
_CONVERSIONS = frozenset(
    """abs array bfloat16 clone contiguous cpu detach double flatten float half item numpy ones_like permute
    reshape squeeze sum t tensor to transpose unsqueeze view zeros_like""".split()  # noqa: SIM905
)


def difference_behind(assertion: BaseException) -> float | None:
    """The greatest absolute difference, or infinity for NaN. None unless one such comparison failed."""
    for frame, line in reversed(list(walk_tb(assertion.__traceback__))):
        code = frame.f_code
        if _COMPARISONS.isdisjoint(code.co_names):
            continue
        statement = statement_at(Frame(code.co_filename, line or 0, code.co_name))
        with suppress(Exception), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            if not _NEGATION.search(statement):
                return _difference(*(_value_of(one, frame) for one in _operands_in(statement)))
    return None


def _operands_in(statement: str) -> list[ast.expr]:
    calls = (node for node in ast.walk(ast.parse(statement)) if isinstance(node, ast.Call))
    (call,) = (one for one in calls if _name_of(one) in _COMPARISONS)
    if len(call.args) == 1 and isinstance(call.func, ast.Attribute):
        return [call.func.value, *call.args]
    return call.args[:2]


def _name_of(call: ast.Call) -> str:
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def _value_of(operand: ast.expr, frame: FrameType) -> Any:
    if any(isinstance(node, ast.Call) and _name_of(node) not in _CONVERSIONS for node in ast.walk(operand)):
        raise ValueError
    return eval(ast.unparse(operand), {**frame.f_globals, **frame.f_locals})


def _difference(one: Any, other: Any) -> float:
    """Of two tensors, arrays or numbers. Equal infinities, and a NaN on both sides, are no difference."""
    gaps = abs(one * 1.0 - other * 1.0)  # Unsigned integers would wrap around.
    if getattr(gaps, "shape", ()):
        gaps = gaps[(one != other) & ((one == one) | (other == other))].max()
    return float(gaps) if math.isfinite(gaps) else math.inf
