"""The pytest entry point: options and wiring. Everything else is imported when it is needed.

PYTEST_DONT_REWRITE: every run imports this module, and it has no assertions.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:  # pytest inspects every name of this module, several times a run.
    from collections.abc import Generator, Iterable
    from typing import Any

    from pytest_rockskip.hooks.snapshots.fixture import GraphSnapshot
    from pytest_rockskip.platform.value import Platform


_INI_NAMES = ("tables", "bundled", "strict", "other_torch", "snapshot_dir")
# Each of these makes skipping active, and so may probe the GPU. Settings for graphs need no platform.
_SKIPPING_INI_NAMES = ("tables", "bundled", "strict")
_SKIPPING_OPTIONS = ("platform", "table", "bundled", "mode", "strict", "log", "report")


class Hooks:
    """What a conftest.py or a plugin may implement."""

    @pytest.hookspec
    def pytest_rockskip_tags(self, config: pytest.Config, platform: Platform) -> Iterable[str] | None:
        """Return tags to add to the platform, such as `["asan"]`."""

    @pytest.hookspec
    def pytest_rockskip_tables(self, config: pytest.Config) -> Iterable[str | os.PathLike[str]] | None:
        """Return the paths of further skip tables. Relative ones start at the root directory."""


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    pluginmanager.add_hookspecs(Hooks)
    # Named in a conftest.py's `pytest_plugins`, this plugin comes too late for the hook below.
    if any(name.endswith("conftest.py") for name, _ in pluginmanager.list_name_plugin()):
        pluginmanager.import_plugin("syrupy")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Load syrupy, and so `--snapshot-update`, if autoloading has not.

    `pytest_plugins` would come before autoloading, and hide syrupy from `required_plugins`.
    """
    early_config.pluginmanager.import_plugin("syrupy")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rockskip", "skip tables, and parity and snapshots for torch.compile")

    def add(name: str, **attributes: Any) -> None:
        # Without `dest`, pytest compares each option with all others, in every run.
        group.addoption(name, dest=name[2:].replace("-", "_"), **attributes)

    add("--rockskip-platform", metavar="KEY=VALUE,...", help="override keys of the detected platform")
    add("--rockskip-table", action="append", metavar="PATH", help="a skip table; may be repeated")
    add("--rockskip-bundled", choices=("on", "off"), help="apply the bundled table for PyTorch on ROCm")
    add(
        "--rockskip-mode",
        choices=("apply", "off", "audit"),
        help="apply the rules (default), ignore them, or rerun the tests that they cover",
    )
    strict = "fail on expired rules, dead patterns and budgets that could be tighter"
    add("--rockskip-strict", action="store_true", help=strict)
    add("--rockskip-log", metavar="DIR", help="write a log for `rockskip record`, `status` and `audit`")
    add(
        "--rockskip-other-torch",
        choices=("fail", "warn"),
        help="what a mismatch with another torch series' snapshot does (default: fail)",
    )
    add(
        "--rockskip-capture",
        choices=("budget", "cost", "structure", "summary", "full", "off"),
        help="compare what each test compiles with a snapshot of this detail",
    )
    add(
        "--rockskip-parity",
        choices=("on", "inductor", "off"),
        help="compare each compiled call with eager mode; inductor also compiles each graph with Inductor",
    )
    add("--rockskip-received", metavar="DIR", help="write missing or failed snapshots for `rockskip accept`")
    add(
        "--rockskip-upgrade", action="store_true", help="rewrite passing graph snapshots in the newest format"
    )
    add("--rockskip-dump", metavar="DIR", help="keep depyf's files for every failing check, not only three")
    add("--rockskip-prune", action="store_true", help="delete graph snapshots that no test owns")
    add("--rockskip-report", metavar="FILE", help="write the review page (.html) or a job summary (.md)")

    parser.addini("rockskip_tables", "skip tables (default: rockskip.toml)", type="linelist")
    parser.addini("rockskip_bundled", "apply the bundled table: on or off")
    parser.addini("rockskip_strict", strict, type="bool", default=False)
    parser.addini("rockskip_capture", "capture every test: budget, cost, structure, summary, full or off")
    parser.addini("rockskip_parity", "compare each compiled call with eager mode: on, inductor or off")
    parser.addini("rockskip_other_torch", "a mismatch with another torch series' snapshot: fail or warn")
    parser.addini("rockskip_snapshot_dir", "folder of the graph snapshots (default: snapshots)")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "rockskip(reason, action='skip', **conditions): skip or xfail on some platforms"
    )
    config.addinivalue_line("markers", "rockskip_capture(detail): snapshot what the test compiles, or 'off'")
    config.addinivalue_line(
        "markers", "rockskip_parity(mode, rtol=, atol=): compare with eager mode, or 'off'"
    )
    option = config.option
    # First, so that an earlier report is gone even if the run cannot start.
    if option.rockskip_report:
        from pytest_rockskip.hooks.report import install as install_report

        install_report(config)
    is_active = _is_active(config)
    # Only a worker finds out that a test takes the graph fixture, and by then its channel has to be there.
    if hasattr(config, "workerinput") or getattr(option, "dist", "no") != "no":
        from pytest_rockskip.hooks import account, workers

        account.install(config)
        if not workers.is_worker(config):
            from pytest_rockskip.hooks.snapshots.delivery import inbox_of

            inbox_of(config)
            _compare_calls(config)  # for the counts of a worker that meets the marker
        is_active = workers.given(config, "platform") is not None or is_active
    if is_active:
        _activate(config)
    if option.rockskip_log:
        from pytest_rockskip.hooks.run_log import install as install_log

        install_log(config)
    if option.rockskip_mode == "audit":
        from pytest_rockskip.hooks.supervised.duties import install as install_audit

        install_audit(config)
    updating = any(getattr(option, key, False) for key in ("update_snapshots", "update_new_snapshots_only"))
    if updating or option.rockskip_upgrade or option.rockskip_prune or option.rockskip_received:
        from pytest_rockskip.hooks.snapshots import saving

        saving.install(config)
    if option.rockskip_prune:
        from pytest_rockskip.hooks.snapshots import pruning

        pruning.install(config)
    if option.rockskip_dump:
        from pytest_rockskip.hooks.snapshots import dumps

        dumps.install(config)
    if option.rockskip_capture or config.getini("rockskip_capture"):
        _capture_tests(config)
    if option.rockskip_parity or config.getini("rockskip_parity"):
        _compare_calls(config)


