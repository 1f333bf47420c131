"""Keeps each stage of each graph, and the code that Inductor generated for it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from pytest_rockskip.graphs.program import Function, GeneratedCode, Program, main_device
from pytest_rockskip.graphs.torch_api.events import CodeMade, DynamoGraph, GraphMade, Observer
from pytest_rockskip.graphs.torch_api.reading.origin import origin_of
from pytest_rockskip.graphs.wanted import Wanted


class GraphObserver(Observer):
    def __init__(self, wanted: Wanted) -> None:
        if wanted.later_stages:
            self.needs = frozenset({"aot"} | {"post_grad", "inductor"}.intersection(wanted.stages))
        self._naming = wanted.naming
        self._stages: dict[DynamoGraph, list[tuple[str, Function]]] = defaultdict(list)
        self._generated: dict[DynamoGraph, list[GeneratedCode]] = defaultdict(list)

    def graph_made(self, made: GraphMade) -> None:
        reader, stages = self._naming.readers[made.graph], self._stages[made.graph]
        if made.stage == "dynamo":
            stages.append((made.stage, reader.dynamo))
        elif made.stage == "post_grad":
            stages.append(reader.post_grad(made.module))
        elif "aot" in self.needs:
            stages.append((made.stage, reader.aot(made.module, made.stage)))

    def code_made(self, made: CodeMade) -> None:
        self._generated[made.graph].append(made.code)

    def finish(self, program: Program) -> Program:
        compiles = tuple(
            replace(compiled, stages=tuple(self._stages[graph]), generated=tuple(self._generated[graph]))
            for compiled, graph in zip(program.compiles, self._naming.numbers, strict=True)
        )
        return replace(program, compiles=compiles, origin=origin_of(main_device(compiles)))
