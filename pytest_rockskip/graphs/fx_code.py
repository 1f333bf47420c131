"""Parses the FX code in a depyf dump, without running it."""

from __future__ import annotations

import ast
import functools
import re
import warnings
from collections.abc import Mapping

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
    refs,
)
from pytest_rockskip.secrecy import masked

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "truediv", ast.FloorDiv: "floordiv",
    ast.Mod: "mod", ast.Pow: "pow", ast.MatMult: "matmul", ast.LShift: "lshift", ast.RShift: "rshift",
    ast.BitAnd: "and_", ast.BitOr: "or_", ast.BitXor: "xor", ast.Invert: "invert", ast.Not: "not_",
    ast.UAdd: "pos", ast.USub: "neg", ast.Eq: "eq", ast.NotEq: "ne", ast.Lt: "lt", ast.LtE: "le",
    ast.Gt: "gt", ast.GtE: "ge", ast.Is: "is_", ast.IsNot: "is_not",
}  # fmt: skip

_TENSOR = re.compile(r"(?:(\w+)\()?(\w+)\[([^\]]*)\](?:\[([^\]]*)\])?([\w:]*)(?:[,)].*)?")
_SYMBOLIC = re.compile(r"Sym\((.*)\)")
_FLOAT = re.compile(r"zu?f\d|\d\.\d|Float|TrueDiv")

_literal = functools.lru_cache(maxsize=1024)(Literal)


class DumpError(Exception):
    def __init__(self, cause: str, line: int | None) -> None:
        super().__init__(cause)
        self.line = line


