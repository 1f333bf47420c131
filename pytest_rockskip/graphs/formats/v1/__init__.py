"""Format 1. It is released, and so frozen: no change here may alter a byte of what it writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.graphs.formats.format import Format, TorchSettings
from pytest_rockskip.graphs.formats.v1 import plain_file
from pytest_rockskip.graphs.formats.v1.assemble import assemble
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.results import Graph
from pytest_rockskip.graphs.snapshot import Snapshot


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
        replace(compiled, stages=tuple(item for item in compiled.stages if item[0] in plain_file.STAGES))
        for compiled in program.compiles
    ]
    return assemble(replace(program, compiles=tuple(known)), stages, detail)


FORMAT = Format(
    version=1,
    stages=plain_file.STAGES,
    details=plain_file.DETAILS,
    settings=settings,
    render=render,
    head=plain_file.head,
    write=plain_file.write,
    read=plain_file.read,
    cannot_see="numbers that a model holds, results and assignments, a recompile on the next call, "
    "limits on sizes, or modules left to eager mode",
)
