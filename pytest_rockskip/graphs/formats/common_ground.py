"""What two snapshots can be compared on, if their details, stages or parts differ."""

from __future__ import annotations

from dataclasses import replace

from pytest_rockskip.graphs.formats.concealing import concealed_like
from pytest_rockskip.graphs.formats.fact_lines import folded
from pytest_rockskip.graphs.parts import PARTS, older_than_today, on_shared_parts, only_held
from pytest_rockskip.graphs.snapshot import DETAILS, Snapshot


def same(old: Snapshot, new: Snapshot) -> bool:
    """Whether they have one detail and the same stages, and agree on all that both hold."""
    if (old.detail, old.stages) != (new.detail, new.stages):
        return False
    shared_old, shared_new = in_common(old, new)
    return shared_old == shared_new


def in_common(old: Snapshot, new: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Both, cut down to the detail, the stages and the parts that the two share."""
    old, new = _cut_down(old, new), _cut_down(new, old)
    if (old.sections, old.ops, old.facts) != (new.sections, new.ops, new.facts):
        old, new = concealed_like(old, new), concealed_like(new, old)
    old, new = on_shared_parts(old, new)
    # In format 2, one line could stand for a square grid of values and for its transpose.
    if old.format == 2 and folded(old.facts, exact=False) == folded(new.facts, exact=False):
        old = replace(old, facts=new.facts)
    return old, new


def _cut_down(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    detail = max(snapshot.detail, other.detail, key=DETAILS.index)
    older = older_than_today({part.name: part.version_in(snapshot) for part in PARTS}, detail)
    cut = only_held(
        replace(snapshot, format=min(snapshot.format, other.format), detail=detail, older_parts=older)
    )
    if detail not in ("full", "summary"):
        return replace(cut, stages=(), order=(), ops={}, sections=())
    dropped = set(snapshot.stages) - set(other.stages)
    return replace(
        cut,
        stages=tuple(stage for stage in snapshot.stages if stage not in dropped),
        saved=None if dropped and other.saved is None else snapshot.saved,
        ops={stage: counts for stage, counts in snapshot.ops.items() if stage not in dropped},
        sections=tuple(part for part in snapshot.sections if detail == "full" and part.stage not in dropped),
    )
