"""Temporary changes to torch's private names, with a clear error where a name has moved."""

from __future__ import annotations

import contextlib
import importlib
import inspect
import logging
import types
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from unittest import mock

import torch

from pytest_rockskip.messages import RockskipError

MET_VERSIONS = "2.9, 2.13, 2.14 and 2.16"

_functions: dict[str, types.FunctionType] = {}


class InternalsMovedError(RockskipError):
    def __init__(self, detail: str) -> None:
        super().__init__(
            f"cannot capture graphs on torch {torch.__version__}, because its internals are not where "
            f"pytest-rockskip expects them: {detail}. This release has met torch {MET_VERSIONS}; "
            "upgrade pytest-rockskip, or report this with the torch version"
        )


def find(path: str) -> Any:
    """Look up `module:attribute.attribute`."""
    module, _, attributes = path.partition(":")
    try:
        found = importlib.import_module(module)
        for attribute in filter(None, attributes.split(".")):
            found = getattr(found, attribute)
    except (ImportError, AttributeError):
        raise InternalsMovedError(f"{path.replace(':', '.')} is missing") from None
    return found


@contextlib.contextmanager
def intercepted(path: str, hook: Callable[..., Any]) -> Iterator[None]:
    """Have calls of a function go to `hook(original, *args, **kwargs)`.

    Torch's modules import functions by name, so this swaps the function's code, which they share.
    """
    function = _torchs_function(path)
    code, defaults, keyword_defaults = function.__code__, function.__defaults__, function.__kwdefaults__
    original = types.FunctionType(code, function.__globals__, None, defaults, function.__closure__)
    original.__kwdefaults__ = keyword_defaults

    def trampoline(*args: Any, _rockskip: Any = None, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return _rockskip[0](_rockskip[1], *args, **kwargs)

    def yielding_trampoline(*args: Any, _rockskip: Any = None, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return (yield from _rockskip[0](_rockskip[1], *args, **kwargs))

    # From Python 3.13 on, swapping a generator's code for a plain function's gives a warning.
    stand_in = yielding_trampoline if inspect.isgeneratorfunction(function) else trampoline
    try:
        function.__kwdefaults__, function.__defaults__ = {"_rockskip": (hook, original)}, None
        # A function's code must name as many free variables as its closure has cells.
        function.__code__ = stand_in.__code__.replace(co_freevars=code.co_freevars)
        hide_from_dynamo(function.__code__)
        yield
    finally:
        function.__code__, function.__defaults__, function.__kwdefaults__ = code, defaults, keyword_defaults


def _torchs_function(path: str) -> types.FunctionType:
    """A test's mock or spy may stand in its place just now, and call it."""
    found = find(path)
    found = found.__func__ if isinstance(found, types.MethodType) else found
    if isinstance(found, types.FunctionType):
        if found.__globals__.get("__name__", "").startswith(("torch.", "contextlib")):
            _functions[path] = found
        return _functions.get(path, found)
    if path not in _functions:
        raise InternalsMovedError(f"{path.replace(':', '.')} is not a plain function")
    return _functions[path]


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
