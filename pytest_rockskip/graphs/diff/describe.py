"""A change as the lines that a failing test and `rockskip diff` print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from pytest_rockskip.graphs.diff.alignment import common_ends
from pytest_rockskip.graphs.diff.comparison import Comparison, Diff, Row, compare, hunks
from pytest_rockskip.graphs.diff.summary import Summary, summarise
from pytest_rockskip.graphs.results import Event
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.wording import counted

SCREEN_LINES = 40
_SCREEN_WIDTH = 240
# A long run of changes is shown a few rows at a time, so that a cut diff is not all removals.
_RUN_ROWS = 8


def describe_change(
    old: Snapshot,
    new: Snapshot,
    *,
    breaks: Sequence[Event] = (),
    recompiles: Sequence[Event] = (),
    whole: bool = False,
) -> list[str]:
    """A one-line summary, a few lines of what changed, and the diff of the earliest stage that differs.

    `breaks` and `recompiles` are the new snapshot's. Lists and the diff are cut to a screen unless `whole`.
    """
    comparison = compare(old, new)
    summary = summarise(comparison, breaks=breaks, recompiles=recompiles, whole=whole)
    return describe_comparison(comparison, summary, whole=whole)


def describe_comparison(comparison: Comparison, summary: Summary, *, whole: bool) -> list[str]:
    lines = [summary.headline, *(f"  {line}" for line in summary.lines())]
    diff, left_out = (whole_diff(comparison.earliest), 0) if whole else cut_diff(comparison.earliest)
    if diff:
        lines += ["", *diff]
    if left_out:
        lines.append(f"... and {counted(left_out, 'more line')}; -vv shows them all")
    return lines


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
