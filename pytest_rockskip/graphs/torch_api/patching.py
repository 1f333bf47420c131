"""Temporary changes to torch's functions and settings."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import os
import threading
import types
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

from pytest_rockskip.graphs.torch_api.manifest import InternalsMovedError, find

Original = Callable[..., Any]

# A function's code must have as many free variables as its closure has cells. They are declared for real:
# with names that are only added to the code object, reading the frame's variables crashes Python.
_TRAMPOLINE = """
def outer({cells}):
    def trampoline(*args, _rockskip=None, **kwargs):
        {nonlocals}
        __tracebackhide__ = True
        return ({yield_from} _rockskip(*args, **kwargs))
    return trampoline
"""

_functions: dict[str, types.FunctionType] = {}
_lock = threading.RLock()


class _Interception:
    """The hooks of one function. The latest is the outermost, and they may leave in any order."""

    def __init__(self, function: types.FunctionType) -> None:
        self.hooks: list[Original] = []
        self._function = function
        self.original = types.FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
        )
        self.original.__kwdefaults__ = function.__kwdefaults__

    def apply(self) -> None:
        """Put the hooks in place, in an order that lets another thread call the function meanwhile."""
        function, original = self._function, self.original
        if not self.hooks:
            function.__code__ = original.__code__
            function.__kwdefaults__ = original.__kwdefaults__
            del _interceptions[function]
            return
        call: Original = original
        for hook in self.hooks:
            call = functools.partial(hook, call)
        function.__kwdefaults__ = {**(original.__kwdefaults__ or {}), "_rockskip": call}
        function.__code__ = _trampoline(
            len(original.__closure__ or ()), inspect.isgeneratorfunction(original)
        )


_interceptions: dict[types.FunctionType, _Interception] = {}


@contextlib.contextmanager
def intercepted(path: str, hook: Original) -> Iterator[None]:
    """Have calls of a function go to `hook(original, *args, **kwargs)`.

    Torch's modules import functions by name, so this swaps the function's code, which they share.
    """
    function = _torchs_function(path)
    with _lock:
        interception = _interceptions[function] = _interceptions.get(function) or _Interception(function)
        interception.hooks.append(hook)
        interception.apply()
    try:
        yield
    finally:
        with _lock:
            interception.hooks.remove(hook)
            interception.apply()


def by_name(path: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """The arguments of a call of an intercepted function."""
    return _signature(_interceptions[_functions[path]].original).bind(*args, **kwargs).arguments


_signature = functools.lru_cache(maxsize=8)(inspect.signature)


@functools.cache
def _trampoline(cells: int, is_generator: bool) -> types.CodeType:
    names = ", ".join(f"cell{number}" for number in range(cells))
    source = _TRAMPOLINE.format(
        cells=names,
        nonlocals=f"nonlocal {names}" if cells else "",
        # From Python 3.13 on, swapping a generator's code for a plain function's gives a warning.
        yield_from="yield from" if is_generator else "",
    )
    scope: dict[str, Any] = {}
    exec(compile(source, os.path.join(os.path.dirname(__file__), "<trampoline>"), "exec"), scope)
    code: types.CodeType = scope["outer"](*[None] * cells).__code__
    hide_from_dynamo(code)
    return code


def _torchs_function(path: str) -> types.FunctionType:
    """torch's own function at this path, even while a test's mock or spy stands in its place."""
    found = find(path)
    found = found.__func__ if isinstance(found, types.MethodType) else found
    if isinstance(found, types.FunctionType):
        if found.__globals__.get("__name__", "").startswith(("torch.", "contextlib")):
            _functions[path] = found
        return _functions.setdefault(path, found)
    if path not in _functions:
        raise InternalsMovedError(f"{path.replace(':', '.')} is not a plain function")
    return _functions[path]


def globals_of_graph_log() -> dict[str, Any]:
    """The globals of torch's function that logs each graph. depyf's dumper needs them."""
    scope: dict[str, Any] = vars(find("torch.fx._utils"))
    return scope


def hide_from_dynamo(code: types.CodeType, *, with_callees: bool = True) -> None:
    """For a hook that runs while Dynamo is watching, as when compiled autograd logs its graph."""
    actions = find("torch._dynamo.types:FrameAction")
    for_callees = actions.SKIP if with_callees else actions.DEFAULT
    strategy = find("torch._dynamo.types:FrameExecStrategy")(actions.SKIP, for_callees)
    find("torch._C._dynamo.eval_frame:set_code_exec_strategy")(code, strategy)


@contextlib.contextmanager
def forced(module: str, settings: Mapping[str, object]) -> Iterator[None]:
    """Set those of a torch config's settings that this version has."""
    config = find(module)
    entries = find(f"{module}:_config")
    present = {name: value for name, value in settings.items() if name in entries}
    with contextlib.ExitStack() as stack:
        # Torch's `patch` yields to environment variables, holds in one thread, and must end in that one.
        for name, value in present.items():
            stack.callback(setattr, config, name, getattr(config, name))
            setattr(config, name, value)
            stack.enter_context(mock.patch.object(entries[name], "env_value_force", value))
        yield


@contextlib.contextmanager
def without_trace_log() -> Iterator[None]:
    """pytest 9.2 listens to every logger, and a listener switches on torch's structured tracing.

    That slows the compile, and buries a failure under hundreds of empty log lines.
    """
    log = logging.getLogger("torch.__trace")
    listeners = [handler for handler in log.handlers if type(handler).__module__ == "_pytest.logging"]
    with contextlib.ExitStack() as stack:
        for handler in listeners:
            log.removeHandler(handler)
            stack.callback(log.addHandler, handler)
        yield


@contextlib.contextmanager
def without_dynamos_own_warnings() -> Iterator[None]:
    """Dynamo provokes these itself, and under `-W error` they would end the compile."""
    __tracebackhide__ = True
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The .grad attribute of a Tensor that is not a leaf")
        warnings.filterwarnings("ignore", "Guards may run slower on Python 3.13.0")
        warnings.filterwarnings("ignore", category=DeprecationWarning, module=r"torch(\.|$)")
        yield
