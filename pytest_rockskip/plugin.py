"""The pytest entry point: options and wiring. Everything else is imported when it is needed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_rockskip.graphs.fixture import GraphSnapshot

# Loads syrupy, and so `--snapshot-update`, also when plugin autoloading is off.
pytest_plugins = ["syrupy"]


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rockskip", "platform-aware skipping and graph snapshots").addoption
    add("--rockskip-platform", metavar="KEY=VALUE,...", help="override keys of the detected platform")
    add("--rockskip-table", action="append", metavar="PATH", help="a skip table; may be repeated")
    add("--rockskip-bundled", choices=("on", "off"), help="apply the bundled table for PyTorch on ROCm")
    add(
        "--rockskip-mode",
        choices=("apply", "off", "audit"),
        help="apply the rules (default), ignore them, or rerun the tests that they cover",
    )
    add("--rockskip-strict", action="store_true", help="fail on expired rules and dead patterns")
    add("--rockskip-log", metavar="DIR", help="log each test's start and end for `rockskip record`")
    add(
        "--rockskip-other-torch",
        choices=("fail", "warn"),
        help="what a mismatch with another torch series' snapshot does (default: fail)",
    )
    add("--rockskip-received", metavar="DIR", help="write missing or failed snapshots for `rockskip accept`")
    add("--rockskip-prune", action="store_true", help="delete graph snapshots that no test owns")
    add("--rockskip-report", metavar="FILE", help="write the review page (.html) or a job summary (.md)")

    parser.addini("rockskip_tables", "skip tables (default: rockskip.toml)", type="linelist")
    parser.addini("rockskip_bundled", "apply the bundled table: on or off")
    parser.addini("rockskip_strict", "fail on expired rules and dead patterns", type="bool", default=False)
    parser.addini("rockskip_other_torch", "a mismatch with another torch series' snapshot: fail or warn")
    parser.addini("rockskip_snapshot_dir", "folder of the graph snapshots (default: snapshots)")


def pytest_configure(config: pytest.Config) -> None:
    option = config.option
    if option.rockskip_log:
        from pytest_rockskip.upkeep import run_log

        run_log.install(config)
    if option.rockskip_mode == "audit":
        from pytest_rockskip.upkeep.audit import session as audit_session

        audit_session.install(config)
    updating = getattr(option, "update_snapshots", False)
    if updating or option.rockskip_prune or option.rockskip_received or option.rockskip_report:
        from pytest_rockskip.graphs.store import session as snapshot_session

        snapshot_session.install(config)
    if option.rockskip_report:
        from pytest_rockskip.report import session as report_session

        report_session.install(config)


@pytest.fixture
def graph_snapshot(request: pytest.FixtureRequest) -> GraphSnapshot:
    """Compare the graphs of `torch.compile` with snapshots, through `.check()` and `.capture()`."""
    from pytest_rockskip.graphs.fixture import GraphSnapshot

    return GraphSnapshot(request)
