"""Turns a simplified graph into statements, with names that keep a diff local."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace

from pytest_rockskip.graphs.formats.simplify import in_canonical_order
from pytest_rockskip.graphs.formats.sizes import Symbols
from pytest_rockskip.graphs.program import (
    Argument,
    Call,
    Device,
    Function,
    Group,
    Input,
    Literal,
    Node,
    Output,
    Ref,
    Size,
    SymbolicType,
    TensorType,
    Type,
    tensor_types,
)
from pytest_rockskip.graphs.statements import SOURCES, Place, Statement, natural_order

_KIND_ORDER = {"input": 0, "parameter": 1, "buffer": 1, "saved": 2, "tangent": 3}


@dataclass(frozen=True)
class Printed:
    statements: tuple[Statement, ...]
    ops: Counter[str]
    names: dict[str, str]  # of the main function's values, by torch's name


def input_order(item: Input) -> tuple[int, list[str | int]]:
    return _KIND_ORDER.get(item.kind, 0), natural_order(item.label)


def print_graph(function: Function, symbols: Symbols, main_device: str, title: str = "forward") -> Printed:
    stage = _Stage(symbols, main_device)
    inputs = tuple(sorted(function.inputs, key=input_order))
    body = _Body(stage, replace(function, inputs=inputs), title)
    statements = [Statement(f"def {title}():", "def", title), *body.statements]
    for subgraph, name in stage.subgraphs.items():
        statements.append(Statement(f"def {name}():", "def", name))
        statements += [replace(statement, function=name) for statement in subgraph]
    return Printed(tuple(statements), stage.ops, body.names)


class _Stage:
    """What a stage's main function and its subgraphs share."""

    def __init__(self, symbols: Symbols, main_device: str) -> None:
        self.symbols, self._main_device = symbols, main_device
        self.ops: Counter[str] = Counter()
        self.subgraphs: dict[tuple[Statement, ...], str] = {}
        self._type_texts: dict[TensorType, str] = {}

    def subgraph_name(self, function: Function, caller: str) -> str:
        """Subgraphs of the same text are written once, and named after their first caller."""
        lines = tuple(_Body(self, function, "").statements)
        if lines not in self.subgraphs:
            taken = sum(name.rpartition(".body")[0] == caller for name in self.subgraphs.values())
            self.subgraphs[lines] = f"{caller}.body{taken}"
        return self.subgraphs[lines]

    def is_main(self, device: str) -> bool:
        return device in (self._main_device, self._main_device.partition(":")[0])

    def type_text(self, type_: Type) -> str:
        if isinstance(type_, TensorType):
            if type_ not in self._type_texts:
                self._type_texts[type_] = self._tensor_text(type_)
            return self._type_texts[type_]
        if isinstance(type_, SymbolicType):
            return f"Sym({self.symbols.text(type_.expression)})"
        if isinstance(type_, tuple):
            return f"({', '.join(self.type_text(item) or 'None' for item in type_)}{',' * (len(type_) == 1)})"
        return ""

    def _tensor_text(self, tensor: TensorType) -> str:
        text = f"{tensor.dtype}[{', '.join(map(self.symbols.text, tensor.shape))}]"
        if tensor.strides is not None:
            text += f"[{', '.join(map(self.symbols.text, tensor.strides))}]"
        if not self.is_main(tensor.device):
            text += tensor.device
        return f"{tensor.variety}({text})" if tensor.variety else text


class _Body:
    def __init__(self, stage: _Stage, function: Function, title: str) -> None:
        self._stage, self._title = stage, title
        self._counters: Counter[str] = Counter()
        self._taken: set[str] = set()
        self._caller = "output"
        self.names: dict[str, str] = {}
        self.statements: list[Statement] = []

        tensors = [tensor for item in function.inputs for tensor in tensor_types(item.type)]
        stage.symbols.declare(size for tensor in tensors for size in tensor.shape)
        for item in function.inputs:
            self._input(item)
        function = in_canonical_order(function, stage.symbols)
        for node in function.nodes:
            self._node(node)
        self._outputs(function.outputs)

    def _input(self, item: Input) -> None:
        name, copy = item.label, 1
        while name in self._taken:
            copy += 1
            name = f"{item.label}.copy{copy}"
        self._define(item.name, name)
        details = "requires_grad=True" if item.requires_grad else ""
        self._value(name, self._stage.type_text(item.type), item.kind, details)

    def _node(self, node: Node) -> None:
        # Forward and backward count separately, so that a new op in one renames nothing in the other.
        stem = f"{node.scope}/" * bool(node.scope) + "bw." * node.in_backward + _short_name(node.call.op)
        while (name := f"{stem}_{self._counters[stem]}") in self._taken:
            self._counters[stem] += 1
        self._define(node.name, name)
        if node.call.op not in SOURCES:
            self._stage.ops[node.call.op] += 1
        self._caller = name
        arguments = self._arguments(node.call)
        type_text = ", ".join(filter(None, (self._stage.type_text(node.type), node.policy)))
        self._value(name, type_text, node.call.op, arguments, node.place)

    def _define(self, original: str, name: str) -> None:
        self.names[original] = name
        self._taken.add(name)

    def _value(self, name: str, type_: str, op: str, arguments: str, place: Place | None = None) -> None:
        text = f'    {name}: "{type_}" = {op}({arguments})' if type_ else f"    {name} = {op}({arguments})"
        self.statements.append(Statement(text, "value", self._title, name, type_, op, arguments, place))

    def _return(self, start: str, returned: str = "") -> None:
        self.statements.append(Statement(start + returned, "return", self._title, arguments=returned))

    def _outputs(self, outputs: tuple[Output, ...]) -> None:
        results = tuple(output.value for output in outputs if not output.role)
        if len(results) == len(outputs) <= 2:
            self._return("    return ", self._text(Group("()", results)))
            return
        # Results keep their order. The order of the others is only torch's calling convention.
        others = {
            (output.role, "" if output.role == "saved" else output.subject, self._text(output.value))
            for output in outputs
            if output.role
        }
        self._return("    return (")
        for value in results:
            self._return("        ", f"{self._text(value)},")
        for role, subject, text in sorted(others, key=lambda item: list(map(natural_order, item))):
            self._return("        ", f"{text},  # {role} {subject}".rstrip())
        self._return("    )")

    def _arguments(self, call: Call) -> str:
        parts = [self._text(item) for item in call.args]
        return ", ".join(parts + [f"{key}={self._text(value)}" for key, value in call.kwargs])

    def _text(self, argument: Argument) -> str:
        match argument:
            case Ref(name, index):
                return self.names[name] + "".join([f"[{position}]" for position in index])
            case Literal(text):
                return text
            case Group(":", (key, value)):
                return f"{self._text(key)}: {self._text(value)}"
            case Group(brackets, items):
                comma = "," * (brackets == "()" and len(items) == 1)
                return f"{brackets[0]}{', '.join([self._text(item) for item in items])}{comma}{brackets[1]}"
            case Call(op):
                return f"{op}({self._arguments(argument)})"
            case Size(expression):
                return self._stage.symbols.text(expression)
            case Device(name):
                return "main_device" if self._stage.is_main(name) else f"device({name!r})"
            case Function():
                return self._stage.subgraph_name(argument, self._caller)


def _short_name(op: str) -> str:
    parts = op.split(".")
    is_overload = len(parts) == 3 and parts[0] != "torch"  # aten.add.Tensor
    return (parts[1] if is_overload else parts[-1]).lstrip("_") or "op"
