"""A change as the lines that a failing test and `rockskip diff` print."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_rockskip.graphs.diff.comparison import Comparison, compare
from pytest_rockskip.graphs.diff.summary import Summary, summarise
from pytest_rockskip.graphs.diff.unified import cut_diff, whole_diff
from pytest_rockskip.graphs.results import Event
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.wording import counted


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
