"""The `graph_snapshot` fixture."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs import requirements
from pytest_rockskip.graphs.collector import collector_paused
from pytest_rockskip.graphs.requirements import load_capture
from pytest_rockskip.graphs.results import Graphs

if TYPE_CHECKING:
    from pytest_rockskip.graphs.capture.recorder import Recorder

DEFAULT_STAGES = ("dynamo", "joint", "forward", "backward")


class GraphSnapshot:
    """Compares what `torch.compile` makes of a program with the snapshots of this test."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        __tracebackhide__ = True
        with _plain_errors():
            load_capture()
        from pytest_rockskip.hooks.snapshots.comparing import SnapshotKeeper

        self._keeper = SnapshotKeeper(request)

    def check(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        *,
        name: str | None = None,
        stages: Sequence[str] = DEFAULT_STAGES,
        detail: str = "full",
        backend: str | Callable[..., Any] = "aot_eager",
        parity: bool = True,
        rtol: float | None = None,
        atol: float | None = None,
        compile_options: Mapping[str, Any] | None = None,
    ) -> Graphs:
        """Compile and run `fn(*args, **kwargs)`, and compare its graphs with the snapshot.

        With `parity`, also compare its results with eager's. The arguments, the module and the random
        state are left as they were.
        """
        __tracebackhide__ = True
        import torch

        from pytest_rockskip.graphs.capture.recorder import Recorder
        from pytest_rockskip.graphs.capture.session import capturing
        from pytest_rockskip.graphs.parity.run import run_checked

        recorder, graphs = Recorder(), Graphs()

        def compile_(function: Callable[..., Any]) -> Callable[..., Any]:
            compiled = torch.compile(function, backend=backend, **(compile_options or {}))

            def call(*given: Any, **keywords: Any) -> Any:
                __tracebackhide__ = True
                recorder.name_call(function, given, keywords)
                return compiled(*given, **keywords)

            return call

        with _plain_errors():
            requirements.check_snapshot(name, stages, detail)
            requirements.check_call(fn, args, kwargs, stages, backend, compile_options)
            recording = capturing(
                recorder, generated_code="inductor" in stages, inductor=backend == "inductor"
            )
            run_checked(
                fn,
                tuple(args),
                dict(kwargs or {}),
                compile=compile_,
                recording=recording,
                parity=parity,
                backend=str(backend),
                rtol=rtol,
                atol=atol,
            )
            self._compare(recorder, graphs, name, stages, detail)
        return graphs

    @contextlib.contextmanager
    def capture(
        self, *, name: str | None = None, stages: Sequence[str] = DEFAULT_STAGES, detail: str = "full"
    ) -> Iterator[Graphs]:
        """Capture whatever `torch.compile` does in the block, and compare it with the snapshot on exit."""
        __tracebackhide__ = True
        from pytest_rockskip.graphs.capture.recorder import Recorder
        from pytest_rockskip.graphs.capture.session import capturing

        recorder, graphs = Recorder(), Graphs()
        with _plain_errors():
            requirements.check_snapshot(name, stages, detail)
            with capturing(recorder, generated_code="inductor" in stages):
                yield graphs
            self._compare(recorder, graphs, name, stages, detail)

    def _compare(
        self, recorder: Recorder, graphs: Graphs, name: str | None, stages: Sequence[str], detail: str
    ) -> None:
        __tracebackhide__ = True
        from pytest_rockskip.graphs.capture.session import origin_of
        from pytest_rockskip.graphs.formats import BY_VERSION
        from pytest_rockskip.graphs.program import CompileEvent, Program, main_device

        history = recorder.history
        origin = origin_of(main_device(history.compiles))
        with collector_paused():
            program = Program(tuple(history.compiles), tuple(map(CompileEvent, history.order)), origin=origin)
            snapshot, found = BY_VERSION[1].render(program, stages, detail)
        graphs._fill(found, history.breaks, history.recompiles)
        requirements.check_captured(graphs, len(history.compiles), stages)
        self._keeper.assert_matches(snapshot, graphs, name=name)


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except RockskipError as error:
        # Only a fault inside the capture has a cause, and its traceback belongs in a bug report.
        raise pytest.fail.Exception(str(error), pytrace=error.__cause__ is not None) from error.__cause__
