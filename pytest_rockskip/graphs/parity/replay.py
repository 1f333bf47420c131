"""The user's call, which can be run again and again from the same state."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import is_tensor
from pytest_rockskip.graphs.parity.generators import random_state
from pytest_rockskip.graphs.parity.mismatch import Mismatches
from pytest_rockskip.graphs.parity.named_values import Extent, Label, Named, values_in
from pytest_rockskip.graphs.parity.observation import GRADIENT, Observation, storages_of
from pytest_rockskip.graphs.parity.own_backward import NoBackwardError, run_backward
from pytest_rockskip.graphs.parity.saved_state import SavedState, lazy_modules
from pytest_rockskip.graphs.parity.saved_tensors import StandIns
from pytest_rockskip.graphs.torch_api.aside import aside
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping, is_faking
from pytest_rockskip.graphs.torch_api.tensors import base_of, is_fake, is_sharded, uncompiled

Function = Callable[..., Any]
Leaves = dict[int, tuple[str, Tensor]]


class Replay:
    """Saves the call's state into `state`, which a call shares with its graph.

    `owner` is the user's function or module, where `fn` is torch's wrapper around it.
    """

    def __init__(
        self,
        fn: Function,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        *,
        state: SavedState | None = None,
        names: Sequence[str] | None = None,
        owner: Function | None = None,
    ) -> None:
        self.fn, self.args, self._kwargs = fn, list(args), dict(kwargs)
        owner = fn if owner is None else owner
        self._owner = owner.__self__ if inspect.ismethod(owner) else owner
        self.arg_names = _positional_names(owner, len(self.args)) if names is None else names
        self.state = state or SavedState()
        roots = [(label.path, value) for label, value in self._own_roots()]
        found = self.state.add([*roots, ("fn", fn), ("args", self.args), ("kwargs", self._kwargs)])
        # Modules first, so that a parameter is named by its module and not by its optimizer.
        self.closed_over = sorted(found.closed_over, key=lambda each: not isinstance(each[1], nn.Module))
        self._variables = found.variables if self.state.with_surroundings else []
        self.users_variables = found.users_variables
        self.has_iterator = found.has_iterator
        self.modules = found.modules
        self.submodules = [(path, module) for path, module in self.modules if path]
        self._lazy_modules = lazy_modules(each for _, each in self.submodules)
        self.has_lazy_modules = bool(lazy_modules(each for _, each in self.modules))
        self._unnamed_leaves: Leaves = {}

    @property
    def is_sharded(self) -> bool:
        return any(is_sharded(module) for _, module in self.modules)

    @property
    def is_fake(self) -> bool:
        with bookkeeping():
            fakes = [is_fake(each) for each in self.state.tensors]
        return (bool(fakes) and all(fakes)) or is_faking()

    def random_state(self) -> list[bytes]:
        return random_state(self.state.tensors.device_types)

    def call(self, fn: Function) -> Any:
        """Call `fn`, which is this call's function in some form."""
        __tracebackhide__ = True
        return fn(*self.args, **self._kwargs)

    def named_state(self, stand_ins: StandIns | None = None) -> list[Named]:
        """The arguments, the module and the surroundings as they are now, taken apart."""
        roots = self._own_roots()
        for path, each in self.closed_over:
            roots.append((Label("closed-over", path), stand_ins.replace(each) if stand_ins else each))
        for holder in self._variables:
            roots += [(Label("closed-over", path, Extent.TENSORS), each) for path, each in holder.members("")]
        return list(values_in(roots))

    def run(self, fn: Function, around: AbstractContextManager[Any]) -> None:
        """Run `fn` only for what `around` sees of it."""
        __tracebackhide__ = True
        with self._borrowed(), around:
            self.call(fn)

    def observe(self, fn: Function, around: AbstractContextManager[Any]) -> Observation:
        """Run `fn`, and a backward from all its results."""
        __tracebackhide__ = True
        with self._borrowed() as stand_ins, around:
            with bookkeeping():
                before = tensors_among(self.named_state(stand_ins))
                histories = {id(tensor): tensor.grad_fn for _, tensor in before}
                memory = _memory_of(before)
            result = self.call(fn)
            with bookkeeping():
                outputs, state = named_outputs(result), self.named_state(stand_ins)
                observed = Observation(random_state=self.random_state())
                observed.add([*outputs, *state], self.state.tensors.intact_now())
                observed.shares_with = {
                    name: [memory[id(each)][0] for each in storages if id(each) in memory]
                    for name, storages in observed.memory.items()
                    if name in observed.labels
                }
                results = differentiable(outputs, state, histories)
                leaves = named_leaves([*before, *tensors_among(state)], stand_ins)
            try:
                self._add_gradients(observed, results, leaves, [each for _, each in tensors_among(state)])
            except RuntimeError as error:
                observed.backward_error = error
            except NoBackwardError as error:
                observed.why_no_backward = str(error)
            return observed

    @contextmanager
    def _borrowed(self) -> Iterator[StandIns]:
        with self.state.borrowed() as stand_ins, ExitStack() as stack:
            # Under the caller's `autocast`, the next run would reuse this one's casts of the weights.
            stack.callback(torch.clear_autocast_cache)
            for module in self._lazy_modules:
                module.prepare()
            yield stand_ins
            for module in self._lazy_modules:
                module.remember()

    def _own_roots(self) -> list[Named]:
        arguments = [*zip(self.arg_names, self.args, strict=True), *self._kwargs.items()]
        path = "" if isinstance(self._owner, (nn.Module, torch.optim.Optimizer)) else "fn"
        owner = Label("attribute", path, Extent.STATE), self._owner
        return [owner, *((Label("input", name), value) for name, value in arguments)]

    def _add_gradients(
        self, observed: Observation, results: dict[str, Tensor], leaves: Leaves, state: list[Tensor]
    ) -> None:
        __tracebackhide__ = True
        if not results:
            # Not an empty answer: that the other run does have gradients would be a mismatch.
            observed.values |= {GRADIENT + name: None for name, _ in leaves.values()}
            return
        is_sharded = self.is_sharded
        # Whatever a backward would compile must not reach the snapshot, which is the same without parity.
        with torch.compiler.set_stance("eager_on_recompile"):
            found = run_backward(
                results, [leaf for _, leaf in leaves.values()], state, memory_is_refilled=is_sharded
            )
        with bookkeeping():
            for leaf, gradient in found:
                if id(leaf) not in leaves and gradient is None and is_sharded:
                    continue  # FSDP's gathered copy of a parameter.
                if id(leaf) not in leaves:
                    name = f"closed-over tensor {len(self._unnamed_leaves) + 1} of shape {list(leaf.shape)}"
                    leaves[id(leaf)] = self._unnamed_leaves.setdefault(id(leaf), (name, leaf))
                # Copied, since DDP and CUDA graphs write every run's gradients to the same memory.
                observed.add_tensor(GRADIENT + leaves[id(leaf)][0], gradient, lambda _: False)


