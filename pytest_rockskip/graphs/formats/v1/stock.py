"""Works out from torch's names what the inputs and outputs of a stock depyf dump are."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from pytest_rockskip.graphs.program import (
    GET_ATTR,
    SYMBOL,
    Call,
    Function,
    Input,
    Literal,
    Node,
    Output,
    Ref,
    SymbolicType,
)

# l_self_modules_fc_parameters_weight_
_STATE = re.compile(r"[lg]_\w+?((?:_modules_\w+?)*)_(parameter|buffer)s_(\w+?)_?")


def label_stages(
    graphs: Mapping[str, Function], signature: Sequence[str]
) -> tuple[tuple[str, Function], ...]:
    """`signature` holds the argument names of the function that Dynamo compiled, where they are known."""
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
