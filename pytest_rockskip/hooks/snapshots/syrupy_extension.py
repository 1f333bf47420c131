"""The one module that touches syrupy. It has met 6.0, 6.1 and 7.0.

syrupy compares, decides whether to record, and counts the result in its summary. It is told of no
files, because its clean-up guesses a file's owner from its name and deletes live snapshots.
"""

from __future__ import annotations

from collections.abc import Collection, Generator
from pathlib import Path
from typing import Any, Literal

import pytest
from syrupy.assertion import SnapshotAssertion
from syrupy.data import SnapshotCollections
from syrupy.exceptions import TaintedSnapshotError
from syrupy.extensions import DEFAULT_EXTENSION
from syrupy.extensions.single_file import SingleFileSnapshotExtension
from syrupy.location import PyTestLocation
from syrupy.utils import import_module_member

from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.messages import RockskipError


class GraphExtension(SingleFileSnapshotExtension):
    """Its data are `Snapshot` values, and an assertion's name is the path of its file."""

    file_extension = "fx"
    write_immediately = True
    # The file is read beforehand, as its format decides how the program is rendered.
    stored: Any = None

    @classmethod
    def get_location(cls, *, test_location: PyTestLocation, index: int | str) -> str:
        return str(index)

    def discover_snapshots(self, **_: Any) -> SnapshotCollections:
        return SnapshotCollections()

    def serialize(self, data: Any, **_: Any) -> Any:
        return data

    def read_snapshot_data_from_location(self, **_: Any) -> Any:
        stored, self.stored = self.stored, None
        if isinstance(stored, RockskipError):
            damage: Any = stored
            raise TaintedSnapshotError(snapshot_data=damage)
        return stored

    @classmethod
    def write_snapshot(cls, **_: Any) -> None:
        """`saving` writes it once the test's report shows no xfail, and under xdist on the controller."""


def compare(
    item: pytest.Item,
    stored: Snapshot | RockskipError | None,
    new: Snapshot,
    path: Path,
    *,
    update: bool,
    excused: bool,
) -> Literal["passed", "updated", "failed"]:
    """With `excused`, syrupy does not count a failure."""
    if not item.config.pluginmanager.has_plugin(__name__):
        item.config.pluginmanager.register(_OrphanSearch(), __name__)
    assertion = SnapshotAssertion(
        session=item.config._syrupy,  # type: ignore[attr-defined]
        extension_class=GraphExtension,
        test_location=PyTestLocation(item),
        update_snapshots=update,
    )
    assertion.extension.stored = stored  # type: ignore[attr-defined]
    accepted = assertion(name=str(path)) == new
    # syrupy would delete files beside it when the session ends, and crash where the disk is read-only.
    getattr(assertion.session, "_written_snapshot_locations", set()).discard(str(path))
    result = assertion.executions[0]
    # syrupy would keep both until the session ends.
    result.recalled_data = result.asserted_data = None
    if result.exception and not isinstance(result.exception, TaintedSnapshotError):
        raise result.exception
    if excused and not accepted:
        assertion.executions.clear()
    return "updated" if result.updated or result.created else "passed" if accepted else "failed"


def uncount(config: pytest.Config, paths: Collection[Path]) -> None:
    """Take out of syrupy's summary what it counted as recorded, but was not written after all."""
    report = config._syrupy.report  # type: ignore[attr-defined]
    for name in ("created", "updated") if report and paths else ():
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
