"""The one way to observe `torch.compile`. This module imports torch only once there is something to watch."""

from __future__ import annotations

import contextlib
import sys
import threading
import types
import warnings
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

from pytest_rockskip.messages import RockskipError

if TYPE_CHECKING:
    from pytest_rockskip.graphs.torch_api.events import Observer

    _Observing = Callable[[], contextlib.AbstractContextManager[Sequence[Observer]]]

_DYNAMO = "torch._dynamo"
_lock = threading.RLock()


class Watch:
    """Tells its observers what `torch.compile` does in any thread, for the length of a `with` block.

    It resets nothing and changes no setting, and watches may overlap in any order. Observers that import
    torch are given as a function that returns a context manager, which yields them. Unless `at_once`, the
    watch starts only when the test has loaded Dynamo, and keeps a failure to start as its problem.
    """

    def __init__(self, observers: Sequence[Observer] | _Observing, *, at_once: bool = False) -> None:
        self.observers: Sequence[Observer] = ()  # once it has started
        self._observing = observers if callable(observers) else lambda: contextlib.nullcontext(observers)
        self._at_once = at_once
        self._listening: list[Observer] = []  # none during a pause
        self._is_paused = False
        self._is_open = self._has_started = False
        self._problems: list[RockskipError] = []
        self._patches = contextlib.ExitStack()
        self._finder: _DynamoFinder | None = None

    def __enter__(self) -> Watch:
        __tracebackhide__ = True
        with _lock:
            if self._at_once:
                self._start()
            elif isinstance(sys.modules.get(f"{_DYNAMO}.convert_frame"), types.ModuleType):
                self._start_quietly()
            else:
                self._finder = _DynamoFinder(self._await_first_compile)
                sys.meta_path.insert(0, self._finder)
            self._is_open = True
        return self

    def __exit__(self, *error: Any) -> None:
        __tracebackhide__ = True
        with _lock:
            self._is_open = False
            if self._finder and self._finder in sys.meta_path:  # The test may have replaced the list.
                sys.meta_path.remove(self._finder)
            self._finder = None
            self._patches.__exit__(*error)

    def pause(self, is_paused: bool) -> None:
        self._is_paused = is_paused
        self._listening[:] = () if is_paused else self.observers

    @property
    def has_met_dynamo(self) -> bool:
        return self._has_started or bool(self._problems)

    def raise_problem(self) -> None:
        """Raise what went wrong in the watch itself or in an observer, if anything did."""
        __tracebackhide__ = True
        if self._problems:
            raise self._problems[0]

    def _start(self) -> None:
        __tracebackhide__ = True
        self._has_started = True
        with contextlib.ExitStack() as stack, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch's imports warn
            from pytest_rockskip.graphs.torch_api.manifest import require

            require("dynamo")
            from pytest_rockskip.graphs.torch_api import audience, hooks

            self.observers = stack.enter_context(self._observing())
            for need in ("dynamo", *sorted({need for each in self.observers for need in each.needs})):
                stack.enter_context(hooks.serving(need))
            self.pause(self._is_paused)
            stack.enter_context(audience.listening(self._listening, self._problems))
            self._patches.push(stack.pop_all())

    def _start_quietly(self) -> None:
        try:
            self._start()
        except RockskipError as error:
            self._problems.append(error)
        except Exception as error:
            self._problems.append(RockskipError(f"cannot watch this torch: {type(error).__name__}: {error}"))

    def _await_first_compile(self) -> None:
        """Dynamo may be loading in the middle of another import of torch's, which ours would run into."""
        from pytest_rockskip.graphs.torch_api.patching import intercepted

        def on_compile(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            with _lock:
                if self._is_open and not self._has_started:
                    self._start_quietly()
            return original(*args, **kwargs)

        with _lock:
            try:
                if self._is_open:
                    path = "torch._dynamo.eval_frame:OptimizeContext.__init__"
                    self._patches.enter_context(intercepted(path, on_compile))
            except RockskipError as error:
                self._problems.append(error)


class _DynamoFinder:
    """Calls `then` once Dynamo is imported. Cheap, as a suite without torch has one for each test."""

    def __init__(self, then: Callable[[], None]) -> None:
        self._then = then

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if name != _DYNAMO:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]  # Another watch may have a finder too.
        others = (each for each in later if hasattr(each, "find_spec"))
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
