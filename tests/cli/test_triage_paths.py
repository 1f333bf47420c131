import argparse
import os
from types import SimpleNamespace

from pytest_rockskip.cli import triage


def test_a_table_on_another_drive_keeps_its_whole_path(tmp_path, monkeypatch):
    """Windows is simulated: there, `relpath` raises for a path on another drive."""

    def relpath(path):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    table = tmp_path / "rockskip.toml"
    table.touch()
    suite = SimpleNamespace(tables=[table], root=tmp_path, has_bundled=False)
    with monkeypatch.context() as patch:
        patch.delenv("ROCKSKIP_TABLES", raising=False)
        patch.setattr(os.path, "relpath", relpath)
        found = triage._with_tables_of(suite, argparse.Namespace(table=[]))
    assert found.table == [table]
