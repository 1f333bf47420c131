"""The limits that the user's code puts on dynamic sizes, by a branch, an assertion or `mark_dynamic`.

Ops and backends add limits too. Theirs follow torch's version and the example's size, so they are left out.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Iterator
from typing import Any

import sympy
import torch
from torch._dynamo.utils import get_current_node
from torch._guards import TracingContext

from pytest_rockskip.graphs.torch_api.events import Trace
from pytest_rockskip.graphs.torch_api.manifest import TORCH_FOLDER
from pytest_rockskip.graphs.torch_api.reading.fx_nodes import value_of
from pytest_rockskip.graphs.torch_api.reading.user_code import OUR_FOLDER, is_torchs, running_frames

_DYNAMO = os.path.join(TORCH_FOLDER, "_dynamo", "")
# A question about a size passes through these, whoever asks it.
_ON_THE_WAY = (
    os.path.join(TORCH_FOLDER, "fx", "experimental", ""),
    os.path.join(TORCH_FOLDER, "__init__.py"),
    OUR_FOLDER,
)


def user_is_asking() -> bool:
    """Whether the guard that torch is adding just now comes from Python code, and not from inside an op."""
    node = get_current_node()
    if node and any(isinstance(value_of(each), torch.Tensor) for each in node.all_input_nodes):
        return False
    running = (frame.f_code.co_filename for frame in running_frames())
    if not next(itertools.dropwhile(lambda file: file.startswith(_ON_THE_WAY), running)).startswith(_DYNAMO):
        return False
    # Dynamo traces builtins such as `any` through Python versions of its own.
    traced = [
        line.filename for line in TracingContext.extract_stack() if not line.filename.startswith(_DYNAMO)
    ]
    return bool(traced) and not is_torchs(traced[-1])


def limits_of(trace: Trace, held_number: Callable[[Any], object]) -> tuple[str, ...]:
    """In torch's symbols. `held_number` gives the value behind a source if the model holds it, else None."""
    shape_env = trace.output_graph.shape_env
    bounds: dict[tuple[Any, str], int] = {}
    others = []
    for guard in (*_marked_ranges(trace.output_graph), *trace.size_guards):
        guard = shape_env.replace(guard)
        sources = {symbol: shape_env.var_to_sources.get(symbol) for symbol in guard.free_symbols}
        values = {symbol: held_number(found[0]) for symbol, found in sources.items() if found}
        guard = guard.xreplace({s: sympy.sympify(value) for s, value in values.items() if value is not None})
        if not guard.free_symbols or not all(str(symbol).startswith("s") for symbol in guard.free_symbols):
            continue
        for part in sympy.And.make_args(guard):
            if bound := _bound(part):
                size, sign, number = bound
                tighter = min if sign == "<=" else max
                bounds[size, sign] = tighter(number, bounds.get((size, sign), number))
            else:
                others.append(_text(part))
    return (*(f"{size} {sign} {number}" for (size, sign), number in bounds.items()), *others)


def _marked_ranges(output_graph: Any) -> Iterator[Any]:
    for tracked in output_graph.tracked_fakes:
        for dimension, constraint in enumerate(
            getattr(tracked.symbolic_context, "constraint_sizes", ()) or ()
        ):
            size, bounds = tracked.fake.size(dimension), getattr(constraint, "vr", None)
            if bounds is not None and isinstance(size, torch.SymInt):
                if bounds.lower.is_Integer and bounds.lower > 2:  # a dynamic size is never below 2
                    yield size.node.expr >= bounds.lower
                if bounds.upper.is_Integer:
                    yield size.node.expr <= bounds.upper


def _bound(guard: Any) -> tuple[Any, str, int] | None:
    """`s0 < 1025` and `2048 >= 2*s0` are both `s0 <= 1024`."""
    if not isinstance(guard, sympy.Lt | sympy.Le | sympy.Gt | sympy.Ge):
        return None
    constant, rest = sympy.expand(guard.lts - guard.gts).as_coeff_Add()
    factor, size = rest.as_coeff_Mul()
    if size.is_Add or not size.is_integer:
        return None
    edge, is_strict = -constant / factor, isinstance(guard, sympy.Lt | sympy.Gt)
    if factor > 0:
        return size, "<=", int(sympy.ceiling(edge) - 1 if is_strict else sympy.floor(edge))
    return size, ">=", int(sympy.floor(edge) + 1 if is_strict else sympy.ceiling(edge))


def _text(guard: Any) -> str:
    if isinstance(guard, sympy.Eq | sympy.Ne):
        left, right = sorted(guard.args, key=lambda side: bool(side.is_number))
        if right.is_number:
            return f"{left} {guard.rel_op} {right}"
    return str(guard)
