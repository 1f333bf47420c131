import os
import subprocess
import sys

import pytest

from pytest_rockskip.cli.main import COMMANDS
from tests.command import collected, rockskip, table, write

pytestmark = pytest.mark.usefixtures("pytester")


def test_help_lists_every_command():
    result = rockskip("--help")
    assert result.status == 0
    assert all(f"  {name} " in result.out for name in COMMANDS)
    assert rockskip("--version").out.startswith("rockskip 0.")


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_help(name):
    result = rockskip(name, "--help")
    assert result.status == 0
    assert result.out.startswith(f"usage: rockskip {name}")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "name a command"),
        (["chek"], "unknown command 'chek'"),
        (["check", "--tab=x"], "unrecognized arguments"),
        (["check"], "there is no rockskip.toml here"),
        (["check", "--table=absent.toml"], "absent.toml: cannot read it"),
        (["platform", "--platform=os=beos"], "unknown os 'beos'"),
        (["import", "absent.txt"], "absent.txt: cannot read it"),
    ],
)
def test_bad_usage_and_unreadable_input_exit_2(arguments, message):
    result = rockskip(*arguments)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_platform_takes_the_variable_and_then_the_option(monkeypatch):
    monkeypatch.setenv("ROCKSKIP_PLATFORM", "os=windows,gpu=gfx942,torch=")
    result = rockskip("platform", "--platform=gpu=sm_90,python=3.12,cuda=,machine=")
    assert result == (0, "os=windows,backend=cuda,gpu=sm_90,python=3.12\n", "")


def test_platform_shows_the_packages_that_the_table_names_and_needs_no_valid_table():
    table('tests = ["test_a"]; when = { packages = { pytest = ">=7" } }')
    assert f"package.pytest={pytest.__version__}" in rockskip("platform", "--platform=backend=cpu").out
    table("tests = [")
    assert rockskip("platform", "--platform=backend=cpu").status == 0


def test_tables_come_from_the_options_and_the_variable(monkeypatch):
    for name in ("rockskip", "one", "two"):
        table(f'tests = ["test_{name}.py"]', name=f"{name}.toml")
    export = ("export", "--format=files", "--platform=backend=cpu")
    assert rockskip(*export).out == "test_rockskip.py\n"
    monkeypatch.setenv("ROCKSKIP_TABLES", "two.toml")
    assert rockskip("--table=one.toml", *export).out == "test_one.py\ntest_two.py\n"


@pytest.mark.parametrize("option", ["--bundled", "--bundled=on", "--bundled=off"])
def test_the_bundled_table_is_asked_for(option):
    result = rockskip("explain", option, "test_torch.py::TestTorch::test_print", "--platform=gpu=gfx942")
    assert result.status == 0
    assert ("result:   skipped" in result.out) == (option != "--bundled=off")


def test_the_quick_commands_import_neither_torch_nor_pytest():
    script = """
        import sys
        from pytest_rockskip.cli.main import main
        for command in ("explain x", "check", "export --format=k"):
            assert main([*command.split(), "--bundled", "--platform=gpu=gfx942"]) == 0
        assert not {"torch", "pytest", "tomlkit"} & set(sys.modules)
        """
    subprocess.run([sys.executable, write("script.py", script)], check=True, capture_output=True)


def test_redirected_output_is_utf8_whatever_the_locale():
    command = [sys.executable, "-m", "pytest_rockskip", "import", write("list.txt", "test_a.py::test_改")]
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    assert (
        "test_改" in subprocess.run(command, env=environment, capture_output=True, check=True).stdout.decode()
    )


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe as another error")
def test_a_reader_that_leaves_early_causes_no_traceback():
    table('tests = ["test_a.py"]')
    ids = collected(*(f"test_a.py::test_{number}" for number in range(10_000)))
    command = [
        sys.executable,
        "-m",
        "pytest_rockskip",
        "export",
        "--format=ids",
        ids,
        "--platform=backend=cpu",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
