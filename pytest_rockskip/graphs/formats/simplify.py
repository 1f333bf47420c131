"""Removes from a graph what torch's bookkeeping and Python's names decide, and not the user's program."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from dataclasses import replace

from pytest_rockskip.graphs.formats.sizes import Symbols
from pytest_rockskip.graphs.program import (
    GET_ATTR,
    SYMBOL,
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
    leaves,
    map_call,
    map_function,
    map_leaves,
    refs,
    tensor_types,
    type_of,
    types_by_name,
)

_SIZE_QUERIES = frozenset(
    {"aten.sym_numel", "aten.sym_size", "aten.sym_storage_offset", "aten.sym_stride", "getattr", "len"}
    | {"Tensor.nelement", "Tensor.numel", "Tensor.size", "Tensor.storage_offset", "Tensor.stride"}
    | {"torch.numel"}
)
_ARITHMETIC = ("operator.", "torch.sym_", "math.")
_COMPARISONS = {f"Tensor.__{name}__": f"operator.{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_HOUSEKEEPING = frozenset({"torch._C._log_api_usage_once"})
_DETACHES = frozenset({"aten.detach.default", "aten.alias.default"})
# Where a string names a device, by op: the position among the arguments.
_DEVICE_POSITIONS = {
    "Tensor.to": 1,
    "torch.amp._enter_autocast": 0,
    "torch.amp.autocast_mode._enter_autocast": 0,
    "torch.set_autocast_enabled": 0,
    "torch.set_autocast_dtype": 0,
}
_COND = "higher_order.cond"
# Each takes its subgraphs and, as the fourth argument, the operands that end their inputs.
_SORTED_BY_NAME = frozenset({_COND, "higher_order.while_loop", "higher_order.while_loop_stack_output"})


def simplify(function: Function, *, is_backward: bool = False) -> Function:
    return _without_idle_dropouts(
        _without_autograd_detaches(inline_bookkeeping(function, is_backward), is_backward)
    )


def inline_bookkeeping(function: Function, is_backward: bool) -> Function:
    """Write tuple elements, subgraphs and size arithmetic where they are used, not on lines of their own.

    Torch versions differ in which of these lines they emit, and order size inputs by symbol name.
    """
    types = types_by_name(function)
    inlined: dict[str, Argument] = {}

    def resolve(leaf: Argument) -> Argument:
        return inlined.get(leaf.name, leaf) if isinstance(leaf, Ref) else leaf

    for item in function.inputs:
        if (size := _as_size(item.type)) is not None:
            inlined[item.name] = size
    nodes = []
    for node in function.nodes:
        call = _plain_spelling(map_call(node.call, resolve))
        if (value := _inlined_value(node, call, types)) is not None:
            inlined[node.name] = value
        elif call.op not in _HOUSEKEEPING:
            nodes.append(node.calling(call))
    outputs = [replace(output, value=map_leaves(output.value, resolve)) for output in function.outputs]
    return Function(
        tuple(_without_repeated_sizes(function.inputs, is_backward)),
        tuple(nodes),
        tuple(output for output in outputs if not _is_bookkeeping(output)),
    )


def _without_repeated_sizes(inputs: tuple[Input, ...], is_backward: bool) -> Iterator[Input]:
    """A size stays an input only where nothing else says whose it is: its tensor is not in the graph."""
    tensors = [tensor for item in inputs for tensor in tensor_types(item.type)]
    shown = {size for tensor in tensors for size in (*tensor.shape, *(tensor.strides or ()))}
    for item in inputs:
        if item.kind != "size":
            yield item
        elif not isinstance(size := _as_size(item.type), Size) or (
            item.label
            and not is_backward
            and SYMBOL.fullmatch(size.expression)
            and size.expression not in shown
        ):
            yield replace(item, kind="input")


def _inlined_value(node: Node, call: Call, types: dict[str, Type]) -> Argument | None:
    match call:
        case Call(op, (Function() as subgraph,)) if op == GET_ATTR:
            return simplify(subgraph, is_backward=node.in_backward)
        case Call("operator.getitem", (Ref() as whole, Literal(position))) if position.isdigit():
            if not isinstance(type_of(whole, types), TensorType):
                return Ref(whole.name, (*whole.index, int(position)))
    size = _as_size(node.type)
    if size is None:
        return None
    if call.op in _SIZE_QUERIES or call.op.rpartition(".")[0] in _SIZE_QUERIES:
        return size
    if call.op.startswith(_ARITHMETIC) and all(_is_exact(leaf, types) for leaf in leaves(call)):
        return size
    return None


def _as_size(type_: Type) -> Argument | None:
    if isinstance(type_, SymbolicType) and not type_.is_float:
        return Size(type_.expression)
    if isinstance(type_, tuple) and type_:
        items = [size for item in type_ if (size := _as_size(item)) is not None]
        return Group("()", tuple(items)) if len(items) == len(type_) else None
    return None


def _is_exact(leaf: Argument, types: dict[str, Type]) -> bool:
    """Whether an expression would lose nothing of this operand, as it would a float's last digits."""
    if isinstance(leaf, Ref):
        return _as_size(type_of(leaf, types)) is not None
    return isinstance(leaf, Size) or (
        isinstance(leaf, Literal) and "." not in leaf.text and "e-" not in leaf.text
    )


