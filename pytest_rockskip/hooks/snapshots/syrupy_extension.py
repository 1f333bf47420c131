"""The one module that touches syrupy. It has met 6.0, 6.1 and 7.0.

syrupy brings `--snapshot-update`, and counts each check in its summary. It is told of no
files, because its clean-up guesses a file's owner from its name and deletes live snapshots.
"""

from __future__ import annotations

from collections.abc import Collection, Generator
from pathlib import Path
from typing import Any

import pytest
from syrupy.assertion import SnapshotAssertion
from syrupy.data import SnapshotCollections
from syrupy.extensions import DEFAULT_EXTENSION
from syrupy.extensions.single_file import SingleFileSnapshotExtension
from syrupy.location import PyTestLocation
from syrupy.utils import import_module_member


class GraphExtension(SingleFileSnapshotExtension):
    """Its data only stand for a check's outcome, and an assertion's name is the path of its file."""

    file_extension = "fx"
    write_immediately = True
    stored: Any = None

    @classmethod
    def get_location(cls, *, test_location: PyTestLocation, index: int | str) -> str:
        return str(index)

    def discover_snapshots(self, **_: Any) -> SnapshotCollections:
        return SnapshotCollections()

    def serialize(self, data: Any, **_: Any) -> Any:
        return data

    def read_snapshot_data_from_location(self, **_: Any) -> Any:
        return self.stored

    @classmethod
    def write_snapshot(cls, **_: Any) -> None:
        """`saving` writes it once the test's report shows no xfail, and under xdist on the controller."""


def count(item: pytest.Item, path: Path, *, exists: bool, matches: bool, recorded: bool) -> None:
    if not hasattr(item.config, "_syrupy"):  # under `-p no:syrupy`
        return
    if not item.config.pluginmanager.has_plugin(__name__):
        item.config.pluginmanager.register(_OrphanSearch(), __name__)
    assertion = SnapshotAssertion(
        session=item.config._syrupy,
        extension_class=GraphExtension,
        test_location=PyTestLocation(item),
        update_snapshots=recorded,
    )
    assertion.extension.stored = "stored" if exists else None  # type: ignore[attr-defined]
    assertion(name=str(path)).__eq__("stored" if matches else "other")
    # syrupy would delete files beside it when the session ends, and crash where the disk is read-only.
    getattr(assertion.session, "_written_snapshot_locations", set()).discard(str(path))
    if error := assertion.executions[0].exception:
        raise error


def uncount(config: pytest.Config, paths: Collection[Path]) -> None:
    """Take out of syrupy's summary what it counted as recorded, but was not written after all."""
    report = config._syrupy.report if hasattr(config, "_syrupy") else None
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
