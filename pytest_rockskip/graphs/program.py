"""All that one capture saw, as frozen values that need no torch. A format turns it into a snapshot."""

from __future__ import annotations

import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NewType, TypeAlias

from pytest_rockskip.graphs.snapshot import Expense, Fact, Modules, Origin
from pytest_rockskip.graphs.statements import Place

# The op of a node that reads an attribute of the graph module: its path, or the subgraph there.
GET_ATTR = "get_attr"
# Backed and unbacked sizes, their float counterparts, and the ragged dimensions of nested tensors.
SYMBOL = re.compile(r"(s|u|zf|zuf|j)\d+")

Ranks = NewType("Ranks", tuple[int, ...])  # of a process group or a device mesh, in its own order


@dataclass(frozen=True, slots=True)
class Sharding:
    """How a DTensor is spread."""

    mesh: tuple[tuple[str, int], ...]  # each dimension's name, which may be empty, and its size
    ranks: Ranks
    placements: tuple[tuple[str, ...], ...]  # for each dimension a kind and its details: ("Shard", "0")


@dataclass(frozen=True, slots=True)
class TensorType:
    dtype: str  # as FX abbreviates it: "f32"
    shape: tuple[str, ...]  # numbers, or expressions in torch's symbols
    strides: tuple[str, ...] | None = None  # None where contiguous
    device: str = "cpu"
    variety: str = ""  # a tensor subclass or a sparse layout
    sharding: Sharding | None = None


@dataclass(frozen=True, slots=True)
class SymbolicType:
    """A Python number that is known only at run time."""

    expression: str
    is_float: bool = False


Type: TypeAlias = "TensorType | SymbolicType | tuple[Type, ...] | None"


@dataclass(frozen=True, slots=True)
class Ref:
    """An input or an earlier node, or an element of one that returns several values."""

    name: str
    index: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class Literal:
    """Python source that is data, whatever it looks like."""

    text: str


@dataclass(frozen=True, slots=True)
class Size:
    expression: str


@dataclass(frozen=True, slots=True)
class Device:
    name: str


@dataclass(frozen=True, slots=True)
class Group:
    brackets: str  # "()", "[]" or "{}"; a dictionary's items are pairs in ":"
    items: tuple[Argument, ...]


@dataclass(frozen=True, slots=True)
class Call:
    op: str
    args: tuple[Argument, ...] = ()
    kwargs: tuple[tuple[str, Argument], ...] = ()


@dataclass(frozen=True, slots=True)
class TritonCall:
    """A call of a user's Triton kernel."""

    kernel: str
    digest: str  # of its code
    options: tuple[tuple[str, Argument], ...]  # the grid, autotuning's configurations, ...
    arguments: tuple[tuple[str, Argument], ...]


@dataclass(frozen=True, slots=True)
class Collective:
    argument: int | str  # the position or keyword of its process group
    ranks: Ranks


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    label: str  # what the snapshot calls it
    kind: str = "input"  # one of statements.SOURCES, or "size" for one that its tensor's type already shows
    type: Type = None
    requires_grad: bool = False


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    call: Call
    type: Type = None
    scope: str = ""  # the module path
    in_backward: bool = False
    policy: str = ""  # what activation checkpointing asks of the partitioner
    from_dropout: bool = False
    place: Place | None = None  # the innermost line of the user's code that led to it
    meaning: TritonCall | Collective | None = None  # what the indices or serial numbers in `call` stand for

    def calling(self, call: Call) -> Node:
        return self if call is self.call else replace(self, call=call)


@dataclass(frozen=True, slots=True)
class Output:
    value: Argument
    role: str = ""  # "" for a result, or "saved", "gradient of", "new value of", ...
    subject: str = ""  # the label of what the role speaks of; for "saved", the backward input's name


@dataclass(frozen=True, eq=False)
class Function:
    inputs: tuple[Input, ...]
    nodes: tuple[Node, ...]
    outputs: tuple[Output, ...]


Argument: TypeAlias = "Ref | Literal | Size | Device | Group | Call | Function"


@dataclass(frozen=True)
class GeneratedCode:
    """What Inductor generated for one graph."""

    direction: str  # "forward" or "backward"
    source: str
    kernels: Mapping[str, tuple[tuple[str, ...], ...]]  # by name: the ops of each loop
    # The same with MPS kernels and choices among kernels, and without ops that the wrapper calls itself.
    loops: Mapping[str, tuple[tuple[str, ...], ...]] = field(default_factory=dict)
    triton_calls: Mapping[str, TritonCall] = field(default_factory=dict)  # the user's kernels, by name
    groups: Mapping[str, Ranks] = field(default_factory=dict)  # the process groups, by name


@dataclass(frozen=True)
class Compiled:
    """One Dynamo graph and what the backend made of it."""

    # In the order in which they were made. The backward half of "post_grad" is "post_grad.backward".
    stages: tuple[tuple[str, Function], ...]
    generated: tuple[GeneratedCode, ...] = ()
    limits: tuple[str, ...] = ()  # what the user's code asks of dynamic sizes, in torch's symbols


@dataclass(frozen=True)
class CompileEvent:
    # "graph", "break", "recompile", "fallback" (a frame left to eager mode), "next call" (would recompile),
    # "disabled" (a break whose disabled function returns tensors),
    # or "module" (a class with modules that are not compiled)
    kind: str
    cause: str = ""
    file: str = ""
    line: int = 0
    function: str = ""
    source: str = ""  # the text of that line
    hints: tuple[str, ...] = ()  # torch's, for a break
    # For a recompile of a helper: no earlier compile was for this caller, so inlined it would have been none.
    has_new_caller: bool = False


