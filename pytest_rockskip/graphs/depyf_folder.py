"""Reads a folder of `depyf.prepare_debug` or `--rockskip-dump` as a snapshot. Files are parsed, never run.

A dump has no strides, module paths or constants' values, so such a snapshot holds less than
the fixture's, and compares only with another folder.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pytest_rockskip.files import read_text
from pytest_rockskip.graphs.formats import render
from pytest_rockskip.graphs.fx_code import DumpError, parse_dump
from pytest_rockskip.graphs.program import (
    GET_ATTR,
    SYMBOL,
    Call,
    Compiled,
    CompileEvent,
    Function,
    Input,
    Literal,
    Node,
    Output,
    Program,
    Ref,
    SymbolicType,
)
from pytest_rockskip.graphs.snapshot import Section, Snapshot
from pytest_rockskip.messages import RockskipError

_MAX_MEGABYTES = 256
_STAGES = ("dynamo", "joint", "forward", "backward")
_GRAPH_FILE = re.compile(
    r"__compiled_fn_(\d+)[. ](?:(Joint|Forward|Backward)[_ ]graph|Captured[_ ]Graph|__compiled_fn_\w+)"
    r"[. ](\d+)\.py"
)
_WITH_UUID = re.compile(r"__compiled_fn_\d+_\w+")
_SHORTEST_COMPILE_NS = 5_000_000
_SIGNATURE = re.compile(r"^def \w+\(([^)]*)\)", re.MULTILINE)
_RESUMED = re.compile(r"resume_in_\w+")
# l_self_modules_fc_parameters_weight_
_STATE = re.compile(r"[lg]_\w+?((?:_modules_\w+?)*)_(parameter|buffer)s_(\w+?)_?")


@dataclass(frozen=True, order=True)
class _Copy:
    index: int
    written: int
    path: Path


@dataclass(frozen=True)
class _DumpedRun:
    compiles: list[Compiled]
    order: list[str]


def is_depyf_folder(path: Path) -> bool:
    return path.is_dir() and any(_GRAPH_FILE.fullmatch(file.name) for file in path.iterdir())


def pair_depyf_folders(old: Path, new: Path) -> list[tuple[Path | None, Path | None]]:
    """The dumps below two folders, as `--rockskip-dump` leaves them, by their path there."""
    before, after = (
        {
            Path(parent).relative_to(top): Path(parent)
            for parent, _, names in os.walk(top)
            if any(map(_GRAPH_FILE.fullmatch, names))
        }
        for top in (old, new)
    )
    return [(before.get(path), after.get(path)) for path in sorted(before.keys() | after.keys())]


def read_depyf_folders(old: Path, new: Path) -> tuple[Snapshot, Snapshot]:
    """The last run in each folder, in the stages that the two can be compared in.

    After a hit in torch's on-disk cache, only Dynamo's graph is dumped. The later stages are then taken
    from an equal graph that has them, and failing that left out on both sides.
    """
    runs = [_read_run(old), _read_run(new)]
    compiles = [compiled for run in runs for compiled in run.compiles]
    stages: Sequence[str] = _STAGES
    if not all(map(_is_traced, compiles)):
        traced = {_dynamo_text(compiled): compiled for compiled in compiles if _is_traced(compiled)}
        for run in runs:
            run.compiles[:] = [
                one if _is_traced(one) else traced.get(_dynamo_text(one), one) for one in run.compiles
            ]
        if not all(_is_traced(compiled) for run in runs for compiled in run.compiles):
            stages = ("dynamo",)
    before, after = (
        render(Program(tuple(run.compiles), tuple(map(CompileEvent, run.order))), stages, "full")[0]
        for run in runs
    )
    return before, after


def _is_traced(compiled: Compiled) -> bool:
    return any(stage != "dynamo" for stage, _ in compiled.stages)


def _dynamo_text(compiled: Compiled) -> tuple[Section, ...]:
    return render(Program((compiled,), ()), ("dynamo",), "full")[0].sections


def _read_run(folder: Path) -> _DumpedRun:
    callers = [(file.name, _text(file)) for file in sorted(folder.glob("__transformed_code*.py"))]
    run, resumed = _DumpedRun([], []), set()
    for number, files in _last_run(folder).items():
        called = re.compile(rf"\b{_function_name(number, files.get('dynamo'))}\b")
        name, source = next(((name, text) for name, text in callers if called.search(text)), ("", ""))
        if (place := _RESUMED.search(name)) and place[0] not in resumed:
            resumed.add(place[0])
            run.order.append("break")
        run.order.append("graph")
        signature = _SIGNATURE.search(source)
        names = re.findall(r"\w+", signature[1]) if signature else []
        graphs = {stage: _parse(files[stage]) for stage in _STAGES if stage in files}
        run.compiles.append(Compiled(_label_stages(graphs, names)))
    return run


def _last_run(folder: Path) -> dict[int, dict[str, Path]]:
    """Each run writes Dynamo's graphs under new names, and the others only where their text is new."""
    found: dict[int, dict[str, list[_Copy]]] = defaultdict(lambda: defaultdict(list))
    for file in folder.iterdir():
        if match := _GRAPH_FILE.fullmatch(file.name):
            copy = _Copy(int(match[3]), _written(file), file)
            found[int(match[1])][(match[2] or "dynamo").lower()].append(copy)

    first = sorted(found[min(found)].get("dynamo", ()))
    rewritten = len({_text(copy.path) for copy in first}) > 1 and first[-1].index == 0
    earlier = _of_earlier_runs(folder, [copy for one in found.values() for copy in one.get("dynamo", ())])
    chosen = {}
    for number, stages in sorted(found.items()):
        captured = sorted(stages.get("dynamo", ()))
        if captured and captured[-1] in earlier:
            continue
        if rewritten and not earlier and 0 < len(captured) < len(first) and captured[-1] < first[-1]:
            continue
        texts = [_text(copy.path) for copy in captured]
        versions = list(dict.fromkeys(texts))
        chosen[number] = {
            stage: sorted(copies)[
                versions.index(texts[-1]) if stage != "dynamo" and len(copies) == len(versions) else -1
            ].path
            for stage, copies in stages.items()
        }
    return chosen