def _is_bookkeeping(output: Output) -> bool:
    return bool(output.role) and (isinstance(output.value, Size) or output.value == Literal("None"))


def _plain_spelling(call: Call) -> Call:
    op, args, kwargs = _COMPARISONS.get(call.op, call.op), call.args, call.kwargs
    match call:
        case Call("aten._assert_scalar.default", (condition, Literal(message))):
            if message[1:].startswith("Runtime assertion failed for expression"):
                args = (condition,)  # the message repeats it, in torch's names
        case Call("higher_order.invoke_subgraph", (subgraph, Literal(), *operands)):
            args = (subgraph, *operands)  # less a counter that identifies the subgraph
    position = _DEVICE_POSITIONS.get(op, len(args))
    if position < len(args):
        args = (*args[:position], _as_device(args[position]), *args[position + 1 :])
    # A custom op's string is its own business, even if the argument is called `device`.
    if kwargs and op.startswith(("torch.", "Tensor.")):
        kwargs = tuple((key, _as_device(value) if key == "device" else value) for key, value in kwargs)
    if op is call.op and args is call.args and not kwargs:
        return call
    return Call(op, args, tuple(sorted(kwargs, key=lambda item: item[0])))


def _as_device(argument: Argument) -> Argument:
    if isinstance(argument, Literal) and argument.text.startswith("'"):
        return Device(ast.literal_eval(argument.text))
    return argument


def _without_autograd_detaches(function: Function, is_backward: bool) -> Function:
    """Autograd detaches what it saves, a different number of times in each torch version.

    A detach that the forward computation or a result reads is the user's, and stays.
    """
    detaches = {node.name: node.call for node in function.nodes if node.call.op in _DETACHES}
    if not detaches:
        return function

    readers: list[Argument] = []
    if not is_backward:
        readers += [
            node.call for node in function.nodes if not node.in_backward and node.name not in detaches
        ]
        readers += [output.value for output in function.outputs if not output.role]
    read = {ref.name for reader in readers for ref in refs(reader)}
    dropped: dict[Argument, Argument] = {}
    for name, call in reversed(detaches.items()):
        (source,) = refs(call)
        if name in read:
            read.add(source.name)
        if name not in read or (source.name in detaches and detaches[source.name].op == call.op):
            dropped[Ref(name)] = source
    return _bypassing(function, dropped)


def _without_idle_dropouts(function: Function) -> Function:
    """Dropout that is switched off is a copy up to torch 2.13, and nothing after it.

    The copy stays where it matters: as a result, and where it is saved as well as its source.
    """
    results = {output.value for output in function.outputs if not output.role}
    saved = {output.value for output in function.outputs if output.role == "saved"}
    sources: dict[Argument, Argument] = {}
    for node in function.nodes:
        if node.from_dropout and node.call.op == "aten.clone.default" and not node.call.kwargs:
            copy, source = Ref(node.name), sources.get(node.call.args[0], node.call.args[0])
            if copy not in results and not {copy, source} <= saved:
                sources[copy] = source
                saved |= {source} if copy in saved else set()
    return _bypassing(function, sources)


def _bypassing(function: Function, sources: dict[Argument, Argument]) -> Function:
    """Drop these nodes, and have their readers read what they read."""

    def resolve(leaf: Argument) -> Argument:
        while isinstance(leaf, Ref) and leaf in sources:
            leaf = sources[leaf]
        return leaf

    if not sources:
        return function
    nodes = tuple(node for node in function.nodes if Ref(node.name) not in sources)
    return map_function(replace(function, nodes=nodes), resolve)


def in_canonical_order(function: Function, symbols: Symbols) -> Function:
    """Order the operands of higher-order ops. The function's own inputs must be in their final order.

    Dynamo sorts by Python name the values that the subgraphs of `cond` and `while_loop` close over, and
    the sizes that any subgraph needs. So renaming a variable permutes the operands, the subgraphs' inputs
    and, in backward, the gradients that they return.
    Each permutation here is applied to both ends, so it cannot hide a change.
    """
    for position, node in enumerate(function.nodes):
        if node.call.op in _SORTED_BY_NAME:
            function, order = _sort_operands(function, position, symbols)
            if node.call.op == _COND and node.in_backward:
                function = _sort_accumulations(_sort_results(function, position, order), position)
        elif node.call.args and isinstance(node.call.args[0], Function):
            function = _with_node(function, position, replace(node, call=_sort_sizes(node.call, symbols)))
    return function


