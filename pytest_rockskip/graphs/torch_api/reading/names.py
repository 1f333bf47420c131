"""Names for the tensors and modules that reach a graph, by identity, so that they hold across breaks."""

from __future__ import annotations

import dataclasses
import enum
import functools
import inspect
import numbers
import re
import types
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils.weak import WeakIdKeyDictionary

from pytest_rockskip.graphs.objects import walk

MAX_DEPTH = 8
MAX_OBJECTS = 20_000  # an argument may refer to half of the process, as a TestCase does
_MAX_KEY = 2**32  # a larger one is an `id()`
# These have no identity of their own, or lead to the whole program.
_NOT_DATA = (
    str,
    bytes,
    numbers.Number,
    enum.Enum,
    types.NoneType,
    type,
    types.ModuleType,
    types.FunctionType,
)


def step(key: object) -> str:
    """One component of a name, in the characters that `statements` reads."""
    text = re.sub(
        r"[^A-Za-z0-9_]", lambda match: "".join(f"%{byte:02X}" for byte in _utf8(match[0])), str(key)
    )
    return text or "%"


def _utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def field_names(value: object) -> Sequence[str]:
    """The fields of a dataclass or named tuple. Like arguments, they go by position, not by name."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return getattr(kind, "_fields", ()) if issubclass(kind, tuple) else ()


def key_step(key: object, position: int) -> str:
    """A dictionary's key where it is the same in every process, else its position."""
    if isinstance(key, enum.Enum):
        return step(key.name)
    if isinstance(key, str):
        return f"%27{key}" if key.isascii() and key.isdigit() else step(key)  # quoted, apart from the number
    return step(key) if isinstance(key, int) and abs(key) < _MAX_KEY else f"key{position}"


