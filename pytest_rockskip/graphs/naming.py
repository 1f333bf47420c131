"""Labels the values of a capture, so that its graphs and its facts call the same thing by the same name."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

from pytest_rockskip.graphs.program import Program, map_stages, relabel
from pytest_rockskip.graphs.restating import name_fact
from pytest_rockskip.graphs.torch_api.events import (
    CompiledCall,
    DynamoFrame,
    DynamoGraph,
    FrameCompiled,
    GraphMade,
    GraphRun,
    Observer,
)
from pytest_rockskip.graphs.torch_api.reading.graph_reader import GraphReader
from pytest_rockskip.graphs.torch_api.reading.holdings import files_by_reach
from pytest_rockskip.graphs.torch_api.reading.names import Names, labelled_arguments
from pytest_rockskip.graphs.torch_api.reading.sources import LabelledFrame, labels_after_break, signature_of


class Naming(Observer):
    """It alone writes the labels. The observers that it is given to only read them."""

    def __init__(self, *, one_call: bool) -> None:
        self.names, self.one_call = Names(), one_call
        self.outermost: LabelledFrame | None = None  # of the latest call that compiled its outermost frame
        self.frames: WeakKeyDictionary[DynamoFrame, LabelledFrame] = WeakKeyDictionary()
        self.readers: dict[DynamoGraph, GraphReader] = {}
        self.numbers: dict[DynamoGraph, int] = {}  # from 1, of the graphs that count
        self._call_is_named = False
        self._callees: list[object] = []

    def call_began(self, call: CompiledCall) -> None:
        """The one call's signature labels the inputs, whichever frames Dynamo meets first."""
        if self.one_call and not self._call_is_named:
            self._call_is_named = True
            self.names.start_call(call.function, labelled_arguments(call.function, call.args, call.kwargs))

    def frame_began(self, frame: DynamoFrame) -> None:
        code, globals_, values = frame.variables.code, frame.variables.globals, frame.variables.locals
        if call := frame.call:
            self._callees += [call.entry, *filter(callable, (*call.args, *call.kwargs.values()))]
        if not frame.is_outermost:
            labels = labels_after_break(self.outermost, code, values) if self.outermost else {}
            self.frames[frame] = LabelledFrame(code, globals_, values, labels, labels_tensors=False)
            return
        owner, labels = signature_of(code, values)
        if not self._call_is_named:
            arguments = {
                label: values[name][key[0]] if key else values.get(name)
                for (name, *key), label in labels.items()
            }
            self.names.start_call(owner, arguments)
        self.outermost = LabelledFrame(code, globals_, dict(values), labels, not self._call_is_named)
        self.frames[frame] = self.outermost

    def graph_made(self, made: GraphMade) -> None:
        if made.stage == "dynamo":
            self.readers[made.graph] = GraphReader(
                self.names, self.frames[made.frame], made.module, made.trace
            )

    def frame_compiled(self, done: FrameCompiled) -> None:
        if done.graph:
            self.numbers[done.graph] = len(self.numbers) + 1

    def graph_ended(self, run: GraphRun, outputs: Any) -> None:
        if run.graph in self.numbers and isinstance(outputs, tuple | list):
            label = self.readers[run.graph].signature.result_label
            self.names.add_results(
                self.numbers[run.graph], {label(n): each for n, each in enumerate(outputs)}
            )

    def finish(self, program: Program) -> Program:
        """Globals and closure variables have provisional labels until all of them are known."""
        spelled = (name_fact(label, *spelling) for label, spelling in self.names.spellings.items())
        facts = {(fact.kind, fact.subject): fact for fact in spelled}
        others = (fact for fact in program.facts if (fact.kind, fact.subject) not in facts)
        program = replace(program, facts=(*others, *facts.values()))
        by_name = self.names.final_names(os.path.basename)
        if len(files := self.names.files()) > 1:
            ranks = list(dict.fromkeys([*files_by_reach(self._callees), *files]))
            by_reach = self.names.final_names(lambda file: f"{ranks.index(file):09}")
            if by_reach != by_name:
                program = replace(program, renumbered=_with_final_names(program, by_reach))
        return _with_final_names(program, by_name)


def _with_final_names(program: Program, roots: Mapping[str, str]) -> Program:
    def final(text: str) -> str:
        return re.sub(r"\A\?\d+", lambda match: roots.get(match[0], match[0]), text)

    if not roots:
        return program
    facts = tuple(
        replace(fact, subject=final(fact.subject), value=final(fact.value)) for fact in program.facts
    )
    return map_stages(replace(program, facts=facts), functools.partial(relabel, roots=roots))
