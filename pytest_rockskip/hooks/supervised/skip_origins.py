"""Notes, while a suite is imported, which line made each marker, wrapper and skipped class.

Neither pytest nor unittest keeps that, and a skip may be applied far from where it was written.
"""

from __future__ import annotations

import copy
import functools
import inspect
import os
import sys
import unittest
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import pytest

from pytest_rockskip.upkeep.audit.switching import XFAIL_FLAG

MARKS = ("skip", "skipif", "xfail")

# Named as text, since auditing needs no torch. Should it move, its skips are placed less exactly.
_OPINFO_MODULE = "torch.testing._internal.opinfo.core"
_MACHINERY = ("_pytest", "pytest_rockskip", "functools", "unittest")
# An attribute, so that each further wrapper inherits it along with the flag.
_XFAIL_ORIGIN = "_rockskip_xfail_origin"


class SourceLine(NamedTuple):
    file: str
    line: int


class SkipOrigins:
    def __init__(self) -> None:
        # By identity, each with its object so that the identity lasts.
        self._lines: dict[int, tuple[object, SourceLine | None]] = {}
        self._classes: dict[type, list[tuple[SourceLine | None, str]]] = {}
        self._applying: SourceLine | None = None  # The `DecorateInfo` whose decorator is at work.
        self._patches = pytest.MonkeyPatch()

    def of(self, made: object) -> SourceLine | None:
        """The line that made a marker or a wrapper. None if pytest did, as for a test without parameters."""
        return self._lines.get(id(made), (None, None))[1]

    def of_class(self, cls: type) -> list[tuple[SourceLine | None, str]]:
        """Each of unittest's skips on it, with its reason."""
        return self._classes.get(cls, [])

    def of_expected_failure(self, function: object) -> SourceLine | None:
        return getattr(function, _XFAIL_ORIGIN, None)

    def start(self) -> None:
        self._patch(functools, "update_wrapper", self._wrap)
        self._patch(pytest.Mark, "__init__", self._make_mark)
        self._patch(pytest.MarkDecorator, "__call__", self._apply_mark)
        for module in (unittest, unittest.case):
            self._patch(module, "skip", self._make_skip)
        self._patches.setattr(sys, "meta_path", [self, *sys.meta_path])
        self._watch_opinfos(sys.modules.get(_OPINFO_MODULE))

    def stop(self) -> None:
        """Undo the patches, before any test runs."""
        finders = [finder for finder in sys.meta_path if finder is not self]
        self._patches.undo()
        sys.meta_path[:] = finders

    def _patch(self, owner: Any, name: str, replacement: Callable[..., Any]) -> None:
        """The replacement gets the original as its first argument."""
        original = getattr(owner, name)
        self._patches.setattr(owner, name, lambda *args, **kwargs: replacement(original, *args, **kwargs))

    def _note(self, made: object) -> None:
        # A module may have imported a replacement by name, and go on calling it.
        if self in sys.meta_path:
            self._lines[id(made)] = made, self._applying or _calling_line()

    def _wrap(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        self._note(wrapper := original(*args, **kwargs))
        return wrapper

    def _make_mark(
        self, original: Callable[..., None], mark: pytest.Mark, /, *args: Any, **kwargs: Any
    ) -> None:
        original(mark, *args, **kwargs)
        if mark.name in MARKS:
            self._note(mark)

    def _apply_mark(self, original: Callable[..., Any], decorator: Any, /, *args: Any, **kwargs: Any) -> Any:
        # Each use of a marker that has a name of its own, such as `needs_gpu`, can be removed by itself.
        if decorator.mark.name in MARKS:
            decorator = copy.copy(decorator)
            decorator.mark = copy.copy(decorator.mark)
            self._note(decorator.mark)
        return original(decorator, *args, **kwargs)

    def _make_skip(self, original: Callable[..., Any], /, reason: Any) -> Any:
        decorator = original(reason)

        def decorate(test: Any) -> Any:
            if isinstance(test, type):
                self._classes.setdefault(test, []).append((_calling_line(), str(reason)))
            return decorator(test)

        return decorator if inspect.isfunction(reason) else decorate

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _OPINFO_MODULE else None
        if spec and (loader := spec.loader):

            def run(original: Callable[[ModuleType], None], module: ModuleType) -> None:
                original(module)
                self._watch_opinfos(module)

            self._patch(loader, "exec_module", run)
        return spec

    def _watch_opinfos(self, module: ModuleType | None) -> None:
        def make(original: Callable[..., None], info: Any, /, *args: Any, **kwargs: Any) -> None:
            original(info, *args, **kwargs)
            line = _calling_line()
            info.decorators = [self._applied_from(line, one) for one in info.decorators]

        if kind := getattr(module, "DecorateInfo", None):
            self._patch(kind, "__init__", make)

    def _applied_from(self, line: SourceLine | None, decorator: Callable[[Any], Any]) -> Callable[[Any], Any]:
        # A plain function, since PyTorch makes deep copies of its OpInfos.
        def decorate(test: Any) -> Any:
            was_expected_to_fail, self._applying = getattr(test, XFAIL_FLAG, False), line
            try:
                test = decorator(test)
            finally:
                self._applying = None
            if getattr(test, XFAIL_FLAG, False) and not was_expected_to_fail:
                setattr(test, _XFAIL_ORIGIN, line)
            return test

        return decorate


def _calling_line() -> SourceLine | None:
    """The line of a module or a class that is running, such as a decorator's, or else that of a hook.

    Python 3.10 applies all of a definition's decorators on the line of its `def` or `class`.
    """
    frame: FrameType | None = inspect.currentframe()
    outermost = None
    while frame is not None:
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "pluggy":
            break
        if package not in _MACHINERY:
            outermost = SourceLine(os.fspath(frame.f_code.co_filename), frame.f_lineno)
            if not frame.f_code.co_flags & inspect.CO_OPTIMIZED:
                break
        frame = frame.f_back
    return outermost
