"""Reads a graph that the user traced, with `torch.fx`, `make_fx` or `torch.export`, for `assert_match`."""

from __future__ import annotations

import enum
import itertools
import re
import types
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.export import ExportedProgram

from pytest_rockskip.graphs.fx_code import DumpError
from pytest_rockskip.graphs.program import (
    GET_ATTR,
    Argument,
    Call,
    Compiled,
    CompileEvent,
    Function,
    Group,
    Input,
    Literal,
    Node,
    Output,
    Program,
    TensorType,
    Type,
    main_device,
)
from pytest_rockskip.graphs.snapshot import BUDGETS, Fact
from pytest_rockskip.graphs.torch_api.reading.fx_nodes import NodeReader, Types, digest, value_of
from pytest_rockskip.graphs.torch_api.reading.graph_reader import meaning_of, place_of
from pytest_rockskip.graphs.torch_api.reading.names import key_step, step
from pytest_rockskip.graphs.torch_api.reading.origin import origin_of
from pytest_rockskip.messages import RockskipError

# Tracers keep these as buffers, though they are values in the user's code.
_CONSTANT = re.compile(r"(.*\.)?(_tensor_constant|lifted_tensor_)\d+")
# How Dynamo spells a module's path, such as L['self']._modules['fc'], starts with a variable's name.
_VARIABLE = re.compile(r"^[LG]\[[^\]]*\]")
_ROLES = {
    "BUFFER_MUTATION": "new value of",
    "PARAMETER_MUTATION": "new value of",
    "USER_INPUT_MUTATION": "new value of",
    "GRADIENT_TO_PARAMETER": "gradient of",
    "GRADIENT_TO_USER_INPUT": "gradient of",
    "TOKEN": "token",
}
_HOW_TO_TRACE = "trace it first, with torch.export.export, make_fx or torch.fx.symbolic_trace, or use check"


def read_traced(traced: object, detail: str) -> Program:
    if isinstance(traced, ExportedProgram):
        function, facts = _exported(traced)
    elif isinstance(traced, torch.fx.GraphModule):
        function, facts = _plain(traced.graph, traced)
    elif isinstance(traced, torch.fx.Graph):
        function, facts = _plain(traced, traced.owning_module)
    else:
        hint = f"; {_HOW_TO_TRACE}" if callable(traced) else ""
        raise RockskipError(
            "assert_match takes an fx.GraphModule, an fx.Graph or an ExportedProgram, "
            f"not a {type(traced).__name__}{hint}"
        )
    if detail in BUDGETS or (detail == "structure" and not isinstance(traced, ExportedProgram)):
        raise RockskipError(
            f"detail={detail!r} would compare nothing, since a traced graph has no breaks or recompiles; "
            'use "summary" or "full"'
        )
    compiles = (Compiled((("fx", function),)),)
    return Program(compiles, (CompileEvent("graph"),), tuple(facts), origin=origin_of(main_device(compiles)))


def _plain(graph: torch.fx.Graph, owner: torch.nn.Module | None) -> tuple[Function, list[Fact]]:
    placeholders = _placeholders(graph)
    trees = getattr(graph._codegen, "pytree_info", None)
    labels = _argument_labels(trees.in_spec) if trees else []
    if len(labels) != len(placeholders):
        labels = [f"arg{position}" for position in range(len(placeholders))]
    function = _TracedReader(owner).read(graph, [Input("", label) for label in labels])
    facts = [
        Fact("signature", label, f"defaults to {_setting(node.args[0]) or 'an object'}")
        for node, label in zip(placeholders, labels, strict=True)
        if node.args
    ]
    result = graph.output_node().args[0]
    if trees and trees.out_spec:
        facts.append(Fact("signature", "result", _layout(trees.out_spec, _result_labels())))
    elif fields := getattr(getattr(result, "target", result), "_fields", None):
        facts.append(Fact("signature", "result", f"a named tuple of {', '.join(fields)}"))
    elif not isinstance(result, tuple):  # which is how the text shows any result
        facts.append(Fact("signature", "result", "a list" if isinstance(result, list) else "one value"))
    return function, facts


