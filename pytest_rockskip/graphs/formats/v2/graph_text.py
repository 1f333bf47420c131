"""Where format 2 spells a graph otherwise than format 1.

It writes what torch's indices and serial numbers stand for, and how a DTensor is spread. Its outline of
Inductor's code has every kind of GPU kernel, and no names of sizes.
"""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from dataclasses import replace

from pytest_rockskip.graphs.formats.v1 import outline as v1
from pytest_rockskip.graphs.formats.v1.printer import Printed, print_graph
from pytest_rockskip.graphs.formats.v1.sizes import Symbols
from pytest_rockskip.graphs.program import (
    Argument,
    Call,
    Collective,
    Function,
    GeneratedCode,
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

_ALLOCATION = re.compile(r"(tracked_)?empty_strided(_[a-z_]+)?")
# A kernel's number of elements, a product of sizes that is computed once, and an input's shape.
_SIZE_VARIABLE = re.compile(r"\w+numel|ps\d+|\w+_\d+_(size|stride)")
_PARTITION_ARGUMENTS = re.compile(r"partition\d+_args")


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
    """So that a failure's summary names them, and a snapshot without graphs holds them too."""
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


def outline(code: GeneratedCode, input_names: Mapping[str, str], symbols: Symbols) -> Printed:
    wrapper = replace(code, source=_without_kernels(code.source), kernels=code.loops)
    return v1.outline(wrapper, input_names, symbols, _Outline)


def _without_kernels(source: str) -> str:
    """Torch 2.16 defines Triton kernels as functions of the wrapper. Their bodies follow the GPU's tuning."""
    tree = ast.parse(source)
    kept = [item for item in tree.body if not (isinstance(item, ast.FunctionDef) and item.decorator_list)]
    return source if len(kept) == len(tree.body) else ast.unparse(ast.Module(kept, []))


class _Outline(v1.Outline):
    def _block(self, statements: list[ast.stmt], indent: str) -> None:
        for statement in statements:
            match statement:
                case ast.Assign([ast.Name(name)]) if _SIZE_VARIABLE.fullmatch(name):
                    pass
                case ast.Expr(ast.Call(called) as call) if kernel := self._kernel_name(called):
                    self._launch(kernel, call, indent)
                case ast.Assign([target], ast.Call() as call) if self._is_allocation(call):
                    self.ops["allocate"] += 1
                    self.lines.append(f"{indent}{self._text(target)} = {self._allocation(call)}")
                # A graph partition takes its sizes in the order of their names.
                case ast.Assign([ast.Name(name) as target], ast.List(items)) if (
                    _PARTITION_ARGUMENTS.fullmatch(name)
                ):
                    self.lines.append(f"{indent}{self._text(target)} = [{self._without_sizes(items)}]")
                case ast.Assign([ast.Tuple(targets)], value) if not (
                    self._in_call and ast.unparse(value) == "args"
                ):
                    # Written here, since Python versions differ in the brackets around such targets.
                    self._count_calls(statement)
                    self.lines.append(f"{indent}[{self._without_sizes(targets)}] = {self._text(value)}")
                case _:
                    super()._block([statement], indent)

    def _kernel_name(self, called: ast.expr) -> str | None:
        """A kernel is called as `name(...)`, or through an attribute such as `name.run(...)`."""
        spellings = ast.unparse(called), ast.unparse(called).partition(".")[0]
        return next((name for name in spellings if name in self._code.kernels), None)

    def _launch(self, name: str, call: ast.Call, indent: str) -> None:
        if name not in self._code.triton_calls:
            self._kernel(name, call, indent)
            return
        # Here a number may be any scalar of the user's, so all stay.
        users = self._code.triton_calls[name]
        self.ops.update(["kernel", f"triton.{users.kernel}"])
        self.lines.append(f"{indent}{self._next('kernel')} = kernel({', '.join(map(self._text, call.args))})")
        self.lines.append(f"{indent}    {self._triton_text(users)}")

    def _triton_text(self, call: TritonCall) -> str:
        alone = Function((), (Node("call", triton_call(call)),), ())
        statement = print_graph(alone, self._symbols, "cpu").statements[1]
        return f"{statement.op}({statement.arguments})"

    def _is_allocation(self, call: ast.Call) -> bool:
        match call.func:
            case ast.Attribute(ast.Call() as padded, "as_strided"):
                return self._is_allocation(padded)
        return bool(_ALLOCATION.fullmatch(ast.unparse(call.func)))

    def _allocation(self, call: ast.Call) -> str:
        match call.func:
            case ast.Attribute(ast.Call() as padded, "as_strided"):
                return f"{self._allocation(padded)}.as_strided({', '.join(map(self._text, call.args))})"
        # MPS and out-of-tree devices give the dtype by keyword.
        details = [*call.args, *(item.value for item in call.keywords if item.arg == "dtype")]
        return f"allocate({', '.join(map(self._text, details))})"

    def _without_sizes(self, items: list[ast.expr]) -> str:
        return ", ".join(self._text(item) for item in items if not self._is_size(item))

    def _is_size(self, tree: ast.expr) -> bool:
        return super()._is_size(tree) or bool(
            isinstance(tree, ast.Name) and _SIZE_VARIABLE.fullmatch(tree.id)
        )

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in self._code.groups:
            return ast.Name(group_text(self._code.groups[node.value]))
        return super().visit(node)