def _of_earlier_runs(folder: Path, captured: Sequence[_Copy]) -> set[_Copy]:
    """Tells runs apart that number their graphs differently, as two in one process do.

    A run ends by writing files that name its graphs. Copying a folder gives its files new times in any
    order, so the times count only if they fit that, and leave room for a compile between the runs.
    """
    by_name = {match[0]: copy for copy in captured if (match := _WITH_UUID.search(copy.path.name))}
    ends, times = [], []
    for file in folder.glob("full_code_for_*.py"):
        ends.append(_written(file))
        named = by_name.keys() & _WITH_UUID.findall(_text(file))
        times += [by_name[name].written for name in named]
        if any(by_name[name].written > ends[-1] for name in named):
            return set()
    end = max((end for end in ends if end < max(times, default=0)), default=None)
    if end is None or any(end < time < end + _SHORTEST_COMPILE_NS for time in times):
        return set()
    return {copy for copy in by_name.values() if copy.written <= end}


def _written(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError as error:
        raise RockskipError(f"cannot read it: {error.strerror}", path) from None


def _function_name(number: int, dynamo_file: Path | None) -> str:
    with_uuid = _WITH_UUID.search(dynamo_file.name) if dynamo_file else None
    return with_uuid[0] if with_uuid else rf"__compiled_fn_{number}(_\w+)?"


def _text(path: Path) -> str:
    return read_text(path, max_megabytes=_MAX_MEGABYTES)


def _parse(path: Path) -> Function:
    try:
        return parse_dump(_text(path))
    except DumpError as error:
        raise RockskipError(str(error), path, error.line) from None


def _label_stages(
    graphs: Mapping[str, Function], signature: Sequence[str]
) -> tuple[tuple[str, Function], ...]:
    """Work out from torch's names what the inputs and outputs are.

    `signature` holds the argument names of the function that Dynamo compiled, where they are known.
    """
    known = _dynamo_inputs(graphs["dynamo"].inputs, signature) if "dynamo" in graphs else []
    forward, backward = graphs.get("forward"), graphs.get("backward")
    in_forward = {node.name for node in forward.nodes} if forward else None
    saved = {item.name for item in backward.inputs if not _is_tangent(item)} if backward else set()
    labelled = []
    for stage, graph in graphs.items():
        tangents = [item for item in graph.inputs if _is_tangent(item)]
        others = [item for item in graph.inputs if not _is_tangent(item)]
        if stage == "backward":
            others = [replace(item, kind="size" if _is_size(item) else "saved") for item in others]
        elif len(others) == len(known):
            others = [
                replace(item, label=k.label, kind=k.kind) for item, k in zip(others, known, strict=True)
            ]
        others += [replace(item, label=f"grad{n}", kind="tangent") for n, item in enumerate(tangents)]
        nodes = tuple(
            _labelled(
                node,
                stage == "backward" or (stage == "joint" and node.name not in (in_forward or [node.name])),
            )
            for node in graph.nodes
        )
        outputs = _with_saved(graph.outputs, saved) if stage == "forward" else graph.outputs
        labelled.append((stage, Function(tuple(others), nodes, outputs)))
    return tuple(labelled)


def _dynamo_inputs(inputs: Sequence[Input], signature: Sequence[str]) -> list[Input]:
    """Dynamo orders inputs by first use, which would make `a - b` and `b - a` look the same."""

    def place(item: Input) -> tuple[int, str]:
        matches = [name for name in signature if item.name.startswith(f"l_{name.lower()}_")]
        return signature.index(max(matches, key=len)) if matches else len(signature), item.name

    plain = [item for item in inputs if not _STATE.fullmatch(item.name) and not SYMBOL.fullmatch(item.name)]
    labels = {item.name: f"arg{position}" for position, item in enumerate(sorted(plain, key=place))}
    labelled = []
    for item in inputs:
        if state := _STATE.fullmatch(item.name):
            path = state[1].replace("_modules_", ".")
            labelled.append(replace(item, label=f"self{path}.{state[3]}", kind=state[2]))
        else:
            labelled.append(
                replace(item, label=labels[item.name]) if item.name in labels else replace(item, kind="size")
            )
    return labelled


def _labelled(node: Node, in_backward: bool) -> Node:
    is_constant = node.call.op == GET_ATTR and isinstance(node.call.args[0], Literal)
    return replace(node, call=Call("constant") if is_constant else node.call, in_backward=in_backward)


def _with_saved(outputs: Sequence[Output], saved: set[str]) -> tuple[Output, ...]:
    """The forward graph returns its results, then what the backward graph takes."""
    start = len(outputs) - len(saved)
    return tuple(
        Output(item.value, "saved", item.value.name) if n >= start and isinstance(item.value, Ref) else item
        for n, item in enumerate(outputs)
    )


def _is_tangent(item: Input) -> bool:
    return item.name.startswith("tangents_")


def _is_size(item: Input) -> bool:
    return isinstance(item.type, SymbolicType) and not item.type.is_float
