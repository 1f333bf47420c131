"""What a check needs: recent enough packages, and arguments that compare as much as they seem to."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping, Sequence
from importlib import metadata

from packaging.version import Version

from pytest_rockskip.graphs.program import Program, tensor_types
from pytest_rockskip.graphs.snapshot import BUDGETS, DETAILS, STAGES, Graphs
from pytest_rockskip.messages import RockskipError, unknown

DEFAULT_STAGES = ("dynamo", "joint", "forward", "backward")

_SOURCES_OF_STAGES = {
    "post_grad": 'compile with backend="inductor"',
    "inductor": 'compile with backend="inductor"',
    "fx": "only assert_match has it",
}
_FLOORS = {"pytest": "8", "syrupy": "6", "depyf": "0.20", "torch": "2.9"}


@functools.cache
def check_versions(who: str, packages: tuple[str, ...] = tuple(_FLOORS)) -> None:
    """Installing asks for less, so as not to replace anyone's torch or pytest."""
    unmet = []
    for package in packages:
        floor = _FLOORS[package]
        try:
            version = metadata.version(package)
        except metadata.PackageNotFoundError:
            unmet.append(f"{package} {floor} or later (it is not installed)")
            continue
        if Version(version).release < Version(floor).release:
            unmet.append(f"{package} {floor} or later (this is {version})")
    if unmet:
        raise RockskipError(f"{who} needs {', '.join(unmet)}")


@functools.cache
def load_capture() -> None:
    """Import torch and Dynamo, or say what stands in the way."""
    check_versions("graph_snapshot")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns on import, without numpy for one
        from pytest_rockskip.graphs.torch_api.manifest import require

        require("dynamo")


def check_snapshot(name: object, stages: object, detail: object) -> None:
    if name is not None and not (isinstance(name, str) and name):
        raise RockskipError(f"name must be a string that is not empty, not {name!r}")
    if not isinstance(stages, tuple | list | set | frozenset) or not stages:
        raise RockskipError(
            f'stages must be a tuple of one or more stages, such as ("forward",), not {stages!r}'
        )
    for stage in stages:
        _check_choice("stage", stage, STAGES)
    _check_choice("detail", detail, DETAILS)


def check_call(
    fn: object, args: object, kwargs: object, stages: Sequence[str], backend: object, compile_options: object
) -> None:
    if not callable(fn):
        raise RockskipError(f"check takes a function or a module, not a {type(fn).__name__}")
    if not isinstance(args, tuple | list):
        # Unpacking a tensor would call the function on its rows.
        raise RockskipError(f"args must be a tuple, such as args=(x,), not a {type(args).__name__}")
    for label, value in (("kwargs", kwargs), ("compile_options", compile_options)):
        if value is not None and not isinstance(value, Mapping):
            raise RockskipError(f"{label} must be a mapping, not a {type(value).__name__}")
    if isinstance(compile_options, Mapping) and "backend" in compile_options:
        raise RockskipError("pass backend= to check itself, not in compile_options")
    if "inductor" in stages and backend != "inductor":
        raise RockskipError('the "inductor" stage needs backend="inductor"')
    if "post_grad" in stages and backend in ("eager", "aot_eager"):
        raise RockskipError(
            'the "post_grad" stage needs backend="inductor", or a backend that calls Inductor'
        )


def check_captured(graphs: Graphs, compiles: int, stages: Sequence[str], detail: str) -> None:
    if not compiles:
        hint = "was torch.compile called, on something with tensor ops, and is Dynamo enabled?"
        if graphs.breaks:
            first = graphs.breaks[0]
            hint = f"Dynamo fell back to eager at {first.file}:{first.line}: {first.reason}"
        raise RockskipError(f"no graph was captured: {hint}")
    if detail in BUDGETS:  # They read no graphs.
        return
    for stage, hint in _SOURCES_OF_STAGES.items():
        if stage in stages and not any(graph.stage == stage for graph in graphs):
            raise RockskipError(f'no graph was captured for the "{stage}" stage: {hint}')
    if not graphs:
        raise RockskipError(
            f"no graph was captured for stages={tuple(stages)!r}. Joint and backward graphs need an input "
            'that requires grad, and all but "dynamo" need a backend that uses AOTAutograd'
        )


def warn_of_meta_tensors(program: Program) -> None:
    graphs = [function for item in program.compiles for stage, function in item.stages if stage == "dynamo"]
    inputs = (tensor for graph in graphs for item in graph.inputs for tensor in tensor_types(item.type))
    if any(tensor.device == "meta" for tensor in inputs):
        warnings.warn(
            "these tensors are on the meta device, so the graph is not the CPU's or a GPU's: attention and "
            "autocast take other paths there. Build the model and its inputs under FakeTensorMode instead",
            stacklevel=4,
        )


def _check_choice(kind: str, value: object, choices: Sequence[str]) -> None:
    if value not in choices:
        raise RockskipError(unknown(kind, str(value), choices))