def _exported(exported: ExportedProgram) -> tuple[Function, list[Fact]]:
    signature, trees = exported.graph_signature, exported.call_spec
    arguments = _argument_labels(trees.in_spec) if trees.in_spec else []
    labels = itertools.chain(arguments, (f"arg{n}" for n in itertools.count(len(arguments))))
    tokens = (f"token{n}" for n in itertools.count())
    inputs, constants, traits = [], {}, []
    for spec, node in zip(signature.input_specs, _placeholders(exported.graph), strict=True):
        kind = spec.kind.name
        if kind in ("USER_INPUT", "TOKEN"):
            item = Input(node.name, next(tokens if kind == "TOKEN" else labels))
            if hasattr(spec.arg, "value"):
                traits.append((item.label, f"always {spec.arg.value!a}"))
        elif kind in ("PARAMETER", "BUFFER"):
            learns = kind == "PARAMETER" and exported.state_dict[str(spec.target)].requires_grad
            item = Input(node.name, _held(str(spec.target)), kind.lower(), requires_grad=learns)
            if spec.persistent is False:
                traits.append((item.label, "not in the state dict"))
        else:
            item = Input(node.name, "", "constant")
            constants[node] = exported.constants[str(spec.target)]
        inputs.append(item)

    function = _TracedReader(exported.graph_module, constants).read(exported.graph, inputs)
    label_of = {item.name: item.label for item in inputs}
    outputs = []
    for output, result in zip(function.outputs, signature.output_specs, strict=True):
        role, target = _ROLES.get(result.kind.name, ""), result.target or ""
        subject = label_of.get(target, "") if "USER_INPUT" in result.kind.name else target and _held(target)
        outputs.append(Output(output.value, role, subject))
        if role == "new value of":
            traits.append((subject, "changed by the call"))

    if trees.in_spec and trees.out_spec:
        traits.append(("arguments", _layout(trees.in_spec, iter(arguments))))
        traits.append(("result", _layout(trees.out_spec, _result_labels())))
    facts = [
        Fact("signature", subject, ", ".join(text for _, text in group))
        for subject, group in itertools.groupby(sorted(traits), key=lambda trait: trait[0])
    ]
    return replace(function, outputs=tuple(outputs)), [*facts, *_ranges(exported, function.inputs)]


def _ranges(exported: ExportedProgram, inputs: Sequence[Input]) -> Iterator[Fact]:
    """By dimension, since torch names a size's symbol after the user's argument."""
    ranges = {str(size): allowed for size, allowed in exported.range_constraints.items()}
    sizes: dict[str, str] = {}
    for item in inputs:
        if isinstance(item.type, TensorType):
            sizes |= {f"{item.label}.size{n}": size for n, size in enumerate(item.type.shape)}
        else:
            sizes[item.label] = getattr(item.type, "expression", "")
    from_data = sorted((size for size in ranges if re.fullmatch(r"u\d+", size)), key=lambda u: int(u[1:]))
    sizes |= {f"size {n} that depends on data": size for n, size in enumerate(from_data)}
    for subject, size in sizes.items():
        if size in ranges:
            lower, upper = str(ranges[size].lower), str(ranges[size].upper)
            limits = [f"at least {lower}"] * ("oo" not in lower) + [f"at most {upper}"] * ("oo" not in upper)
            yield Fact("range", subject, ", ".join(limits) or "any")


