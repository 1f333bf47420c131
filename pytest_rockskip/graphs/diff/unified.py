"""Diffs as text, whole or cut to a screen."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from pytest_rockskip.graphs.diff.comparison import Diff
from pytest_rockskip.graphs.diff.matching import common_ends
from pytest_rockskip.graphs.diff.rows import Row, hunks

SCREEN_LINES = 40
_SCREEN_WIDTH = 240
# A long run of changes is shown a few rows at a time, so that a cut diff is not all removals.
_RUN_ROWS = 8


def whole_diff(diffs: Sequence[Diff]) -> list[str]:
    return [line for diff in diffs for line in _unified(diff, cut=False)]


def cut_diff(diffs: Sequence[Diff], limit: int = SCREEN_LINES) -> tuple[list[str], int]:
    """The first lines of the diff, and how many more there are."""
    lines = [line for diff in diffs for line in _unified(diff, cut=True)]
    return lines[:limit], max(len(lines) - limit, 0)


def _unified(diff: Diff, *, cut: bool) -> Iterator[str]:
    rows = diff.rows
    old_counts = [0, *accumulate(row.old is not None for row in rows)]
    new_counts = [0, *accumulate(row.new is not None for row in rows)]
    yield f"## {diff.title}"
    heading, searched = "", 0
    for hunk in hunks(rows):
        # As git does, name the function or block that a hunk lies in.
        passed = (row.new or "" for row in reversed(rows[searched : hunk.start]))
        heading = next((f" {line[:80]}" for line in passed if line[:1].strip()), heading)
        searched = hunk.start
        yield f"@@ -{_span(old_counts, hunk)} +{_span(new_counts, hunk)} @@{heading}"
        shown = rows[hunk.start : hunk.stop]
        for changed, group in groupby(map(_narrowed, shown) if cut else shown, lambda row: row.changed):
            run = list(group)
            if not changed:
                yield from (f" {row.new}" for row in run)
                continue
            step = _RUN_ROWS if cut else len(run)
            for start in range(0, len(run), step):
                yield from (f"-{row.old}" for row in run[start : start + step] if row.old is not None)
                yield from (f"+{row.new}" for row in run[start : start + step] if row.new is not None)


def _span(counts: list[int], hunk: range) -> str:
    before, size = counts[hunk.start], counts[hunk.stop] - counts[hunk.start]
    return f"{before + bool(size)},{size}"


def _narrowed(row: Row) -> Row:
    """Shorten very long lines, such as a `return` of every saved tensor, around their first difference."""
    if max(len(row.old or ""), len(row.new or "")) <= _SCREEN_WIDTH:
        return row
    same = common_ends(row.old or "", row.new or "")[0] if row.changed else 0
    margin = _SCREEN_WIDTH // 4

    def narrow(line: str | None) -> str | None:
        if line is None:
            return None
        if same > 2 * margin:
            line = f"{line[:margin]} ... {line[same - margin :]}"
        return line if len(line) <= _SCREEN_WIDTH else f"{line[:_SCREEN_WIDTH]} ..."

    return Row(narrow(row.old), narrow(row.new))
