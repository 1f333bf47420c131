"""What happens under `torch.compile`, as events, and the interface of those who observe them.

A first call brings, in this order: `call_began`; for each frame `frame_began`, `graph_made` for each stage,
`frame_compiled`, `broke` if it did, `graph_began` and `graph_ended`; and `call_ended`. A later call brings
only the events of the call and of its graphs' runs. This module imports no torch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from types import CellType, CodeType
from typing import TYPE_CHECKING, Any

from pytest_rockskip.graphs.program import CompileEvent, GeneratedCode, Program
from pytest_rockskip.graphs.statements import Place

if TYPE_CHECKING:
    from torch.fx import GraphModule


@dataclass(frozen=True, eq=False)
class CompiledCall:
    """A call of a compiled function that lies within no other in its thread."""

    function: Callable[..., Any]  # the function or module that was given to `torch.compile`
    entry: Callable[..., Any]  # what torch calls; outside Dynamo, `entry(*args, **kwargs)` is the eager call
    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    place: Place | None  # the innermost line outside torch that led to the call
    backend: str
    compiler: Any  # the backend itself, with its options
    thread: int
    by_torch: bool  # torch compiles for its own ends: `torch.cond`, export, compiled autograd


@dataclass(frozen=True, eq=False)
class DynamoGraph:
    """Stands for one graph of Dynamo's, from its making for as long as it can run. A key for weak maps."""

    code: CodeType  # of its frame
    is_whole: bool  # it is all of a call: no break leads to it or ends it
    module: GraphModule | None  # with the need "copies": as it was before the backend could rewrite it


@dataclass(frozen=True)
class CallEnded:
    call: CompiledCall
    result: Any
    error: BaseException | None
    broke: bool  # whether a part of it is known to have run outside the graphs
    graphs: tuple[DynamoGraph, ...]  # each that ran, once


@dataclass(frozen=True)
class Variables:
    """A frame's code and variables."""

    code: CodeType
    globals: dict[str, Any]
    locals: dict[str, Any]


@dataclass(frozen=True, eq=False)
class DynamoFrame:
    """One compile of a Python frame: a function, or the rest of one after a break."""

    variables: Variables
    closure: Sequence[CellType]
    is_outermost: bool  # no frame that Dynamo has met is calling it
    call: CompiledCall | None  # None under `aot_compile`


@dataclass(frozen=True)
class Trace:
    """Dynamo's own state at the end of a trace. Observers only hand it to the functions of `reading`."""

    output_graph: Any
    stack_at_break: list[Any] | None
    modules: Sequence[tuple[str, Any, Any]]  # the key, source and module of each call that Dynamo followed
    size_guards: Sequence[Any]  # with the need "sizes": those that the user's code asked for


@dataclass(frozen=True)
class GraphMade:
    """Dynamo may start a frame over, even after its backend has run. `FrameCompiled` says which graph counts.

    Later passes rewrite the module in place, so it has to be read at once.
    """

    stage: str  # "dynamo", "joint", "forward", "backward", or "post_grad" with that need
    module: GraphModule
    graph: DynamoGraph
    frame: DynamoFrame
    trace: Trace
    is_recompile: bool


@dataclass(frozen=True)
class CodeMade:
    """With the need "inductor". A hit in Inductor's cache makes no code."""

    graph: DynamoGraph
    code: GeneratedCode


@dataclass(frozen=True)
class FrameCompiled:
    """Dynamo is done with a frame, with or without success."""

    frame: DynamoFrame
    graph: DynamoGraph | None = None
    recompile: CompileEvent | None = None  # why an earlier compile of it did not serve
    limit: str = ""  # the setting whose limit on recompiles it reached, so that it was not compiled
    raised: bool = False  # the compile failed, and the caller got the error
    traced: tuple[CodeType, ...] = ()  # every Python function that was traced into it
    rewritten: CodeType | None = None
    parts: int = 1  # with the need "splits": into how many DDP cut the graph
    # Why it would not serve a call with these local variables, or None if it would.
    refusal: Callable[[dict[str, Any]], list[str] | None] | None = None
    # For an inner frame, the sources of what it was compiled for, each as a "length", "tensor" or "value".
    guarded: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class GraphBreak:
    """It follows its frame's `FrameCompiled`. A break inside a call comes once for each frame on the way."""

    event: CompileEvent
    stack: tuple[tuple[str, int], ...]  # from the frame being compiled, inwards
    call: CompiledCall | None = None
    fallback: CompileEvent | None = None  # if the rest of the frame is left to eager mode
    raised: bool = False  # as an error, which the caller got


@dataclass(frozen=True, eq=False)
class GraphRun:
    graph: DynamoGraph
    inputs: tuple[Any, ...]
    call: CompiledCall | None
    variables: Variables = field(repr=False)  # of the frame that runs it; only during `graph_began`


@dataclass(frozen=True)
class CodeRun:
    """With the need "code": Inductor's code is about to run, whether or not it came from a cache."""

    source: str
    direction: str  # "forward" or "backward"
    inputs: tuple[Any, ...]
    node: Any = None  # for a backward, autograd's: the one that `TensorsSaved` named


@dataclass(frozen=True)
class CodeForThreads:
    """With the need "threads": Inductor has compiled for one thread, and would do otherwise for several."""

    forward: str  # the source that will run
    several: Mapping[str, str]  # by direction, those for several threads


@dataclass(frozen=True)
class TensorsSaved:
    """With the need "saves": a graph of AOTAutograd's has run its forward, and keeps these for backward."""

    node: Any  # autograd's, for this run
    tensors: tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class BackwardRun:
    """With the need "backward": a call of `backward` or `torch.autograd.grad`."""

    roots: tuple[Any, ...]  # tensors or gradient edges
    retains_graph: bool
    creates_graph: bool
    inputs: tuple[Any, ...]  # likewise, if only their gradients are asked for


class Observer:
    """Overrides the events that it cares for.

    While a method runs, no observer is told of anything in its thread, and Dynamo compiles no frame. What it
    raises never reaches the test: the watch keeps it, and raises it when asked.
    """

    # What costs time is watched only on demand. `hooks.py` lists the needs.
    needs: frozenset[str] = frozenset()

    def call_began(self, call: CompiledCall) -> None: ...

    def call_ended(self, end: CallEnded) -> None: ...

    def frame_began(self, frame: DynamoFrame) -> None: ...

    def graph_made(self, made: GraphMade) -> None: ...

    def code_made(self, made: CodeMade) -> None: ...

    def frame_compiled(self, done: FrameCompiled) -> None: ...

    def broke(self, found: GraphBreak) -> None: ...

    def graph_began(self, run: GraphRun) -> None: ...

    def graph_ended(self, run: GraphRun, outputs: Any) -> None: ...

    def code_ran(self, run: CodeRun) -> None: ...

    def code_for_threads(self, code: CodeForThreads) -> None: ...

    def tensors_saved(self, saved: TensorsSaved) -> None: ...

    def backward_began(self, run: BackwardRun) -> None: ...

    def backward_ended(self, run: BackwardRun, has_raised: bool) -> None: ...

    def finish(self, program: Program) -> Program:
        """The program with what this observer has found. A capture asks each in turn."""
        return program
