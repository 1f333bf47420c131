"""Writes a Dynamo graph as Python source that needs only torch, and the modules of its custom ops."""

from __future__ import annotations

import os
import re
import sys
import textwrap
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.torch_api.manifest import TORCH_FOLDER
from pytest_rockskip.graphs.torch_api.ops import file_of_custom_op
from pytest_rockskip.secrecy import masked

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_CONSTANTS = {
    "inf": "from math import inf",
    "nan": "from math import nan",
    "NoneType": "NoneType = type(None)",
}


class NoScriptError(Exception):
    """Its text says why."""


class GraphSource:
    """`spell` gives the expression for a tensor that the graph holds."""

    def __init__(self, module: Any, spell: Callable[[Tensor], str]) -> None:
        self.imports: dict[str, None] = {}
        self.classes: list[str] = []
        self._spell = spell
        self._add_class(module, "Graph")

    def _add_class(self, module: Any, name: str) -> None:
        code = module.graph.python_code("self")
        forward = code.src[code.src.index("def forward") :].rstrip()
        for global_name, value in code.globals.items():
            if global_name != "torch" and re.search(rf"(?<![\w.]){global_name}\b", forward):
                self._import(global_name, value)
        members = {}
        for node in module.graph.nodes:
            if node.op in ("get_attr", "call_module"):
                members[node.target] = self._member(module, node.target, name)
            elif file := file_of_custom_op(node.target):
                self._import_file(file)
            if place := users_line(node):
                statement = rf"^(    (?:.*;  )?{node.name}(?: ?:[^=]*)? = .*)$"
                forward = re.sub(
                    statement, lambda found: f"{found[1]}  # {place}", forward, count=1, flags=re.M
                )
        assignments = "".join(f"    self.{key} = {value}\n" for key, value in members.items())
        start = f"def __init__(self):\n    super().__init__()\n{assignments}\n" if members else ""
        self.classes.append(f"class {name}(torch.nn.Module):\n{textwrap.indent(start + forward, '    ')}")

    def _member(self, module: Any, key: str, owner: str) -> str:
        member = getattr(module, key, None)
        if isinstance(member, torch.fx.GraphModule):
            self._add_class(member, f"{owner}_{key}")
            return f"{owner}_{key}()"
        if isinstance(member, Tensor):
            return self._spell(member)
        raise NoScriptError(f"the graph holds a {type(member).__name__}")

    def _import(self, name: str, value: Any) -> None:
        if name in _CONSTANTS:
            self.imports[_CONSTANTS[name]] = None
        elif isinstance(value, types.ModuleType):
            self.imports[f"import {value.__name__} as {name}"] = None
        else:
            home, own_name = sys.modules.get(getattr(value, "__module__", "")), getattr(value, "__name__", "")
            if home is None or getattr(home, own_name, None) is not value:
                raise NoScriptError(f"the graph calls {own_name or name}, which cannot be imported")
            self._add_to_path(home)
            self.imports[f"from {home.__name__} import {own_name} as {name}"] = None

    def _import_file(self, file: str) -> None:
        for module in list(sys.modules.values()):
            if type(module) is types.ModuleType and vars(module).get("__file__") == file:
                self._add_to_path(module)
                self.imports[f"import {module.__name__}  # defines a custom op"] = None
                return

    def _add_to_path(self, module: types.ModuleType) -> None:
        file = Path(getattr(module, "__file__", None) or "")
        if file.name and not _is_a_librarys(str(file)):
            depth = module.__name__.count(".") + (file.stem == "__init__")
            folder = masked(str(file.parents[min(depth, len(file.parents) - 1)]))
            self.imports["import os, sys"] = None
            self.imports[f"sys.path.insert(0, os.path.expanduser({folder!r}))"] = None


def users_line(node: Any) -> str | None:
    """The innermost `file:line` of the user's that a node comes from, or else a library's."""
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    frames = [each for each in frames if not _is_a_librarys(each[0])] or frames
    return shown_place(frames[-1][0], int(frames[-1][1])) if frames else None


def shown_place(file: str, line: int) -> str:
    path = Path(file)
    if path.is_relative_to(os.getcwd()):
        path = path.relative_to(os.getcwd())
    return masked(f"{re.sub(r'.*/(site|dist)-packages/', '', path.as_posix())}:{line}")


def _is_a_librarys(file: str) -> bool:
    return any(part in file for part in ("site-packages", "dist-packages")) or file.startswith(
        (TORCH_FOLDER, os.path.dirname(os.__file__))
    )
