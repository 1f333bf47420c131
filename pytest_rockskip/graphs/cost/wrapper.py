"""Reads what Inductor's wrapper launches and allocates from its text, which a cache hit brings along too."""

from __future__ import annotations

import ast
import contextlib
import functools
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

ALLOCATION = re.compile(r"(tracked_)?empty_strided(_[a-z_]+)?")
_LIBRARY = re.compile(
    r"(?:extern_kernels|torch\.ops\.\w+|aten|inductor_ops|_quantized)\.(\w+).*|\w+\.(copy)_"
)
_COMPILING = re.compile(r"async_compile\.\w+|compile_mps_shader|\w*MultiKernel\w*")
_PARTITION = re.compile(r"self\.partitions\[(\d+)\]")
_SIZE = re.compile(r"(s|u|ps)\d+|\w+_(size|stride)|\w+numel")
_LOOP_NEST = re.compile(r"\bfor ?\((?:int64_t|long) x0 ?=")
_FUSED = re.compile(r"_fused_(\w+)_\d+\Z")
_ORIGINS = re.compile(r"\s*# .*Source Nodes: \[(.*?)\], Original ATen: \[(.*?)\]")
_BITS = re.compile(r"[a-z]+(\d+)")
_SIZE_FUNCTIONS = {"math": math} | {each.__name__: each for each in (abs, float, int, max, min, round)}
_SIZE_FROM_DATA = 2  # the least for which torch compiles no special case
_NO_SIZE = (ArithmeticError, AttributeError, TypeError)


@dataclass(frozen=True)
class Geometry:
    """Stands for a tensor among the inputs, and answers what the wrapper asks of one."""

    sizes: tuple[int, ...]
    strides: tuple[int, ...]

    def size(self) -> tuple[int, ...]:
        return self.sizes

    def stride(self) -> tuple[int, ...]:
        return self.strides


@dataclass(frozen=True)
class Launch:
    ops: str  # as Inductor names them: "bmm", "add_mul_sin"
    sources: tuple[str, ...] = ()  # the names of Dynamo's nodes, where a comment gives them
    # A C++ kernel holds all loops between two library calls, fused or not. Each counts, as it would on a GPU.
    loops: int = 1


@dataclass
class Allocation:
    dtype: str
    shape: tuple[int, ...]
    bytes: int
    writer: Launch | None = None  # the first to be given it


@dataclass
class WrapperRun:
    launches: list[Launch] = field(default_factory=list)
    allocations: list[Allocation] = field(default_factory=list)


def run_of(source: str, inputs: Sequence[object]) -> WrapperRun | None:
    """For these numbers and `Geometry`s. None for a wrapper that cannot be read, such as one in C++.

    Both branches of a `cond` count, a `while_loop`'s body counts once, and a size from data is a constant.
    """
    wrapper = _parsed(source)
    if "call" not in wrapper.functions:
        return None
    reader = _WrapperReader(wrapper, inputs)
    try:
        reader.visit_function("call")
    except _NO_SIZE:
        return None
    return reader.run


@dataclass(frozen=True)
class _Wrapper:
    lines: list[str]
    functions: dict[str, ast.FunctionDef]
    kernels: dict[str, int]  # the number of loops, by name


@functools.lru_cache(maxsize=32)
def _parsed(source: str) -> _Wrapper:
    wrapper = _Wrapper(source.split("\n"), {}, {})
    for item in ast.parse(source).body:
        match item:
            case ast.Assign([ast.Name(name)], ast.Call(called) as call) if _COMPILING.fullmatch(
                ast.unparse(called)
            ):
                code = "".join(str(each.value) for each in call.args if isinstance(each, ast.Constant))
                wrapper.kernels[name] = len(_LOOP_NEST.findall(code)) or 1
            case ast.FunctionDef(name) if item.decorator_list:  # a Triton kernel, from torch 2.16 on
                wrapper.kernels[name] = 1
            case ast.FunctionDef(name):
                wrapper.functions[name] = item
            case ast.ClassDef():
                wrapper.functions.update({f.name: f for f in item.body if isinstance(f, ast.FunctionDef)})
    return wrapper


