"""Format 2: format 1's graphs with repeated layers written once, and the call around them."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.graphs.formats import v1
from pytest_rockskip.graphs.formats.format import Format, TorchSettings
from pytest_rockskip.graphs.formats.v1.assemble import assemble
from pytest_rockskip.graphs.formats.v1.outline import outline
from pytest_rockskip.graphs.formats.v1.printer import natural_order
from pytest_rockskip.graphs.formats.v2 import folded_file
from pytest_rockskip.graphs.program import CompileEvent, Program
from pytest_rockskip.graphs.results import Graph
from pytest_rockskip.graphs.snapshot import Fact, Note, Snapshot
from pytest_rockskip.graphs.statements import Place

# These run in order, ahead of format 1's.
PASSES: tuple[Callable[[Program], Program], ...] = ()
# The kinds of fact that say how a call is compiled, and not what it computes.
STRUCTURAL_FACTS = frozenset({"compiled", "next call", "splits"})

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")


def settings(stages: Sequence[str], backend: object) -> TorchSettings:
    return v1.settings(stages, backend)


def render(
    program: Program, stages: Sequence[str], detail: str, root: Path | None = None
) -> tuple[Snapshot, list[Graph]]:
    for change in PASSES:
        program = change(program)
    snapshot, graphs = assemble(program, stages, detail, outline)
    snapshot = replace(
        snapshot,
        format=2,
        fallbacks=len(program.events_of("fallback")),
        facts=facts_held(sorted(set(program.facts), key=_fact_order), detail),
        notes=tuple(_note(event, root) for event in program.events if event.kind != "graph"),
        modules=program.modules if detail == "budget" else None,
    )
    return snapshot, graphs


def facts_held(facts: Sequence[Fact], detail: str) -> tuple[Fact, ...]:
    if detail == "structure":
        return tuple(fact for fact in facts if fact.kind in STRUCTURAL_FACTS)
    return () if detail == "budget" else tuple(facts)


def _fact_order(fact: Fact) -> tuple[object, ...]:
    return fact.kind, natural_order(fact.subject), fact.subject, fact.value


def _note(event: CompileEvent, root: Path | None) -> Note:
    place = Place(event.file, event.line) if event.file else None
    return Note(event.kind, _portable(Path(event.file), root), event.function, event.cause, place)


def _portable(path: Path, root: Path | None) -> str:
    """A file's name as it is on every machine."""
    if installed := _INSTALLED.match(path.as_posix()):
        return path.as_posix()[installed.end() :]
    return path.relative_to(root).as_posix() if root and path.is_relative_to(root) else path.name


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
