"""Spells out what torch's indices and serial numbers stand for, and how a DTensor is spread.

Version 1 of the graphs' spelling lacks all of this.
"""

from __future__ import annotations

import re
from dataclasses import replace

from pytest_rockskip.graphs.program import (
    Argument,
    Call,
    Collective,
    Function,
    Group,
    Input,
    Literal,
    Node,
    Program,
    Ranks,
    Sharding,
    TensorType,
    TritonCall,
    Type,
    map_stages,
)
from pytest_rockskip.graphs.snapshot import Fact

_LISTED_RANKS = 4
_TANGENT_PART = re.compile(r"out\d+\.grad\..+")


def with_meanings(program: Program) -> Program:
    triton_calls: list[TritonCall] = []
    program = map_stages(program, lambda function: _function(function, triton_calls))
    return replace(program, facts=(*program.facts, *_triton_facts(triton_calls)))


def _function(function: Function, triton_calls: list[TritonCall]) -> Function:
    nodes = tuple([_node(node, triton_calls) for node in function.nodes])
    return Function(tuple(map(_input, function.inputs)), nodes, function.outputs)


def _input(item: Input) -> Input:
    if item.kind == "saved" and _TANGENT_PART.fullmatch(item.label):  # such as a DTensor's local tensor
        item = replace(item, kind="tangent")
    return item if (type_ := _type(item.type)) is item.type else replace(item, type=type_)


def _node(node: Node, triton_calls: list[TritonCall]) -> Node:
    call, type_ = node.call, _type(node.type)
    if isinstance(node.meaning, TritonCall):
        triton_calls.append(node.meaning)
        call = triton_call(node.meaning)
    elif isinstance(node.meaning, Collective):
        where, group = node.meaning.argument, Literal(group_text(node.meaning.ranks))
        args = tuple(group if position == where else item for position, item in enumerate(call.args))
        call = Call(call.op, args, tuple((key, group if key == where else item) for key, item in call.kwargs))
    elif call.args and isinstance(call.args[0], Function):
        call = replace(call, args=(_function(call.args[0], triton_calls), *call.args[1:]))
    return node if call is node.call and type_ is node.type else replace(node, call=call, type=type_)


def triton_call(call: TritonCall) -> Call:
    options: dict[str, Argument] = {"sha256": Literal(repr(call.digest))}
    # Empty options would only tell torch versions apart.
    options |= {key: item for key, item in call.options if not isinstance(item, Group) or item.items}
    launch = Call("launch", kwargs=tuple(sorted(options.items())))
    return Call(f"triton.{call.kernel}", (launch,), tuple(sorted(call.arguments)))


def _triton_facts(calls: list[TritonCall]) -> list[Fact]:
    """Each kernel's digest and scalars, for a failure's summary and for a snapshot without graphs."""
    values: dict[str, dict[str, None]] = {}
    for call in calls:
        values.setdefault(f"code of {call.kernel}", {})[call.digest] = None
        for name, argument in call.arguments:
            if isinstance(argument, Literal):
                values.setdefault(f"{call.kernel}({name})", {})[argument.text] = None
    return [Fact("Triton kernel", subject, ", ".join(seen)) for subject, seen in values.items()]


def group_text(ranks: Ranks) -> str:
    return f"group({_ranks(ranks)})"


def _ranks(ranks: Ranks) -> str:
    if len(ranks) > _LISTED_RANKS and (stride := ranks[1] - ranks[0]) > 0:
        evenly = range(ranks[0], ranks[-1] + 1, stride)
        if ranks == tuple(evenly):
            return f"ranks={evenly}"
    return f"ranks={list(ranks)}"


def _type(type_: Type) -> Type:
    if isinstance(type_, TensorType) and type_.sharding:
        return replace(type_, variety=f"{type_.variety}[{_sharding(type_.sharding)}]")
    return tuple(map(_type, type_)) if isinstance(type_, tuple) else type_


def _sharding(sharding: Sharding) -> str:
    mesh = [f"{_word(name)}={size}" if name else str(size) for name, size in sharding.mesh]
    if sharding.ranks != tuple(range(len(sharding.ranks))):
        mesh.append(_ranks(sharding.ranks))
    placements = [f"{kind}({', '.join(map(_word, details))})" for kind, *details in sharding.placements]
    return ", ".join([f"mesh({', '.join(mesh)})", *placements])


def _word(text: str) -> str:
    """A type stands between double quotes, on one line."""
    return re.sub(r"[^A-Za-z0-9_.+-]", lambda match: f"%{ord(match[0]):02X}", text)
