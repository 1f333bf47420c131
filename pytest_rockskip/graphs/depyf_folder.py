"""Reads the folder that `depyf.prepare_debug` writes as a snapshot. Its files are parsed, never run.

A stock dump has no strides, module paths or constants' values, so such a snapshot holds less than
the fixture's, and compares only with another folder.
"""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.files import read_text_file
from pytest_rockskip.graphs.normalise.assemble import Compiled, assemble
from pytest_rockskip.graphs.normalise.dump import DumpError, parse_dump
from pytest_rockskip.graphs.normalise.program import Function
from pytest_rockskip.graphs.normalise.stock import label_stages
from pytest_rockskip.graphs.snapshot import Snapshot

_MAX_MEGABYTES = 256
_STAGES = ("dynamo", "joint", "forward", "backward")
_GRAPH_FILE = re.compile(
    r"__compiled_fn_(\d+)[. ](?:(Joint|Forward|Backward)[_ ]graph|Captured[_ ]Graph|__compiled_fn_\w+)"
    r"[. ](\d+)\.py"
)
_SIGNATURE = re.compile(r"^def \w+\(([^)]*)\)", re.MULTILINE)
_RESUMED = re.compile(r"resume_in_\w+")


@dataclass(frozen=True, order=True)
class _Copy:
    index: int
    written: int
    path: Path


def is_depyf_folder(path: Path) -> bool:
    return path.is_dir() and any(_GRAPH_FILE.fullmatch(file.name) for file in path.iterdir())


def read_depyf_folder(folder: Path) -> Snapshot:
    """Of a folder that several runs have reused, this reads the last run."""
    found: dict[int, dict[str, list[_Copy]]] = defaultdict(lambda: defaultdict(list))
    for file in folder.iterdir():
        if match := _GRAPH_FILE.fullmatch(file.name):
            copy = _Copy(int(match[3]), file.stat().st_mtime_ns, file)
            found[int(match[1])][(match[2] or "dynamo").lower()].append(copy)
    if not found:
        raise RockskipError("holds no graphs of depyf's, such as __compiled_fn_1.Forward_graph.0.py", folder)

    callers = [(file.name, _text(file)) for file in sorted(folder.glob("__transformed_code*.py"))]
    compiles, order, resumed = [], [], set()
    for number, files in _last_run(found).items():
        called = re.compile(rf"\b{_function_name(number, files.get('dynamo'))}\b")
        name, source = next(((name, text) for name, text in callers if called.search(text)), ("", ""))
        if (place := _RESUMED.search(name)) and place[0] not in resumed:
            resumed.add(place[0])
            order.append("break")
        order.append("graph")
        signature = _SIGNATURE.search(source)
        graphs = {stage: _parse(files[stage]) for stage in _STAGES if stage in files}
        compiles.append(Compiled(label_stages(graphs, re.findall(r"\w+", signature[1]) if signature else [])))
    return assemble(compiles, order, _STAGES, "full", None)[0]


def _last_run(found: dict[int, dict[str, list[_Copy]]]) -> dict[int, dict[str, Path]]:
    """Each run writes Dynamo's graphs under new names, and the others only where their text is new."""
    first = sorted(found[min(found)].get("dynamo", ()))
    reused = len(first) > 1 and first[-1].index == 0
    chosen = {}
    for number, stages in sorted(found.items()):
        captured = sorted(stages.get("dynamo", ()))
        if reused and 0 < len(captured) < len(first) and captured[-1].written < first[-1].written:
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


def _function_name(number: int, dynamo_file: Path | None) -> str:
    with_uuid = re.search(r"[. ](__compiled_fn_\w+)[. ]", dynamo_file.name) if dynamo_file else None
    return with_uuid[1] if with_uuid else rf"__compiled_fn_{number}(_\w+)?"


def _text(path: Path) -> str:
    return read_text_file(path, max_megabytes=_MAX_MEGABYTES).text


def _parse(path: Path) -> Function:
    try:
        return parse_dump(_text(path))
    except DumpError as error:
        raise RockskipError(str(error), path, error.line) from None
