"""Turns a captured program into its graphs and its snapshot."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.graphs.budget.fixtures import with_fixtures
from pytest_rockskip.graphs.budget.functions import facts_of
from pytest_rockskip.graphs.cost.measures import notes_of
from pytest_rockskip.graphs.formats.concealing import concealed
from pytest_rockskip.graphs.formats.meanings import with_meanings
from pytest_rockskip.graphs.formats.notes import cleaned, note_of
from pytest_rockskip.graphs.formats.outline import outline
from pytest_rockskip.graphs.formats.printer import Printed, print_graph
from pytest_rockskip.graphs.formats.saved_memory import all_saved, newly_kept, total
from pytest_rockskip.graphs.formats.simplify import inline_bookkeeping, simplify
from pytest_rockskip.graphs.formats.sizes import Symbols
from pytest_rockskip.graphs.parts import PARTS, Versions, only_held
from pytest_rockskip.graphs.program import Compiled, Function, Program, Ref, TensorType, main_device
from pytest_rockskip.graphs.snapshot import BUDGETS, STAGES, Fact, Graph, Section, Snapshot
from pytest_rockskip.graphs.statements import natural_order, text_of

RENDERED_PARTS = ("graphs", "saved", "modules", "fixtures")

_LOWER_BOUND = re.compile(r"\A(\d+) <= (.*)")


def render(
    program: Program,
    stages: Sequence[str],
    detail: str,
    root: Path | None = None,
    older_parts: Versions | None = None,
) -> tuple[Snapshot, list[Graph]]:
    """Notes name their files from `root`. `older_parts` chooses older versions of `RENDERED_PARTS`."""
    versions = {part.name: part.version for part in PARTS} | dict(older_parts or {})
    if versions["graphs"] > 1:
        program = with_meanings(program.renumbered or program)
    if versions["modules"] == 1:
        program = replace(program, modules=program.modules_with_own_graphs or program.modules)
    if versions["fixtures"] and program.fixtures:
        program = with_fixtures(program)
    if versions["modules"] > 1 and detail in BUDGETS:  # That version lets code move into a helper.
        program = replace(program, events=tuple(one for one in program.events if not one.has_new_caller))
    saved_by = all_saved if versions["saved"] == 1 else newly_kept
    device = main_device(program.compiles)
    graphs: list[Graph] = []
    sections: list[Section] = []
    ops: dict[str, Counter[str]] = {}
    saved: list[tuple[TensorType, Symbols]] = []
    facts = [*program.facts, *facts_of(program)]
    for number, compiled in enumerate(program.compiles, 1):
        symbols = Symbols()
        for stage, function, printed in _print_stages(compiled, symbols, device, stages, versions["graphs"]):
            if stage == "forward" and function:
                saved += [(tensor, symbols) for tensor in saved_by(function)]
            if stage in stages:
                graphs.append(Graph(stage, text_of(printed.statements), printed.ops))
                sections.append(Section(number, stage, printed.statements))
                ops.setdefault(stage, Counter()).update(printed.ops)
        if limits := {_LOWER_BOUND.sub(r"\2 >= \1", symbols.text(each)) for each in compiled.limits}:
            facts.append(
                Fact("limit", f"sizes in graph {number}", ", ".join(sorted(limits, key=natural_order)))
            )

    order = tuple(event.kind for event in program.events if event.kind in ("graph", "break", "recompile"))
    snapshot = Snapshot(
        detail,
        len(program.compiles),
        order.count("break"),
        order.count("recompile"),
        origin=program.origin,
        older_parts=older_parts or {},
        fallbacks=len(program.events_of("fallback")),
        modules=program.modules,
        facts=tuple(facts),
        notes=(
            *(note_of(event, root) for event in program.events if event.kind != "graph"),
            *map(cleaned, notes_of(program.expenses if detail == "cost" else ())),
        ),
        expenses=program.expenses,
    )
    if detail in ("full", "summary"):
        snapshot = replace(
            snapshot,
            stages=tuple(stage for stage in STAGES if stage in stages),
            order=order,
            saved=total(saved) if {"forward", "backward"} & set(stages) else None,
            ops={stage: dict(counts) for stage, counts in ops.items()},
            sections=tuple(sections) if detail == "full" else (),
        )
    return concealed(only_held(snapshot)), graphs


def _print_stages(
    compiled: Compiled, symbols: Symbols, device: str, stages: Sequence[str], version: int
) -> Iterator[tuple[str, Function | None, Printed]]:
    """Print each stage, even one that is not asked for, since the first to show a symbol names it."""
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
            yield "inductor", None, outline(code, names.get(code.direction, {}), symbols, version)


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
