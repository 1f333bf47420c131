"""Has depyf write out what a capture sees: each graph, and the function that Dynamo rewrote to call it.

`depyf.prepare_debug` cannot sit under a test suite: it crashes on closures with a graph break, and leaves
patches behind. So its graph dumper and its decompiler are called by themselves. Met: depyf 0.20.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import re
import sys
import tempfile
import textwrap
import types
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unittest import mock

from pytest_rockskip.graphs.torch_api.events import DynamoGraph, FrameCompiled, GraphMade, Observer
from pytest_rockskip.secrecy import masked

_TITLES = {
    "dynamo": "Captured Graph",
    "joint": "Joint graph",
    "forward": "Forward graph",
    "backward": "Backward graph",
}
_GRAPH_NAME = re.compile(r"__compiled_fn_\w+")


@dataclass
class _Written:
    """What depyf made of the stages of one graph."""

    files: dict[str, str] = field(default_factory=dict)
    stages: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class DepyfDump(Observer):
    """Nothing that goes wrong in here is raised: a dump must not change a test's result."""

    def __init__(self) -> None:
        self._latest: tuple[DynamoGraph | None, _Written] = None, _Written()
        self._graphs: list[_Written] = []
        self._rewritten: list[tuple[types.CodeType, int]] = []  # with the number of the graph that it calls

    def graph_made(self, made: GraphMade) -> None:
        """Dump the graph at once, because the later passes rewrite it in place."""
        self.add_stage(made.graph, made.stage, made.module)

    def frame_compiled(self, done: FrameCompiled) -> None:
        self.add_frame(done.graph, done.rewritten)

    def add_stage(self, graph: DynamoGraph, stage: str, module: Any) -> None:
        if graph is not self._latest[0]:
            self._latest = graph, _Written()
        if stage in _TITLES:
            self._latest[1].stages.append(stage)
            _dump_graph(module, stage, len(self._graphs) + 1, self._latest[1])

    def add_frame(self, graph: DynamoGraph | None, rewritten: types.CodeType | None) -> None:
        if graph and graph is self._latest[0]:
            self._graphs.append(self._latest[1])
        if rewritten:
            self._rewritten.append((rewritten, len(self._graphs)))

    def add_traced(self, module: Any) -> None:
        """A graph module from another tracer stands where Dynamo's would."""
        self._graphs.append(_Written())
        _dump_graph(module, "dynamo", len(self._graphs), self._graphs[-1])

    def contents(self) -> tuple[dict[str, str], list[str]]:
        """Each file's text by its name, and in words what is missing."""
        files = {name: text for graph in self._graphs for name, text in graph.files.items()}
        missing = [problem for graph in self._graphs for problem in graph.problems]
        if not self._graphs:
            missing.append("No graph was compiled.")
        for number, graph in enumerate(self._graphs, 1):
            if graph.stages == ["dynamo"]:
                missing.append(
                    f"Graph {number} has no later stages: AOTAutograd did not run, or hit its cache."
                )
        for position, (code, number) in enumerate(self._rewritten, 1):
            name = f"__transformed_code_{position}_for_{_identifier(code)[:60]}.py"
            files[name], problem = _decompiled(code, number)
            if problem:
                missing.append(f"{problem}. {name} has its bytecode instead.")
        return files, missing


class _Shielded:
    """The graph module, but with a `forward` of its own.

    depyf writes beside the file that defines `forward`, and then replaces its code with the dump's.
    """

    def __init__(self, module: Any, folder: Path) -> None:
        self._module = module
        source = folder / "forward.py"
        source.touch()
        scope: dict[str, Any] = {}
        exec(compile("def forward(self): pass", source, "exec"), scope)
        self.forward = scope["forward"]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def _dump_graph(module: Any, stage: str, number: int, into: _Written) -> None:
    try:
        with warnings.catch_warnings(), tempfile.TemporaryDirectory(prefix="rockskip-") as folder:
            warnings.simplefilter("ignore")
            _run_dumper(module, _TITLES[stage], number, Path(folder))
            (file,) = Path(folder).glob("__compiled_fn_*.py")
            # DDP compiles one graph in several parts.
            part = max(into.stages.count(stage) - 1, 0)
            into.files[file.name.replace(".0.py", f".{part}.py")] = file.read_text(encoding="utf-8")
    except Exception as error:
        into.problems.append(f"depyf could not write the {stage} stage of graph {number}: {_said(error)}.")


def _run_dumper(module: Any, title: str, number: int, folder: Path) -> None:
    from depyf.explain import utils
    from depyf.explain.patched_lazy_format_graph_code import patched_lazy_format_graph_code

    from pytest_rockskip.graphs.torch_api.patching import globals_of_graph_log

    write = utils.write_code_to_file_template

    def write_anywhere(source: str, template: str) -> Any:
        return write(source, template.replace(str(folder), str(folder).replace("%", "%%"), 1))

    # It is written to run as torch's function, with the globals of torch's module.
    dumper = types.FunctionType(patched_lazy_format_graph_code.__code__, globals_of_graph_log())
    with mock.patch.multiple(
        utils,
        create=True,
        get_current_compiled_fn_name=lambda: f"__compiled_fn_{number}",  # Its own counts across all tests.
        write_code_to_file_template=write_anywhere,  # It formats the whole path with `%`,
        lock_on_file=contextlib.nullcontext,  # and would make a folder for the escaped path's lock.
        open=functools.partial(open, encoding="utf-8"),  # The user's lines may not fit the locale.
    ):
        dumper(title, _Shielded(module, folder), None)


def _decompiled(code: types.CodeType, number: int) -> tuple[str, str | None]:
    """The source, with the graph under the name of its files. Or the bytecode, and what went wrong."""
    names = tuple(
        f"__compiled_fn_{number}" if _GRAPH_NAME.fullmatch(name) else name for name in code.co_names
    )
    code = code.replace(co_names=names)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            import depyf

            with _reading_newer_calls():
                return depyf.decompile(code), None
    except Exception as error:
        problem = f"depyf could not decompile the rewritten {code.co_name}: {_said(error)}"
    # `rockskip diff` takes the order of the arguments from the `def`.
    arguments = inspect.getargs(code)
    parameters = ", ".join([*arguments.args, *filter(None, arguments[1:])])
    listing = textwrap.indent(dis.Bytecode(code).dis(), "# ", lambda _: True)
    return f"# {problem}\ndef {_identifier(code)}({parameters}): ...\n\n{listing}", problem


def _reading_newer_calls() -> contextlib.AbstractContextManager[Any]:
    """From Python 3.13 on, a call's NULL lies above the function, and depyf takes it for the function."""
    if sys.version_info < (3, 13):
        return contextlib.nullcontext()
    from depyf.decompiler import Decompiler

    def without_null(opname: str, more_operands: int) -> Any:
        read = getattr(Decompiler, opname)

        def method(self: Any, instruction: Any) -> Any:
            below_operands = -1 - instruction.argval - more_operands
            if self.state.stack[below_operands] is None:
                del self.state.stack[below_operands]
            return read(self, instruction)

        return method

    return mock.patch.multiple(
        Decompiler, CALL=without_null("CALL", 0), CALL_FUNCTION_EX=without_null("CALL_FUNCTION_EX", 1)
    )


def _identifier(code: types.CodeType) -> str:
    return re.sub(r"\W", "_", code.co_name, flags=re.ASCII)


def _said(error: BaseException) -> str:
    cause = error.__cause__ or error  # depyf's own error only repeats the function's name.
    return " ".join(masked(f"{type(cause).__name__}: {cause}").split())[:200].rstrip(".: ")