def pytest_collectstart(collector: pytest.Collector) -> None:
    # A conftest.py in a subfolder is loaded during collection, and may bring the first table.
    if collector.config.hook.pytest_rockskip_tables.get_hookimpls():
        _activate(collector.config)


def pytest_collection_finish(session: pytest.Session) -> None:
    # `get_closest_marker` for each test would add 2% to the cost of collecting.
    parents = {id(item.parent): item.parent for item in session.items}.values()
    nodes = [*session.items, *(node for parent in parents if parent for node in parent.listchain())]
    if any(mark.name == "rockskip_parity" for node in nodes for mark in node.own_markers):
        _compare_calls(session.config)


# A wrapper, as another plugin may take the protocol over before a plain hook is called.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, None]:
    if item.get_closest_marker("rockskip"):
        from pytest_rockskip.hooks.skipping import actions

        actions.install(item.config)
    if item.get_closest_marker("rockskip_capture"):
        _capture_tests(item.config)
    yield


def _is_active(config: pytest.Config) -> bool:
    in_ini = {}
    for name in _INI_NAMES:
        try:
            in_ini[name] = config.getini(f"rockskip_{name}")
        except (TypeError, ValueError, pytest.UsageError) as error:
            raise pytest.UsageError(f"rockskip_{name} has a bad value: {error}") from None
    return bool(
        any(in_ini[name] for name in _SKIPPING_INI_NAMES)
        or any(config.getoption(f"rockskip_{name}") for name in _SKIPPING_OPTIONS)
        or any(name.strip() == "rockskip" for name in config.option.plugins)
        or os.environ.get("ROCKSKIP_PLATFORM")
        or os.environ.get("ROCKSKIP_TABLES")
        or os.path.lexists(config.rootpath / "rockskip.toml")
        or config.hook.pytest_rockskip_tables.get_hookimpls()
    )


def _activate(config: pytest.Config) -> None:
    from pytest_rockskip.hooks.skipping import activation

    activation.install(config)


def _capture_tests(config: pytest.Config) -> None:
    from pytest_rockskip.hooks.snapshots import suite_capture

    suite_capture.install(config)


def _compare_calls(config: pytest.Config) -> None:
    from pytest_rockskip.hooks import parity

    parity.install(config)


@pytest.fixture(scope="session")
def rockskip_platform(pytestconfig: pytest.Config) -> Platform:
    """The platform that rules see, as a frozen value."""
    from pytest_rockskip.hooks.skipping.actions import platform_or_fail

    return platform_or_fail(pytestconfig)


@pytest.fixture
def graph_snapshot(request: pytest.FixtureRequest) -> GraphSnapshot:
    """Compare the graphs of `torch.compile` with snapshots, through `.check()` and `.capture()`."""
    from pytest_rockskip.hooks.snapshots.fixture import GraphSnapshot

    return GraphSnapshot(request)
