"""A `graph_snapshot` that needs no torch: `check("relu")` stores a graph of that one op.

STAND_IN_PLATFORMS names the platform, such as `2.13-rocm-gfx942`, or one for each xdist worker.
"""

import os

import pytest

from pytest_rockskip.graphs.results import Event, Graphs
from pytest_rockskip.graphs.snapshot import Origin, Section, Snapshot
from pytest_rockskip.graphs.statements import statements_of
from pytest_rockskip.hooks.snapshots.comparing import SnapshotKeeper


def origin(platform):
    series, kind, *gpu = platform.split("-")
    return Origin(os.environ.get("STAND_IN_OS", "linux"), f"{series}.0", kind, *gpu)


def snapshot(op, platform="2.13-cpu", length=1):
    body = [f'    {op}_{n}: "f32[4]" = aten.{op}.default(arg0)' for n in range(length)]
    text = "\n".join(["def forward():", '    arg0: "f32[4]" = input()', *body, f"    return ({op}_0,)"])
    ops = {"forward": {f"aten.{op}.default": length}}
    sections = (Section(1, "forward", statements_of(text)),)
    return Snapshot("full", 1, 0, 0, ("forward",), ("graph",), None, ops, sections, origin(platform))


class StandIn:
    def __init__(self, request):
        self._keeper = SnapshotKeeper(request)
        worker = getattr(request.config, "workerinput", {"workerid": "gw0"})["workerid"]
        platforms = os.environ["STAND_IN_PLATFORMS"].split()
        self.platform = platforms[int(worker[2:]) % len(platforms)]

    def check(self, op=None, name=None, length=1):
        graphs = Graphs()
        graphs._fill([], [Event("print() is not traced", "model.py", 7)], [])
        graph = snapshot(op or os.environ["STAND_IN_OP"], self.platform, length)
        self._keeper.assert_matches(graph, graphs, name=name)


@pytest.fixture
def graph_snapshot(request):
    return StandIn(request)
