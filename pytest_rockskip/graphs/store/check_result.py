"""What a check found, as a value that can travel from an xdist worker to the controller."""

from __future__ import annotations

import json
from dataclasses import asdict, astuple, dataclass
from typing import Literal

from pytest_rockskip.graphs import snapshot_file
from pytest_rockskip.graphs.results import Event
from pytest_rockskip.graphs.snapshot import Origin, Snapshot
from pytest_rockskip.graphs.store.names import Check, Variant

REPORT_ATTRIBUTE = "rockskip_graphs"

Status = Literal["failed", "warned", "updated"]


@dataclass(frozen=True)
class Change:
    """A snapshot that was missing or differed. `new.origin` is the platform that found it."""

    nodeid: str
    name: str | None
    file: str  # from the root directory: the file written, else the one compared with, else the missing one
    status: Status
    old: Snapshot | None  # None if there was no file, or it could not be read
    new: Snapshot
    breaks: tuple[Event, ...] = ()
    recompiles: tuple[Event, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """One check on one platform."""

    check: Check
    origin: Origin
    change: Change | None  # None if it matched

    @property
    def platform(self) -> Variant:
        return Variant.of(self.origin)

    @property
    def updated(self) -> bool:
        return self.change is not None and self.change.status == "updated"

    @property
    def differs(self) -> bool:
        """Whether the snapshot folder still lacks this graph."""
        return self.change is not None and not self.updated


def encode(outcome: Outcome) -> str:
    change = outcome.change
    fields = change and vars(change) | {
        "old": change.old and snapshot_file.render(change.old),
        "new": snapshot_file.render(change.new),
    }
    return json.dumps([asdict(outcome.check), asdict(outcome.origin), fields], default=astuple)


def decode(text: str) -> Outcome:
    check, origin, fields = json.loads(text)
    if fields:
        for key in ("old", "new"):
            fields[key] = fields[key] and snapshot_file.parse(fields[key], fields["file"])
        for key in ("breaks", "recompiles"):
            fields[key] = tuple(Event(*event) for event in fields[key])
    return Outcome(Check(**check), Origin(**origin), fields and Change(**fields))
