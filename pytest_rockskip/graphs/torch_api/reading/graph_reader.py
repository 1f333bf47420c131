"""Reads a live FX graph into a `Function`: its ops and types, their modules and lines, and constants."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch._dynamo.source import is_constant_source

from pytest_rockskip.graphs.program import (
    GET_ATTR,
    Call,
    Collective,
    Function,
    Input,
    Literal,
    Node,
    TritonCall,
    scope_of,
)
from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.graphs.torch_api.events import Trace
from pytest_rockskip.graphs.torch_api.manifest import TORCH_FOLDER, InternalsMovedError
from pytest_rockskip.graphs.torch_api.reading.distributed import collective_of
from pytest_rockskip.graphs.torch_api.reading.fx_nodes import NodeReader, Types, digest, value_of
from pytest_rockskip.graphs.torch_api.reading.names import Names
from pytest_rockskip.graphs.torch_api.reading.roles import Signature, moved_results, roles_from_joint
from pytest_rockskip.graphs.torch_api.reading.sources import InputLabels, LabelledFrame, is_size
from pytest_rockskip.graphs.torch_api.reading.triton_calls import is_triton_call, triton_call_of

_FRAME = re.compile(r'^ *File "(.+)", line (\d+), in ', re.MULTILINE)
_NOT_THE_USERS = (TORCH_FOLDER, "<")


class GraphReader:
    """Reads the stages of one compile, Dynamo's at once."""

    def __init__(
        self, names: Names, frame: LabelledFrame, module: torch.fx.GraphModule, trace: Trace
    ) -> None:
        self._names, self._labels = names, InputLabels(frame, names)
        self._owner = frame.locals.get("self")
        self._joint_roles: Sequence[Any] = ()
        self._before_passes: dict[str, tuple[Function, Sequence[Any]]] = {}
        self._op_names: dict[int, tuple[str, object]] = {}
        self._scopes: dict[tuple[str, ...], str] = {}
        self.signature = self._aot_signature = Signature((), {}, {})
        self.dynamo = self._dynamo(module, trace.output_graph, trace.stack_at_break)

    def _dynamo(
        self, module: torch.fx.GraphModule, output_graph: Any, stack_at_break: list[Any] | None
    ) -> Function:
        placeholders = list(module.graph.find_nodes(op="placeholder"))
        sources = [node.meta["grapharg"].source for node in placeholders]
        # Dynamo keeps some of the user's tensors as attributes, such as an optimizer's state.
        held = {
            name: source
            for name, source in (output_graph.param_name_to_source or {}).items()
            if source is not None and not is_constant_source(source)
        }
        sources += held.values()
        inputs = [
            self._dynamo_input(source, label)
            for source, label in zip(sources, self._labels.label(sources), strict=True)
        ]
        attributes = dict(zip(held, inputs[len(placeholders) :], strict=True))
        moved = moved_results(module.graph, output_graph, stack_at_break)
        self.signature = Signature(inputs[: len(placeholders)], attributes, moved)
        function = self._read(module, self.signature.inputs, "dynamo")
        self.signature = replace(self.signature, inputs=function.inputs[: len(placeholders)])
        outputs = self.signature.in_order(function.outputs, range(len(function.outputs)))
        return replace(function, outputs=outputs)

    def aot(self, module: torch.fx.GraphModule, stage: str) -> Function:
        placeholders = module.graph.find_nodes(op="placeholder")
        if stage == "joint" or (stage == "forward" and not self._joint_roles):
            self._aot_signature = self.signature.for_aot_graph(placeholders)
        inputs = [self._aot_signature.aot_input(node, n, stage) for n, node in enumerate(placeholders)]
        function = self._read(module, inputs, stage)
        described = module.graph.output_node().meta.get("desc") or ()
        if stage == "joint":
            self._joint_roles = described
        elif len(described) != len(function.outputs) and self._joint_roles:
            described = roles_from_joint(self._joint_roles, stage, len(function.outputs))
        if len(described) != len(function.outputs):
            raise InternalsMovedError(f"the {stage} graph does not describe its outputs")
        if stage == "backward":
            self._joint_roles = ()  # DDP splits a graph, and compiles one part after the other
        function = replace(function, outputs=self._aot_signature.aot_outputs(function.outputs, described))
        if stage == "forward":
            self._before_passes.clear()
        self._before_passes[stage] = function, described
        return function

    def post_grad(self, module: torch.fx.GraphModule) -> tuple[str, Function]:
        """The stage and the graph. Passes keep inputs and outputs in place, but not what describes them."""
        names = [node.name for node in module.graph.find_nodes(op="placeholder")]
        nothing = Function((), (), ()), ()
        backward_inputs = self._before_passes.get("backward", nothing)[0].inputs
        direction = "backward" if names and names == [item.name for item in backward_inputs] else "forward"
        before, described = self._before_passes.get(direction, nothing)
        known = {item.name: item for item in before.inputs}
        inputs = [known.get(name) or Input("", f"input{position}") for position, name in enumerate(names)]
        function = self._read(module, inputs, direction)
        if len(function.outputs) == len(before.outputs):
            pairs = zip(
                before.outputs, self._aot_signature.aot_outputs(function.outputs, described), strict=True
            )
            function = replace(function, outputs=tuple(replace(old, value=new.value) for old, new in pairs))
        return "post_grad.backward" if direction == "backward" else "post_grad", function

    def _dynamo_input(self, source: Any, label: str) -> Input:
        value = self._labels.value(source)
        kind = "buffer" if self._names.is_buffer(label) else "input"
        if isinstance(value, torch.nn.Parameter):
            kind = "parameter"
        elif is_size(source):
            kind = "size"
        return Input("", label, kind, requires_grad=isinstance(value, torch.Tensor) and value.requires_grad)

    def _read(self, module: torch.fx.GraphModule, inputs: Sequence[Input] | None, stage: str) -> Function:
        """`inputs` is None for a subgraph, whose inputs go by position."""
        reader, types = NodeReader(module.graph, self._op_names), Types()
        placeholders = [node for node in module.graph.nodes if node.op == "placeholder"]
        known = inputs or [Input("", f"arg{position}") for position in range(len(placeholders))]
        all_inputs = [
            replace(item, name=node.name, type=types.of(value_of(node)))
            for node, item in zip(placeholders, known, strict=True)
        ]
        nodes = []
        for node in module.graph.nodes:
            if node.op in ("placeholder", "output"):
                continue
            type_, call = types.of(value_of(node)), reader.call(node)
            if node.op == "get_attr":
                value = _attribute(module, node.target)
                held = None if inputs is None else self.signature.held(node.target)
                if held and isinstance(value, torch.Tensor):
                    all_inputs.append(replace(held, name=node.name, type=type_ or types.of(value)))
                    continue
                # Inductor's freezing makes constants of the weights, whose values are not the program's.
                is_frozen = node.target.startswith("_frozen_param")
                type_, call = (
                    type_ or types.of(value),
                    Call("parameter") if is_frozen else self._constant(value),
                )
            elif node.op == "call_module":
                callee = self._constant(_attribute(module, node.target))
                call = replace(
                    call, args=(callee.args[0] if callee.op == GET_ATTR else callee, *call.args[1:])
                )
            backward = stage == "backward" or (stage == "joint" and _in_backward(node))
            scope = self._scope(node) if inputs is not None else ""
            place, meaning = place_of(node.meta.get("stack_trace")), meaning_of(node, call)
            nodes.append(
                Node(
                    node.name,
                    call,
                    type_,
                    scope,
                    backward,
                    _policy(node),
                    _from_dropout(node),
                    place,
                    meaning,
                )
            )
        return Function(tuple(all_inputs), tuple(nodes), reader.outputs())

    def _constant(self, value: object) -> Call:
        if isinstance(value, torch.fx.GraphModule):
            return Call(GET_ATTR, (self._read(value, None, "subgraph"),))
        if isinstance(value, torch.nn.Parameter):
            return Call("parameter", (Literal(repr(self._names.of(value))),))
        if isinstance(value, torch.Tensor):
            return Call("constant", kwargs=(("sha256", Literal(repr(digest(value)))),))
        details = value.extra_repr() if isinstance(value, torch.nn.Module) else ""
        return Call("constant", (Literal(ascii(f"{type(value).__name__}({details})")),))

    def _scope(self, node: torch.fx.Node) -> str:
        stack = tuple(node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack") or ())
        if stack not in self._scopes:
            self._scopes[stack] = self._innermost_module(stack)
        return self._scopes[stack]

    def _innermost_module(self, stack: tuple[str, ...]) -> str:
        # The keys are the modules' ids, with "@1" for a second call.
        identities = [int(key.partition("@")[0]) for key in stack if key.partition("@")[0].isdigit()]
        for identity in reversed([id(self._owner), *identities]):
            if name := self._names.of_module(identity):
                return scope_of(name)
        return ""


def meaning_of(node: torch.fx.Node, call: Call) -> TritonCall | Collective | None:
    if node.op != "call_function":
        return None
    return triton_call_of(node, call) if is_triton_call(node) else collective_of(node)


@functools.lru_cache(maxsize=4096)
def place_of(stack_trace: str | None) -> Place | None:
    frames = reversed(_FRAME.findall(stack_trace or ""))
    return next(
        (Place(file, int(line)) for file, line in frames if not file.startswith(_NOT_THE_USERS)), None
    )


def _attribute(module: torch.fx.GraphModule, path: str) -> object:
    for name in path.split("."):
        module = getattr(module, name)
    return module


def _in_backward(node: torch.fx.Node) -> bool:
    return node.meta.get("partitioner_tag") in ("is_backward", "must_be_in_backward")


def _from_dropout(node: torch.fx.Node) -> bool:
    callers = node.meta.get("source_fn_stack") or [("", None)]
    return "dropout" in getattr(callers[-1][1], "__name__", "").lower()


def _policy(node: torch.fx.Node) -> str:
    return str(getattr(node.meta.get("recompute"), "name", "")).lower()