def call_labels(fn: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[int | str, str]:
    """Each argument's label, by index or keyword: its position in the signature."""
    fn = getattr(fn, "_orig_mod", fn)
    try:
        parameters = inspect.signature(fn.forward if isinstance(fn, torch.nn.Module) else fn).parameters
    except (TypeError, ValueError):
        parameters = types.MappingProxyType({})
    positional = [name for name, item in parameters.items() if item.kind < item.VAR_POSITIONAL]
    keyword_only = [name for name, item in parameters.items() if item.kind == item.KEYWORD_ONLY]
    slots = [*positional, *[""] * (len(args) - len(positional)), *keyword_only]
    labels: dict[int | str, str] = {position: f"arg{position}" for position in range(len(args))}
    for key in kwargs:
        labels[key] = f"arg{slots.index(key)}" if key in slots else f"kwargs.{step(key)}"
    return labels


def labelled_arguments(fn: Any, args: Sequence[object], kwargs: Mapping[str, object]) -> dict[str, object]:
    values: dict[int | str, object] = dict([*enumerate(args), *kwargs.items()])
    return {label: values[key] for key, label in call_labels(fn, args, kwargs).items()}


class Spelling(NamedTuple):
    """What the source calls a variable or a field, and the others of its kind there."""

    name: str
    others: tuple[str, ...]  # those in other modules with their module's name
    home: str = ""  # the module of a global


class Names:
    def __init__(self) -> None:
        # Modules and containers are held, so that their ids stay theirs.
        self._modules: dict[int, tuple[str, torch.nn.Module]] = {}
        self._containers: dict[int, tuple[str, object]] = {}
        self._state = WeakIdKeyDictionary()
        self._buffers: set[str] = set()
        self._of_this_call = WeakIdKeyDictionary()
        self._runs: Counter[int] = Counter()
        self._roots: set[str] = set()
        self._further_modules = 0
        self.spellings: dict[str, Spelling] = {}  # by label, for variables and fields
        self._free: dict[object, tuple[str, Any, bool]] = {}

    def of(self, value: object) -> str | None:
        if isinstance(value, torch.nn.Module):
            return self.of_module(id(value))
        if isinstance(value, torch.Tensor):
            name: str | None = self._state.get(value) or self._of_this_call.get(value)
            return name
        return self._containers[id(value)][0] if id(value) in self._containers else None

    def of_module(self, identity: int) -> str | None:
        return self._modules[identity][0] if identity in self._modules else None

    def is_buffer(self, name: str) -> bool:
        return name in self._buffers

    def start_call(self, owner: object, arguments: Mapping[str, object]) -> None:
        """Name the module or object that is called, and what the arguments hold, by their labels."""
        self._of_this_call, self._containers, self._runs = WeakIdKeyDictionary(), {}, Counter()
        owner = owner.__self__ if isinstance(owner, types.MethodType) else owner
        if isinstance(owner, torch.nn.Module):
            self.add_module(owner, "self")
        elif not isinstance(owner, (*_NOT_DATA, functools.partial, types.BuiltinFunctionType)):
            self._roots.add("self")
            arguments = {**arguments, "self": owner}
        for label, value in _contents(arguments):
            if isinstance(value, torch.nn.Module):
                self.add_module(value, label)
            elif isinstance(value, torch.Tensor):
                self._add_tensor(value, label)
            else:
                self._containers[id(value)] = label, value

    def add_results(self, graph: int, results: Mapping[str, object]) -> None:
        """A graph may run several times in one call, as a shared encoder's does."""
        self._runs[graph] += 1
        run = f".run{self._runs[graph]}" if self._runs[graph] > 1 else ""
        for label, value in results.items():
            self._add_tensor(value, f"graph{graph}{run}.{label}")

    def _add_tensor(self, tensor: object, name: str) -> None:
        if isinstance(tensor, torch.Tensor) and self.of(tensor) is None:
            self._of_this_call[tensor] = name

    def add_module(self, root: torch.nn.Module, name: str) -> None:
        root = getattr(root, "_orig_mod", root)
        if id(root) in self._modules:
            return
        if name in self._roots:
            name = self._next_module()
        self._roots.add(name)
        for path, module in root.named_modules():
            # A submodule that is compiled by itself keeps the path that it has uncompiled.
            label = ".".join(
                [name, *(step(part) for part in path.split(".") if part not in ("", "_orig_mod"))]
            )
            self._modules.setdefault(id(module), (label, module))
            for key, tensor in (*module._parameters.items(), *module._buffers.items()):
                if tensor is not None and tensor not in self._state:
                    self._state[tensor] = f"{label}.{step(key)}"
            self._buffers.update(f"{label}.{step(key)}" for key, _ in module._buffers.items())

    def free(self, variable: object, order: Any, *, is_module: bool) -> str:
        """A provisional name for a global or a closure's variable."""
        return self._free.setdefault(variable, (f"?{len(self._free)}", order, is_module))[0]

    def files(self) -> list[str]:
        """Those that bind the variables, in the order in which the graphs met them."""
        orders = [order for _, order, _ in self._free.values()]
        return list(dict.fromkeys(file for order in orders for file in _files_in(order) if file))

    def final_names(self, file_order: Callable[[str], str]) -> dict[str, str]:
        """Number the variables by their order in the source, not by which graph met them first."""
        final, others, modules = {}, 0, self._further_modules
        has_self = "self" in self._roots
        for provisional, _, is_module in sorted(
            self._free.values(), key=lambda entry: _with_files(entry[1], file_order)
        ):
            if not is_module:
                final[provisional], others = f"free{others}", others + 1
            elif has_self:
                modules += 1
                final[provisional] = f"module{modules}"
            else:
                final[provisional], has_self = "self", True
        return final

    def _next_module(self) -> str:
        self._further_modules += 1
        return f"module{self._further_modules}"


class File(str):
    """Marks a path within a variable's order."""


def _files_in(order: object) -> Iterator[str]:
    if isinstance(order, File):
        yield order
    elif isinstance(order, tuple):
        for part in order:
            yield from _files_in(part)


def _with_files(order: Any, change: Callable[[str], str]) -> Any:
    if isinstance(order, tuple):
        return tuple(_with_files(part, change) for part in order)
    return change(order) if isinstance(order, File) and order else order


def _contents(arguments: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    """Every tensor, module and container within the arguments, the shallowest first."""

    def inside(label: str, value: object) -> list[tuple[str, object]]:
        parts = () if isinstance(value, (torch.Tensor, torch.nn.Module, *_NOT_DATA)) else children(value)
        return [(f"{label}.{part}", child) for part, child in parts]

    found = walk(arguments.items(), inside, max_depth=MAX_DEPTH, max_entered=MAX_OBJECTS)
    return ((label, value) for label, value in found if not isinstance(value, _NOT_DATA))


def children(value: Any) -> list[tuple[str, object]]:
    if isinstance(value, dict):
        # Sorted, so that a tensor under two keys has one name, however the dictionary was built.
        items = [(key_step(key, place), child) for place, (key, child) in enumerate(dict.items(value))]
        return sorted(items, key=lambda item: item[0])
    if isinstance(value, list | tuple | deque):
        return [(str(position), child) for position, child in enumerate(value)]
    if fields := field_names(value):
        return [(str(position), getattr(value, name, None)) for position, name in enumerate(fields)]
    attributes = getattr(value, "__dict__", None)
    # Private attributes lead into frameworks' internals, where a tensor's path could be anything.
    public = attributes.items() if isinstance(attributes, dict) else ()
    return [(step(name), child) for name, child in public if not str(name).startswith("_")]