def parse_dump(source: str, renames: Mapping[str, str] | None = None) -> Function:
    """`renames` replaces the global names that FX made up for the user's functions and types."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except SyntaxError as error:
        raise DumpError(f"not valid Python: {error.msg}", error.lineno) from None
    # depyf writes a bare function where torch's annotated class does not compile.
    owner = next((item for item in tree.body if isinstance(item, ast.ClassDef)), tree)
    return _Parser(owner, renames or {}).parse()


class _Parser:
    def __init__(self, owner: ast.ClassDef | ast.Module, renames: Mapping[str, str]) -> None:
        self._owner, self._renames = owner, renames
        self._inputs: dict[str, Input] = {}
        self._nodes: list[Node] = []
        self._defined: set[str] = set()
        self._declared: dict[str, Type] = {}
        self._in_place: Call | None = None

    def parse(self) -> Function:
        functions = (item for item in self._owner.body if isinstance(item, ast.FunctionDef))
        forward = next((item for item in functions if item.name == "forward"), None)
        if forward is None:
            raise DumpError("there is no `def forward`", getattr(self._owner, "lineno", 1))
        for position, parameter in enumerate(forward.args.args[1:]):
            type_ = parse_annotation(parameter.annotation)
            self._inputs[parameter.arg] = Input(parameter.arg, f"arg{position}", type=type_)
        self._defined.update(self._inputs)
        for statement in forward.body:
            if isinstance(statement, ast.Return):
                result = self._argument(_flat_result(statement.value))
                is_sequence = isinstance(result, Group) and result.brackets != "{}"
                values = result.items if isinstance(result, Group) and is_sequence else (result,)
                return Function(tuple(self._inputs.values()), tuple(self._nodes), tuple(map(Output, values)))
            self._statement(statement)
        raise DumpError("`forward` has no `return`; the dump may be truncated", forward.end_lineno)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            # A joint graph takes its inputs as trees. It declares the leaves' types, then unpacks them.
            case ast.AnnAssign(ast.Name(name), annotation, None):
                self._declared[name] = parse_annotation(annotation)
            case ast.Assign([ast.Tuple(targets)], ast.Call(ast.Attribute(_, "tree_flatten_spec"))):
                names = [ast.unparse(target) for target in targets]
                self._inputs = {
                    name: Input(name, f"arg{position}", type=self._declared.get(name))
                    for position, name in enumerate(names)
                }
                self._defined.update(names)
            case ast.Assign([ast.Subscript(container, key)], value):
                self._in_place = self._operator("setitem", container, key, value)
            case ast.AugAssign(target, op, value):
                self._in_place = self._operator("i" + _OPERATORS[type(op)].rstrip("_"), target, value)
            case ast.Assign(_, ast.Constant(None)) | ast.Pass() | ast.Expr(ast.Constant()):
                pass  # FX frees each value after its last use
            case ast.Assign([ast.Name(name)], value):
                self._assignment(name, value, None)
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                self._assignment(name, value, annotation)
            case _:
                raise DumpError(f"not FX code: {masked(ast.unparse(statement))[:60]!r}", statement.lineno)

    def _assignment(self, name: str, value: ast.expr, annotation: ast.expr | None) -> None:
        if self._in_place:  # FX writes `x += y;  iadd = x`
            call, self._in_place = self._in_place, None
        elif isinstance(value, ast.Name) and value.id in self._inputs:  # and `l_x_ = L_x_`
            parameter = self._inputs[value.id]
            self._inputs[value.id] = Input(name, parameter.label, type=parameter.type)
            self._defined.add(name)
            return
        else:
            call = self._call(value)
        self._nodes.append(Node(name, call, parse_annotation(annotation)))
        self._defined.add(name)

    def _call(self, tree: ast.expr) -> Call:
        if (path := self._attribute_path(tree)) is not None:
            return Call(GET_ATTR, (self._attribute(path),))
        match tree:
            case ast.Call(function, positional, keywords):
                args = tuple([self._argument(item) for item in positional])
                kwargs = tuple([(item.arg or "**", self._argument(item.value)) for item in keywords])
                if (path := self._attribute_path(function)) is not None:
                    return Call("call_module", (Call(GET_ATTR, (self._attribute(path),)), *args), kwargs)
                if (op := self._global_name(function)) is not None:
                    return Call(op, args, kwargs)
                if isinstance(function, ast.Attribute):
                    return Call(f"Tensor.{function.attr}", (self._argument(function.value), *args), kwargs)
                return Call("operator.call", (self._argument(function), *args), kwargs)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
                return self._operator(_OPERATORS[type(op)], left, right)
            case ast.UnaryOp(unary, operand):
                return self._operator(_OPERATORS[type(unary)], operand)
            case ast.Subscript(container, key):
                return self._operator("getitem", container, key)
            case ast.Attribute(value, attribute):
                return Call("getattr", (self._argument(value), Literal(repr(attribute))))
        raise DumpError(f"not FX code: {masked(ast.unparse(tree))[:60]!r}", tree.lineno)

    def _operator(self, name: str, *operands: ast.expr) -> Call:
        return Call(f"operator.{name}", tuple([self._argument(operand) for operand in operands]))

    def _argument(self, tree: ast.expr) -> Argument:
        match tree:
            case ast.Name(name) if name in self._defined:
                return Ref(name)
            case ast.Constant(value):
                # Not repr: which characters it escapes depends on Python's Unicode tables.
                return _literal(ascii(value))
            case ast.UnaryOp(ast.USub(), ast.Constant(value)):
                return Literal(f"-{value!r}")
            case ast.List(items):
                return Group("[]", tuple([self._argument(item) for item in items]))
            case ast.Tuple(items):
                return Group("()", tuple([self._argument(item) for item in items]))
            case ast.Set(items):
                return Group("{}", tuple(sorted((self._argument(item) for item in items), key=repr)))
            case ast.Dict(keys, values):
                pairs = ((key, value) for key, value in zip(keys, values, strict=True) if key)
                return Group("{}", tuple(Group(":", tuple(map(self._argument, pair))) for pair in pairs))
            case ast.Call(ast.Name("device"), [], keywords):
                return Device(":".join(str(getattr(item.value, "value", "?")) for item in keywords))
            case ast.Name(name) if SYMBOL.fullmatch(name):
                return Size(name)
            case ast.Name() | ast.Attribute() if (text := self._global_name(tree)) is not None:
                return Literal(text)
        call = self._call(tree)
        if refs(call):
            return call
        if any(isinstance(item, ast.Name) and SYMBOL.fullmatch(item.id) for item in ast.walk(tree)):
            return call if call.op == "slice" else Size(ast.unparse(tree))
        return call if isinstance(tree, ast.Call) else Literal(ast.unparse(tree))

    def _global_name(self, tree: ast.expr) -> str | None:
        parts = []
        while isinstance(tree, ast.Attribute):
            parts.append(tree.attr)
            tree = tree.value
        if not isinstance(tree, ast.Name) or tree.id in self._defined:
            return None
        return ".".join([self._renames.get(tree.id, tree.id), *reversed(parts)]).removeprefix("torch.ops.")

    def _attribute_path(self, tree: ast.expr) -> str | None:
        return None if "self" in self._defined else _attribute_path(tree)

    def _attribute(self, path: str) -> Argument:
        for item in self._owner.body:
            if isinstance(item, ast.ClassDef) and item.name == path:
                return _Parser(item, self._renames).parse()
        return Literal(path)


def _flat_result(tree: ast.expr | None) -> ast.expr:
    match tree:
        case ast.Call(ast.Attribute(_, "tree_unflatten"), [leaves, _]):
            return leaves
    return tree or ast.Constant(None)


def _attribute_path(tree: ast.expr) -> str | None:
    """The dotted path that `self.a.b` or `getattr(self, "0")` reads; None for anything else."""
    match tree:
        case ast.Attribute(owner, name) | ast.Call(ast.Name("getattr"), [owner, ast.Constant(str(name))]):
            if isinstance(owner, ast.Name):
                return name if owner.id == "self" else None
            path = _attribute_path(owner)
            return None if path is None else f"{path}.{name}"
    return None


def parse_annotation(tree: ast.expr | None) -> Type:
    is_text = isinstance(tree, ast.Constant) and isinstance(tree.value, str)
    return _parse_type(str(tree.value)) if is_text and isinstance(tree, ast.Constant) else None


@functools.lru_cache(maxsize=4096)
def _parse_type(text: str) -> Type:
    if symbolic := _SYMBOLIC.fullmatch(text):
        return SymbolicType(symbolic[1], is_float=bool(_FLOAT.search(text)))
    tensor = _TENSOR.fullmatch(text)
    if not tensor:
        return None
    variety, dtype, shape, strides, device = tensor.groups()
    return TensorType(
        dtype, _split(shape), _split(strides) if strides else None, device or "cpu", variety or ""
    )


def _split(sizes: str) -> tuple[str, ...]:
    """Split at the commas outside brackets, since `Max(1, s77)` is one size."""
    parts, depth, start = [], 0, 0
    for position, character in enumerate(sizes):
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append(sizes[start:position].strip())
            start = position + 1
    return (*parts, sizes[start:].strip()) if sizes else ()
