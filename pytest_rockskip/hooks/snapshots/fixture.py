"""The `graph_snapshot` fixture."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pytest

from pytest_rockskip.graphs import requirements
from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.parity.findings import ParityFindings, ParitySettings
from pytest_rockskip.graphs.parity.scopes import comparing_alone
from pytest_rockskip.graphs.requirements import DEFAULT_STAGES, load_capture
from pytest_rockskip.graphs.snapshot import Graphs
from pytest_rockskip.hooks import account
from pytest_rockskip.hooks import parity as parity_hooks
from pytest_rockskip.hooks.snapshots import dumps
from pytest_rockskip.messages import RockskipError

if TYPE_CHECKING:
    from pytest_rockskip.graphs.parts import TorchSettings
    from pytest_rockskip.graphs.program import Program
    from pytest_rockskip.hooks.snapshots.comparing import CheckOfTest

_NO_PARITY = ParitySettings()


class GraphSnapshot:
    """Compares what `torch.compile` makes of a program with the snapshots of this test."""

    def __init__(self, request: pytest.FixtureRequest) -> None:
        __tracebackhide__ = True
        with _plain_errors():
            load_capture()
        self._item: pytest.Item = request.node
        self._names: set[str | None] = set()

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

        from pytest_rockskip.graphs.torch_api.manifest import require

        with _plain_errors():
            require("parity")
        from pytest_rockskip.graphs.parity.checked_call import run_checked

        def run(torch_settings: TorchSettings, settings: ParitySettings = _NO_PARITY) -> Program:
            __tracebackhide__ = True
            capture = self._new_capture(torch_settings, stages, detail, one_call=True)
            with parity_hooks.taking_over(self._item, settings, is_counted=asked.is_on) as findings:
                not_compared = run_checked(
                    fn,
                    tuple(args),
                    dict(kwargs or {}),
                    compile=functools.partial(torch.compile, backend=backend, **(compile_options or {})),
                    recording=capture,
                    settings=settings,
                    findings=findings,
                )
            if not_compared:  # No warning: where those are errors, it would fail a sound test.
                test = self._item.nodeid.partition("[")[0]
                account.notify(self._item.config, account.Notice("parity", f"{test}: {not_compared}"))
            self._raise_faults(findings, check, name, "check")
            return _program_of(capture)

        graphs = Graphs()
        with _plain_errors():
            check = self._new_check(name, stages, detail, backend)
            requirements.check_call(fn, args, kwargs, stages, backend, compile_options)
            asked = parity_hooks.settings_for(self._item)
            program = run(
                check.torch_settings(), parity_hooks.settings_for(self._item, bool(parity), rtol, atol)
            )
            _compare(check, program, graphs, capture_again=run)
        return graphs

    @contextlib.contextmanager
    def capture(
        self,
        *,
        name: str | None = None,
        stages: Sequence[str] = DEFAULT_STAGES,
        detail: str = "full",
        parity: bool | None = None,
        rtol: float | None = None,
        atol: float | None = None,
    ) -> Iterator[Graphs]:
        """Capture whatever `torch.compile` does in the block, and compare it with the snapshot on exit.

        With `parity`, also compare each compiled call with eager mode. By default that follows
        `--rockskip-parity` and the test's marker.
        """
        __tracebackhide__ = True
        graphs = Graphs()
        with _plain_errors():
            check = self._new_check(name, stages, detail)
            settings = parity_hooks.settings_for(self._item, parity, rtol, atol)
            with (
                parity_hooks.taking_over(self._item, settings, is_counted=True) as findings,
                self._new_capture(check.torch_settings(), stages, detail) as capture,
                comparing_alone(settings, findings),
            ):
                yield graphs
            self._raise_faults(findings, check, name, "capture")
            _compare(check, _program_of(capture), graphs)

    def assert_match(self, graph: object, *, name: str | None = None, detail: str = "full") -> Graphs:
        """Compare an `fx.GraphModule`, an `fx.Graph` or an `ExportedProgram` with the snapshot."""
        __tracebackhide__ = True
        from pytest_rockskip.graphs.torch_api.reading.traced import read_traced

        graphs = Graphs()
        with _plain_errors():
            check, program = self._new_check(name, ("fx",), detail), read_traced(graph, detail)
            dumps.add_traced(self._item, graph)
            _compare(check, program, graphs)
        return graphs

    def _raise_faults(
        self, findings: ParityFindings, check: CheckOfTest, name: str | None, method: str
    ) -> None:
        __tracebackhide__ = True
        if findings.faults:
            text = parity_hooks.failure_text(
                self._item, findings, f"pass rtol= and atol= to {method}()", name
            )
            check.report_failure("parity", text)
            raise parity_hooks.ParityError(text, pytrace=True)

    def _new_capture(
        self, settings: TorchSettings, stages: Sequence[str], detail: str, *, one_call: bool = False
    ) -> Capture:
        observers = dumps.observers_for(self._item)
        return Capture(
            settings=settings, stages=stages, detail=detail, one_call=one_call, observers=observers
        )

    def _new_check(
        self, name: str | None, stages: Sequence[str], detail: str, backend: object = None
    ) -> CheckOfTest:
        from pytest_rockskip.hooks.snapshots.comparing import CheckOfTest

        requirements.check_snapshot(name, stages, detail)
        check = CheckOfTest(self._item, name, stages, detail, backend=backend, names_taken=self._names)
        check.watch_functions()
        return check


def _program_of(capture: Capture) -> Program:
    __tracebackhide__ = True
    program = capture.program
    assert program, "only an unasked capture waits for Dynamo"
    return program


def _compare(
    check: CheckOfTest,
    program: Program,
    graphs: Graphs,
    capture_again: Callable[[TorchSettings], Program] | None = None,
) -> None:
    __tracebackhide__ = True
    snapshot, rendered = check.render(program, capture_again)
    graphs._fill(rendered, *check.breaks_and_recompiles())
    requirements.check_captured(graphs, len(program.compiles), check.stages, check.detail)
    if snapshot.older_parts.get("graphs") != 1:  # Where warnings are errors, it would fail a format 1 file.
        requirements.warn_of_meta_tensors(program)
    check.compare()


@contextlib.contextmanager
def _plain_errors() -> Iterator[None]:
    __tracebackhide__ = True
    try:
        yield
    except RockskipError as error:
        # Only a fault inside the capture has a cause, and its traceback belongs in a bug report.
        raise pytest.fail.Exception(str(error), pytrace=error.__cause__ is not None) from error.__cause__