@dataclass(frozen=True)
class UserFunction:
    """A Python function that Dynamo traced, that was given to `torch.compile`, or that ran eagerly."""

    name: str
    place: Place | None = None  # None for one that is not written in Python
    counts: bool = False  # for a budget: it has ops of its own, was given, or the budget names it already
    breaks: int | None = None  # only if it was given
    is_eager: bool = False
    by_instance: tuple[int, ...] = ()  # the breaks of each module or closure with this code, in calling order
    twins: int = 0  # further closures with this code that were given, and compiled by themselves


@dataclass(frozen=True)
class Program:
    compiles: tuple[Compiled, ...]  # without stages where the capture read no graphs, as for a budget
    events: tuple[CompileEvent, ...]  # as they happened, with one "graph" for each of `compiles`
    facts: tuple[Fact, ...] = ()
    modules: Modules = field(default_factory=Modules)
    origin: Origin | None = None
    # Variables of several files are numbered by the files' names. This is the program with those numbered
    # by how the call reaches each file, where that makes a difference.
    renumbered: Program | None = None
    expenses: tuple[Expense, ...] = ()
    # Only for a budget:
    functions: tuple[UserFunction, ...] = ()
    modules_with_own_graphs: Modules | None = None  # what version 1 of the part "modules" counts
    # By name, what the test's fixtures of a wider scope compiled.
    fixtures: Mapping[str, Program] = field(default_factory=dict, hash=False)

    def events_of(self, kind: str) -> list[CompileEvent]:
        return [event for event in self.events if event.kind == kind]


def main_device(compiles: Iterable[Compiled]) -> str:
    """The accelerator that holds the most values, else the CPU."""
    devices = Counter(
        tensor.device
        for compiled in compiles
        for _, function in compiled.stages[:1]
        for type_ in types_by_name(function).values()
        for tensor in tensor_types(type_)
        if tensor.device not in ("cpu", "meta")
    )
    return devices.most_common(1)[0][0] if devices else "cpu"


def map_stages(program: Program, change: Callable[[Function], Function]) -> Program:
    """Change the main function of every stage. Subgraphs are among its leaves."""
    compiles = [
        replace(compiled, stages=tuple((stage, change(function)) for stage, function in compiled.stages))
        for compiled in program.compiles
    ]
    return replace(program, compiles=tuple(compiles))


def leaves(argument: Argument) -> Iterator[Argument]:
    if isinstance(argument, Group):
        for item in argument.items:
            yield from leaves(item)
    elif isinstance(argument, Call):
        for item in (*argument.args, *(value for _, value in argument.kwargs)):
            yield from leaves(item)
    else:
        yield argument


def refs(argument: Argument) -> list[Ref]:
    return [leaf for leaf in leaves(argument) if isinstance(leaf, Ref)]


def map_leaves(argument: Argument, change: Callable[[Argument], Argument]) -> Argument:
    if isinstance(argument, Group):
        items = _map_all(argument.items, change)
        return argument if items is argument.items else Group(argument.brackets, items)
    if isinstance(argument, Call):
        return map_call(argument, change)
    return change(argument)


def map_call(call: Call, change: Callable[[Argument], Argument]) -> Call:
    args = _map_all(call.args, change)
    if args is call.args and not call.kwargs:
        return call
    return Call(call.op, args, tuple([(key, map_leaves(item, change)) for key, item in call.kwargs]))


def _map_all(items: tuple[Argument, ...], change: Callable[[Argument], Argument]) -> tuple[Argument, ...]:
    """The very same tuple if nothing changes, as for most nodes, so that nothing is built again."""
    mapped = [map_leaves(item, change) for item in items]
    return items if all(map(operator.is_, mapped, items)) else tuple(mapped)


def map_function(function: Function, change: Callable[[Argument], Argument]) -> Function:
    return Function(
        function.inputs,
        tuple(node.calling(map_call(node.call, change)) for node in function.nodes),
        tuple(replace(output, value=map_leaves(output.value, change)) for output in function.outputs),
    )


def tensor_types(type_: Type) -> Iterator[TensorType]:
    if isinstance(type_, TensorType):
        yield type_
    elif isinstance(type_, tuple):
        for item in type_:
            yield from tensor_types(item)


def types_by_name(function: Function) -> dict[str, Type]:
    return {item.name: item.type for item in function.inputs} | {n.name: n.type for n in function.nodes}


def type_of(ref: Ref, types: dict[str, Type]) -> Type:
    found = types.get(ref.name)
    for position in ref.index:
        found = found[position] if isinstance(found, tuple) and position < len(found) else None
    return found


def scope_of(module: str) -> str:
    """The path that a module's values carry in their names."""
    return "" if module == "self" else module.removeprefix("self.")


def relabel(function: Function, roots: Mapping[str, str]) -> Function:
    """Replace the first component of labels, such as the provisional name of a global."""

    def final(label: str) -> str:
        root, dot, rest = label.partition(".")
        return roots.get(root, root) + dot + rest

    return Function(
        tuple(replace(item, label=final(item.label)) for item in function.inputs),
        tuple(
            node if final(node.scope) == node.scope else replace(node, scope=scope_of(final(node.scope)))
            for node in function.nodes
        ),
        tuple(replace(output, subject=final(output.subject)) for output in function.outputs),
    )