class _TracedReader:
    def __init__(
        self, owner: torch.nn.Module | None, constants: Mapping[torch.fx.Node, object] | None = None
    ) -> None:
        """`constants` has the values of those placeholders that `torch.export` made of constants."""
        self._owner, self._constants, self._types = owner, constants or {}, Types()

    def read(self, graph: torch.fx.Graph, inputs: Sequence[Input] | None, path: str = "") -> Function:
        """`inputs` is None for a subgraph, and `path` is where its owner lies in the outermost one."""
        if not graph.find_nodes(op="output"):
            raise RockskipError("this fx.Graph has no output node; end it with graph.output(...)")
        placeholders = _placeholders(graph)
        given = inputs or [Input("", f"arg{position}") for position in range(len(placeholders))]
        known = dict(zip(placeholders, given, strict=True))
        reader, all_inputs, nodes = NodeReader(graph, {}), [], []
        defined: set[torch.fx.Node] = set()
        for node in graph.nodes:
            if late := [item.name for item in node.all_input_nodes if item not in defined]:
                raise RockskipError(f"the graph's node {node.name!r} reads {late[0]!r} before it is defined")
            defined.add(node)
            type_ = self._type(node)
            try:
                if node.op == "output":
                    outputs = reader.outputs()
                elif node in self._constants:
                    nodes.append(Node(node.name, _constant(self._constants[node]), type_))
                elif node.op == "placeholder":
                    all_inputs.append(replace(known[node], name=node.name, type=type_))
                elif node.op == "get_attr":
                    held = self._attribute(node, type_, path)
                    if isinstance(held, Node):
                        nodes.append(held)
                    elif inputs is None:  # a subgraph's inputs are its operands
                        nodes.append(
                            Node(node.name, Call(held.kind, (Literal(repr(held.label)),)), held.type)
                        )
                    else:
                        all_inputs.append(held)
                else:
                    nodes.append(self._computed(node, reader.call(node), type_, path))
            except DumpError as error:
                raise RockskipError(
                    f"the graph's node {node.name!r} has an argument that FX cannot write as Python: {error}"
                ) from None
        return Function(tuple(all_inputs), tuple(nodes), outputs)

    def _type(self, node: torch.fx.Node) -> Type:
        if (value := value_of(node)) is not None:
            return self._types.of(value)
        return self._types.of_metadata(node.meta.get("tensor_meta"))

    def _computed(self, node: torch.fx.Node, call: Call, type_: Type, path: str) -> Node:
        stack = list((node.meta.get("nn_module_stack") or {}).values())
        scope = _VARIABLE.sub("", stack[-1][0] if stack and isinstance(stack[-1], tuple) else "")
        if node.op == "call_module":
            scope, module = path + str(node.target), self._find(path + str(node.target))
            args, kwargs = call.args[1:], call.kwargs
            if isinstance(module, torch.fx.GraphModule):
                call = Call("call_module", (self.read(module.graph, None, f"{scope}."), *args), kwargs)
            elif isinstance(module, torch.nn.Module):
                call = Call(
                    f"nn.{step(type(module).__name__)}", args, (*kwargs, ("module", self._of(module)))
                )
            else:
                call = Call("call_module", args, kwargs)
        steps = [step(part) for part in re.split(r"[.\[\]']+", scope) if part not in ("", "_modules")]
        place = place_of(node.meta.get("stack_trace"))
        return Node(node.name, call, type_, ".".join(steps), place=place, meaning=meaning_of(node, call))

    def _attribute(self, node: torch.fx.Node, type_: Type, path: str) -> Input | Node:
        target = path + str(node.target)
        if self._owner is None:
            return Input(node.name, _held(target), type=type_)
        value = self._find(target)
        type_ = type_ or self._types.of(value)
        if isinstance(value, torch.fx.GraphModule):
            return Node(node.name, Call(GET_ATTR, (self.read(value.graph, None, f"{target}."),)))
        if isinstance(value, torch.nn.Parameter):
            return Input(node.name, _held(target), "parameter", type_, value.requires_grad)
        holder, _, name = target.rpartition(".")
        if name in getattr(self._find(holder), "_buffers", ()) and not _CONSTANT.fullmatch(target):
            return Input(node.name, _held(target), "buffer", type_)
        if isinstance(value, torch.nn.Module):
            return Node(node.name, Call("constant", (Literal(ascii(type(value).__name__)), self._of(value))))
        return Node(node.name, _constant(value), type_)

    def _find(self, target: str) -> object:
        """None in a graph that belongs to no module."""
        found: object = self._owner
        for name in target.split(".") if target and self._owner is not None else ():
            if not hasattr(found, name):
                raise RockskipError(f"the graph reads {target!r}, which its module does not have")
            found = getattr(found, name)
        return found

    def _of(self, module: torch.nn.Module) -> Argument:
        """The settings of a module that the tracer did not enter, and of the modules within it."""
        settings: dict[str, Argument] = {}
        # Most modules do the same in either mode.
        has_modes = "training" in getattr(getattr(module.forward, "__code__", None), "co_names", ())
        for name, value in vars(module).items():
            if not name.startswith("_") and (has_modes or name != "training") and (text := _setting(value)):
                settings[name] = Literal(text)
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None and not torch.nn.parameter.is_lazy(tensor):
                type_ = self._types.of(tensor)
                assert isinstance(type_, TensorType)
                settings[name] = Literal(repr(f"{type_.dtype}[{', '.join(type_.shape)}]"))
        for name, child in module.named_children():
            settings[name] = Call(f"nn.{step(type(child).__name__)}", (self._of(child),))
        return Group(
            "{}", tuple(Group(":", (Literal(ascii(key)), settings[key])) for key in sorted(settings))
        )


