"""The memory that a forward graph keeps for backward."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

from pytest_rockskip.graphs.formats.sizes import Symbols
from pytest_rockskip.graphs.program import (
    Call,
    Function,
    Ref,
    TensorType,
    tensor_types,
    type_of,
    types_by_name,
)
from pytest_rockskip.graphs.snapshot import Saved

_BITS = re.compile(r"[a-z]+(\d+)")
# The ops whose results share their first argument's memory, as AOTAutograd's graphs spell them.
_VIEW = re.compile(
    r"aten\.(_conj|_neg_view|_reshape_alias|_unsafe_view|alias|as_strided|chunk|detach|diagonal|expand|lift_fresh"
    r"|narrow|permute|select|slice|split|split_with_sizes|squeeze|t|transpose|unbind|unfold|unsafe_split"
    r"|unsafe_split_with_sizes|unsqueeze|view|view_as_complex|view_as_real)\.\w+"
)


def all_saved(forward: Function) -> list[TensorType]:
    """Each saved tensor at its own size, be it an input or a view."""
    return _types(forward, _saved_values(forward))


def newly_kept(forward: Function) -> list[TensorType]:
    """The tensors that the graph makes and that stay alive, each once. A saved view keeps all of its base."""
    calls = {node.name: node.call for node in forward.nodes}

    def base_of(value: Ref) -> Ref:
        while (call := calls.get(value.name)) and (viewed := _viewed_by(call)):
            value = viewed
        return value

    bases = set(map(base_of, _saved_values(forward)))
    return _types(
        forward, {base for base in bases if base.name in calls and calls[base.name].op != "constant"}
    )


def _viewed_by(call: Call) -> Ref | None:
    return call.args[0] if _VIEW.fullmatch(call.op) and call.args and isinstance(call.args[0], Ref) else None


def _saved_values(forward: Function) -> set[Ref]:
    return {item.value for item in forward.outputs if item.role == "saved" and isinstance(item.value, Ref)}


def _types(forward: Function, values: set[Ref]) -> list[TensorType]:
    types = types_by_name(forward)
    return [tensor for value in values for tensor in tensor_types(type_of(value, types))]


def total(tensors: Sequence[tuple[TensorType, Symbols]]) -> Saved:
    """Each tensor comes with the symbols that its graph was printed with."""
    sums: Counter[str] = Counter()
    for tensor, symbols in tensors:
        count, product = _bytes_of(tensor, symbols)
        sums[product] += count
    terms = [f"{sums[product]}*{product}" for product in sorted(sums) if product]
    if sums[""] or not terms:
        terms.append(str(sums[""]))
    return Saved(len(tensors), " + ".join(terms))


def _bytes_of(tensor: TensorType, symbols: Symbols) -> tuple[int, str]:
    """A number, and the product of symbolic sizes that it multiplies."""
    bits = _BITS.match(tensor.dtype)
    count = max(1, int(bits[1]) // 8) if bits else 1
    factors = []
    for size in map(symbols.text, tensor.shape):
        if size.isdigit():
            count *= int(size)
        else:
            factors.append(size if size.isalnum() else f"({size})")
    return count, "*".join(sorted(factors))
