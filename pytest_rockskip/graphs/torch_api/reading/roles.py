"""What a graph's inputs and outputs are: the order of Dynamo's results, and AOTAutograd's descriptors."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch._functorch._aot_autograd import descriptors as roles

from pytest_rockskip.graphs.program import Input, Output, TensorType
from pytest_rockskip.graphs.torch_api.reading.fx_nodes import value_of
from pytest_rockskip.graphs.torch_api.reading.names import step


@dataclass(frozen=True)
class Signature:
    """A Dynamo graph's inputs and results, which the descriptors refer to."""

    inputs: Sequence[Input]
    attributes: Mapping[str, Input]  # the user's tensors and modules that the graph holds instead
    moved_results: Mapping[int, int]  # from Dynamo's position to the snapshot's

    def result_label(self, position: int) -> str:
        return f"out{self.moved_results.get(position, position)}"

    def in_order(self, outputs: Sequence[Output], positions: Iterable[int]) -> tuple[Output, ...]:
        places = [self.moved_results.get(position, position) for position in positions]
        return tuple(outputs[index] for index in sorted(range(len(outputs)), key=places.__getitem__))

    def held(self, target: str) -> Input | None:
        attribute, _, rest = target.partition(".")
        if target not in self.attributes and attribute in self.attributes:
            return Input(
                "", ".".join([self.attributes[attribute].label, *map(step, rest.split("."))]), "parameter"
            )
        return self.attributes.get(target)

    def for_aot_graph(self, placeholders: Iterable[torch.fx.Node]) -> Signature:
        """DDP gives AOTAutograd a part of the graph, and compiled autograd unpacks a list of inputs.

        The descriptors then count other inputs than Dynamo's, and so go by position.
        """
        described = [(node.meta.get("desc"), value_of(node)) for node in placeholders]
        plain = {role.idx: value for role, value in described if isinstance(role, roles.PlainAOTInput)}
        regrouped = any(hasattr(role, "base") or hasattr(role, "base_of") for role, _ in described)
        if (regrouped or len(plain) == len(self.inputs)) and all(
            position < len(self.inputs)
            and isinstance(value, torch.Tensor) == isinstance(self.inputs[position].type, TensorType)
            for position, value in plain.items()
        ):
            return self
        by_position = [
            Input("", f"input{n}", "size" if isinstance(plain.get(n), torch.SymInt) else "input")
            for n in range(max(plain, default=-1) + 1)
        ]
        return Signature(by_position, self.attributes, {})

    def aot_input(self, node: torch.fx.Node, position: int, stage: str) -> Input:
        role = node.meta.get("desc")
        if role is None or (stage == "backward" and not isinstance(role, roles.TangentAOTInput)):
            is_size = isinstance(value_of(node), torch.SymInt)
            kind = "size" if is_size else "saved" if stage == "backward" else "input"
            return Input("", self._input(role).label if role else f"extra{position}", kind)
        return self._input(role)

    def aot_outputs(self, outputs: Sequence[Output], described: Sequence[Any]) -> tuple[Output, ...]:
        return self.in_order(list(map(self._output, outputs, described)), map(_result_position, described))

    def _input(self, role: Any) -> Input:
        match role:
            case roles.PlainAOTInput(idx) if idx < len(self.inputs):
                return self.inputs[int(idx)]
            case roles.ParamAOTInput(target) | roles.BufferAOTInput(target):
                return self.held(target) or Input("", f"held.{step(target)}", "constant")
            case roles.SubclassSizeAOTInput() | roles.SubclassStrideAOTInput():
                return Input("", "", "size")
            case roles.SubclassGetAttrAOTInput(base, attribute):
                whole = self._input(base)
                return replace(whole, label=f"{whole.label}.{step(attribute)}")
            case roles.ViewBaseAOTInput(view) | roles.SyntheticBaseAOTInput(view):
                whole = self._input(view)
                return replace(whole, label=f"{whole.label}.base")
            case roles.TangentAOTInput(output):
                return Input("", f"{self._output_label(output)}.grad", "tangent")
        return Input("", _generic_label(role))

    def _output_label(self, role: Any) -> str:
        match role:
            case roles.PlainAOTOutput(idx):
                return self.result_label(idx)
            case roles.InputMutationAOTOutput(mutated):
                return f"{self._input(mutated).label}.new"
            case roles.IntermediateBaseAOTOutput(view):
                return f"{self._output_label(view)}.base"
            case roles.SubclassGetAttrAOTOutput(base, attribute):
                return f"{self._output_label(base)}.{step(attribute)}"
        return _generic_label(role)

    def _output(self, output: Output, role: Any) -> Output:
        role, part = _whole(role)
        match role:
            case roles.PlainAOTOutput():
                return output
            case roles.GradAOTOutput(of):
                return Output(output.value, "gradient of", self._input(of).label + part)
            case roles.InputMutationAOTOutput(mutated):
                return Output(output.value, "new value of", self._input(mutated).label + part)
            case roles.IntermediateBaseAOTOutput(view):
                return Output(output.value, "base of", self._output_label(view) + part)
        if type(role).__name__.startswith("SavedForBackwards"):
            return Output(output.value, "saved", getattr(output.value, "name", ""))
        return Output(output.value, _generic_label(role))


