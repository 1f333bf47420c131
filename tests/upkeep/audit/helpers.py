import pytest

# Loaded beforehand: pytester unloads what a run imported, and a pickle then finds other classes.
import pytest_rockskip.upkeep.audit.session  # noqa: F401
from pytest_rockskip.upkeep.audit import handover, rounds


@pytest.fixture
def audit_in_this_process(pytester, monkeypatch):
    """`rockskip audit` runs its rounds without starting a process, which is all that takes time."""

    def call(command, environment):
        monkeypatch.setenv(handover.VARIABLE, environment[handover.VARIABLE])
        return pytester.inline_run(*command[3:], "-n0", no_reraise_ctrlc=True).ret

    monkeypatch.setattr(rounds, "_call", call)


def findings(text):
    """By pattern, from lines such as `  fixed   test_a  (1 passed) - rockskip.toml:4`."""
    rows = ([cell.strip() for cell in line.split("  ") if cell.strip()] for line in text.splitlines())
    return {row[1]: row[0] for row in rows if len(row) == 3 and row[2].startswith("(")}
