"""`nox` runs the tests. `nox --list` shows the other sessions."""

import shutil
from pathlib import Path

import nox

nox.options.sessions = ["tests"]
nox.options.reuse_existing_virtualenvs = True

ROOT = Path(__file__).parent
TORCH = "torch==2.13.0"
TEST_TOOLS = nox.project.dependency_groups(nox.project.load_toml(ROOT / "pyproject.toml"), "test")
MODELS = "tests/graphs/test_model_families.py"
PYTORCH_CI_PINS = ["pytest==7.3.2", "pytest-xdist==3.3.1", "packaging==24.0"]
WITHOUT_TORCH = [
    "tests/cli",
    "tests/hooks/skipping",
    "tests/hooks/supervised",
    "tests/platform",
    "tests/runs",
    "tests/skips",
    "tests/upkeep",
    "tests/hooks/test_account.py",
    "tests/test_plugin.py",
]


def install(session, *pins):
    session.install(*pins, *TEST_TOOLS, "-e", ".")


def run_tests(session, *arguments):
    # Hundreds of inner runs would otherwise each compile the package and pytest's plugins again.
    session.run("python", "-m", "compileall", "-q", "pytest_rockskip")
    command = ["pytest", "-n", "auto", "--maxprocesses=4", "--dist=worksteal"]
    session.run(*command, *(session.posargs or arguments), env={"PYTHONDONTWRITEBYTECODE": None})


@nox.session
def tests(session):
    """The tests, on the torch that CI pins. Arguments after `--` go to pytest."""
    install(session, TORCH)
    run_tests(session)


@nox.session
def lint(session):
    """ruff on everything, mypy on the source."""
    install(session, TORCH, "mypy", "ruff", "types-PyYAML")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")


@nox.session
def slow(session):
    """The tests that are too slow for every run, but for the models."""
    install(session, TORCH)
    run_tests(session, "-m", "slow", f"--ignore={MODELS}")


@nox.session
def models(session):
    """Graph snapshots and parity of further Hugging Face architectures."""
    install(session, TORCH)
    run_tests(session, "-m", "slow", MODELS)


@nox.session
@nox.parametrize("version", ["2.9.1", "2.13.0", "2.14.1", "2.16.0"])
def torch(session, version):
    """The tests that use torch, on each series that the capture has met."""
    install(session, f"torch=={version}")
    run_tests(session, "tests/graphs", "tests/docs", "tests/platform", "tests/report")


@nox.session(python=["3.10", "3.13"])
def pythons(session):
    """The tests on the oldest and the newest Python. 3.10 gets syrupy 6, and 3.13 the newest."""
    install(session, TORCH)
    run_tests(session)


@nox.session
def pytest8(session):
    """The tests on the oldest majors that graph snapshots need."""
    install(session, TORCH, "pytest>=8,<9", "syrupy>=6,<7")
    run_tests(session)


@nox.session
def pytest7(session):
    """Skipping and the command, under the pins of PyTorch's own CI."""
    session.install(TORCH, *PYTORCH_CI_PINS)
    install(session, *PYTORCH_CI_PINS)  # As the README says: without the pins, pip would move pytest.
    session.run("python", "-c", "import pytest; assert pytest.__version__ == '7.3.2'")
    run_tests(session, *WITHOUT_TORCH)


@nox.session(reuse_venv=False)
@nox.parametrize("source", ["wheel", "git"])
def installed(session, source):
    """Both halves outside the checkout, from a built wheel and from the last commit's git+file:// URL."""
    scratch = Path(session.create_tmp()).resolve()
    session.install(TORCH)
    if source == "wheel":
        session.run("pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", str(scratch), ".")
        session.install(str(next(scratch.glob("*.whl"))))
    else:
        session.install(f"git+{ROOT.as_uri()}")
    shutil.copytree(ROOT / "docs/examples/quickstart", scratch / "project")
    with session.chdir(scratch / "project"):
        session.run("pytest", "--rockskip-report=review.html")
        # This test fails unless the bundled table was shipped, and skips it.
        Path("test_nn.py").write_text("def test_RNN_dropout_state():\n    assert False\n")
        session.run("pytest", "-p", "rockskip", "--rockskip-platform=os=linux,gpu=gfx942", "test_nn.py")
        session.run("rockskip", "check")
        session.run("python", "-c", _SHIPPED)


_SHIPPED = """
from importlib.resources import files
for name in ("py.typed", "rockskip.schema.json"):
    assert (files("pytest_rockskip") / name).is_file(), name
"""


@nox.session
@nox.parametrize(
    "name",
    [
        "collection",
        "skip_scaling",
        "status",
        "record",
        "status_results",
        "triage",
        "audit",
        "graphs",
        "llama_70b",
        "suite_capture",
        "parity",
        "many_budgets",
    ],
)
def benchmark(session, name):
    """Print our cost as ratios to the alternatives. docs/performance.md has the method."""
    install(session, TORCH, "pytest-skip")
    session.run("python", f"tests/benchmarks/{name}.py", *session.posargs)
