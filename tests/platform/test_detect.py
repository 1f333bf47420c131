import os
import sys
from types import SimpleNamespace

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform import detect, probe
from pytest_rockskip.platform.detect import detect_platform, requested_overrides

NIGHTLY = "torch=2.13.0a0+rocm7.14.0a20260602"


@pytest.mark.parametrize(
    ("system", "kind", "gpus", "expected"),
    [
        ("linux", "rocm", ["gfx942:sramecc+:xnack-"], f"linux,backend=rocm,gpu=gfx942,{NIGHTLY},rocm=7.14.0"),
        ("win32", "rocm", ["gfx1151"], f"windows,backend=rocm,gpu=gfx1151,{NIGHTLY},rocm=7.14.0"),
        ("linux", "rocm", [], f"linux,backend=cpu,{NIGHTLY}"),
        ("linux", "cuda", ["NVIDIA H100"], "linux,backend=cuda,gpu=sm_90,torch=2.13.0+cu128,cuda=12.8"),
        ("linux", "cuda", [], "linux,backend=cpu,torch=2.13.0+cu128"),
        ("linux", "xpu", ["Arc"], "linux,backend=xpu,torch=2.13.0+xpu"),
        ("darwin", "cpu", ["M4"], "macos,backend=mps,torch=2.13.0+cpu"),
        ("darwin", "cpu", [], "macos,backend=cpu,torch=2.13.0+cpu"),
    ],
)
def test_a_gpu_build_is_probed_in_a_child(torch_build, monkeypatch, system, kind, gpus, expected):
    torch = torch_build(kind, gpus=gpus)
    monkeypatch.setattr(detect, "sys", SimpleNamespace(platform=system, version_info=(3, 12, 9, "final", 0)))
    assert str(detect_platform()) == f"os={expected},python=3.12.9"
    assert len(torch.importers) == 1
    assert torch.importers != [os.getpid()]


@pytest.mark.skipif(sys.platform == "darwin", reason="any build may have MPS")
def test_a_cpu_build_needs_no_probe(torch_build):
    torch = torch_build("cpu")
    assert (detect_platform().backend, torch.importers) == ("cpu", [])


def test_without_a_version_file_the_probe_gives_the_versions(torch_build):
    package = (
        torch_build("rocm", gpus=["gfx942"], on_import="__version__ = version.__version__").site / "torch"
    )
    (package / "version").mkdir()
    (package / "version.py").rename(package / "version/__init__.py")
    assert f"backend=rocm,gpu=gfx942,{NIGHTLY},rocm=7.14.0" in str(detect_platform())


def test_without_torch_the_platform_lacks_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert (detect_platform().backend, detect_platform().torch) == ("cpu", None)


@pytest.mark.parametrize(("kind", "rocm"), [("labelled rocm", "7.10.0"), ("source rocm", "6.4.43482")])
def test_older_builds_give_the_rocm_version_in_other_places(torch_build, kind, rocm):
    torch_build(kind)
    assert detect_platform(requested_overrides("gpu=gfx942")).rocm == rocm


@pytest.mark.parametrize("option", ["gpu=gfx950", "backend=cpu", "gpu="])
def test_naming_the_device_spares_the_probe(torch_build, option):
    torch = torch_build("rocm", gpus=["gfx942"])
    assert detect_platform(requested_overrides(option)).gpu != "gfx942"
    assert torch.importers == []


def test_the_option_is_applied_after_the_variable(monkeypatch):
    monkeypatch.setenv("ROCKSKIP_PLATFORM", "os=macos,gpu=gfx942,tag=asan")
    platform = detect_platform(requested_overrides("os=windows,backend=cuda"))
    assert (platform.os, platform.backend, platform.gpu, platform.tags) == ("windows", "cuda", None, {"asan"})


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("ROCKSKIP_PLATFORM", "os=beos")
    with pytest.raises(RockskipError, match="in ROCKSKIP_PLATFORM: unknown os"):
        requested_overrides(None)


@pytest.mark.parametrize(
    ("on_import", "gpus", "message"),
    [
        ("raise OSError('libamdhip64.so is missing')", [], "libamdhip64.so is missing"),
        ("os._exit(139)", [], "exit status 139"),
        ("os._exit(0)", [], "exit status 0"),
        ("", ["AMD Radeon"], "'AMD Radeon', which is no GPU target"),
    ],
)
def test_a_failed_probe_never_passes_for_cpu(torch_build, on_import, gpus, message):
    torch_build("rocm", on_import=on_import, gpus=gpus)
    with pytest.raises(RockskipError, match=f"(?s){message}.*--rockskip-platform="):
        detect_platform()


def test_a_probe_that_hangs_is_ended(torch_build, monkeypatch):
    torch_build("rocm", on_import="import time; time.sleep(600)")
    monkeypatch.setattr(probe, "TIME_LIMIT_SECONDS", 0.2)
    with pytest.raises(RockskipError, match=r"(?s)no answer in 0\.2 s.*ROCKSKIP_PLATFORM"):
        detect_platform()


def test_a_torch_that_hangs_at_exit_still_answers(torch_build):
    torch_build("rocm", gpus=["gfx1151"], on_import="import atexit, time; atexit.register(time.sleep, 600)")
    assert detect_platform().gpu == "gfx1151"
