"""Compares a run that the test itself made, a whole call or one graph, and leaves no trace of doing so.

The state is wound back to before the run, eager mode runs from there, and the present is put back.
"""

from __future__ import annotations

import functools
import io
import logging
import threading
import weakref
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity.compare import Difference, Tolerance
from pytest_rockskip.graphs.parity.eager_gradients import eager_gradients
from pytest_rockskip.graphs.parity.excerpts import Excerpts
from pytest_rockskip.graphs.parity.generators import numpy_state
from pytest_rockskip.graphs.parity.gradient_tap import Port, port_of
from pytest_rockskip.graphs.parity.mismatch import Mismatches, compare_once, compare_with_eager
from pytest_rockskip.graphs.parity.named_values import Named
from pytest_rockskip.graphs.parity.observation import GRADIENT, HISTORY, IsSafe, Observation
from pytest_rockskip.graphs.parity.own_backward import ends_and_cotangents, nodes_under
from pytest_rockskip.graphs.parity.plain_variables import changes_not_made, plain_variables
from pytest_rockskip.graphs.parity.reachable import Reachable
from pytest_rockskip.graphs.parity.replay import (
    Function,
    Replay,
    eagerly,
    named_leaves,
    named_outputs,
    tensors_among,
    without_fast_path,
)
from pytest_rockskip.graphs.torch_api.autograd import gradient_hooks, next_node_number, number_of
from pytest_rockskip.graphs.torch_api.surroundings import (
    ThreadSettings,
    bookkeeping,
    refusing_is_compiling,
    thread_state_kept,
)
from pytest_rockskip.graphs.torch_api.tensors import as_plain, base_of, has_memory, is_freed

Modes = Sequence[AbstractContextManager[Any]]
STATE_CHANGED = "its inputs or settings changed before the backward"
OTHER_THREADS = "another thread ran a graph meanwhile"
_SAMPLE = 256  # elements of each result


class NotComparedError(Exception):
    """Its text is the cause, in words that many calls share."""


def cause_of(error: Exception) -> str:
    if isinstance(error, torch.OutOfMemoryError):
        return "there is no memory for a second run"
    if isinstance(error, NotComparedError):
        return str(error)
    return f"running it eagerly raised {type(error).__name__}"


