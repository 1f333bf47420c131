"""What parity keeps about each of Dynamo's graphs, from its compile for as long as it can run."""

from __future__ import annotations

import random
import re
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import Holder, Items, is_data
from pytest_rockskip.graphs.parity.saved_state import SavedState
from pytest_rockskip.graphs.parity.watched_run import NotComparedError
from pytest_rockskip.graphs.torch_api.backends import (
    Write,
    compiled_by_inductor,
    inductors_work,
    runs_without_subclasses,
    without_subclasses,
    writes_in,
)
from pytest_rockskip.graphs.torch_api.events import GraphMade
from pytest_rockskip.graphs.torch_api.ops import functions_of_custom_op, is_custom_op

_PLAIN_PACKAGES = ("torch", "builtins", "math", "operator", "_operator")
_PLAIN_INPUTS = (Tensor, int, float, torch.SymInt, nn.Module, torch.Generator)
_SIDE_COMPILES = 4  # for each graph, one for each set of sizes


class GraphFacts:
    """Calling it runs the graph eagerly. `state` is that of the call that compiles it, if it was saved."""

    def __init__(self, made: GraphMade, state: SavedState | None) -> None:
        self.module: Any = made.graph.module
        self.by_inductor = bool(made.frame.call and made.frame.call.backend == "inductor")
        self._work_before = inductors_work()
        self._without_subclasses = runs_without_subclasses(made.trace)
        self._side_compiles: dict[object, Callable[..., Any] | str] = {}
        self.input_names = _input_names(self.module)
        targets = [
            node.target
            for each in _graphs_in(self.module)
            for node in each.graph.nodes
            if node.op == "call_function"
        ]
        self._functions = [each for target in targets for each in _python_behind(target)]
        # What runs inside such a node is unknown, and so is how often.
        self.has_opaque_calls = any(is_custom_op(each) or not _is_plain(each) for each in targets)
        # What the saved state has found by itself it will find in each call, and is not kept alive here.
        writes = writes_in(made.trace)
        self._writes = [
            each
            for each in writes
            if state and not (_is_savable(each.target) and each.target in state.reachable)
        ]
        self.has_unknown_writes = bool(writes and not state) or not all(map(_can_put_back, self._writes))

    def __call__(self, *inputs: Any) -> Any:
        forward = self.module.forward
        return tuple(without_subclasses(forward, *inputs) if self._without_subclasses else forward(*inputs))

    def own_tensors(self) -> list[tuple[str, Tensor]]:
        """The tensors that the graph holds and takes no input for, such as an optimizer's state."""
        return [*self.module.named_parameters(), *self.module.named_buffers()]

    def note_compiled(self) -> None:
        self.by_inductor |= inductors_work() != self._work_before
        for node in self.module.graph.nodes:
            node.meta.pop("grapharg", None)  # It holds the first call's tensor.

    def save_more(self, state: SavedState, *, of_the_call: bool) -> None:
        """Add what the graph, or its call, changes beyond the reach of the arguments and the function."""
        roots: list[Any] = [*self._functions, *(each for _, each in self.own_tensors())]
        writes = self._writes if of_the_call else []
        roots += [each.target for each in writes if _is_savable(each.target) and not each.is_globals]
        holders = [_holder_of(each) for each in writes if each.is_globals or not _is_savable(each.target)]
        if roots or holders:
            state.add([("", each) for each in roots], holders)

    def under_inductor(self, *inputs: Any) -> Any:
        key = torch.is_grad_enabled(), torch.is_autocast_enabled("cpu"), *map(_form, inputs)
        if key not in self._side_compiles:
            if len(self._side_compiles) >= _SIDE_COMPILES:
                raise NotComparedError(f"after {_SIDE_COMPILES} sets of sizes, no more are compiled")
            try:
                self._side_compiles[key] = compiled_by_inductor(self.module, inputs)
            except Exception as error:
                self._side_compiles[key] = f"Inductor raised {type(error).__name__}"
        compiled = self._side_compiles[key]
        if isinstance(compiled, str):
            raise NotComparedError(compiled)
        return tuple(compiled(*inputs))


def can_be_saved(inputs: Sequence[Any]) -> bool:
    """Whether Python can reach all the inputs' state. That of a script object it cannot."""
    return all(isinstance(each, _PLAIN_INPUTS) for each in inputs)


def _form(value: Any) -> object:
    if not isinstance(value, Tensor):
        return value
    return value.shape, value.stride(), value.requires_grad, float(value) if _is_float(value) else None


def _is_float(tensor: Tensor) -> bool:
    """Whether this may be a Python float that Dynamo wrapped. A backend may make it a constant."""
    return not tensor.dim() and tensor.dtype == torch.float64 and not tensor.requires_grad


def _graphs_in(module: Any) -> list[Any]:
    return [each for each in module.modules() if isinstance(each, torch.fx.GraphModule)]


def _input_names(module: Any) -> list[str]:
    """`L_self_modules_fc_parameters_weight_` reads better as `self.fc.weight`."""
    names: list[str] = []
    for node in module.graph.find_nodes(op="placeholder"):
        name = re.sub(r"_(modules|parameters|buffers)_", ".", re.sub(r"^[LG]_|_$", "", node.target))
        names.append(node.target if name in names else name)
    return names


def _is_plain(target: Any) -> bool:
    module = str(getattr(target, "__module__", None) or "torch")
    return module.partition(".")[0] in _PLAIN_PACKAGES and not module.startswith("torch.distributed")


def _python_behind(target: Any) -> Iterator[Callable[..., Any]]:
    yield from functions_of_custom_op(target)
    if type(target) is types.FunctionType and not _is_plain(target):
        yield target


def _is_savable(value: Any) -> bool:
    return is_data(value) or type(value) is random.Random


def _can_put_back(write: Write) -> bool:
    kind = type(write.target)
    is_namespace = kind in (types.ModuleType, types.FunctionType, types.CellType) or issubclass(kind, type)
    return is_namespace or _is_savable(write.target)


def _holder_of(write: Write) -> Holder:
    """Only the names that the call assigns."""
    target, names = write.target, write.names
    is_cell = type(target) is types.CellType

    def read() -> Items:
        if is_cell:
            return [("cell_contents", target.cell_contents)]
        scope = target if write.is_globals else vars(target)
        return [(name, scope[name]) for name in names if name in scope]

    def assign(items: Items) -> None:
        for name in dict(read()).keys() - dict(items).keys():
            target.pop(name) if write.is_globals else delattr(target, name)
        for name, value in items:
            target.__setitem__(name, value) if write.is_globals else setattr(target, name, value)

    return Holder(read, assign, by_attribute=True)
