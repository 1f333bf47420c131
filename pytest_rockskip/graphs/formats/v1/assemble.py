"""Turns everything that one check compiled into its graphs and its snapshot."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_rockskip.graphs.formats.v1.simplify import simplify
from pytest_rockskip.graphs.formats.v1.sizes import Symbols
from pytest_rockskip.graphs.formats.v1.text import Written, write
from pytest_rockskip.graphs.formats.v1.wrapper import GeneratedCode, outline
from pytest_rockskip.graphs.program import (
    Function,
    Ref,
    TensorType,
    tensor_types,
    type_of,
    types_by_name,
)
from pytest_rockskip.graphs.results import Graph
from pytest_rockskip.graphs.snapshot import STAGES, Origin, Saved, Section, Snapshot

_BITS = re.compile(r"[a-z]+(\d+)")


@dataclass(frozen=True)
class Compiled:
    """One Dynamo graph and what the backend made of it."""

    stages: tuple[tuple[str, Function], ...]
    generated: tuple[GeneratedCode, ...] = ()


def main_device(compiles: Sequence[Compiled]) -> str:
    """The accelerator that holds the most values, else the CPU."""
    devices = Counter(
        tensor.device
        for compiled in compiles
        for _, function in compiled.stages[:1]
        for type_ in types_by_name(function).values()
        for tensor in tensor_types(type_)
        if tensor.device not in ("cpu", "meta")
    )
    return devices.most_common(1)[0][0] if devices else "cpu"


def assemble(
    compiles: Sequence[Compiled],
    order: Sequence[str],
    stages: Sequence[str],
    detail: str,
    origin: Origin | None,
) -> tuple[Snapshot, list[Graph]]:
    device = main_device(compiles)
    graphs: list[Graph] = []
    sections: list[Section] = []
    ops: dict[str, Counter[str]] = {}
    saved: list[tuple[int, str]] = []
    for number, compiled in enumerate(compiles, 1):
        symbols = Symbols()
        for stage, function, written in _write_stages(compiled, symbols, device, stages):
            if stage == "forward" and function:
                saved += [_bytes_of(tensor, symbols) for tensor in _saved_tensors(function)]
            if stage in stages:
                graphs.append(Graph(stage, written.text, written.ops))
                sections.append(Section(number, stage, written.text))
                ops.setdefault(stage, Counter()).update(written.ops)

    snapshot = Snapshot(detail, len(compiles), order.count("break"), order.count("recompile"), origin=origin)
    if detail != "structure":
        snapshot = replace(
            snapshot,
            stages=tuple(stage for stage in STAGES if stage in stages),
            order=tuple(order),
            saved=_total(saved) if {"forward", "backward"} & set(stages) else None,
            ops={stage: dict(counts) for stage, counts in ops.items()},
            sections=tuple(sections) if detail == "full" else (),
        )
    return snapshot, graphs


def _write_stages(
    compiled: Compiled, symbols: Symbols, device: str, stages: Sequence[str]
) -> Iterator[tuple[str, Function | None, Written]]:
    names: dict[str, dict[str, str]] = {}
    saved_as: dict[str, str] = {}
    for stage, raw in compiled.stages:
        if stage == "backward":
            raw = _with_saved_labels(raw, saved_as)
        function = simplify(raw, is_backward=stage == "backward")
        written = write(function, symbols, device)
        names[stage] = written.names
        if stage == "forward":
            saved_as = _saved_labels(function, written)
        yield stage, function, written
    if "inductor" in stages:
        for code in compiled.generated:
            yield "inductor", None, outline(code, names.get(code.direction, {}), symbols)


def _saved_labels(forward: Function, written: Written) -> dict[str, str]:
    """The forward graph's name for each value that the backward graph takes over."""
    return {
        item.subject: ".".join([written.names[item.value.name], *map(str, item.value.index)])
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
