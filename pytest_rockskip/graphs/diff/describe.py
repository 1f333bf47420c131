"""A change as the lines that a failing test, `rockskip diff` and the job summary print."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from pytest_rockskip.alignment import common_ends
from pytest_rockskip.graphs.diff.comparison import Diff, LinePair, compare, hunks
from pytest_rockskip.graphs.diff.repeats import layer_of, repeated_layers
from pytest_rockskip.graphs.diff.summary import Summary, summarise
from pytest_rockskip.graphs.snapshot import Event, Snapshot
from pytest_rockskip.messages import counted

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
    """A one-line summary, a few lines of what changed, and each graph's earliest stage that differs.

    `breaks` and `recompiles` are the new snapshot's. Lists and the diff are cut to a screen unless `whole`.
    """
    comparison = compare(old, new)
    summary = summarise(comparison, breaks=breaks, recompiles=recompiles, whole=whole)
    diff, left_out = (unified_diff(comparison.shown, fold=False), 0) if whole else cut_diff(comparison.shown)
    more = [f"... and {counted(left_out, 'more line')}; -vv shows them all"] if left_out else []
    return with_summary(summary, [*diff, *more])


def with_summary(summary: Summary, diff: list[str]) -> list[str]:
    return [summary.headline, *(f"  {line}" for line in summary.lines()), *([""] if diff else []), *diff]


def cut_diff(diffs: Sequence[Diff], limit: int = SCREEN_LINES) -> tuple[list[str], int]:
    """The first lines of the diff, and how many more there are."""
    lines = unified_diff(diffs, narrow=True)
    return lines[:limit], max(len(lines) - limit, 0)


def unified_diff(diffs: Sequence[Diff], *, fold: bool = True, narrow: bool = False) -> list[str]:
    """With `fold`, what other layers only repeat is shown once."""
    return [line for diff in diffs for line in _unified(diff, fold, narrow)]


def _unified(diff: Diff, fold: bool, narrow: bool) -> Iterator[str]:
    rows = diff.rows
    old_counts = [0, *accumulate(row.old is not None for row in rows)]
    new_counts = [0, *accumulate(row.new is not None for row in rows)]
    yield f"## {diff.title}"
    repeated, repeats = repeated_layers(rows) if fold else (set(), {})
    for hunk in hunks(rows, repeated):
        first = rows[hunk.start].new or rows[hunk.start].old
        # As git does, name the function that a hunk lies in.
        heading = f" def {first.function}():" if first and first.function and first.kind != "def" else ""
        yield f"@@ -{_span(old_counts, hunk)} +{_span(new_counts, hunk)} @@{heading}"
        for changed, group in groupby(rows[hunk.start : hunk.stop], lambda row: row.changed):
            run = [_texts(row, narrow) for row in group]
            if not changed:
                yield from (f" {new}" for _, new in run)
                continue
            step = _RUN_ROWS if narrow else len(run)
            for start in range(0, len(run), step):
                yield from (f"-{old}" for old, _ in run[start : start + step] if old is not None)
                yield from (f"+{new}" for _, new in run[start : start + step] if new is not None)
        for at in filter(repeats.__contains__, hunk):
            layers, like = repeats[at], layer_of(rows[at])
            yield f"@@ as in layer {like}, in {len(layers):,} more: {_ranges(layers)} @@"


def _ranges(numbers: list[int]) -> str:
    """Such as "1 to 6, 8"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]} to {run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _span(counts: list[int], hunk: range) -> str:
    before, size = counts[hunk.start], counts[hunk.stop] - counts[hunk.start]
    return f"{before + bool(size)},{size}"


def _texts(row: LinePair, narrow: bool) -> tuple[str | None, str | None]:
    """With `narrow`, very long lines are shortened around their first difference."""
    old, new = (side.text if side else None for side in row)
    if not narrow or max(len(old or ""), len(new or "")) <= _SCREEN_WIDTH:
        return old, new
    same = common_ends(old or "", new or "")[0] if row.changed else 0
    margin = _SCREEN_WIDTH // 4

    def narrowed(line: str | None) -> str | None:
        if line is None:
            return None
        if same > 2 * margin:
            line = f"{line[:margin]} ... {line[same - margin :]}"
        return line if len(line) <= _SCREEN_WIDTH else f"{line[:_SCREEN_WIDTH]} ..."

    return narrowed(old), narrowed(new)
