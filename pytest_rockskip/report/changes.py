"""A snapshot that changed, and the group of snapshots that one edit changed."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from pytest_rockskip.graphs.diff.comparison import Comparison, Diff, compare
from pytest_rockskip.graphs.diff.points import Point
from pytest_rockskip.graphs.diff.summary import Summary, summarise
from pytest_rockskip.graphs.snapshot import Event, Snapshot
from pytest_rockskip.messages import counted, shell_command


@dataclass(frozen=True)
class SnapshotChange:
    """At most one side is None: the snapshot is then new, or gone."""

    name: str  # a test's node id, or a file
    status: str  # such as "failed" or "updated"
    old: Snapshot | None
    new: Snapshot | None
    file: str = ""
    breaks: tuple[Event, ...] = ()
    recompiles: tuple[Event, ...] = ()
    fault: str = ""  # why a test has no old snapshot: "missing" or "damaged"
    damage: str = ""  # the cause, with its file and line
    target: str = ""  # what names its test to pytest, if that could accept the change
    remark: str = ""  # what the reviewer should know of this one, such as how it differs from its group

    @cached_property
    def comparison(self) -> Comparison:
        present = self.new or self.old
        assert present is not None
        empty = Snapshot(present.detail, 0, 0, 0, present.stages, older_parts=present.older_parts)
        return compare(self.old or empty, self.new or empty)

    @property
    def platform(self) -> str:
        present = self.new or self.old
        return str(present.origin) if present and present.origin else ""

    def diffs_in(self, stage: str) -> list[Diff]:
        return [diff for diff in self.comparison.diffs if diff.stage == stage]

    def with_remark(self, remark: str) -> SnapshotChange:
        return replace(self, remark="; ".join(filter(None, (self.remark, remark)))) if remark else self


@dataclass(frozen=True)
class Command:
    purpose: str
    words: tuple[str, ...]  # not yet quoted, since quoting could hide a secret from the mask

    @property
    def text(self) -> str:
        return shell_command(self.words)


class OwnStage(NamedTuple):
    """A later stage in which a member of a group changed in its own way, so that it has to be shown too."""

    member: int
    stage: str


@dataclass(frozen=True)
class ChangeGroup:
    """The first member stands for all. The others' remarks and `own_stages` hold what it cannot show."""

    members: tuple[SnapshotChange, ...]
    own_stages: tuple[OwnStage, ...] = ()
    commands: tuple[Command, ...] = ()  # the next steps

    @property
    def comparison(self) -> Comparison:
        return self.members[0].comparison

    @cached_property
    def platforms(self) -> dict[str, str]:
        """If several share the change, each with a short name: what tells it from the others."""
        found = {one: one.split(",") for one in sorted({member.platform for member in self.members} - {""})}
        shared = {
            pair for pairs in found.values() for pair in pairs if all(pair in each for each in found.values())
        }
        names = {
            one: ",".join(pair for pair in pairs if pair not in shared) or one for one, pairs in found.items()
        }
        return names if len(names) > 1 else {}

    def title_of(self, own: OwnStage) -> str:
        member = self.members[own.member]
        platform = self.platforms.get(member.platform)
        return f"{own.stage} of {member.name.split('::', 1)[-1]}" + (f" on {platform}" if platform else "")

    # No field, since it cuts text: it has to be made from the masked snapshots.
    @cached_property
    def summary(self) -> Summary:
        first = self.members[0]
        summary = summarise(first.comparison, breaks=first.breaks, recompiles=first.recompiles, whole=True)
        if first.old and first.new:
            return summary
        holds = _contents(first.comparison.new if first.new else first.comparison.old)
        points = [point for point in summary.points if not point.is_place]
        if first.fault == "damaged":
            return Summary(first.damage, (Point("this run", holds), *points))
        if first.fault == "missing":
            return Summary(f"the snapshot file is missing; this run has {holds}", tuple(points))
        return Summary(f"{'new' if first.new else 'removed'} snapshot: {holds}", tuple(points))


def _contents(snapshot: Snapshot) -> str:
    counts = {
        "graph": snapshot.graphs,
        "break": snapshot.breaks,
        "recompile": snapshot.recompiles,
        "eager frame": snapshot.fallbacks,
    }
    return ", ".join(counted(count, noun) for noun, count in counts.items() if count) or "nothing compiles"


def count_changes(groups: Sequence[ChangeGroup]) -> str:
    snapshots = sum(len(group.members) for group in groups)
    return f"{counted(len(groups), 'change')} in {counted(snapshots, 'snapshot')}"


def accept_command(purpose: str, received: str) -> Command:
    return Command(purpose, ("rockskip", "accept", f"./{received}" if received.startswith("-") else received))
