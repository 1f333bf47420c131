"""Turns a captured program into its graphs and its snapshot."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace

from pytest_rockskip.graphs.formats.v1.outline import outline
from pytest_rockskip.graphs.formats.v1.printer import Printed, print_graph
from pytest_rockskip.graphs.formats.v1.simplify import inline_bookkeeping, simplify
from pytest_rockskip.graphs.formats.v1.sizes import Symbols
from pytest_rockskip.graphs.program import (
    Compiled,
    Function,
    GeneratedCode,
    Program,
    Ref,
    TensorType,
    main_device,
    tensor_types,
    type_of,
    types_by_name,
)
from pytest_rockskip.graphs.snapshot import STAGES, Graph, Saved, Section, Snapshot
from pytest_rockskip.graphs.statements import text_of

Outliner = Callable[[GeneratedCode, Mapping[str, str], Symbols], Printed]

_BITS = re.compile(r"[a-z]+(\d+)")


def assemble(
    program: Program,
    stages: Sequence[str],
    detail: str,
    outliner: Outliner = outline,
    symbols_by_graph: Sequence[Symbols] = (),
) -> tuple[Snapshot, list[Graph]]:
    """The snapshot holds the fields of format 1. `outliner` writes the inductor stage."""
    device = main_device(program.compiles)
    graphs: list[Graph] = []
    sections: list[Section] = []
    ops: dict[str, Counter[str]] = {}
    saved: list[tuple[int, str]] = []
    for number, compiled in enumerate(program.compiles, 1):
        symbols = symbols_by_graph[number - 1] if symbols_by_graph else Symbols()
        for stage, function, printed in _print_stages(compiled, symbols, device, stages, outliner):
            if stage == "forward" and function:
                saved += [_bytes_of(tensor, symbols) for tensor in _saved_tensors(function)]
            if stage in stages:
                graphs.append(Graph(stage, text_of(printed.statements), printed.ops))
                sections.append(Section(number, stage, printed.statements))
                ops.setdefault(stage, Counter()).update(printed.ops)

    order = tuple(event.kind for event in program.events if event.kind in ("graph", "break", "recompile"))
    counts = len(program.compiles), order.count("break"), order.count("recompile")
    snapshot = Snapshot(detail, *counts, origin=program.origin, format=1)
    if detail in ("full", "summary"):
        snapshot = replace(
            snapshot,
            stages=tuple(stage for stage in STAGES if stage in stages),
            order=order,
            saved=_total(saved) if {"forward", "backward"} & set(stages) else None,
            ops={stage: dict(counts) for stage, counts in ops.items()},
            sections=tuple(sections) if detail == "full" else (),
        )
    return snapshot, graphs


def _print_stages(
    compiled: Compiled, symbols: Symbols, device: str, stages: Sequence[str], outliner: Outliner
) -> Iterator[tuple[str, Function | None, Printed]]:
    """Also the stages that are not asked for, since the first to show a symbol names it."""
    names: dict[str, dict[str, str]] = {}
    saved_as: dict[str, dict[str, str]] = {}
    for key, raw in compiled.stages:
        stage, _, half = key.partition(".")
        is_backward = "backward" in (stage, half)
        if is_backward:
            raw = _with_saved_labels(raw, saved_as.get(stage if half else "forward", {}))
        # In a graph that the user traced, a pass of theirs may be about the very ops that `simplify` drops.
        function = (
            inline_bookkeeping(raw, is_backward) if stage == "fx" else simplify(raw, is_backward=is_backward)
        )
        printed = print_graph(function, symbols, device, half or "forward")
        names[key] = printed.names
        saved_as[key] = _saved_labels(function, printed)
        yield stage, function, printed
    if "inductor" in stages:
        for code in compiled.generated:
            yield "inductor", None, outliner(code, names.get(code.direction, {}), symbols)


def _saved_labels(forward: Function, printed: Printed) -> dict[str, str]:
    """The forward graph's name for each value that the backward graph takes over."""
    return {
        item.subject: ".".join([printed.names[item.value.name], *map(str, item.value.index)])
        for item in forward.outputs
        if item.role == "saved" and isinstance(item.value, Ref)
    }


def _with_saved_labels(backward: Function, labels: dict[str, str]) -> Function:
    inputs = tuple(replace(item, label=labels.get(item.name, item.label)) for item in backward.inputs)
    return replace(backward, inputs=inputs)


def _saved_tensors(forward: Function) -> list[TensorType]:
    types = types_by_name(forward)
    values = {item.value for item in forward.outputs if item.role == "saved" and isinstance(item.value, Ref)}
    return [tensor for value in values for tensor in tensor_types(type_of(value, types))]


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


def _total(saved: list[tuple[int, str]]) -> Saved:
    sums: Counter[str] = Counter()
    for count, product in saved:
        sums[product] += count
    terms = [f"{sums[product]}*{product}" for product in sorted(sums) if product]
    if sums[""] or not terms:
        terms.append(str(sums[""]))
    return Saved(len(saved), " + ".join(terms))
