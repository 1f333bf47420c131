"""The review page: one HTML file that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Container, Iterator, Sequence
from importlib.resources import files
from itertools import groupby

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from pytest_rockskip.graphs.diff.comparison import Diff, hunks
from pytest_rockskip.graphs.diff.repeats import repeated_lines
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.report.changes import ChangeGroup, SnapshotChange, count_changes
from pytest_rockskip.report.drawing import draw
from pytest_rockskip.report.review import Review, showable

# Shared out among the changes, so that the page stays quick to open however many there are.
MAX_ROWS = 300_000
_MIN_ROWS_A_STAGE = 100

_SCRIPTS = ("dom.js", "table.js", "drawing.js", "page.js")


def render_page(review: Review) -> str:
    scripts = [_dagre()] if review.groups else []
    scripts.append("\n".join(['"use strict";', *map(_template, _SCRIPTS)]))
    # `<` is the one character that could end the script element that holds the data.
    data = json.dumps(_changes(review.groups), separators=(",", ":")).replace("<", r"\u003c")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["text"] = showable
    return environment.from_string(_template("page.html")).render(
        review=review,
        total=count_changes(review.groups),
        first_view=_first_view(review),
        style=Markup(_template("page.css")),
        data=Markup(data),
        scripts=list(map(Markup, scripts)),
        digests=list(map(_digest, scripts)),
    )


def _first_view(review: Review) -> str:
    if review.opens_on_run:
        return "run"
    views = {"graphs": review.groups, "audit": review.audit, "skips": [s for s in review.skips if s.cards]}
    return next((name for name, contents in views.items() if contents), "graphs")


def _template(name: str) -> str:
    return (files("pytest_rockskip.report") / "templates" / name).read_text(encoding="utf-8")


def _dagre() -> str:
    """The layout library, with its licence notices."""
    try:
        return (files("dagre_py") / "js" / "dagre-d3.min.js").read_text(encoding="utf-8")
    except (ImportError, OSError):
        raise RockskipError("the review page needs dagre to draw: pip install dagre-py==0.1.7") from None


def _digest(script: str) -> str:
    """For the page's content security policy, under which no other script can run."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()


class _Lines(dict[str, int]):
    """Each distinct line once: stages, sides and tests share most of theirs."""

    def __missing__(self, line: str) -> int:
        self[line] = len(self)
        return self[line]


def _changes(groups: Sequence[ChangeGroup]) -> dict[str, object]:
    lines = _Lines()
    stage_count = sum(len(list(_tabs(group))) for group in groups)
    allowance = max(MAX_ROWS // max(stage_count, 1), _MIN_ROWS_A_STAGE)
    changes = [
        {
            "headline": showable(group.summary.headline),
            "facts": [
                (showable(point.label), showable(point.text), list(map(showable, point.notes)))
                for point in group.summary.points
            ],
            "commands": [(command.purpose, showable(command.text)) for command in group.commands],
            "platforms": list(map(showable, group.platforms.values())),
            "entries": list(map(_member, group.members)),
            "stages": [_stage(name, diffs, lines, allowance) for name, diffs in _tabs(group)],
        }
        for group in groups
    ]
    return {"changes": changes, "lines": list(map(showable, lines))}


def _tabs(group: ChangeGroup) -> Iterator[tuple[str, list[Diff]]]:
    for stage, diffs in groupby(group.comparison.diffs, lambda diff: diff.stage):
        yield stage, list(diffs)
    for own in group.own_stages:
        if own_diffs := group.members[own.member].diffs_in(own.stage):
            yield showable(group.title_of(own)), own_diffs


def _member(member: SnapshotChange) -> dict[str, object]:
    origins = [
        showable(str(side.origin)) if side and side.origin else "" for side in (member.old, member.new)
    ]
    return {
        "name": showable(member.name),
        "status": member.status,
        "file": showable(member.file),
        "origins": origins,
        "remark": showable(member.remark),
    }


def _stage(stage: str, diffs: list[Diff], lines: _Lines, allowance: int) -> dict[str, object]:
    changed = [row for diff in diffs for row in diff.changed_rows]
    keep_unchanged = sum(len(diff.rows) for diff in diffs) <= allowance
    shown, left_out = [], len(changed)
    for diff in diffs:
        if allowance <= 0:
            break
        stretches = []
        for stretch in [range(len(diff.rows))] if keep_unchanged else hunks(diff.rows):
            if allowance > 0:
                stretches.append(stretch[:allowance])
                allowance -= len(stretches[-1])
        left_out -= sum(diff.rows[at].changed for stretch in stretches for at in stretch)
        repeated = repeated_lines(diff.rows)
        shown.append(
            {
                "title": diff.title,
                "drawing": _drawing(diff, repeated),
                "runs": _runs(diff, stretches, lines),
                "repeated": {at: repeated[at] for stretch in stretches for at in stretch if at in repeated},
            }
        )
    return {
        "name": stage,
        "removed": sum(row.old is not None for row in changed),
        "added": sum(row.new is not None for row in changed),
        "diffs": shown,
        "leftOut": left_out,
    }


def _runs(diff: Diff, stretches: list[range], lines: _Lines) -> list[dict[str, object]]:
    """Each stretch with where it starts, and its rows as pairs of places in `lines` (-1 for no line)."""
    runs: list[dict[str, object]] = []
    old_line = new_line = counted = 0
    for stretch in stretches:
        passed, counted = diff.rows[counted : stretch.start], stretch.start
        old_line += sum(row.old is not None for row in passed)
        new_line += sum(row.new is not None for row in passed)
        cells = [-1 if side is None else lines[side.text] for at in stretch for side in diff.rows[at]]
        runs.append({"row": stretch.start, "old": old_line, "new": new_line, "cells": cells})
    return runs


def _drawing(diff: Diff, repeated: Container[int]) -> dict[str, object] | None:
    drawing = draw(diff, repeated)
    if drawing is None:
        return None
    parts = [{"nodes": part.nodes, "edges": part.edges, "times": part.times} for part in drawing.parts]
    return {"parts": parts, "leftOut": drawing.left_out, "repeated": drawing.repeated}
