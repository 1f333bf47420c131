"""Format 1. It is released, and so frozen: no change here may alter a byte of what it writes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.graphs.formats.format import Format, Reader, TorchSettings
from pytest_rockskip.graphs.formats.v1.assemble import assemble
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import Graph, Saved, Section, Snapshot
from pytest_rockskip.graphs.statements import parse_statements

STAGES = ("dynamo", "joint", "forward", "backward", "inductor")
DETAILS = ("full", "summary", "structure")

_SAVED = re.compile(r"saved for backward: (\d{1,9}) tensors, (.+) bytes")
_OP_COUNT = re.compile(r"    (\S+): (\d{1,9})")


def write(snapshot: Snapshot) -> list[str]:
    lines = head(snapshot)
    for section in snapshot.sections:
        lines += ["", section_title(section), section.text]
    return lines


def head(snapshot: Snapshot) -> list[str]:
    return counts(snapshot) + (summary(snapshot, STAGES) if snapshot.detail != "structure" else [])


def counts(snapshot: Snapshot) -> list[str]:
    return [
        f"detail: {snapshot.detail}",
        f"graphs: {snapshot.graphs}",
        f"breaks: {snapshot.breaks}",
        f"recompiles: {snapshot.recompiles}",
    ]


def summary(snapshot: Snapshot, stages: tuple[str, ...]) -> list[str]:
    lines = [f"order: {', '.join(snapshot.order)}".rstrip(), f"stages: {', '.join(snapshot.stages)}".rstrip()]
    if snapshot.saved:
        lines.append(f"saved for backward: {snapshot.saved.tensors} tensors, {snapshot.saved.bytes} bytes")
    for stage in stages:
        if stage in snapshot.ops:
            lines.append(f"ops in {stage}:")
            lines += [f"    {op}: {count}" for op, count in sorted(snapshot.ops[stage].items())]
    return lines


def section_title(section: Section) -> str:
    return f"## graph {section.graph}: {section.stage}"


def read(reader: Reader) -> Snapshot:
    snapshot = read_counts(reader, DETAILS)
    if snapshot.detail == "structure":
        return snapshot
    snapshot = read_summary(reader, snapshot, STAGES)
    sections = [
        Section(graph, stage, parse_statements(lines)) for graph, stage, lines in reader.sections(STAGES)
    ]
    return replace(snapshot, sections=tuple(sections))


def read_counts(reader: Reader, details: tuple[str, ...]) -> Snapshot:
    detail = reader.field("detail", "|".join(details))
    return Snapshot(detail, reader.count("graphs"), reader.count("breaks"), reader.count("recompiles"))


def read_summary(reader: Reader, snapshot: Snapshot, stages: tuple[str, ...]) -> Snapshot:
    order, listed = reader.words("order"), reader.words("stages")
    saved = reader.optional(_SAVED)
    ops: dict[str, dict[str, int]] = {}
    while title := reader.optional(re.compile(f"ops in ({'|'.join(stages)}):")):
        ops[title[1]] = {}
        while count := reader.optional(_OP_COUNT):
            ops[title[1]][count[1]] = int(count[2])
    return replace(
        snapshot, stages=listed, order=order, saved=Saved(int(saved[1]), saved[2]) if saved else None, ops=ops
    )


def settings(stages: Sequence[str], backend: object) -> TorchSettings:
    inductor: dict[str, object] = {}
    if backend == "inductor":
        # So that it draws random numbers as eager does, and parity can compare them.
        inductor["fallback_random"] = True
    if "inductor" in stages:
        # Inductor schedules differently for one thread and for several. This code runs on any number.
        inductor |= {"cpp.threads": 8, "cpp.dynamic_threads": True, "cpp_wrapper": False}
    return {
        # A profile of earlier runs would make sizes dynamic.
        "torch._dynamo.config": {"automatic_dynamic_local_pgo": False, "automatic_dynamic_remote_pgo": False},
        "torch._inductor.config": inductor,
    }


def render(
    program: Program, stages: Sequence[str], detail: str, root: Path | None = None
) -> tuple[Snapshot, list[Graph]]:
    known = [
        replace(compiled, stages=tuple(item for item in compiled.stages if item[0] in STAGES))
        for compiled in program.compiles
    ]
    return assemble(replace(program, compiles=tuple(known)), stages, detail)


FORMAT = Format(
    version=1,
    stages=STAGES,
    details=DETAILS,
    settings=settings,
    render=render,
    head=head,
    write=write,
    read=read,
    cannot_see="numbers that a model holds, results and assignments, a recompile on the next call, "
    "limits on sizes, or modules left to eager mode",
)
