"""Upgrading the plugin must not fail an unchanged snapshot.

Each released format has a set of files in tests/graphs/formatN, which its release wrote for the programs
in pinned_programs.py. Run this file with Python to record the set of a new format, once.
"""

import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.snapshot import NEWEST_FORMAT

GRAPHS = Path(__file__).parents[1]
SETS = sorted(GRAPHS.glob("format[0-9]*"))
WITHOUT_LATER_PROGRAMS = """
def pytest_collection_modifyitems(config, items):
    recorded = {file.name.partition(".")[0] for file in config.rootpath.rglob("*.fx")}
    items[:] = [item for item in items if item.name in recorded]
"""


def copy_programs(project):
    shutil.copy(GRAPHS / "pinned_programs.py", project / "programs.py")
    shutil.copy(GRAPHS / "edits.py", project)
    (project / "pytest.ini").write_text("[pytest]\n")


@pytest.mark.parametrize("pinned", SETS, ids=lambda pinned: pinned.name)
def test_each_file_loses_nothing_in_the_newest_format(pinned):
    files = list(pinned.rglob("*.fx"))
    assert len(files) >= 120
    for file in files:
        snapshot = formats.read(file)
        assert f"format{snapshot.format}" == pinned.name
        again = formats.parse(formats.write(snapshot), file)
        assert (again, again.notes) == (replace(snapshot, format=NEWEST_FORMAT), snapshot.notes), file.name


@pytest.mark.slow
@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="other series compile other graphs")
@pytest.mark.parametrize("pinned", SETS, ids=lambda pinned: pinned.name)
def test_each_program_still_matches_its_file(pytester, pinned):
    shutil.copytree(pinned, pytester.path, dirs_exist_ok=True)
    copy_programs(pytester.path)
    pytester.makeconftest(WITHOUT_LATER_PROGRAMS)
    pytester.runpytest_subprocess("programs.py").assert_outcomes(passed=len(list(pinned.rglob("*.fx"))))


def record_the_newest_format():
    pinned = GRAPHS / f"format{NEWEST_FORMAT}"
    if pinned.exists():
        sys.exit(f"{pinned} exists, and the set of a released format is never recorded again")
    with tempfile.TemporaryDirectory() as project:
        copy_programs(Path(project))
        command = [sys.executable, "-m", "pytest", "-q", "programs.py", "--snapshot-update"]
        subprocess.run(command, cwd=project, check=True)
        shutil.copytree(Path(project, "snapshots"), pinned / "snapshots")


if __name__ == "__main__":
    record_the_newest_format()
