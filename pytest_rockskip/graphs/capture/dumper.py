"""Dumps one graph through depyf.

`depyf.prepare_debug` cannot sit under a test suite: its decompiler crashes on closures with a graph
break, it warns, and it leaves patches behind. Its graph dumper alone is sound. Met: depyf 0.20.
"""

from __future__ import annotations

import contextlib
import enum
import re
import tempfile
import textwrap
import types
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from pytest_rockskip.graphs.capture.patching import InternalsMovedError, find
from pytest_rockskip.graphs.fx_code import parse_dump
from pytest_rockskip.graphs.program import Function

DEPYF_DUMPER = "depyf.explain.patched_lazy_format_graph_code:patched_lazy_format_graph_code"
_FREEING = re.compile(r";  (?:\w+ = )+None$", re.MULTILINE)
_EMPTY_MODULE = "import torch\nclass GraphModule(torch.nn.Module):\n    def forward(self): pass"
_LIBRARY_MODULES = {"builtins": "", "math": "math.", "operator": "operator.", "_operator": "operator."}


class _StandIn:
    """What depyf takes for the graph module, since it replaces `forward`."""

    def __init__(self, code: str, folder: Path) -> None:
        self._code = code
        source = folder / "stand_in.py"  # depyf writes beside the file that defines `forward`
        source.touch()
        scope: dict[str, Any] = {}
        exec(compile("def forward(self): pass", source, "exec"), scope)
        self.forward = scope["forward"]

    def print_readable(self, **_: object) -> str:
        return "class GraphModule(torch.nn.Module):\n" + textwrap.indent(self._code, "    ")


def dump(graph: torch.fx.Graph) -> Function:
    """The graph's statements, without types: those are exact only on the live graph."""
    code = graph.python_code("self")
    source = _FREEING.sub("", code.src[code.src.index("def forward(") :])
    # depyf writes in the locale's encoding, and rewrites "<lambda>" even inside a string argument.
    source = source.replace("<lambda>", "\\x3clambda>")
    if not source.isascii():
        source = re.sub(r"'(?:[^'\\\n]|\\.)*'|\"(?:[^\"\\\n]|\\.)*\"|[^\0-\x7f]", _as_ascii, source)

    # depyf means this function to run as torch's, with the globals of torch's module. It also compiles
    # and runs its dump for the debugger's sake, which would be a third of our time.
    scope = {**vars(find("torch.fx._utils")), "compile": lambda *_, **__: _EMPTY_MODULE}
    dumper = types.FunctionType(find(DEPYF_DUMPER).__code__, scope)
    with (
        tempfile.TemporaryDirectory(prefix="rockskip-") as folder,
        mock.patch.multiple(
            find("depyf.explain.utils"),
            get_current_compiled_fn_name=lambda: "graph",  # it copies a counter, which Python 3.14 forbids
            write_code_to_file_template=_escaping(folder),  # it formats the whole path with `%`
            lock_on_file=contextlib.nullcontext,  # nobody else writes here
        ),
    ):
        dumper("dump", _StandIn(source, Path(folder)), None)
        written = list(Path(folder).glob("graph.*.py"))
        if len(written) != 1:
            raise InternalsMovedError("depyf wrote no dump")
        return parse_dump(written[0].read_text(encoding="ascii"), _renames(code.globals))


def _as_ascii(match: re.Match[str]) -> str:
    if match[0][0] in "'\"":
        return match[0].encode("ascii", "backslashreplace").decode()
    return ascii_name(match[0])


def ascii_name(name: str) -> str:
    """A node's name as the dump spells it."""
    return name if name.isascii() else "".join(c if c.isascii() else f"_u{ord(c):x}_" for c in name)


def _escaping(folder: str) -> Any:
    write = find("depyf.explain.utils:write_code_to_file_template")

    def write_escaped(source: str, template: str) -> Any:
        return write(source, template.replace(folder, folder.replace("%", "%%"), 1))

    return write_escaped


def _renames(names: dict[str, Any]) -> dict[str, str]:
    """FX names a foreign function after its module, and that depends on pytest's import mode."""
    renames = {}
    for name, value in names.items():
        if isinstance(value, type) and hasattr(value, "_fields"):
            renames[ascii_name(name)] = "namedtuple"
        elif callable(value) and hasattr(value, "__name__") and not isinstance(value, enum.Enum):
            module = _LIBRARY_MODULES.get(getattr(value, "__module__", None) or "", "python.")
            is_device = value is torch.device
            renames[ascii_name(name)] = name if is_device else module + re.sub(r"\W", "", value.__name__)
    return renames
