"""Snapshots of real captures, without files."""

import shutil

import pytest
import torch

from pytest_rockskip.graphs.capture.session import Capture
from pytest_rockskip.graphs.formats import NEWEST, parse, write

needs_a_compiler = pytest.mark.skipif(
    not any(map(shutil.which, ("g++", "clang++", "cl"))), reason="needs a C++ compiler"
)


def captured(body, stages):
    with Capture(settings=NEWEST.settings(stages, None), stages=stages) as capture:
        body()
    return capture.program


def rendered(program, stages, detail="full", format=NEWEST):
    snapshot, _ = format.render(program, stages, detail)
    assert parse(write(snapshot), "rendered.fx") == snapshot
    return snapshot


def compiled(fn, *args, stages=("dynamo", "forward"), backend="aot_eager", **options):
    return rendered(captured(lambda: torch.compile(fn, backend=backend, **options)(*args), stages), stages)


def text_of(snapshot):
    return "\n".join(section.text for section in snapshot.sections)
