"""Captures without the fixture, so that a test can look at a snapshot as a value."""

from pathlib import Path

import torch

from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.formats import render
from pytest_rockskip.graphs.formats.fact_lines import folded

STAGES = ("dynamo",)


def snapshot_of(capture, detail="full", older_parts=None):
    return render(capture.program, STAGES, detail, Path(__file__).parent, older_parts)[0]


def checked(fn, *args, kwargs=None, detail="full", older_parts=None, backend="eager", **options):
    with Capture(stages=STAGES, detail=detail, one_call=True) as capture:
        torch.compile(fn, backend=backend, **options)(*args, **kwargs or {})
    return snapshot_of(capture, detail, older_parts)


def captured(body, detail="full", **options):
    with Capture(stages=STAGES, detail=detail, **options) as capture:
        body()
    return snapshot_of(capture, detail)


def facts(snapshot, kind):
    return {fact.subject: fact.value for fact in folded(snapshot.facts) if fact.kind == kind}
