"""Format 2: format 1's graphs with repeated layers written once, and the call around them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.graphs.formats import v1
from pytest_rockskip.graphs.formats.format import Format, TorchSettings
from pytest_rockskip.graphs.formats.v1.assemble import assemble
from pytest_rockskip.graphs.formats.v1.sizes import Symbols
from pytest_rockskip.graphs.formats.v2 import folded_file
from pytest_rockskip.graphs.formats.v2.facts_and_notes import facts_of, note_of
from pytest_rockskip.graphs.formats.v2.inductor_outline import outline
from pytest_rockskip.graphs.formats.v2.meanings import with_meanings
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.results import Graph
from pytest_rockskip.graphs.snapshot import Fact, Snapshot

# These run in order, ahead of format 1's.
PASSES: tuple[Callable[[Program], Program], ...] = (with_meanings,)
# The kinds of fact that say how a call is compiled, and not what it computes.
STRUCTURAL_FACTS = frozenset({"compiled", "next call", "range", "signature", "splits"})


def settings(stages: Sequence[str], backend: object) -> TorchSettings:
    chosen = v1.settings(stages, backend)
    # On a GPU, Inductor would pad a matrix product or not after timing both, and remember that on disk.
    chosen["torch._inductor.config"]["shape_padding"] = False
    if backend is not None:
        # With any backend, checkpointed dropout on a GPU would otherwise draw other numbers than eager.
        chosen["torch._inductor.config"]["fallback_random"] = True
    if "post_grad" in stages and "inductor" not in stages:
        # A backward that is compiled ahead of its call could not learn of `retain_graph=True`.
        chosen["torch._functorch.config"] = {"donated_buffer": False}
    return chosen


def render(
    program: Program, stages: Sequence[str], detail: str, root: Path | None = None
) -> tuple[Snapshot, list[Graph]]:
    program = program.renumbered or program
    for change in PASSES:
        program = change(program)
    symbols = [Symbols() for _ in program.compiles]
    snapshot, graphs = assemble(program, stages, detail, outline, symbols)
    snapshot = replace(
        snapshot,
        format=2,
        fallbacks=len(program.events_of("fallback")),
        facts=facts_held(facts_of(program, symbols), detail),
        notes=tuple(note_of(event, root) for event in program.events if event.kind != "graph"),
        modules=program.modules if detail == "budget" else None,
    )
    return snapshot, graphs


def facts_held(facts: Sequence[Fact], detail: str) -> tuple[Fact, ...]:
    if detail == "structure":
        return tuple(fact for fact in facts if fact.kind in STRUCTURAL_FACTS)
    return () if detail == "budget" else tuple(facts)


FORMAT = Format(
    version=2,
    stages=folded_file.STAGES,
    details=folded_file.DETAILS,
    settings=settings,
    render=render,
    head=folded_file.head,
    write=folded_file.write,
    read=folded_file.read,
)
