"""Running `rockskip audit` and `rockskip triage` quickly, and reading what they print."""

import pytest

from pytest_rockskip.upkeep import supervisor
from pytest_rockskip.upkeep.rounds import FOLDER_VARIABLE


@pytest.fixture
def pytest_in_this_process(pytester, monkeypatch):
    """The commands run their rounds without starting a process, which is all that takes time.

    Each round imports the test files anew, so their globals are as fresh as in a new process.
    """

    def call(arguments, folder, output, look):
        monkeypatch.setenv(FOLDER_VARIABLE, folder)
        return pytester.inline_run(*arguments, "-n0", no_reraise_ctrlc=True).ret

    monkeypatch.setattr(supervisor, "_call", call)


@pytest.fixture
def quick_workers(pytester, monkeypatch):
    """Each crash starts a worker, which would otherwise load every installed plugin."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_ADDOPTS", "")


def findings(text):
    """By pattern, from lines such as `  fixed   test_a  (1 passed) - rockskip.toml:4`."""
    rows = ([cell.strip() for cell in line.split("  ") if cell.strip()] for line in text.splitlines())
    return {row[1]: row[0] for row in rows if len(row) == 3 and row[2].startswith("(")}


# A conftest.py. As on a real GPU, a faulty kernel's launch returns, and every later call fails.
FAKE_GPU = """
    import sys, types
    class Gpu:
        is_broken = False
        def is_initialized(self): return True
        def synchronize(self):
            if self.is_broken: raise RuntimeError("the engine has stalled")
        def launch(self, fault=False):
            self.synchronize()
            self.is_broken = fault
    sys.modules["torch"] = types.SimpleNamespace(cuda=Gpu())
"""
