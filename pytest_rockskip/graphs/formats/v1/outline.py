"""An outline of the code that Inductor generated: the wrapper's allocations and calls.

The kernels' own source changes with the thread count and the vector width, so only their ops appear.
"""

from __future__ import annotations

import ast
import copy
import re
from collections import Counter
from collections.abc import Mapping

from pytest_rockskip.graphs.formats.v1.printer import Printed
from pytest_rockskip.graphs.formats.v1.sizes import Symbols
from pytest_rockskip.graphs.program import SYMBOL, GeneratedCode
from pytest_rockskip.graphs.statements import statements_of
from pytest_rockskip.messages import RockskipError

_NOISE = re.compile(
    r"assert_\w+|args\.clear|\w+\.clear|torch\.\w+\.set_device|copy_(if_)?misaligned|get_raw_stream"
)
_ALLOCATION = re.compile(r"empty_strided(_[a-z]+)?")
_BUFFER = re.compile(r"buf\d+")
_TOOLING = frozenset({"get_args", "benchmark_compiled_module", "__init__", "recursively_apply_fns"})


def outline(
    code: GeneratedCode, input_names: Mapping[str, str], symbols: Symbols, kind: type[Outline] | None = None
) -> Printed:
    tree = ast.parse(code.source)
    functions = [
        item for item in ast.walk(tree) if isinstance(item, ast.FunctionDef) and item.name not in _TOOLING
    ]
    if not any(function.name == "call" for function in functions):
        raise RockskipError("cannot outline Inductor's code on this torch: its wrapper has no `call`")
    writer = (kind or Outline)(code, input_names, symbols, [function.name for function in functions])
    for function in sorted(functions, key=lambda function: function.name != "call"):
        writer.function(function)
    return Printed(statements_of("\n".join(writer.lines)), writer.ops, {})


class Outline(ast.NodeTransformer):
    def __init__(
        self, code: GeneratedCode, names: Mapping[str, str], symbols: Symbols, functions: list[str]
    ) -> None:
        self._code, self._input_names, self._symbols = code, names, symbols
        self._counters: Counter[str] = Counter()
        self._names = {name: self._next(f"{code.direction}.part") for name in functions if name != "call"}
        self._names["call"] = code.direction
        self._locals: set[str] = set()
        self._in_call = False
        self.ops: Counter[str] = Counter()
        self.lines: list[str] = []

    def function(self, function: ast.FunctionDef) -> None:
        self._locals = {
            item.id
            for item in ast.walk(function)
            if isinstance(item, ast.Name) and isinstance(item.ctx, ast.Store)
        }
        self._in_call = function.name == "call"
        self.lines.append(f"def {self._names[function.name]}():")
        self._block(function.body, "    ")

    def _block(self, statements: list[ast.stmt], indent: str) -> None:
        for statement in statements:
            match statement:
                case ast.Delete() | ast.Pass():
                    pass
                case ast.Assign(_, ast.Call(called)) | ast.Expr(ast.Call(called)) if _NOISE.fullmatch(
                    ast.unparse(called)
                ):
                    pass
                case ast.Assign(_, ast.Name("args")) if self._in_call:
                    pass  # the inputs are listed in the graph of the same direction
                case ast.Assign([ast.Name(name)]) if SYMBOL.fullmatch(name) and name[0] == "s":
                    pass  # torch unpacks the input sizes in the order of their names
                case ast.With():
                    self._block(statement.body, indent)
                case ast.If(test, body, otherwise) | ast.While(test, body, otherwise):
                    self.lines.append(f"{indent}{type(statement).__name__.lower()} {self._text(test)}:")
                    self._block(body, indent + "    ")
                    if otherwise:
                        self.lines.append(f"{indent}else:")
                        self._block(otherwise, indent + "    ")
                case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(ast.Name(name), "run")) as call) if (
                    name in self._code.kernels
                ):
                    self._kernel(name, call, indent)
                case ast.Assign([target], ast.Call(ast.Name(name), [shape, strides, dtype])) if (
                    _ALLOCATION.fullmatch(name)
                ):
                    self.ops["allocate"] += 1
                    details = ", ".join(map(self._text, (shape, strides, dtype)))
                    self.lines.append(f"{indent}{self._text(target)} = allocate({details})")
                case ast.Return(ast.Tuple(values)):
                    texts = [self._text(value) for value in values if not self._is_size(value)]
                    self.lines += [
                        f"{indent}return (",
                        *(f"{indent}    {text}," for text in texts),
                        f"{indent})",
                    ]
                case _:
                    self._count_calls(statement)
                    self.lines += [indent + line for line in self._text(statement).splitlines()]

    def _kernel(self, name: str, call: ast.Call, indent: str) -> None:
        # Sizes and the launch grid follow from the buffers' shapes.
        arguments = [self._text(item) for item in call.args if not self._is_size(item)]
        loops = [Counter(ops) for ops in self._code.kernels[name]]
        self.ops["kernel"] += 1
        self.ops["loop"] += len(loops)
        self.lines.append(f"{indent}{self._next('kernel')} = kernel({', '.join(arguments)})")
        for loop in loops:
            self.ops.update(loop)
            fused = ", ".join(op if count == 1 else f"{count}*{op}" for op, count in loop.items())
            self.lines.append(f"{indent}    loop({fused})")

    def _count_calls(self, statement: ast.stmt) -> None:
        for item in ast.walk(statement):
            if isinstance(item, ast.Call) and (name := ast.unparse(item.func)).startswith(
                ("extern_kernels.", "torch.ops.", "aten.")
            ):
                self.ops[name.removeprefix("torch.ops.")] += 1

    def _is_size(self, tree: ast.expr) -> bool:
        """Whether this is a number that is made of symbols and sizes among the inputs."""
        if isinstance(tree, ast.Constant):
            return isinstance(tree.value, int | None)  # None is the gradient of a size
        names = [item.id for item in ast.walk(tree) if isinstance(item, ast.Name)]
        return bool(names) and all(
            SYMBOL.fullmatch(name) or name.endswith("numel") or name in ("max", "min", "math")
            for name in names
        )

    def _text(self, tree: ast.AST) -> str:
        return ast.unparse(self.visit(copy.deepcopy(tree))).replace("torch.ops.", "")

    def _next(self, stem: str) -> str:
        self._counters[stem] += 1
        return f"{stem}_{self._counters[stem] - 1}"

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.BinOp | ast.Name | ast.Call) and self._is_size(node):
            return ast.Name(self._symbols.text(ast.unparse(node)))
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "device":
            return ast.Name("device")
        if isinstance(node, ast.Name):
            return ast.Name(self._rename(node.id))
        return self.generic_visit(node)

    def _rename(self, name: str) -> str:
        if name in self._input_names:
            return self._input_names[name]
        if name not in self._names and name in self._locals:
            self._names[name] = self._next("buffer" if _BUFFER.search(name) else "value")
        return self._names.get(name, name)
