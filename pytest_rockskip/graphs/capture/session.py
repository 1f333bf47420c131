"""The one way into a capture. This module imports torch only once there is something to watch."""

from __future__ import annotations

import contextlib
import sys
import threading
import types
import warnings
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_rockskip.messages import RockskipError

if TYPE_CHECKING:
    from pytest_rockskip.graphs.capture.recorder import Original, Recorder, Watcher
    from pytest_rockskip.graphs.program import Program

_DYNAMO = "torch._dynamo"
# Not an attribute of the class: each assignment to one would make Python forget its methods' lookups.
_now = types.SimpleNamespace(running=None)


class Capture:
    """Watches `torch.compile` for the length of a `with` block, and then holds the `program`.

    `settings` are the format's, by torch's config module. A `light` capture is for a budget: it reads no
    graph and touches no setting. An `unasked` one runs around a test that knows nothing of it, so it leaves
    warnings and errors as they are, and gives way to a capture that the test starts itself.
    """

    _lock: ClassVar = threading.RLock()

    def __init__(
        self,
        *,
        settings: Mapping[str, Mapping[str, object]] | None = None,
        stages: Sequence[str] = (),
        light: bool = False,
        unasked: bool = False,
        watchers: Sequence[Watcher] = (),
    ) -> None:
        self.settings, self.stages, self.watchers = settings or {}, stages, watchers
        self.light, self.unasked = light, unasked
        self.displaced = False
        self._patches = contextlib.ExitStack()
        self._finder: _DynamoFinder | None = None
        self._recorder: Recorder | None = None
        self._failed_start: Exception | None = None
        self._program: Program | None = None

    def __enter__(self) -> Capture:
        __tracebackhide__ = True
        with self._lock:
            if (other := _now.running) and other.unasked:
                other.displaced = True
                other.__exit__(None, None, None)
            elif other:
                raise RockskipError(
                    "graph_snapshot.check and .capture cannot be nested, or run in two threads at once"
                )
            if not self.unasked:
                self._start()
            elif isinstance(sys.modules.get(f"{_DYNAMO}.convert_frame"), types.ModuleType):
                self._start_unasked()
            else:
                self._finder = _DynamoFinder(self._await_first_compile)
                sys.meta_path.insert(0, self._finder)
            _now.running = self
        return self

    def __exit__(self, *error: Any) -> None:
        __tracebackhide__ = True
        with self._lock:
            if _now.running is self:
                _now.running = None
                if self._finder and self._finder in sys.meta_path:  # The test may have replaced the list.
                    sys.meta_path.remove(self._finder)
                self._finder = None
                self._patches.__exit__(*error)

    def compile(self, fn: Original, **options: Any) -> Original:
        """`torch.compile`, for a call whose arguments, result and assignments the capture is to see."""
        import torch

        compiled: Original = torch.compile(fn, **options)

        def call(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if _now.running is self and self._recorder:
                return self._recorder.findings.call(fn, compiled, args, kwargs)
            return compiled(*args, **kwargs)

        return call

    @property
    def has_met_dynamo(self) -> bool:
        return bool(self._recorder or self._failed_start)

    @property
    def program(self) -> Program | None:
        """None if Dynamo was never used. What went wrong in the capture itself is raised here."""
        __tracebackhide__ = True
        if self._failed_start:
            raise self._failed_start
        if self._recorder and not self._program:
            self._program = self._recorder.findings.program()
        return self._program

    def _start(self) -> None:
        __tracebackhide__ = True
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch's imports warn
            from pytest_rockskip.graphs.capture.torch_state import recording

            self._recorder = self._patches.enter_context(recording(self))

    def _start_unasked(self) -> None:
        try:
            self._start()
        except RockskipError as error:
            self._failed_start = error
        except Exception as error:
            self._failed_start = RockskipError(f"cannot watch this torch: {type(error).__name__}: {error}")

    def _await_first_compile(self) -> None:
        """Dynamo may be loading in the middle of another import of torch's, which ours would run into."""
        from pytest_rockskip.graphs.capture.patching import intercepted

        def on_compile(original: Original, *args: Any, **kwargs: Any) -> Any:
            with self._lock:
                if _now.running is self and not (self._recorder or self._failed_start):
                    self._start_unasked()
            return original(*args, **kwargs)

        with self._lock:
            try:
                if _now.running is self:
                    path = f"{_DYNAMO}.eval_frame:OptimizeContext.__init__"
                    self._patches.enter_context(intercepted(path, on_compile))
            except RockskipError as error:
                self._failed_start = error


class _DynamoFinder:
    """Calls `then` once Dynamo is imported. Cheap, as a suite without torch has one for each test."""

    def __init__(self, then: Callable[[], None]) -> None:
        self._then = then

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _DYNAMO:
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (other.find_spec(name, path, target) for other in others)), None)
        if spec and spec.loader:
            loader = spec.loader

            def exec_module(loaded: types.ModuleType) -> None:
                spec.loader = loaded.__loader__ = loader
                loader.exec_module(loaded)
                self._then()

            stand_in: Any = types.SimpleNamespace(create_module=loader.create_module, exec_module=exec_module)
            spec.loader = stand_in
        return spec
