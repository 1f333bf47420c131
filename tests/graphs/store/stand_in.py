"""A `graph_snapshot` that needs no torch: `check("relu")` stores a program of that one op.

Only the capture is faked. STAND_IN_PLATFORMS names the platform, such as `2.13-rocm-gfx942`, or one for
each xdist worker.
"""

import os
import re
from dataclasses import replace
from unittest import mock

import pytest

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.program import (
    Call,
    Compiled,
    CompileEvent,
    Function,
    Input,
    Node,
    Output,
    Program,
    Ref,
    TensorType,
)
from pytest_rockskip.graphs.snapshot import Fact, Origin
from pytest_rockskip.hooks.snapshots.comparing import CheckOfTest

STAGES = ("forward",)


def origin(platform):
    series, kind, *gpu = platform.split("-", 2)
    return Origin(os.environ.get("STAND_IN_OS", "linux"), f"{series}.0", kind, *gpu)


def program(op, platform="2.13-cpu", length=1, breaks=1):
    """In `relu:3`, the 3 is a number around the graph, which format 1 cannot see."""
    op, _, number = op.partition(":")
    tensor, names = TensorType("f32", ("4",)), ["x", *(f"n{n}" for n in range(length))]
    nodes = [Node(names[n + 1], Call(f"aten.{op}.default", (Ref(names[n]),)), tensor) for n in range(length)]
    function = Function((Input("x", "arg0", type=tensor),), tuple(nodes), (Output(Ref(names[-1])),))
    events = [CompileEvent("break", "print() is not traced", "model.py", 7 + n, "run") for n in range(breaks)]
    return Program(
        (Compiled((("forward", function),)),),
        (CompileEvent("graph"), *events),
        facts=(Fact("number", "eps", number),) if number else (),
        origin=origin(platform),
    )


def snapshot(op, platform="2.13-cpu", length=1):
    return formats.render(program(op, platform, length), STAGES, "full")[0]


def in_format_1(captured, stages=STAGES):
    """The text that the first release would have written for a program without repeated layers."""
    old = replace(formats.render(captured, stages, "full", older_parts=formats.FIRST_PARTS)[0], notes=())
    return re.sub(r"holds: .*\n", "", formats.write(old).replace("format 3", "format 1", 1))


def compare_ready_made(item, name, snapshot):
    check = CheckOfTest(item, name, snapshot.stages, snapshot.detail)
    with mock.patch.object(formats, "render", return_value=(snapshot, [])):
        check.render(Program((), (), origin=snapshot.origin))
        check.compare()


class StandIn:
    def __init__(self, request):
        self._item, self._names = request.node, set()
        worker = getattr(request.config, "workerinput", {"workerid": "gw0"})["workerid"]
        platforms = os.environ["STAND_IN_PLATFORMS"].split()
        self.platform = platforms[int(worker[2:]) % len(platforms)]

    def check(self, op=None, name=None, length=1, breaks=1, detail="full", repeatable=True):
        """`op` may be a function of torch's settings."""

        def capture(settings):
            chosen = op(settings) if callable(op) else op or os.environ["STAND_IN_OP"]
            return program(chosen, self.platform, length, breaks)

        check = CheckOfTest(self._item, name, STAGES, detail, names_taken=self._names)
        check.render(capture(check.torch_settings()), capture if repeatable else None)
        check.compare()


class StandInCapture:
    """Sees each call of `compiles`."""

    running = None
    displaced = False
    has_met_dynamo = True

    def __init__(self, **_):
        self.program = None

    def __enter__(self):
        StandInCapture.running = self

    def __exit__(self, *_):
        StandInCapture.running = None


def compiles(breaks=None):
    if capture := StandInCapture.running:
        new = program("relu", breaks=int(os.environ["STAND_IN_OP"]) if breaks is None else breaks)
        old = capture.program or Program((), ())
        capture.program = replace(new, compiles=old.compiles + new.compiles, events=old.events + new.events)


@pytest.fixture
def graph_snapshot(request):
    return StandIn(request)
