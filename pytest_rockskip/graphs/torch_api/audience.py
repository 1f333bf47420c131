"""The observers that are listening just now, and how the hooks tell them of an event."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pytest_rockskip.graphs.torch_api.events import Observer
from pytest_rockskip.graphs.torch_api.manifest import InternalsMovedError
from pytest_rockskip.graphs.torch_api.patching import Original, intercepted
from pytest_rockskip.messages import RockskipError

_Listening = tuple[Sequence[Observer], list[RockskipError]]


class _Muting(threading.local):
    is_muted = False


this_thread = _Muting()
_listening: list[_Listening] = []


@contextlib.contextmanager
def listening(observers: Sequence[Observer], problems: list[RockskipError]) -> Iterator[None]:
    """What goes wrong in these observers, or in the hooks meanwhile, is added to `problems`."""
    entry = observers, problems
    _listening.append(entry)
    try:
        yield
    finally:
        _listening[:] = [other for other in _listening if other is not entry]


def is_listening() -> bool:
    return bool(_listening) and not this_thread.is_muted


def needs(need: str) -> bool:
    return any(need in observer.needs for observers, _ in _listening for observer in observers)


def tell(event: str, *values: Any) -> None:
    was_muted, this_thread.is_muted = this_thread.is_muted, True
    try:
        for observers, problems in tuple(_listening):
            for observer in observers:
                try:
                    getattr(observer, event)(*values)
                except Exception as error:
                    _keep(error, problems)
    finally:
        this_thread.is_muted = was_muted


@contextlib.contextmanager
def guarded() -> Iterator[None]:
    """Dynamo would wrap or swallow an error of ours, so it waits for the end of each watch."""
    try:
        yield
    except Exception as error:
        for _, problems in _listening:
            _keep(error, problems)


@contextlib.contextmanager
def hooked(hooks: Mapping[str, Original]) -> Iterator[None]:
    """Intercept each function, except in a thread that is muted."""

    def unless_muted(hook: Original) -> Original:
        def call(original: Original, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            return original(*args, **kwargs) if this_thread.is_muted else hook(original, *args, **kwargs)

        return call

    with contextlib.ExitStack() as stack:
        for path, hook in hooks.items():
            stack.enter_context(intercepted(path, unless_muted(hook)))
        yield


def _keep(error: Exception, problems: list[RockskipError]) -> None:
    """Note the error, if it is the first: a loop would repeat it at every step."""
    if not problems and isinstance(error, RockskipError):
        problems.append(error)
    elif not problems:
        problems.append(InternalsMovedError(f"watching it raised {type(error).__name__}: {error}"))
        problems[0].__cause__ = error
