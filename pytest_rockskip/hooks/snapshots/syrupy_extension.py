"""The one module that touches syrupy. It has met 6.0, 6.1 and 7.0.

syrupy compares, decides whether to record, and counts the result in its summary. It is told of no
files, because its clean-up guesses a file's owner from its name and deletes live snapshots.
"""

from __future__ import annotations

from collections.abc import Collection, Generator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from syrupy.assertion import SnapshotAssertion
from syrupy.data import SnapshotCollections
from syrupy.exceptions import TaintedSnapshotError
from syrupy.extensions import DEFAULT_EXTENSION
from syrupy.extensions.single_file import SingleFileSnapshotExtension
from syrupy.location import PyTestLocation
from syrupy.utils import import_module_member

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs import snapshot_file
from pytest_rockskip.graphs.snapshot import Snapshot

_TO_RECORD = pytest.StashKey[Snapshot]()


@dataclass(frozen=True)
class Comparison:
    matches: bool
    old: Snapshot | None
    damage: RockskipError | None  # why `old` is None although there is a file
    to_record: Snapshot | None


class GraphExtension(SingleFileSnapshotExtension):
    """Its data are `Snapshot` values, and an assertion's name is the path of its file."""

    file_extension = "fx"
    write_immediately = True

    @classmethod
    def get_location(cls, *, test_location: PyTestLocation, index: int | str) -> str:
        return str(index)

    def discover_snapshots(self, **_: Any) -> SnapshotCollections:
        return SnapshotCollections()

    def serialize(self, data: Any, **_: Any) -> Any:
        # Compare what a file would hold, so that a recorded snapshot always matches.
        return snapshot_file.parse(snapshot_file.render(data), "the captured graph")

    def read_snapshot_data_from_location(self, *, snapshot_location: str, **_: Any) -> Any:
        path = Path(snapshot_location)
        try:
            return snapshot_file.read(path) if path.exists() or path.is_symlink() else None
        except snapshot_file.NewerFormatError:
            raise
        except RockskipError as error:
            damage: Any = error
            raise TaintedSnapshotError(snapshot_data=damage) from None

    @classmethod
    def write_snapshot(cls, *, snapshots: list[Any], **_: Any) -> None:
        # The session writes it once the test's report shows no xfail, and under xdist on the controller.
        for snapshot, test_location, _index in snapshots:
            test_location.item.stash[_TO_RECORD] = snapshot


def compare(item: pytest.Item, snapshot: Snapshot, path: Path, *, update: bool, excused: bool) -> Comparison:
    """With `excused`, a difference is left out of syrupy's count of failed snapshots."""
    if not item.config.pluginmanager.has_plugin(__name__):
        item.config.pluginmanager.register(_OrphanSearch(), __name__)
    assertion = SnapshotAssertion(
        session=item.config._syrupy,  # type: ignore[attr-defined]
        extension_class=GraphExtension,
        test_location=PyTestLocation(item),
        update_snapshots=update,
    )
    accepted = assertion(name=str(path)) == snapshot
    result = assertion.executions[0]
    recalled: object = result.recalled_data
    # syrupy would keep both until the session ends.
    result.recalled_data = result.asserted_data = None
    if result.exception and not isinstance(result.exception, TaintedSnapshotError):
        raise result.exception

    old = recalled if isinstance(recalled, Snapshot) else None
    damage = recalled if isinstance(recalled, RockskipError) else None
    if excused and old and not accepted:
        assertion.executions.clear()
    to_record = item.stash.get(_TO_RECORD, None)
    if to_record:
        del item.stash[_TO_RECORD]
    return Comparison(accepted and not to_record, old, damage, to_record)


def uncount(config: pytest.Config, paths: Collection[Path]) -> None:
    """Take out of syrupy's summary what it counted as recorded, but was not written after all."""
    report = config._syrupy.report  # type: ignore[attr-defined]
    for name in ("created", "updated") if report else ():
        kept = SnapshotCollections()
        for collection in getattr(report, name):
            if Path(collection.location) not in paths:
                kept.add(collection)
        setattr(report, name, kept)


class _OrphanSearch:
    """syrupy 7 looks for unused snapshots with its default extension only if no other was used."""

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, object, object]:
        assertions = session.config._syrupy._assertions  # type: ignore[attr-defined]
        only_ours = all(assertion.extension_class is GraphExtension for assertion in assertions)
        if assertions and only_ours and hasattr(GraphExtension, "discovery_dirname"):
            default = session.config.option.default_extension
            assertions[0].use_extension(import_module_member(default) if default else DEFAULT_EXTENSION)
        return (yield)
