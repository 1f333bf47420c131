"""An outline of the code that Inductor generated: the wrapper's allocations and calls.

The kernels' own source changes with the thread count and the vector width, so only their ops appear.
"""

from __future__ import annotations

import ast
import copy
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from pytest_rockskip.graphs.cost.wrapper import ALLOCATION
from pytest_rockskip.graphs.formats.meanings import group_text, triton_call
from pytest_rockskip.graphs.formats.printer import Printed, print_graph
from pytest_rockskip.graphs.formats.sizes import Symbols
from pytest_rockskip.graphs.program import SYMBOL, Function, GeneratedCode, Node, TritonCall
from pytest_rockskip.graphs.statements import statements_of
from pytest_rockskip.messages import RockskipError

_NOISE = re.compile(
    r"assert_\w+|args\.clear|\w+\.clear|torch\.\w+\.set_device|copy_(if_)?misaligned|get_raw_stream"
)
# A kernel's number of elements, a product of sizes that is computed once, and an input's shape.
_SIZE_VARIABLE = re.compile(r"\w+numel|ps\d+|\w+_\d+_(size|stride)")
_PARTITION_ARGUMENTS = re.compile(r"partition\d+_args")
_BUFFER = re.compile(r"buf\d+")
_TOOLING = frozenset({"get_args", "benchmark_compiled_module", "__init__", "recursively_apply_fns"})


def outline(
    code: GeneratedCode, input_names: Mapping[str, str], symbols: Symbols, version: int = 2
) -> Printed:
    """`version` is that of the graphs' spelling. The first leaves more of the wrapper's lines as they are."""
    tree = ast.parse(code.source)
    if version > 1:
        code = replace(code, kernels=code.loops)
        # Torch 2.16 defines Triton kernels as functions here. Their bodies follow the GPU's tuning.
        tree.body = [
            one for one in tree.body if not (isinstance(one, ast.FunctionDef) and one.decorator_list)
        ]
    else:
        code = replace(code, triton_calls={}, groups={})
    functions = [
        item for item in ast.walk(tree) if isinstance(item, ast.FunctionDef) and item.name not in _TOOLING
    ]
    if not any(function.name == "call" for function in functions):
        raise RockskipError("cannot outline Inductor's code on this torch: its wrapper has no `call`")
    writer = _Outliner(code, input_names, symbols, [function.name for function in functions], version)
    for function in sorted(functions, key=lambda function: function.name != "call"):
        writer.function(function)
    return Printed(statements_of("\n".join(writer.lines)), writer.ops, {})


class _Outliner(ast.NodeTransformer):
    def __init__(
        self,
        code: GeneratedCode,
        names: Mapping[str, str],
        symbols: Symbols,
        functions: list[str],
        version: int,
    ) -> None:
        self._code, self._input_names, self._symbols = code, names, symbols
        self._is_first = version == 1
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
                case ast.Assign([ast.Name(name)]) if self._is_size_variable(name):
                    pass
                case ast.Expr(ast.Call(called) as call) if kernel := self._kernel_name(called):
                    self._kernel(kernel, call, indent)
                case ast.Assign([target], ast.Call() as call) if self._is_allocation(call):
                    self.ops["allocate"] += 1
                    self.lines.append(f"{indent}{self._text(target)} = {self._allocation(call)}")
                # A graph partition takes its sizes in the order of their names.
                case ast.Assign([ast.Name(name) as target], ast.List(items)) if (
                    _PARTITION_ARGUMENTS.fullmatch(name) and not self._is_first
                ):
                    self.lines.append(f"{indent}{self._text(target)} = [{self._without_sizes(items)}]")
                # Written here, since Python versions differ in the brackets around such targets.
                case ast.Assign([ast.Tuple(targets)], value) if not self._is_first:
                    self._count_calls(statement)
                    self.lines.append(f"{indent}[{self._without_sizes(targets)}] = {self._text(value)}")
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

    def _kernel_name(self, called: ast.expr) -> str | None:
        """A kernel is called as `name(...)`, or through an attribute such as `name.run(...)`."""
        whole = ast.unparse(called)
        spellings = [whole.removesuffix(".run")] if self._is_first else [whole, whole.partition(".")[0]]
        return next((name for name in spellings if name in self._code.kernels), None)

    def _kernel(self, name: str, call: ast.Call, indent: str) -> None:
        if users := self._code.triton_calls.get(name):
            # Here a number may be any scalar of the user's, so all stay.
            self.ops.update(["kernel", f"triton.{users.kernel}"])
            self.lines.append(
                f"{indent}{self._next('kernel')} = kernel({', '.join(map(self._text, call.args))})"
            )
            self.lines.append(f"{indent}    {self._triton_text(users)}")
            return
        # Sizes and the launch grid follow from the buffers' shapes.
        arguments = self._without_sizes(call.args)
        loops = [Counter(ops) for ops in self._code.kernels[name]]
        self.ops["kernel"] += 1
        self.ops["loop"] += len(loops)
        self.lines.append(f"{indent}{self._next('kernel')} = kernel({arguments})")
        for loop in loops:
            self.ops.update(loop)
            fused = ", ".join(op if count == 1 else f"{count}*{op}" for op, count in loop.items())
            self.lines.append(f"{indent}    loop({fused})")

    def _triton_text(self, call: TritonCall) -> str:
        alone = Function((), (Node("call", triton_call(call)),), ())
        statement = print_graph(alone, self._symbols, "cpu").statements[1]
        return f"{statement.op}({statement.arguments})"

    def _is_allocation(self, call: ast.Call) -> bool:
        if self._is_first:
            return len(call.args) == 3 and bool(
                re.fullmatch(r"empty_strided(_[a-z]+)?", ast.unparse(call.func))
            )
        match call.func:
            case ast.Attribute(ast.Call() as padded, "as_strided"):
                return self._is_allocation(padded)
        return bool(ALLOCATION.fullmatch(ast.unparse(call.func)))

    def _allocation(self, call: ast.Call) -> str:
        match call.func:
            case ast.Attribute(ast.Call() as padded, "as_strided"):
                return f"{self._allocation(padded)}.as_strided({', '.join(map(self._text, call.args))})"
        # MPS and out-of-tree devices give the dtype by keyword.
        details = [*call.args, *(item.value for item in call.keywords if item.arg == "dtype")]
        return f"allocate({', '.join(map(self._text, details))})"

    def _without_sizes(self, items: list[ast.expr]) -> str:
        return ", ".join(self._text(item) for item in items if not self._is_size(item))

    def _is_size_variable(self, name: str) -> bool:
        return not self._is_first and bool(_SIZE_VARIABLE.fullmatch(name))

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
        if isinstance(tree, ast.Name) and self._is_size_variable(tree.id):
            return True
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
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node.value in self._code.groups:
            return ast.Name(group_text(self._code.groups[node.value]))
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
