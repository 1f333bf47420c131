import contextlib
import importlib
import os
import pkgutil
import sys

import pytest
from _pytest.pytester import SysModulesSnapshot
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def one_copy_of_each_module():
    """An in-process run forgets what it imports, but a package that outlives it keeps the old copy."""
    for name in ("hooks", "skips", "runs", "upkeep", "report", "graphs.store"):
        package = importlib.import_module(f"pytest_rockskip.{name}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            with contextlib.suppress(ImportError):  # The snapshot hooks need a newer syrupy than pytest 7's.
                importlib.import_module(module.name)


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch):
    """Keep the developer's settings out of inner runs."""
    for name in list(os.environ):
        if name.startswith(("ROCKSKIP_", "PYTEST_XDIST_")):
            monkeypatch.delenv(name)
    # Cached bytecode would hide an edit that keeps a file's size and is made within a second.
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


class ModulesButForTorchs(SysModulesSnapshot):
    """A run in this process forgets what it imports, but torch's modules cannot be imported twice."""

    def __init__(self, preserve):
        kept = ("torch", "functorch", "sympy", "triton") if "torch._C" in sys.modules else ()
        super().__init__(lambda name: preserve(name) or name.partition(".")[0] in kept)


@pytest.fixture
def pytester(pytester, monkeypatch):
    """Inner runs keep their order and start quickly. A test of these plugins clears the variable."""
    unwanted = ("randomly", "rerunfailures", "timeout", "cov", "pytest_cov", "hypothesispytest", "anyio")
    monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-p no:{name}" for name in unwanted))
    monkeypatch.setattr("_pytest.pytester.SysModulesSnapshot", ModulesButForTorchs)
    return pytester


@pytest.fixture
def forked(monkeypatch):
    """pytest-forked 1.7 cannot send the reports of pytest 9.2, whose id is no string. This mends that."""
    if sys.platform == "win32":
        pytest.skip("needs fork")
    plugin = pytest.importorskip("pytest_forked")
    serialize = plugin.serialize_report

    def with_plain_id(report):
        fields = {name: value for name, value in serialize(report).items() if name != "_id"}
        return fields | {"nodeid": report.nodeid}

    monkeypatch.setattr(plugin, "serialize_report", with_plain_id)
