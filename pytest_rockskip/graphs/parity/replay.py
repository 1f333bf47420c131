"""The user's call, which can be run again and again from the same state."""

from __future__ import annotations

import copy
import inspect
import sys
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.parity import torch_internals
from pytest_rockskip.graphs.parity.named_values import Value, values_in
from pytest_rockskip.graphs.parity.saved_state import SavedState, lazy_modules, reach_of
from pytest_rockskip.graphs.parity.saved_tensors import StandIns

Function = Callable[..., Any]


@dataclass(frozen=True)
class Observation:
    """What one run computed, by name: its outputs and the state that it left, and then its gradients."""

    values: dict[str, Any]
    gradients: dict[str, Tensor | None]
    random_state: Tensor
    # Code for inference may overwrite a tensor that the backward needs, or use an op without a derivative.
    backward_error: RuntimeError | None = None


class Replay:
    def __init__(self, fn: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self.fn, self._args, self._kwargs = fn, list(args), dict(kwargs)
        self._owner = fn.__self__ if inspect.ismethod(fn) else fn
        self._arg_names = _positional_names(fn, len(self._args))
        roots = [(root.path, root.value) for root in self._own_roots()]
        reach = reach_of([*roots, ("fn", fn), ("args", self._args), ("kwargs", self._kwargs)])
        self._state = SavedState(reach)
        # Modules first, so that a parameter is named by its module and not by its optimizer.
        self._closed_over = sorted(reach.closed_over, key=lambda each: not isinstance(each[1], nn.Module))
        self.modules = reach.modules
        self.submodules = [(path, module) for path, module in self.modules if path]
        self._lazy_modules = lazy_modules(each for _, each in self.submodules)
        self._unnamed_leaves: dict[int, tuple[str, Tensor]] = {}

    def run(self, fn: Function, around: AbstractContextManager[Any]) -> None:
        """Run `fn`, which is this call's function in some form, only for what `around` sees of it."""
        __tracebackhide__ = True
        with self._borrowed(), around:
            fn(*self._args, **self._kwargs)

    def observe(self, fn: Function, around: AbstractContextManager[Any]) -> Observation:
        """Run `fn` and its backward."""
        __tracebackhide__ = True
        with self._borrowed() as stand_ins, around:
            before = _tensors(values_in(self._roots(stand_ins)))
            with torch_internals.bookkeeping():
                histories = {id(each.value): each.value.grad_fn for each in before}
            outputs = list(values_in([Value("output", "output", fn(*self._args, **self._kwargs))]))
            state = list(values_in(self._roots(stand_ins)))
            with torch_internals.bookkeeping():
                values = _frozen_values(outputs, state, self._state.tensors.freezer())
                results = _differentiable(outputs, state, histories)
                leaves = _named_leaves([*before, *_tensors(state)], stand_ins)
            random_state = torch.get_rng_state()
            try:
                gradients = self._gradients(results, leaves)
            except RuntimeError as error:
                return Observation(values, {}, random_state, error)
            return Observation(values, gradients, random_state)

    @contextmanager
    def _borrowed(self) -> Iterator[StandIns]:
        with self._state.borrowed() as stand_ins:
            for module in self._lazy_modules:
                module.prepare()
            yield stand_ins
            for module in self._lazy_modules:
                module.remember()

    def _own_roots(self) -> list[Value]:
        arguments = [*zip(self._arg_names, self._args, strict=True), *self._kwargs.items()]
        path = "" if isinstance(self._owner, nn.Module) else "fn"
        owner = Value("attribute", path, self._owner, in_module=True)
        return [owner, *(Value("input", name, value) for name, value in arguments)]

    def _roots(self, stand_ins: StandIns) -> list[Value]:
        closed_over = [
            Value("closed-over", path, stand_ins.replace(each)) for path, each in self._closed_over
        ]
        return self._own_roots() + closed_over

    def _gradients(
        self, results: dict[str, Tensor], leaves: dict[int, tuple[str, Tensor]]
    ) -> dict[str, Tensor | None]:
        __tracebackhide__ = True
        if not results:
            # Not an empty answer: that the other run does have gradients would be a mismatch.
            return {f"gradient of {name}": None for name, _ in leaves.values()}
        # Whatever a backward would compile must not reach the snapshot, which is the same without parity.
        with torch.compiler.set_stance("eager_on_recompile"):
            found = gradients_of(results, [leaf for _, leaf in leaves.values()])
        gradients = {}
        for leaf, gradient in found:
            if id(leaf) not in leaves:
                name = f"closed-over tensor {len(self._unnamed_leaves) + 1} of shape {list(leaf.shape)}"
                leaves[id(leaf)] = self._unnamed_leaves.setdefault(id(leaf), (name, leaf))
            gradients[f"gradient of {leaves[id(leaf)][0]}"] = gradient
        return gradients


@contextmanager
def eagerly() -> Iterator[None]:
    """Turn `torch.compile` off, also inside the function. Its warnings were given in the compiled run."""
    with torch_internals.compiler_off(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _tensors(values: Iterable[Value]) -> list[Value]:
    return [each for each in values if isinstance(each.value, Tensor)]


def _frozen_values(
    outputs: list[Value], state: list[Value], freeze: Callable[[Tensor], Tensor]
) -> dict[str, Any]:
    """The values as they are now, safe from the backward and from the state being put back."""
    values = {each.name: each.value for each in outputs}
    for each in state:
        values[f"mutated {each.name}" if each.role == "input" else each.name] = each.value
        if isinstance(each.value, Tensor) and each.value.is_leaf and each.value.requires_grad:
            values[f".grad of {each.name}"] = each.value.grad
    numpy = sys.modules.get("numpy")
    for name, value in values.items():
        if isinstance(value, Tensor):
            values[name] = freeze(value)
        elif isinstance(value, (set, bytearray)) or (numpy and isinstance(value, numpy.ndarray)):
            values[name] = copy.copy(value)
    return values


def _differentiable(outputs: list[Value], state: list[Value], histories: dict[int, Any]) -> dict[str, Tensor]:
    """The outputs, and the arguments whose autograd history the call has changed."""
    results = {each.name: each.value for each in _tensors(outputs) if each.value.requires_grad}
    for each in _tensors(state):
        if not each.in_module and each.value.grad_fn not in (None, histories.get(id(each.value))):
            results[each.name] = each.value
    return results


def _named_leaves(tensors: list[Value], stand_ins: StandIns) -> dict[int, tuple[str, Tensor]]:
    leaves: dict[int, tuple[str, Tensor]] = {}
    names = set()
    for each in sorted(tensors, key=lambda each: not each.value.is_leaf):
        leaf = stand_ins.leaf_behind(each.value)
        is_view = leaf is not each.value and torch_internals.base_of(each.value) is not None
        name = f"the base of {each.name}" if is_view else each.name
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


def gradients_of(
    results: Mapping[str, Tensor], known_leaves: Iterable[Tensor]
) -> list[tuple[Tensor, Tensor | None]]:
    """The known leaves and any others that the results depend on, each with its gradient.

    Empty if the function has spent the graph on a backward of its own. No `.grad` is left changed.
    """
    with torch_internals.bookkeeping():
        ends = {name: _with_strides(result) for name, result in results.items()}
        cotangents = [_cotangent(name, end) for name, end in ends.items()]
        leaves = {id(leaf): leaf for leaf in (*known_leaves, *_leaves_under(ends.values()))}.values()
        before = [leaf.grad for leaf in leaves]
        try:
            for leaf in leaves:
                leaf.grad = None
            # `autograd.grad` cannot pass a reentrant checkpoint. The graph is retained because a part of it
            # may be the caller's.
            with torch_internals.retained_graph_allowed():
                torch.autograd.backward(list(ends.values()), cotangents, retain_graph=True)
            return [(leaf, leaf.grad) for leaf in leaves]
        except RuntimeError as error:
            if "backward through the graph a second time" in str(error):
                return []
            raise
        finally:
            for leaf, grad in zip(leaves, before, strict=True):
                leaf.grad = grad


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
    cotangent = torch.empty_like(result, requires_grad=False)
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


def _leaves_under(results: Iterable[Tensor]) -> Iterator[Tensor]:
    nodes = [torch.autograd.graph.get_gradient_edge(result).node for result in results]
    seen = set(nodes)
    while nodes:
        node = nodes.pop()
        if node.name() == "torch::autograd::AccumulateGrad":
            yield node.variable
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                nodes.append(following)
