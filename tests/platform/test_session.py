import re
import sys

import pytest

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.table import parse_table
from tests.docs_examples import blocks
from tests.skips.project import rule

MARKED = """
    import pytest

    @pytest.mark.parametrize("number", range(3))
    @pytest.mark.rockskip(gpu="gfx942", reason="known")
    def test_marked(number): ...

    def test_fixture(rockskip_platform):
        assert rockskip_platform.gpu == "gfx942"
        with pytest.raises(AttributeError):
            rockskip_platform.gpu = "gfx950"
"""


def header_of(result):
    return re.search(r"^rockskip: (os=.*)$", result.stdout.str(), re.MULTILINE)[1]


def test_an_idle_plugin_and_help_do_not_probe(project, torch_build):
    torch = torch_build("rocm", gpus=["gfx942"])
    project.write("test_a.py", "def test_a(): ...")
    project.run(on=None).assert_outcomes(passed=1)
    project.table(rule("test_a"))
    assert project.run("--help", on=None).ret == 0
    assert torch.importers == []


@pytest.mark.parametrize("arguments", [(), ("--rockskip-bundled=on", "--junitxml=junit.xml")])
def test_one_probe_serves_the_header_markers_and_fixture(project, torch_build, arguments):
    torch = torch_build("rocm", gpus=["gfx942"])
    project.write("test_a.py", MARKED)
    project.run(*arguments, on=None).assert_outcomes(passed=1, skipped=3)
    assert len(torch.importers) == 1


def test_a_failed_probe_stops_an_active_run(project, torch_build):
    torch_build("rocm", on_import="os._exit(3)")
    project.write("test_a.py", "def test_a(): ...")
    result = project.run(on="os=linux")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["ERROR: the GPU probe crashed*", "*--rockskip-platform=*"])


def test_a_failed_probe_is_an_error_of_each_test_that_needs_it(project, torch_build):
    torch = torch_build("rocm", on_import="os._exit(3)")
    project.write("test_a.py", MARKED)
    result = project.run(on=None)
    result.assert_outcomes(errors=4)
    result.stdout.no_fnmatch_line("*RockskipError*")
    assert len(torch.importers) == 1


def test_the_header_replays_elsewhere(project, torch_build):
    project.write("conftest.py", "def pytest_rockskip_tags(platform): return [f'on-{platform.os}']")
    header = header_of(project.run(on="os=windows,gpu=gfx1151,torch=2.12.1,rocm=7.1"))
    assert header.endswith(",tag=on-windows")
    torch_build("cuda", gpus=["NVIDIA H100"])
    project.write("conftest.py", "def pytest_rockskip_tags(): return 'laptop'")
    assert header_of(project.run(on=header)) == header


@pytest.mark.parametrize("returned", ["[1]", "True", "['two words']"])
def test_a_bad_tag_names_the_hook(project, returned):
    project.write("conftest.py", f"def pytest_rockskip_tags(): return {returned}")
    project.run().stderr.fnmatch_lines(["ERROR: *pytest_rockskip_tags*"])


def test_local_workers_share_the_probe_and_pinned_ones_do_not(project, torch_build):
    torch = torch_build("rocm", gpus=["gfx942", "gfx950"])
    project.table(rule("test_gpu", when='{ gpu = "gfx942" }'))
    project.write("test_a.py", "def test_gpu(rockskip_platform): assert rockskip_platform.gpu == 'gfx950'")
    result = project.run_with_xdist("--dist=each", "--tx=2*popen", "--tx=popen//env:HIP_VISIBLE_DEVICES=1")
    result.assert_outcomes(passed=1, skipped=2)
    result.stdout.fnmatch_lines(["rockskip: gw0, gw1 ran on *gfx942*", "rockskip: gw2 ran on *gfx950*"])
    assert len(torch.importers) == 2


def test_the_manuals_examples(project, monkeypatch):
    for block in blocks("docs/platform.md", "python"):
        project.write(block.split()[1], block)
    monkeypatch.setenv("LD_PRELOAD", "libasan.so")
    option = blocks("docs/platform.md", "sh")[1].split()[1]
    result = project.run(option, on=None)
    result.assert_outcomes(passed=1)
    assert re.fullmatch("os=windows,backend=rocm,gpu=gfx1151,torch=2.13,.*,tag=asan", header_of(result))
    shown = blocks("docs/platform.md", "text")[0].strip()
    assert str(Platform.parse(shown)) == shown
    [declared] = parse_table(blocks("docs/platform.md", "toml")[0]).rules
    assert declared.applies_on(Platform.parse("backend=npu,gpu=ascend310p3"))


def test_packages_that_a_table_or_a_marker_names_are_read(project):
    project.table(rule("test_table", when='{ packages = { PyTest = ">=7" } }'))
    project.write(
        "test_a.py",
        """
        import pytest
        def test_table(): ...
        @pytest.mark.rockskip(packages={"pluggy": ">=1"}, machine=["x86_64", "aarch64"], reason="known")
        def test_marker(): ...
        @pytest.mark.rockskip(packages={"absent": ">=0"}, reason="known")
        def test_absent(): ...
        """,
    )
    result = project.run(on="backend=cpu,machine=arm64")
    result.assert_outcomes(passed=1, skipped=2)
    assert header_of(result).endswith(f"machine=aarch64,package.pytest={pytest.__version__}")
    project.run(on="backend=cpu,machine=x86,package.pytest=6.0").assert_outcomes(passed=3)


@pytest.mark.parametrize(("on", "warns"), [(None, True), ("backend=cpu", False)])
def test_without_torch_a_rule_for_a_gpu_gets_a_warning(project, monkeypatch, on, warns):
    monkeypatch.setitem(sys.modules, "torch", None)
    project.table(rule("test_a", when='{ gpu = "gfx942" }'))
    project.write("test_a.py", "def test_a(): ...")
    assert ("warning: torch is not installed" in project.run("-q", on=on).stdout.str()) == warns


@pytest.mark.parametrize(
    ("on", "skipped", "says"),
    [
        ("gpu=gfx942,torch=2.12", 2, False),
        ("gpu=gfx942,torch=2.14", 1, True),
        ("gpu=sm_90,torch=2.14", 0, False),
    ],
)
def test_the_header_says_when_the_bundled_table_lacks_the_series(project, on, skipped, says):
    project.write("inductor/test_repro.py", "def test_mm_plus_mm_cuda(): ...")
    project.write("nn/test_convolution.py", "def test_any(): ...")
    result = project.run("--rockskip-bundled=on", on=on)
    result.assert_outcomes(skipped=skipped, passed=2 - skipped)
    assert ("no list for torch 2.14, only for 2.12 and 2.13" in result.stdout.str()) == says