class _WrapperReader(ast.NodeVisitor):
    def __init__(self, wrapper: _Wrapper, inputs: Sequence[object]) -> None:
        self.run = WrapperRun()
        self._wrapper, self._inputs = wrapper, inputs
        # A symbol has one value in all of a wrapper's functions.
        self._values: dict[str, Any] = defaultdict(lambda: _SIZE_FROM_DATA, _SIZE_FUNCTIONS)
        self._is_in_a_part = False
        self._unwritten: dict[str, Allocation] = {}

    def visit_function(self, name: str) -> None:
        was_in_a_part, self._is_in_a_part = self._is_in_a_part, name != "call"
        self.generic_visit(self._wrapper.functions[name])
        self._is_in_a_part = was_in_a_part

    def visit_Assign(self, node: ast.Assign) -> None:
        count = len(self.run.allocations)
        self.visit(node.value)
        match node.targets[0], node.value:
            case ast.Tuple(names), ast.Name("args") if not self._is_in_a_part:
                self._values.update(zip(map(ast.unparse, names), self._inputs, strict=False))
            case ast.Name(name), ast.Call() if len(self.run.allocations) > count and "buf" in name:
                self._unwritten[name] = self.run.allocations[-1]
            case ast.Name(name), value if _SIZE.fullmatch(name) and name not in self._values:
                with contextlib.suppress(*_NO_SIZE):  # It is read from a buffer.
                    self._values[name] = self._value_of(value)
            case ast.Name(name), ast.Call(ast.Name("reinterpret_tensor"), [ast.Name(base), *_]):
                if base in self._unwritten:
                    self._unwritten[name] = self._unwritten[base]

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        called = _PARTITION.sub(r"partition_\1", ast.unparse(node.func))
        owner = called.partition(".")[0]
        if ALLOCATION.fullmatch(called):
            self.run.allocations.append(self._allocation(node))
        elif called in self._wrapper.functions:
            self.visit_function(called)
        elif owner in self._wrapper.kernels:
            fused = _FUSED.search(owner)
            self._launch(
                node, fused[1] if fused else owner.rstrip("_0123456789"), self._wrapper.kernels[owner]
            )
        elif library := _LIBRARY.fullmatch(called):
            self._launch(node, library[1] or library[2], 1)

    def _launch(self, call: ast.Call, ops: str, loops: int) -> None:
        sources = tuple(name for names in self._sources_above(call.lineno) for name in names.split(", "))
        launch = Launch(ops.strip("_"), tuple(filter(None, sources)), loops)
        self.run.launches.append(launch)
        for name in (item.id for item in ast.walk(call) if isinstance(item, ast.Name)):
            if allocation := self._unwritten.pop(name, None):
                allocation.writer = allocation.writer or launch

    def _sources_above(self, number: int) -> Iterator[str]:
        """From the comment that stands between the last launch or allocation and this line."""
        for at in range(number - 2, -1, -1):
            line = self._wrapper.lines[at]
            if origins := _ORIGINS.match(line):
                yield origins[1]
            if origins or not re.match(r"\s*(#|\w*stream\d* =|\w+numel =|ps\d+ =)", line):
                return

    def _allocation(self, call: ast.Call) -> Allocation:
        shape, strides = (tuple(map(int, self._value_of(each))) for each in call.args[:2])
        given = [*call.args[2:], *(item.value for item in call.keywords if item.arg == "dtype")]
        dtype = ast.unparse(given[0]).removeprefix("torch.")
        last = sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        bits = _BITS.match(dtype)
        item_size = max(1, int(bits[1]) // 8) if bits else 1
        return Allocation(dtype, shape, (last + 1) * item_size if min(shape, default=1) > 0 else 0)

    def _value_of(self, expression: ast.expr) -> Any:
        """Arithmetic on sizes, from the code that the test itself has run."""
        return eval(compile(ast.Expression(expression), "<size>", "eval"), {"__builtins__": {}}, self._values)
