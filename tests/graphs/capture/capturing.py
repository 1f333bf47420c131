"""Captures without the fixture, so that a test can look at a snapshot as a value."""

from pathlib import Path

from pytest_rockskip.graphs.capture.session import Capture
from pytest_rockskip.graphs.formats import NEWEST

STAGES = ("dynamo",)


def snapshot_of(capture, detail="full", format=NEWEST):
    return format.render(capture.program, STAGES, detail, root=Path(__file__).parent)[0]


def checked(fn, *args, kwargs=None, detail="full", format=NEWEST, backend="eager", **options):
    with Capture(stages=STAGES, light=detail == "budget") as capture:
        capture.compile(fn, backend=backend, **options)(*args, **kwargs or {})
    return snapshot_of(capture, detail, format)


def captured(body, detail="full", **options):
    with Capture(stages=STAGES, light=detail == "budget", **options) as capture:
        body()
    return snapshot_of(capture, detail)


def facts(snapshot, kind):
    return {fact.subject: fact.value for fact in snapshot.facts if fact.kind == kind}