def _sort_operands(function: Function, position: int, symbols: Symbols) -> tuple[Function, list[int]]:
    node = function.nodes[position]
    if len(node.call.args) != 4 or not isinstance(operands := node.call.args[3], Group):
        return function, []
    names = [item.name for item in function.inputs] + [item.name for item in function.nodes]
    defined_at = {name: place for place, name in enumerate(names)}

    def rank(operand: Argument) -> tuple[int, tuple[int, ...], str]:
        if isinstance(operand, Ref):
            return defined_at[operand.name], operand.index, ""
        return len(names), (), symbols.text(operand.expression) if isinstance(operand, Size) else ""

    order = sorted(range(len(operands.items)), key=lambda place: rank(operands.items[place]))
    args: list[Argument] = []
    for argument in node.call.args[:3]:
        if isinstance(argument, Function):
            if len(argument.inputs) < len(order):
                return function, []
            argument = _with_last_inputs_in(order, argument)
        args.append(argument)
    args.append(Group("()", tuple(operands.items[place] for place in order)))
    return _with_node(function, position, replace(node, call=replace(node.call, args=tuple(args)))), order


def _sort_sizes(call: Call, symbols: Symbols) -> Call:
    """For an op that is called as `op(subgraph, ..., *operands)`."""
    body, start = call.args[0], sum(isinstance(item, Function) for item in call.args)
    operands = call.args[start:]
    if not isinstance(body, Function) or not 0 < len(operands) <= len(body.inputs):
        return call
    pairs = enumerate(zip(operands, body.inputs[-len(operands) :], strict=True))
    sizes = {
        place: symbols.text(operand.expression)
        for place, (operand, item) in pairs
        if isinstance(operand, Size) and item.type == SymbolicType(operand.expression)
    }
    moved = dict(zip(sizes, sorted(sizes, key=sizes.__getitem__), strict=True))
    order = [moved.get(place, place) for place in range(len(operands))]
    args = (_with_last_inputs_in(order, body), *call.args[1:start], *(operands[place] for place in order))
    return replace(call, args=args)


def _with_last_inputs_in(order: list[int], subgraph: Function) -> Function:
    start = len(subgraph.inputs) - len(order)
    inputs = [*subgraph.inputs[:start], *(subgraph.inputs[start + place] for place in order)]
    return replace(subgraph, inputs=tuple(replace(item, label=f"arg{n}") for n, item in enumerate(inputs)))


def _sort_results(function: Function, position: int, operand_order: list[int]) -> Function:
    """A backward `cond` returns a gradient for each operand. Order them alike, and drop unread ones."""
    node = function.nodes[position]
    readers = [later.call for later in function.nodes[position + 1 :]] + [
        item.value for item in function.outputs
    ]
    uses = [ref for reader in readers for ref in refs(reader) if ref.name == node.name]
    if not all(ref.index and ref.index[0] in operand_order for ref in uses):
        return function
    order = sorted({ref.index[0] for ref in uses}, key=operand_order.index)

    def renumber(leaf: Argument) -> Argument:
        if isinstance(leaf, Ref) and leaf.name == node.name:
            return Ref(leaf.name, (order.index(leaf.index[0]), *leaf.index[1:]))
        return leaf

    args = tuple(
        _with_results_in(order, item) if isinstance(item, Function) else item for item in node.call.args
    )
    type_ = tuple(node.type[place] for place in order) if isinstance(node.type, tuple) else node.type
    sorted_node = replace(node, call=Call(node.call.op, args, node.call.kwargs), type=type_)
    return map_function(_with_node(function, position, sorted_node), renumber)


def _with_results_in(order: list[int], branch: Function) -> Function:
    """The zeros that stand for the gradients of operands that a branch does not use move with them."""
    outputs = tuple(branch.outputs[place] for place in order)
    read = {ref.name for node in branch.nodes for ref in refs(node.call)}
    zeros = {n.name: n for n in branch.nodes if n.call.op == "aten.zeros_like.default" and n.name not in read}
    returned = dict.fromkeys(ref.name for output in outputs for ref in refs(output.value))
    nodes = [node for node in branch.nodes if node.name not in zeros]
    return Function(branch.inputs, (*nodes, *(zeros[name] for name in returned if name in zeros)), outputs)


def _sort_accumulations(function: Function, position: int) -> Function:
    """Autograd then adds each of those gradients to any that the operand already has."""
    results = function.nodes[position].name
    run: list[tuple[list[tuple[int, ...]], Node]] = []
    for node in function.nodes[position + 1 :]:
        added = [ref.index for ref in refs(node.call) if ref.name == results]
        depends = any(ref.name == earlier.name for ref in refs(node.call) for _, earlier in run)
        if node.call.op != "aten.add.Tensor" or not added or depends:
            break
        run.append((added, node))
    nodes = list(function.nodes)
    nodes[position + 1 : position + 1 + len(run)] = [
        node for _, node in sorted(run, key=lambda pair: pair[0])
    ]
    return replace(function, nodes=tuple(nodes))


def _with_node(function: Function, position: int, node: Node) -> Function:
    return replace(function, nodes=(*function.nodes[:position], node, *function.nodes[position + 1 :]))
