"""A capture: a watch whose observers make a `Program`. It imports torch only once there is a need."""

from __future__ import annotations

import contextlib
import threading
import types
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pytest_rockskip.graphs.torch_api.watch import Watch
from pytest_rockskip.messages import RockskipError

if TYPE_CHECKING:
    from pytest_rockskip.graphs.program import Program
    from pytest_rockskip.graphs.torch_api.events import Observer
    from pytest_rockskip.graphs.torch_api.state import FreshStart

_lock = threading.RLock()
# Not an attribute of the class: each assignment to one would make Python forget its methods' lookups.
_now = types.SimpleNamespace(running=None)


class Capture:
    """Watches `torch.compile` for the length of a `with` block, and then holds the `program`.

    `settings` are the snapshot's, by torch's config module. An `unasked` capture runs around a test that
    knows nothing of it. It only resets Dynamo, and gives way to a capture that the test starts itself.
    One that is `shared` runs around a fixture of wider scope, and a test's capture pauses for it.
    With `one_call`, the block's first compiled call is all that matters, and values are labelled by it.
    """

    def __init__(
        self,
        *,
        settings: Mapping[str, Mapping[str, object]] | None = None,
        stages: Sequence[str] = (),
        detail: str = "full",
        unasked: bool = False,
        shared: bool = False,
        one_call: bool = False,
        observers: Sequence[Observer] = (),
    ) -> None:
        self.displaced = False
        self._settings, self._stages, self._detail = settings or {}, stages, detail
        self._unasked, self._one_call, self._more_observers = unasked, one_call, observers
        self._is_shared = shared
        self._paused: Capture | None = None
        self._fresh_start: FreshStart | None = None
        self._thread = threading.get_ident()
        self._watch = Watch(self._observing, at_once=not unasked)
        self._program: Program | None = None

    def __enter__(self) -> Capture:
        __tracebackhide__ = True
        with _lock:
            if (other := _now.running) and self._is_shared:
                self._paused = other
                other._watch.pause(other._unasked)
            elif other and other._unasked:
                other.displaced = True
                other.__exit__(None, None, None)
            elif other:
                raise RockskipError(
                    "graph_snapshot.check and .capture cannot be nested, or run in two threads at once"
                )
            self._watch.__enter__()
            _now.running = self
        return self

    def __exit__(self, *error: Any) -> None:
        __tracebackhide__ = True
        with _lock:
            if _now.running is self:
                _now.running = self._paused
                self._watch.__exit__(*error)
            if self._paused:
                self._paused._watch.pause(False)
                self._paused = None

    @property
    def has_met_dynamo(self) -> bool:
        return self._watch.has_met_dynamo

    @property
    def program(self) -> Program | None:
        """None if Dynamo was never used. What went wrong in the capture itself is raised here."""
        __tracebackhide__ = True
        self._watch.raise_problem()
        if self._watch.observers and not self._program:
            from pytest_rockskip.graphs.observers import program_from

            self._program = program_from(self._watch.observers)
        return self._program

    @contextlib.contextmanager
    def _observing(self) -> Iterator[Sequence[Observer]]:
        __tracebackhide__ = True
        from pytest_rockskip.graphs.naming import Naming
        from pytest_rockskip.graphs.observers import observers_for
        from pytest_rockskip.graphs.torch_api import state
        from pytest_rockskip.graphs.wanted import Wanted

        naming = Naming(one_call=self._one_call)
        wanted = Wanted(self._detail, self._stages, self._unasked, self._thread, naming)
        preparing = state.around_a_test if self._unasked else state.for_a_check
        # A test may ask for a shared fixture late. Neither may find the other's code, if that can be helped.
        self._fresh_start = state.FreshStart(is_due=self._unasked and not self._is_within_compiling_code())
        settings = self._settings if wanted.later_stages else None
        with contextlib.nullcontext() if self._is_shared else preparing(settings):
            yield [self._fresh_start, *observers_for(wanted), *self._more_observers]

    def _is_within_compiling_code(self) -> bool:
        outer = self._paused and self._paused._fresh_start
        return bool(outer and not outer.is_due)