def roles_from_joint(joint: Sequence[Any], stage: str, count: int) -> list[Any]:
    """Where the partitioner adds outputs, such as a checkpoint's random state, it drops their roles."""

    def is_gradient(role: Any) -> bool:
        if hasattr(role, "base"):  # a part or a size of a tensor subclass
            return is_gradient(role.base)
        return role is None or isinstance(role, roles.GradAOTOutput)

    known = [role for role in joint if is_gradient(role) == (stage == "backward")]
    return known + [roles.SavedForBackwardsAOTOutput(n) for n in range(count - len(known))]


def _whole(role: Any) -> tuple[Any, str]:
    """A tensor subclass is passed as its parts. The role of the whole, and the path to this part."""
    part = ""
    while isinstance(role, roles.SubclassGetAttrAOTOutput):
        role, part = role.base, f".{step(role.attr)}{part}"
    return role, part


def _result_position(role: Any) -> int:
    """Which of Dynamo's results an output is; -1 for the others."""
    whole, _ = _whole(role)
    return int(whole.idx) if isinstance(whole, roles.PlainAOTOutput) else -1


def _generic_label(role: object) -> str:
    """`ForwardTokenAOTInput(idx=0)` becomes `forward_token0`."""
    words = re.findall(r"[A-Z][a-z]+", re.sub(r"AOT(In|Out)put$", "", type(role).__name__))
    return "_".join(words).lower() + str(getattr(role, "idx", ""))


def moved_results(
    graph: torch.fx.Graph, output_graph: Any, stack_at_break: list[Any] | None
) -> dict[int, int]:
    """New positions, by old, for results that Dynamo orders by variable name: the order of computing.

    At a break, these are all but the values on Python's stack, such as the arguments of the call that
    broke the graph. The next graph's labels show which result it reads. Otherwise they are the values
    stored into closure variables, which Python sorts by name.
    """
    results = graph.output_node().args[0]
    if stack_at_break is None:
        changes = output_graph.side_effects.store_attr_mutations.values()
        movable = set(_nodes(change["cell_contents"] for change in changes if "cell_contents" in change))
        old = [position for position, node in enumerate(results) if node in movable]
        return dict(zip(sorted(old, key=results.__getitem__), old, strict=True))
    on_stack = [node for node in dict.fromkeys(_nodes(stack_at_break)) if node in results]
    order = on_stack + sorted(node for node in set(results) if node not in on_stack)
    old = sorted(range(len(results)), key=lambda position: order.index(results[position]))
    return {position: new for new, position in enumerate(old)}


def _nodes(variables: Iterable[Any], depth: int = 0) -> Iterator[torch.fx.Node]:
    for variable in variables:
        # Its dictionary, because asking a lazy variable for an attribute would make Dynamo guard on it.
        fields = getattr(variable, "__dict__", {})
        if "_cache" in fields and (realised := getattr(fields["_cache"], "vt", None)) is not None:
            fields = vars(realised)
        if node := getattr(fields.get("proxy"), "node", None):
            yield node
        elif (items := fields.get("items")) and depth < 8:
            yield from _nodes(items.values() if isinstance(items, dict) else items, depth + 1)
