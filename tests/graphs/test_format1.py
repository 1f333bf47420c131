"""Upgrading the plugin must not fail an unchanged snapshot."""

import shutil
from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(not torch.__version__.startswith("2.13."), reason="other series compile other graphs")
def test_snapshots_of_format_1_still_match(pytester):
    shutil.copytree(Path(__file__).with_name("format1"), pytester.path, dirs_exist_ok=True)
    pytester.makeini("[pytest]")
    pytester.runpytest_subprocess("programs.py").assert_outcomes(passed=6)
