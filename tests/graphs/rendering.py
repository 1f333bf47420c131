"""Snapshots of real captures, without files."""

import shutil

import pytest
import torch

from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.formats import parse, render, write
from pytest_rockskip.graphs.parts import torch_settings

needs_a_compiler = pytest.mark.skipif(
    not any(map(shutil.which, ("g++", "clang++", "cl"))), reason="needs a C++ compiler"
)


def captured(body, stages):
    with Capture(settings=torch_settings(stages, None), stages=stages) as capture:
        body()
    return capture.program


def rendered(program, stages, detail="full", older_parts=None):
    snapshot, _ = render(program, stages, detail, older_parts=older_parts)
    assert parse(write(snapshot), "rendered.fx") == snapshot
    return snapshot


def compiled(fn, *args, stages=("dynamo", "forward"), backend="aot_eager", **options):
    return rendered(captured(lambda: torch.compile(fn, backend=backend, **options)(*args), stages), stages)


def text_of(snapshot):
    return "\n".join(section.text for section in snapshot.sections)
