"""A user's Triton call. In torch's graph, its kernel and scalars are only indices into a global table."""

from __future__ import annotations

import ast
import enum
import hashlib
import inspect
import textwrap
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch

from pytest_rockskip.graphs.program import Argument, Call, Group, Literal, TritonCall
from pytest_rockskip.graphs.torch_api.manifest import find

_NO_VALUE = object()


def is_triton_call(node: torch.fx.Node) -> bool:
    return "constant_args_idx" in node.kwargs and "kernel_idx" in node.kwargs


def triton_call_of(node: torch.fx.Node, call: Call) -> TritonCall:
    """`call` is the node as torch wrote it."""
    table = find("torch._higher_order_ops.triton_kernel_wrap:kernel_side_table")
    kernel = table.get_kernel(node.kwargs["kernel_idx"])
    options = {key: value for key, value in call.kwargs if key not in ("kernel_idx", "constant_args_idx")}
    passed = options.pop("kwargs")
    assert isinstance(passed, Group)
    arguments = {
        key: pair.items[1]
        for key, pair in zip(node.kwargs["kwargs"], passed.items, strict=True)
        if isinstance(pair, Group)
    }
    constants = table.get_constant_args(node.kwargs["constant_args_idx"])
    arguments |= {key: _constant(value) for key, value in constants.items()}
    for option in ("restore_value", "reset_to_zero"):
        if names := getattr(kernel, option, None):
            options[option] = _constant(sorted(names))
    return _call(kernel, getattr(kernel, "configs", ()), options, arguments)


def defined_kernel(kernel: Any, configs: Sequence[Any], arguments: Mapping[str, object]) -> TritonCall:
    """A user's kernel as Inductor compiles it, with the constants that its calls no longer pass."""
    baked = [item.name for item in getattr(kernel, "params", ()) if item.is_constexpr]
    return _call(kernel, configs, {}, {key: _constant(arguments[key]) for key in baked if key in arguments})


def _call(
    kernel: Any, configs: Sequence[Any], options: dict[str, Argument], arguments: dict[str, Argument]
) -> TritonCall:
    if configs:
        options["configs"] = _constant([config.all_kwargs() for config in configs])
    return TritonCall(_name(kernel), _digest(kernel), tuple(options.items()), tuple(arguments.items()))


def _constant(value: Any) -> Argument:
    if type(value).__name__ == "constexpr":
        return _constant(value.value)
    if isinstance(value, list | tuple):
        return Group("[]" if isinstance(value, list) else "()", tuple(map(_constant, value)))
    if isinstance(value, dict):
        return Group(
            "{}", tuple(Group(":", (_constant(key), _constant(value[key]))) for key in sorted(value))
        )
    if isinstance(value, enum.Enum):
        return _constant(value.value)
    if _is_kernel(value):
        return Call(f"triton.{_name(value)}", kwargs=(("sha256", Literal(repr(_digest(value)))),))
    if value is None or isinstance(value, int | float | str):
        return Literal(ascii(value))
    text = str(value)  # a dtype, or one of sympy's numbers
    return Literal(ascii(getattr(value, "__name__", type(value).__name__) if " at 0x" in text else text))


def _is_kernel(value: object) -> bool:
    return not isinstance(value, types.ModuleType) and hasattr(value, "arg_names") and hasattr(value, "fn")


def _layers(kernel: Any) -> Iterator[Any]:
    """From `@triton.autotune` through `@triton.jit` to the user's function."""
    while kernel is not None:
        yield kernel
        kernel = getattr(kernel, "fn", None)


def _name(kernel: Any) -> str:
    *_, function = _layers(kernel)
    name = getattr(function, "__name__", type(function).__name__)
    return "".join(c if c.isascii() and c.isalnum() else "_" for c in name)


def _digest(kernel: Any) -> str:
    """A fingerprint of the kernel's code, and of the helpers and constants that it reads."""
    return hashlib.sha256(ascii(list(_words(kernel, ()))).encode()).hexdigest()[:16]


def _words(kernel: Any, callers: tuple[object, ...]) -> Iterator[object]:
    """The code without its layout, comments, docstring and variable names, alike on every Python."""
    *_, function = _layers(kernel)
    source = next((layer.src for layer in _layers(kernel) if hasattr(layer, "src")), None)
    try:
        (definition,) = ast.parse(textwrap.dedent(source or inspect.getsource(function))).body
    except (OSError, TypeError, SyntaxError, ValueError):
        return  # only the name is known
    if function in callers or not isinstance(definition, ast.FunctionDef):
        return
    outer = dict(getattr(function, "__globals__", {}))
    if isinstance(function, types.FunctionType):
        outer |= inspect.getclosurevars(function).nonlocals
    assigned = {item.arg for item in ast.walk(definition) if isinstance(item, ast.arg)}
    assigned |= {
        item.id
        for item in ast.walk(definition)
        if isinstance(item, ast.Name) and isinstance(item.ctx, ast.Store)
    }
    variables: dict[str, int] = {}

    def global_value(tree: ast.AST) -> Any:
        if isinstance(tree, ast.Name) and tree.id not in assigned:
            return outer.get(tree.id, _NO_VALUE)
        if isinstance(tree, ast.Attribute) and isinstance(
            owner := global_value(tree.value), types.ModuleType
        ):
            is_tritons = owner.__name__.partition(".")[0] == "triton"
            return _NO_VALUE if is_tritons else getattr(owner, tree.attr, _NO_VALUE)
        return _NO_VALUE

    def words(tree: Any) -> Iterator[object]:
        if isinstance(tree, list):
            for item in tree:
                yield from words(item)
        elif not isinstance(tree, ast.AST):
            yield tree
        elif isinstance(value := global_value(tree), types.ModuleType):
            yield value.__name__
        elif _is_kernel(value):
            yield list(_words(value, (*callers, function)))
        elif value is not _NO_VALUE:
            yield _plain(_constant(value))
        elif isinstance(tree, ast.Name) and tree.id in assigned:
            yield "variable", variables.setdefault(tree.id, len(variables))
        elif isinstance(tree, ast.arg):
            yield "parameter", variables.setdefault(tree.arg, len(variables)), list(words(tree.annotation))
        else:
            parts = [
                (key, list(words(part))) for key, part in ast.iter_fields(tree) if part not in (None, [])
            ]
            yield type(tree).__name__, sorted(parts, key=lambda part: part[0])

    has_docstring = ast.get_docstring(definition) is not None
    yield from words([definition.args, *definition.body[has_docstring:]])


def _plain(argument: Argument) -> object:
    """Apart from this package's class names, so that renaming those changes no digest."""
    if isinstance(argument, Group):
        return [_plain(item) for item in argument.items]
    if isinstance(argument, Call):
        return [_plain(value) for _, value in argument.kwargs]
    return argument.text if isinstance(argument, Literal) else None
