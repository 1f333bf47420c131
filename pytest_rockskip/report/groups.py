"""Changed snapshots, with the same change in many tests gathered into one group."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

from pytest_rockskip.graphs.diff.alignment import common_ends
from pytest_rockskip.graphs.diff.comparison import HEAD, Comparison, Row, compare
from pytest_rockskip.graphs.diff.summary import Summary, summarise
from pytest_rockskip.graphs.lines import parse_line
from pytest_rockskip.graphs.results import Event
from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.wording import counted

_SIZES = re.compile(r"\[[^\]]*\]")
_WORD_EDGE = re.compile(r"([^\w.]+)")


@dataclass(frozen=True)
class Entry:
    """One snapshot that changed. At most one side is None: the snapshot is then new, or gone."""

    name: str  # a test's node id, or a file
    status: str  # such as "failed" or "updated"
    old: Snapshot | None
    new: Snapshot | None
    file: str = ""
    breaks: tuple[Event, ...] = ()
    recompiles: tuple[Event, ...] = ()


@dataclass(frozen=True)
class Group:
    """The comparison and the summary are the first entry's; the others differ from it at most in sizes."""

    entries: tuple[Entry, ...]
    comparison: Comparison
    summary: Summary


def group_entries(entries: Iterable[Entry]) -> list[Group]:
    """Changes before new and removed snapshots, the most widespread first, whatever order tests ran in."""
    found: dict[Hashable, tuple[Comparison, list[Entry]]] = {}
    for entry in sorted(
        entries, key=lambda entry: (entry.name, entry.file, str(entry.new and entry.new.origin))
    ):
        comparison = _compare(entry)
        found.setdefault(_signature(entry, comparison), (comparison, []))[1].append(entry)
    groups = [Group(tuple(same), first, _summarise(same[0], first)) for first, same in found.values()]
    return sorted(groups, key=lambda group: (not _has_both(group.entries[0]), -len(group.entries)))


def count_changes(groups: Sequence[Group]) -> str:
    snapshots = sum(len(group.entries) for group in groups)
    return f"{counted(len(groups), 'change')} in {counted(snapshots, 'snapshot')}"


def _has_both(entry: Entry) -> bool:
    return entry.old is not None and entry.new is not None


def _compare(entry: Entry) -> Comparison:
    present = entry.new or entry.old
    assert present is not None
    empty = replace(present, graphs=0, breaks=0, recompiles=0, order=(), saved=None, ops={}, sections=())
    return compare(entry.old or empty, entry.new or empty)


def _summarise(entry: Entry, comparison: Comparison) -> Summary:
    summary = summarise(comparison, breaks=entry.breaks, recompiles=entry.recompiles, whole=True)
    if _has_both(entry):
        return summary
    word, present = ("new", comparison.new) if entry.new else ("removed", comparison.old)
    counts = (("graph", present.graphs), ("break", present.breaks), ("recompile", present.recompiles))
    headline = f"{word} snapshot: {', '.join(counted(count, noun) for noun, count in counts if count)}"
    return Summary(headline, tuple(fact for fact in summary.facts if not fact.label.startswith("first ")))


def _signature(entry: Entry, comparison: Comparison) -> Hashable:
    """Equal for one edit seen by tests that differ in their sizes, or in what surrounds the edit."""
    old, new = comparison.shared_old, comparison.shared_new
    options = [(side.detail, side.stages) for side in (comparison.old, comparison.new)]
    counts = [(side.graphs, side.breaks, side.recompiles, side.order) for side in (old, new)]
    edits = tuple(
        (
            diff.stage,
            diff.old_graph is None,
            diff.new_graph is None,
            row if diff.stage == HEAD else _edit(row),
        )
        for diff in comparison.diffs
        for row in diff.rows
        if row.changed
    )
    return (
        (entry.old is None, entry.new is None),
        options[0] != options[1] and tuple(options),
        counts[0] != counts[1] and (*counts, entry.breaks, entry.recompiles),
        edits,
    )


def _edit(row: Row) -> Hashable:
    old, new = parse_line(row.old or ""), parse_line(row.new or "")
    if old and new:
        types = old.type != new.type and (old.type, new.type)
        return old.name, new.name, old.op, new.op, types, _differing_part(old.arguments, new.arguments)
    if row.old is not None and row.new is not None:
        return _differing_part(row.old, row.new)
    line = old or new
    return (old is None, replace(line, type=_SIZES.sub("", line.type))) if line else row


def _differing_part(old: str, new: str) -> tuple[str, str]:
    before, after = _WORD_EDGE.split(old), _WORD_EDGE.split(new)
    head, tail = common_ends(before, after)
    return "".join(before[head : len(before) - tail]), "".join(after[head : len(after) - tail])