class WatchedRun:
    """Make it before the real run, and give it the result afterwards."""

    def __init__(self, replay: Replay, *, is_graph: bool) -> None:
        self.replay, self.is_graph = replay, is_graph
        self.settings = ThreadSettings.now(replay.state.tensors.device_types)
        self.ports: dict[Port, str] = {}  # of the results that have a history
        self._hooked_by_the_call: set[str] = set()
        self._unhooked: list[weakref.ref[Tensor]] = []
        self._draws_as_eager, self._random_state = True, list[bytes]()
        self._sample = Observation()
        self._values: list[Named] | None = None

    def compare_forward(self, result: Any, tolerance: Tolerance, *, own_random_numbers: bool) -> Mismatches:
        replay, reachable = self.replay, self.replay.state.reachable
        with bookkeeping():
            values = [*named_outputs(result), *replay.named_state()]
            compiled, drawn = self._observed(values, has_memory), numpy_state()
            histories, notes = _histories(values, reachable), plain_variables(replay.users_variables)
            self._values = values
        with replay.state.rewound() as present:
            untouched, numpy_before = replay.random_state(), numpy_state()
            notes_before = plain_variables(replay.users_variables)
            # Most calls agree at once, and for those nothing is copied.
            with self._running(replay.fn, (), is_last=True) as eager_values, bookkeeping():
                if numpy_before == drawn != numpy_state():
                    raise NotComparedError("the compiler replaces NumPy's random numbers")
                eager = self._observed(eager_values, has_memory)
                found = compare_once(Excerpts(compiled.read_through(present.reader()), tolerance), eager)
                beside = _other_histories(histories, _histories(eager_values))
                unmade = changes_not_made(notes, plain_variables(replay.users_variables), notes_before)
                self._sample, self._random_state = _sample_of(eager_values), eager.random_state
            self._draws_as_eager = eager.random_state == untouched or (
                eager.random_state == compiled.random_state and not own_random_numbers
            )
            if found.differences:
                replay.state.put_back()
                with bookkeeping():
                    compiled = compiled.read_through(present.reader())
                found = without_fast_path(replay, lambda: self._judged(compiled, self._forward, tolerance))
        # Only a tensor can be traced to the random numbers that it comes from.
        found.differences |= beside | (unmade if self._draws_as_eager else {})
        return found

    def compare_backward(
        self,
        cotangents: Mapping[str, Tensor],
        gradients: Sequence[tuple[Tensor, Tensor]],
        left_out: Collection[Tensor],
        tolerance: Tolerance,
    ) -> Mismatches:
        """`gradients` has inputs and what the compiled backward sent them. `left_out` were not asked for."""
        with self.replay.state.rewound():
            compiled, unasked = self._at_the_leaves(gradients, left_out)

            excerpts = Excerpts(compiled, tolerance)

            def rerun(modes: Modes, excerpts: Excerpts | None = None) -> Observation:
                return self._backward(self.replay.fn, cotangents, modes, unasked, excerpts)[0]

            eager, sample = self._backward(self.replay.fn, cotangents, (), unasked, excerpts)
            found = compare_once(excerpts, eager)
            if not found.differences:
                return found
            now = Observation(
                {name: each for name, each in sample.values.items() if name in self._sample.values}
            )
            if compare_once(Excerpts(now, Tolerance()), self._sample).differences:
                raise NotComparedError(STATE_CHANGED)
            # The backward itself may draw, and from another state than the test's.
            draws_as_eager = self._draws_as_eager and eager.random_state == self._random_state
            cutting = excerpts, functools.partial(rerun, excerpts=excerpts)
            return _if_repeatable(
                compare_with_eager(
                    compiled, eager, rerun, tolerance, draws_as_eager=draws_as_eager, cutting=cutting
                )
            )

    def compare_aside(
        self, compiled_fn: Function, tolerance: Tolerance
    ) -> tuple[Mismatches, dict[str, Tensor]]:
        """Compare another compile of this graph, with a backward. Also returns that one's cotangents."""
        with self.replay.state.rewound():
            untouched = self.replay.random_state()
            with self._running(compiled_fn, (), is_eager=False) as values, bookkeeping():
                compiled = self._observed(values, self.replay.state.tensors.intact_now())
                results = {
                    label.name: each for label, each in tensors_among(values) if label.role == "output"
                }
                results = {name: each for name, each in results.items() if each.grad_fn and has_memory(each)}
                cotangents = dict(zip(results, ends_and_cotangents(results)[1], strict=True))
            eager = self._forward(())
            as_eager = eager.random_state == untouched
            found = _if_repeatable(
                compare_with_eager(compiled, eager, self._forward, tolerance, draws_as_eager=as_eager)
            )
            if found.differences or not cotangents:
                return found, {}

            def rerun(modes: Modes) -> Observation:
                return self._backward(self.replay.fn, cotangents, modes)[0]

            compiled = self._backward(compiled_fn, cotangents, (), is_eager=False)[0]
            found = compare_with_eager(compiled, rerun(()), rerun, tolerance, draws_as_eager=as_eager)
            return _if_repeatable(found), cotangents

    def _judged(self, compiled: Observation, rerun: Any, tolerance: Tolerance) -> Mismatches:
        found = compare_with_eager(compiled, rerun(()), rerun, tolerance, draws_as_eager=self._draws_as_eager)
        return _if_repeatable(found)

    def note_results(self, result: Any, numbers: range) -> list[object]:
        """Note which values got a history from the nodes with these numbers, and return their nodes."""
        nodes = []
        with bookkeeping():
            values, self._values = self._values or [*named_outputs(result), *self.replay.named_state()], None
            for label, tensor in tensors_among(values):
                if (port := port_of(tensor))[0] in numbers and port not in self.ports:
                    self.ports[port] = label.name
                    if gradient_hooks(tensor)[0]:
                        self._hooked_by_the_call.add(label.name)
                    else:
                        self._unhooked.append(weakref.ref(tensor))
                    # A view is given a new node when its base is overwritten.
                    base = base_of(tensor)
                    nodes += [tensor.grad_fn] + ([] if base is None or base.is_leaf else [base.grad_fn])
        return [node for node in nodes if number_of(node) in numbers]

    def living_results(self) -> list[Tensor]:
        """Of those that have a history, and got no hook from the call itself."""
        return [tensor for each in self._unhooked if (tensor := each()) is not None]

    @contextmanager
    def eager_results(self) -> Iterator[dict[str, Tensor]]:
        """Those of a new eager run that have a history."""
        with self.replay.state.rewound(), self._running(self.replay.fn, ()) as values, bookkeeping():
            yield {label.name: each for label, each in tensors_among(values) if each.grad_fn}

    def share_with(self, whole: WatchedRun, outputs: Any, numbers: range) -> None:
        """Prepare a graph whose call was compared whole, in case the gradients' cause has to be found."""
        self.note_results(outputs, numbers)
        self._draws_as_eager, self._random_state = whole._draws_as_eager, whole._random_state

    def _observed(self, values: list[Named], is_safe: IsSafe) -> Observation:
        observed = Observation(random_state=self.replay.random_state())
        # Dynamo assigns a `.grad` after the graph has run.
        observed.add(values, is_safe, with_own_gradients=not self.is_graph)
        return observed

    def _forward(self, modes: Modes) -> Observation:
        with self._running(self.replay.fn, modes) as values, bookkeeping():
            return self._observed(values, self.replay.state.tensors.intact_now())

    @contextmanager
    def _running(
        self, fn: Function, modes: Modes, *, is_eager: bool = True, is_last: bool = False
    ) -> Iterator[list[Named]]:
        with self.replay.state.borrowed(is_last=is_last) as stand_ins, unnoticed(modes, is_eager=is_eager):
            with self.settings.applied():
                result = self.replay.call(fn)
            with bookkeeping():
                values = [*named_outputs(result), *self.replay.named_state(stand_ins)]
            yield values

    def _backward(
        self,
        fn: Function,
        cotangents: Mapping[str, Tensor],
        modes: Modes,
        unasked: Collection[str] = (),
        excerpts: Excerpts | None = None,
        *,
        is_eager: bool = True,
    ) -> tuple[Observation, Observation]:
        """The gradients, and a sample of the results."""
        first_node = next_node_number()
        with self.replay.state.borrowed() as stand_ins, unnoticed(modes, is_eager=is_eager):
            with bookkeeping():
                inputs = tensors_among(self.replay.named_state(stand_ins))
                named_ones = named_leaves(inputs, stand_ins).values()
                leaves = {GRADIENT + name: leaf for name, leaf in named_ones if name not in unasked}
            with self.settings.applied():
                result = self.replay.call(fn)
            with bookkeeping():
                values = named_outputs(result)
                if not all(name.startswith("output") for name in cotangents):
                    values += self.replay.named_state(stand_ins)
                named = {label.name: each for label, each in tensors_among(values) if each.requires_grad}
                ends = {name: named[name] for name in cotangents if name in named}
                if any(number_of(node) < first_node for node in nodes_under(ends.values())):
                    raise NotComparedError("the eager backward would run on into the test's own graph")
                # The gradients were read before the inputs' hooks, and the cotangents after the results'.
                _unhook(each for _, each in inputs if each.requires_grad)
                _unhook(each for name, each in ends.items() if name in self._hooked_by_the_call)
                sample = _sample_of(values)
            observed = eager_gradients(
                [*ends.values()], [cotangents[name] for name in ends], leaves, excerpts
            )
            observed.random_state = self.replay.random_state()
            return observed, sample

    def _at_the_leaves(
        self, gradients: Sequence[tuple[Tensor, Tensor]], left_out: Collection[Tensor]
    ) -> tuple[Observation, set[str]]:
        """A compiled backward may send to a base what eager's sends to its view, so views pass theirs on."""
        with self.replay.state.borrowed(is_last=True) as stand_ins, bookkeeping():  # It changes only hooks.
            leaves = named_leaves(tensors_among(self.replay.named_state(stand_ins)), stand_ins)
            sums: dict[int, Tensor] = {}
            for real, gradient in gradients:
                tensor = stand_ins.replace(real)
                leaf = stand_ins.leaf_behind(tensor)
                if not leaf.is_leaf:
                    raise NotComparedError("the eager backward would run on into the test's own graph")
                if leaf is not tensor:
                    _unhook([leaf])
                    (gradient,) = torch.autograd.grad(tensor, leaf, gradient, retain_graph=True)
                sums[id(leaf)] = sums[id(leaf)] + gradient if id(leaf) in sums else gradient
            observed = Observation()
            for key, (name, _) in leaves.items():
                observed.add_tensor(GRADIENT + name, sums.get(key), has_memory)
            unasked = (id(stand_ins.leaf_behind(stand_ins.replace(each))) for each in left_out)
            return observed, {leaves[key][0] for key in unasked if key in leaves}


