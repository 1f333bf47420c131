"""The user's call, which can be run again and again from the same state."""

from __future__ import annotations

import inspect
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.objects import walk
from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.generators import random_state
from pytest_rockskip.graphs.parity.named_values import Extent, Label, Named, frozen, is_tensor, values_in
from pytest_rockskip.graphs.parity.observation import GRADIENT, OWN_GRADIENT, Observation
from pytest_rockskip.graphs.parity.saved_state import Reachable, SavedState, lazy_modules
from pytest_rockskip.graphs.parity.saved_tensors import StandIns

Function = Callable[..., Any]


class _NoBackwardError(Exception):
    """Parity cannot start a backward. Its text says why."""


class Replay:
    def __init__(self, fn: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.fn, self._args, self._kwargs = fn, list(args), dict(kwargs)
        self._owner = fn.__self__ if inspect.ismethod(fn) else fn
        self._arg_names = _positional_names(fn, len(self._args))
        roots = [(label.path, value) for label, value in self._own_roots()]
        reach = Reachable([*roots, ("fn", fn), ("args", self._args), ("kwargs", self._kwargs)])
        self._state = SavedState(reach)
        # Modules first, so that a parameter is named by its module and not by its optimizer.
        self._closed_over = sorted(reach.closed_over, key=lambda each: not isinstance(each[1], nn.Module))
        self.modules = reach.modules
        self.submodules = [(path, module) for path, module in self.modules if path]
        self._lazy_modules = lazy_modules(each for _, each in self.submodules)
        self._unnamed_leaves: dict[int, tuple[str, Tensor]] = {}
        self.is_sharded = any(torch_internals.is_sharded(module) for _, module in self.modules)
        self.is_fake = self._state.is_all_fake or torch_internals.is_faking()

    def run(self, fn: Function, around: AbstractContextManager[Any]) -> None:
        """Run `fn`, which is this call's function in some form, only for what `around` sees of it."""
        __tracebackhide__ = True
        with self._borrowed(), around:
            fn(*self._args, **self._kwargs)

    def observe(self, fn: Function, around: AbstractContextManager[Any]) -> Observation:
        """Run `fn` and its backward."""
        __tracebackhide__ = True
        with self._borrowed() as stand_ins, around:
            with torch_internals.bookkeeping():
                before = _tensors(values_in(self._roots(stand_ins)))
                histories = {id(tensor): tensor.grad_fn for _, tensor in before}
                memory = _memory_of(before)
            result = fn(*self._args, **self._kwargs)
            with torch_internals.bookkeeping():
                outputs = list(values_in([(Label("output", "output"), result)]))
                state = list(values_in(self._roots(stand_ins)))
                observed = _observed([*outputs, *state], memory, self._state.tensors.intact_now())
                observed.random_state = self.random_state()
                results = _differentiable(outputs, state, histories)
                leaves = _named_leaves([*before, *_tensors(state)], stand_ins)
            try:
                observed.values |= self._gradients(results, leaves, [each for _, each in _tensors(state)])
            except RuntimeError as error:
                observed.backward_error = error
            except _NoBackwardError as error:
                observed.why_no_backward = str(error)
            return observed

    def random_state(self) -> list[bytes]:
        return random_state(self._state.tensors.device_types)

    @contextmanager
    def _borrowed(self) -> Iterator[StandIns]:
        with self._state.borrowed() as stand_ins:
            for module in self._lazy_modules:
                module.prepare()
            yield stand_ins
            for module in self._lazy_modules:
                module.remember()

    def _own_roots(self) -> list[Named]:
        arguments = [*zip(self._arg_names, self._args, strict=True), *self._kwargs.items()]
        path = "" if isinstance(self._owner, nn.Module) else "fn"
        owner = Label("attribute", path, Extent.STATE), self._owner
        return [owner, *((Label("input", name), value) for name, value in arguments)]

    def _roots(self, stand_ins: StandIns) -> list[Named]:
        closed_over = [
            (Label("closed-over", path), stand_ins.replace(each)) for path, each in self._closed_over
        ]
        return self._own_roots() + closed_over

    def _gradients(
        self, results: dict[str, Tensor], leaves: dict[int, tuple[str, Tensor]], state: list[Tensor]
    ) -> dict[str, Any]:
        __tracebackhide__ = True
        if not results:
            # Not an empty answer: that the other run does have gradients would be a mismatch.
            return {GRADIENT + name: None for name, _ in leaves.values()}
        # Whatever a backward would compile must not reach the snapshot, which is the same without parity.
        with torch.compiler.set_stance("eager_on_recompile"):
            found = _backward(
                results, [leaf for _, leaf in leaves.values()], state, memory_is_refilled=self.is_sharded
            )
        gradients: dict[str, Any] = {}
        with torch_internals.bookkeeping():
            for leaf, gradient in found:
                if id(leaf) not in leaves and gradient is None and self.is_sharded:
                    continue  # FSDP's gathered copy of a parameter.
                if id(leaf) not in leaves:
                    name = f"closed-over tensor {len(self._unnamed_leaves) + 1} of shape {list(leaf.shape)}"
                    leaves[id(leaf)] = self._unnamed_leaves.setdefault(id(leaf), (name, leaf))
                # Copied, since DDP and CUDA graphs write every run's gradients to the same memory.
                gradients |= frozen(GRADIENT + leaves[id(leaf)][0], gradient, lambda _: False)
        return gradients


@contextmanager
def eagerly(modes: Iterable[AbstractContextManager[Any]] = ()) -> Iterator[None]:
    """Turn `torch.compile` off, also inside the function. Its warnings were given in the compiled run."""
    with torch_internals.compiler_off(), warnings.catch_warnings(), ExitStack() as stack:
        warnings.simplefilter("ignore")
        for mode in modes:
            stack.enter_context(mode)
        yield


def _tensors(values: Iterable[Named]) -> list[Named]:
    return [(label, value) for label, value in values if is_tensor(value)]


def _memory_of(tensors: list[Named]) -> dict[int, tuple[str, Any]]:
    """By its id, each storage of these tensors, with the name of the first on it."""
    memory: dict[int, tuple[str, Any]] = {}
    for label, tensor in tensors:
        for storage in _storages(tensor):
            memory.setdefault(id(storage), (label.name, storage))
    return memory


def _storages(tensor: Tensor) -> list[Any]:
    try:
        return torch_internals.storages_behind(tensor)
    except Exception:  # Its values will be reported as unreadable.
        return []


def _observed(
    values: list[Named], memory: dict[int, tuple[str, Any]], is_intact: Callable[[Tensor], bool]
) -> Observation:
    observed = Observation()
    for label, value in values:
        name = f"mutated {label.name}" if label.role == "input" else label.name
        observed.labels[name] = label
        observed.values |= frozen(name, value, is_intact)
        if is_tensor(value):
            observed.memory[name] = _storages(value)
            observed.shares_with[name] = [
                memory[id(each)][0] for each in _storages(value) if id(each) in memory
            ]
            if label.role != "output" and value.is_leaf and value.requires_grad:
                observed.values |= frozen(OWN_GRADIENT + label.name, value.grad, is_intact)
    return observed


def _differentiable(outputs: list[Named], state: list[Named], histories: dict[int, Any]) -> dict[str, Tensor]:
    """The outputs, and the arguments whose autograd history the call has changed."""
    results = {label.name: tensor for label, tensor in _tensors(outputs) if tensor.requires_grad}
    for label, tensor in _tensors(state):
        if label.scope is Extent.ALL and tensor.grad_fn not in (None, histories.get(id(tensor))):
            results[label.name] = tensor
    return results


def _named_leaves(tensors: list[Named], stand_ins: StandIns) -> dict[int, tuple[str, Tensor]]:
    leaves: dict[int, tuple[str, Tensor]] = {}
    names = set()
    for label, tensor in sorted(tensors, key=lambda each: not each[1].is_leaf):
        leaf = stand_ins.leaf_behind(tensor)
        is_view = leaf is not tensor and torch_internals.base_of(tensor) is not None
        name = f"the base of {label.name}" if is_view else label.name
        if leaf.is_leaf and leaf.requires_grad and id(leaf) not in leaves and name not in names:
            leaves[id(leaf)] = name, leaf
            names.add(name)
    return leaves


def _positional_names(fn: Function, count: int) -> list[str]:
    try:
        signature = inspect.signature(
            torch_internals.uncompiled(fn).forward if isinstance(fn, nn.Module) else fn
        )
        parameters = list(signature.parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [
        each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
    ]
    return [names[index] if index < len(names) else f"args[{index}]" for index in range(count)]


def _backward(
    results: Mapping[str, Tensor],
    known_leaves: Iterable[Tensor],
    state: list[Tensor],
    *,
    memory_is_refilled: bool,
) -> list[tuple[Tensor, Tensor | None]]:
    """The known leaves and any others that the results depend on, each with its gradient.

    Empty if the function has spent the graph on a backward of its own. No `.grad` is left changed.
    """
    __tracebackhide__ = True
    with torch_internals.bookkeeping():
        ends, cotangents = _ends_and_cotangents(results)
        nodes = _nodes_under(ends)
        saved = (tensor for node in nodes for tensor in torch_internals.saved_for_backward(node))
        needed = saved if torch_internals.SHOWS_SAVED_TENSORS else state
        if not memory_is_refilled and any(map(torch_internals.is_freed, needed)):
            raise _NoBackwardError("the backward needs freed memory")
        found = [node.variable for node in nodes if node.name() == "torch::autograd::AccumulateGrad"]
    with torch_internals.with_autograd():
        leaves = {id(leaf): leaf for leaf in (*known_leaves, *found)}.values()
        before = [leaf.grad for leaf in leaves]
        try:
            for leaf in leaves:
                leaf.grad = None
            # `autograd.grad` cannot pass a reentrant checkpoint. The graph is retained because a part of it
            # may be the caller's.
            with torch_internals.retained_graph_allowed():
                torch.autograd.backward(ends, cotangents, retain_graph=True)
            return [(leaf, leaf.grad) for leaf in leaves]
        except RuntimeError as error:
            if "backward through the graph a second time" in str(error):
                return []
            raise
        finally:
            for leaf, grad in zip(leaves, before, strict=True):
                leaf.grad = grad


def _ends_and_cotangents(results: Mapping[str, Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    ends, cotangents = [], []
    for name, result in results.items():
        if torch_internals.is_fake(result):  # On a GPU that is not there, its backward would abort.
            raise _NoBackwardError(f"{name} is fake")
        if torch_internals.is_freed(result):
            raise _NoBackwardError(f"the memory of {name} is freed")
        try:
            ends.append(_with_strides(result))
            cotangents.append(_cotangent(name, ends[-1]))
        except Exception as error:
            raise _NoBackwardError(f"making a cotangent for {name} raised {type(error).__name__}") from error
    return ends, cotangents


def _with_strides(result: Tensor) -> Tensor:
    if result.is_mkldnn:
        return result.to_dense()
    if result.is_nested and result.layout == torch.strided:
        return result.to_padded_tensor(0.0)
    if result.is_sparse:
        return result.coalesce().values()
    return result if result.layout in (torch.strided, torch.jagged) else result.values()


def _cotangent(name: str, result: Tensor) -> Tensor:
    """Random, since ones would send a zero gradient through softmax. A wrapper needs one of its own class."""
    like = torch_internals.once_arrived(result)
    cotangent = torch_internals.as_cotangent(torch.empty_like(like, requires_grad=False))
    _fill(cotangent, torch.Generator("cpu").manual_seed(zlib.crc32(name.encode(errors="replace"))))
    return cotangent


def _fill(tensor: Tensor, generator: torch.Generator) -> None:
    if inner := torch_internals.inner_tensors(tensor):
        for part in inner.values():
            _fill(part, generator)
    elif tensor.is_floating_point() or tensor.is_complex():
        dtype = torch.complex128 if tensor.is_complex() else torch.float64
        noise = torch.randn(tensor.shape, generator=generator, dtype=dtype, device="cpu")
        tensor.copy_(noise.to(tensor.dtype))


def _nodes_under(results: Iterable[Tensor]) -> list[Any]:
    roots = [(None, each.grad_fn or torch.autograd.graph.get_gradient_edge(each).node) for each in results]
    found = walk(
        roots, lambda _, node: [(None, below) for below, _ in node.next_functions if below is not None]
    )
    return [node for _, node in found]
