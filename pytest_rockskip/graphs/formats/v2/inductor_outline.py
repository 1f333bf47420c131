"""Format 2's outline of Inductor's code: format 1's, with every kind of GPU kernel and no names of sizes."""

from __future__ import annotations

import ast
import re
from collections.abc import Mapping
from dataclasses import replace

from pytest_rockskip.graphs.formats.v1 import outline as v1
from pytest_rockskip.graphs.formats.v1.printer import Printed, print_graph
from pytest_rockskip.graphs.formats.v1.sizes import Symbols
from pytest_rockskip.graphs.formats.v2.meanings import group_text, triton_call
from pytest_rockskip.graphs.program import Function, GeneratedCode, Node, TritonCall

_ALLOCATION = re.compile(r"(tracked_)?empty_strided(_[a-z_]+)?")
# A kernel's number of elements, a product of sizes that is computed once, and an input's shape.
_SIZE_VARIABLE = re.compile(r"\w+numel|ps\d+|\w+_\d+_(size|stride)")
_PARTITION_ARGUMENTS = re.compile(r"partition\d+_args")


def outline(code: GeneratedCode, input_names: Mapping[str, str], symbols: Symbols) -> Printed:
    return v1.outline(replace(code, kernels=code.loops), input_names, symbols, _Outline)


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
