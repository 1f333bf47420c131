"""Orders the operands of higher-order ops.

Dynamo sorts by Python name the values that the subgraphs of `cond` and `while_loop` close over, and
the sizes that any subgraph needs. So renaming a variable permutes the operands, the subgraphs' inputs
and, in backward, the gradients that they return.
Each permutation here is applied to both ends, so it cannot hide a change.
"""

from __future__ import annotations

from dataclasses import replace

from pytest_rockskip.graphs.formats.v1.sizes import Symbols
from pytest_rockskip.graphs.program import (
    Argument,
    Call,
    Function,
    Group,
    Node,
    Ref,
    Size,
    SymbolicType,
    map_function,
    refs,
)

_COND = "higher_order.cond"
# Each takes its subgraphs and, as the fourth argument, the operands that end their inputs.
_SORTED_BY_NAME = frozenset({_COND, "higher_order.while_loop", "higher_order.while_loop_stack_output"})


def in_canonical_order(function: Function, symbols: Symbols) -> Function:
    """The function's own inputs must be in their final order."""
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