@contextmanager
def eagerly(modes: Iterable[AbstractContextManager[Any]] = ()) -> Iterator[None]:
    """Turn `torch.compile` off, also inside the function. Its warnings were given in the compiled run."""
    with aside(), ExitStack() as stack:
        # `catch_warnings` would make Python forget which warnings it has shown, and show them again.
        stack.callback(setattr, warnings, "filters", warnings.filters)
        warnings.filters = [("ignore", None, Warning, None, 0)]
        for mode in modes:
            stack.enter_context(mode)
        yield


def without_fast_path(call: Replay, compare: Callable[[], Mismatches]) -> Mismatches:
    """An encoder's fast path zeroes the padded positions, and not every torch takes it when compiling."""
    __tracebackhide__ = True
    found = compare()
    has_encoder = any(isinstance(module, nn.TransformerEncoder) for _, module in call.modules)
    if not (found.differences and has_encoder and torch.backends.mha.get_fastpath_enabled()):
        return found
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        without = compare()
    finally:
        torch.backends.mha.set_fastpath_enabled(True)
    return found if without.differences else without


def named_outputs(result: Any) -> list[Named]:
    return list(values_in([(Label("output", "output"), result)]))


def tensors_among(values: Iterable[Named]) -> list[Named]:
    return [(label, value) for label, value in values if is_tensor(value)]


def _memory_of(tensors: list[Named]) -> dict[int, tuple[str, Any]]:
    """By its id, each storage of these tensors, with the name of the first on it."""
    memory: dict[int, tuple[str, Any]] = {}
    for label, tensor in tensors:
        for storage in storages_of(tensor):
            memory.setdefault(id(storage), (label.name, storage))
    return memory


def differentiable(outputs: list[Named], state: list[Named], histories: dict[int, Any]) -> dict[str, Tensor]:
    """The outputs, and the arguments whose autograd history the call has changed."""
    results = {label.name: tensor for label, tensor in tensors_among(outputs) if tensor.requires_grad}
    for label, tensor in tensors_among(state):
        if label.scope is Extent.ALL and tensor.grad_fn not in (None, histories.get(id(tensor))):
            results[label.name] = tensor
    return results


def named_leaves(tensors: list[Named], stand_ins: StandIns) -> Leaves:
    leaves: Leaves = {}
    names = set()
    for label, tensor in sorted(tensors, key=lambda each: not each[1].is_leaf):
        leaf = stand_ins.leaf_behind(tensor)
        is_view = leaf is not tensor and base_of(tensor) is not None
        name = f"the base of {label.name}" if is_view else label.name
        if leaf.is_leaf and leaf.requires_grad and id(leaf) not in leaves and name not in names:
            leaves[id(leaf)] = name, leaf
            names.add(name)
    return leaves


def _positional_names(fn: Function, count: int) -> list[str]:
    try:
        signature = inspect.signature(uncompiled(fn).forward if isinstance(fn, nn.Module) else fn)
        parameters = list(signature.parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [
        each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    return [names[index] if index < len(names) else f"args[{index}]" for index in range(count)]