def _constant(value: object) -> Call:
    if isinstance(value, torch.Tensor):
        return Call("constant", kwargs=(("sha256", Literal(repr(digest(value)))),))
    return Call("constant", (Literal(_setting(value) or ascii(type(value).__name__)),))


def _setting(value: object) -> str | None:
    """None for a value that has no text that is the same in every process."""
    if isinstance(value, enum.Enum):
        return ascii(value.name)
    if value is None or isinstance(value, int | float | complex | str | torch.dtype):
        return ascii(value)
    if isinstance(value, types.FunctionType | types.BuiltinFunctionType):
        return ascii(value.__name__)
    if isinstance(value, tuple | list) and all(texts := [_setting(item) or "" for item in value]):
        return f"[{', '.join(texts)}]"
    return None


def _placeholders(graph: torch.fx.Graph) -> list[torch.fx.Node]:
    return [node for node in graph.nodes if node.op == "placeholder"]


def _held(target: str) -> str:
    return ".".join(["self", *map(step, target.split("."))])


def _result_labels() -> Iterator[str]:
    return (f"out{position}" for position in itertools.count())


def _members(tree: Any) -> list[tuple[Any, Any]]:
    """The children of one of torch's `TreeSpec`s, with their keys, or else with None."""
    children = tree.children() if hasattr(tree, "children") else tree.children_specs
    keys = getattr(tree.context, "_fields", tree.context)
    if isinstance(keys, list) and len(keys) == 2 and any(isinstance(item, list) for item in keys):
        keys = next(item for item in keys if isinstance(item, list))  # of a dataclass or a defaultdict
    has_keys = isinstance(keys, list | tuple) and len(keys) == len(children)
    return list(zip(keys if has_keys else [None] * len(children), children, strict=True))


def _argument_labels(arguments: Any) -> list[str]:
    def labels(tree: Any, label: str) -> Iterator[str]:
        if tree.is_leaf():
            yield label
        for position, (key, child) in enumerate(_members(tree)):
            yield from labels(child, f"{label}.{position if key is None else key_step(key, position)}")

    positional = [child for _, child in _members(arguments)]
    keywords: list[str] = []
    if [child.type for child in positional] == [tuple, dict]:  # (args, kwargs)
        keywords = list(labels(positional[1], "kwargs"))
        positional = [child for _, child in _members(positional[0])]
    return [*(label for n, tree in enumerate(positional) for label in labels(tree, f"arg{n}")), *keywords]


def _layout(tree: Any, labels: Iterator[str]) -> str:
    """Such as `(out0, {'loss': out1})`. A class is shown by its fields alone, so it may be renamed."""
    if tree.is_leaf():
        return next(labels)
    members = [(key, _layout(child, labels)) for key, child in _members(tree)]
    if any(key is not None for key, _ in members) or tree.type is dict:
        return "{" + ", ".join(f"{_setting(key) or 'key'}: {text}" for key, text in members) + "}"
    texts = ", ".join(text for _, text in members)
    return f"[{texts}]" if issubclass(tree.type, list) else f"({texts}{',' * (len(members) == 1)})"