def _unhook(tensors: Any) -> None:
    """Remove their gradient hooks. The saved state puts back those of the test's tensors."""
    for tensor in tensors:
        (gradient_hooks(tensor)[0] or {}).clear()


def _if_repeatable(found: Mismatches) -> Mismatches:
    if not found.repeatable:
        raise NotComparedError("two eager runs differ")
    return found


def _histories(values: list[Named], inputs: Reachable | None = None) -> dict[str, bool]:
    """Whether each tensor has an autograd history.

    Leaves that require a gradient are left to the backward: all of them, or only those among `inputs`.
    """
    return {
        label.name: each.grad_fn is not None
        for label, each in tensors_among(values)
        if not (each.requires_grad and each.is_leaf and (inputs is None or each in inputs))
    }


def _other_histories(compiled: dict[str, bool], eager: dict[str, bool]) -> dict[str, Difference]:
    """The values that have an autograd history in only one run, which a backward need not show."""
    lost = "eager's leads back to the inputs, and the compiled one has none"
    return {
        HISTORY + name: Difference(lost if has_one else "the compiled one has one, and eager's has none")
        for name, has_one in eager.items()
        if compiled.get(name, has_one) != has_one
    }


def _sample_of(values: list[Named]) -> Observation:
    """A few elements of each output, to tell later whether the call would still give the same."""
    outputs = [(label, each) for label, each in tensors_among(values) if label.role == "output"]
    sample = Observation()
    for label, tensor in outputs:
        if tensor.requires_grad and has_memory(tensor) and not is_freed(tensor):
            flat = as_plain(tensor).flatten()
            sample.values[label.name] = flat[:: len(flat) // _SAMPLE | 1].clone()
    return sample


@contextmanager
def _without_logs() -> Iterator[None]:
    """Of this thread. `logging.disable` would silence all threads, and empty each logger's cache."""
    handle, thread = logging.Logger.handle, threading.get_ident()

    def unless_ours(logger: logging.Logger, record: logging.LogRecord) -> None:
        if threading.get_ident() != thread:
            handle(logger, record)

    logging.Logger.handle = unless_ours  # type: ignore[assignment]
    try:
        yield
    finally:
        logging.Logger.handle = handle  # type: ignore[method-assign]


@contextmanager
def unnoticed(modes: Modes = (), *, is_eager: bool = True) -> Iterator[None]:
    """Nothing is printed or logged a second time. Code that asks whether it is compiled ends the run."""
    with ExitStack() as stack:
        stack.enter_context(redirect_stdout(io.StringIO()))
        stack.enter_context(redirect_stderr(io.StringIO()))
        stack.enter_context(_without_logs())
        stack.enter_context(thread_state_kept())
        if is_eager:
            stack.enter_context(refusing_is_compiling(lambda: NotComparedError("it reads is_compiling()")))
        stack.enter_context(eagerly(modes))
        yield
