"""What `rockskip diff` shows, in the terminal and in a report."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from pytest_rockskip.graphs.diff.describe import unified_diff, with_summary
from pytest_rockskip.graphs.store.results import is_received, read_received
from pytest_rockskip.graphs.store.updates import Conflict, plan_acceptance
from pytest_rockskip.messages import RockskipError, counted
from pytest_rockskip.report.changes import ChangeGroup, accept_command, count_changes
from pytest_rockskip.report.review import Banner, Card, Listing, Review


def review_of_diff(old: Path, new: Path, groups: Sequence[ChangeGroup], errors: Sequence[str]) -> Review:
    accept, conflicts = None, []
    # After an error, the command would also accept files that could not be shown.
    if groups and not errors and new.is_dir() and is_received(new) and not is_received(old):
        try:
            conflicts = plan_acceptance(old, read_received(new), ()).conflicts
            accept = None if conflicts else accept_command("To accept them all", new.as_posix())
        except RockskipError as error:
            errors = [str(error)]
    changes = (count_changes(groups),) if groups else ()
    if errors:
        banner = Banner("The comparison ended in an error", "bad", (errors[0], *changes))
    elif conflicts:
        reason = f"jobs that share a file disagree on {counted(len(conflicts), 'check')}"
        banner = Banner("These snapshots cannot all be accepted", "bad", (reason, *changes))
    elif groups:
        banner = Banner("The snapshots differ", "doubtful", changes)
    else:
        banner = Banner("No differences", "good")
    run = [errors_listing(errors)] if errors else [_conflicts_listing(conflicts)] if conflicts else []
    return Review(f"rockskip diff {old.as_posix()} {new.as_posix()}", banner, groups, run, accept_all=accept)


def errors_listing(errors: Sequence[str]) -> Listing:
    cards = (Card((("error", "bad"),), error, is_open=True, urgent=True) for error in errors)
    return Listing("Errors", counted(len(errors), "error"), tuple(cards))


def _conflicts_listing(conflicts: Sequence[Conflict]) -> Listing:
    cards = (
        Card(
            (("conflict", "bad"),),
            str(conflict.check),
            f"two {conflict.platform} jobs found different graphs",
            text="\n".join(
                one.source.as_posix() + " (passed with the stored one)" * one.passed
                for one in conflict.between
            ),
            is_open=True,
            urgent=True,
        )
        for conflict in conflicts
    )
    advice = "Leave out one job's folder, or give the check a name=... for each configuration"
    return Listing("Jobs that conflict", advice, tuple(cards))


def terminal_lines(group: ChangeGroup) -> list[str]:
    lines = [
        f"{one.status}: {one.name}" + "".join(f" ({note})" for note in (one.file, one.remark) if note)
        for one in group.members
    ]
    if group.members[0].status != "changed":
        return [*lines, group.summary.headline]
    if len(group.members) > 1:
        lines.append("the same change in each; sizes, totals and surrounding lines are the first one's")
    lines += with_summary(group.summary, unified_diff(group.comparison.shown))
    for own in group.own_stages:
        if diff := unified_diff(group.members[own.member].diffs_in(own.stage)):
            lines += ["", f"{group.title_of(own)}:", *diff]
    return lines
