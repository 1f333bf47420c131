import os
import sys
from importlib.metadata import version
from types import SimpleNamespace

import pytest
from packaging.version import Version

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform import detect, device
from pytest_rockskip.platform.detect import detect_platform, requested_overrides, with_packages
from pytest_rockskip.platform.value import Platform

NIGHTLY = "torch=2.13.0a0+rocm7.14.0a20260602"
ONE = "gpu_count=1,gpu_memory=79"


@pytest.mark.parametrize(
    ("system", "kind", "gpus", "expected"),
    [
        ("linux", "rocm", ["gfx942:xnack-"], f"linux,backend=rocm,gpu=gfx942,{ONE},{NIGHTLY},rocm=7.14.0"),
        ("win32", "rocm", ["gfx1151"], f"windows,backend=rocm,gpu=gfx1151,{ONE},{NIGHTLY},rocm=7.14.0"),
        ("linux", "rocm", [], f"linux,backend=cpu,gpu_count=0,{NIGHTLY}"),
        ("linux", "cuda", ["H100"], f"linux,backend=cuda,gpu=sm_90,{ONE},torch=2.13.0+cu128,cuda=12.8"),
        ("linux", "cuda", [], "linux,backend=cpu,gpu_count=0,torch=2.13.0+cu128"),
        ("linux", "xpu", ["Arc B580"], f"linux,backend=xpu,gpu=bmg,{ONE},torch=2.13.0+xpu"),
        ("linux", "xpu", ["Arc B390"], f"linux,backend=xpu,gpu=ptl,{ONE},torch=2.13.0+xpu"),
        ("darwin", "cpu", ["Apple M4"], "macos,backend=mps,gpu=apple_m4,torch=2.13.0+cpu"),
        ("darwin", "cpu", [], "macos,backend=cpu,gpu_count=0,torch=2.13.0+cpu"),
    ],
)
def test_a_gpu_build_is_probed_in_a_child(torch_build, monkeypatch, system, kind, gpus, expected):
    torch = torch_build(kind, gpus=gpus)
    monkeypatch.setattr(detect, "sys", SimpleNamespace(platform=system, version_info=(3, 12, 9, "final", 0)))
    monkeypatch.setattr(detect, "machine", lambda: "AMD64" if system == "win32" else "x86_64")
    assert str(detect_platform()) == f"os={expected},python=3.12.9,machine=x86_64"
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
    assert f"backend=rocm,gpu=gfx942,{ONE},{NIGHTLY},rocm=7.14.0" in str(detect_platform())


def test_without_torch_the_platform_lacks_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert (detect_platform().backend, detect_platform().torch) == ("cpu", None)


@pytest.mark.parametrize(
    ("kind", "rocm"),
    [
        ("labelled rocm", "7.10.0"),
        ("source rocm", "6.4.43482"),
        ("dev rocm", "7.11.0"),
        ("git rocm", "7.11.0"),
    ],
)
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
    ],
)
def test_a_failed_probe_never_passes_for_cpu(torch_build, on_import, gpus, message):
    torch_build("rocm", on_import=on_import, gpus=gpus)
    with pytest.raises(RockskipError, match=f"(?s){message}.*--rockskip-platform="):
        detect_platform()


def test_a_probe_that_hangs_is_ended(torch_build, monkeypatch):
    torch_build("rocm", on_import="import time; time.sleep(600)")
    monkeypatch.setattr(device, "TIME_LIMIT_SECONDS", 0.2)
    with pytest.raises(RockskipError, match=r"(?s)no answer in 0\.2 s.*ROCKSKIP_PLATFORM"):
        detect_platform()


def test_a_torch_that_cannot_exit_still_answers(torch_build):
    torch_build("rocm", gpus=["gfx1151"], on_import="import time; os._exit = lambda _: time.sleep(600)")
    assert detect_platform().gpu == "gfx1151"


@pytest.mark.parametrize(
    ("kind", "reported", "gpu"),
    [
        ("rocm", "gfx1250-strict:xnack-", "gfx1250-strict"),
        ("rocm", "gfx13-generic", "gfx13_generic"),
        ("rocm", "AMD Radeon", "amd_radeon"),
        ("xpu", "Max 1550", "pvc"),
        ("xpu", "Intel(R) Graphics [0xffff]", "intel_r_graphics_0xffff"),
        ("xpu", "显卡", None),
    ],
)
def test_any_device_name_is_detected_and_replays(torch_build, kind, reported, gpu):
    torch_build(kind, gpus=[reported, reported])
    platform = detect_platform()
    assert (platform.backend, platform.gpu, platform.gpu_count) == (kind, gpu, 2)
    assert Platform.parse(str(platform)) == detect_platform(requested_overrides(str(platform))) == platform


def test_an_out_of_tree_backend_is_found_beside_the_real_torch(tmp_path, monkeypatch):
    (tmp_path / "acme.py").write_text(
        "from torch.utils import backend_registration\n"
        "def register(): backend_registration._setup_privateuseone_for_python_backend('acme')\n"
    )
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info/METADATA").write_text("Name: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info/entry_points.txt").write_text("[torch.backends]\nacme = acme:register\n")
    if Version(version("torch")) < Version("2.10"):
        pytest.skip("torch registers backends from Python since 2.10")
    monkeypatch.syspath_prepend(tmp_path)
    platform = detect_platform()
    assert (platform.backend, platform.gpu, platform.gpu_count) == ("acme", None, 1)


def test_a_package_is_read_without_importing_it(tmp_path, monkeypatch):
    (tmp_path / "flash_attn-2.8.dist-info").mkdir()
    (tmp_path / "flash_attn-2.8.dist-info/METADATA").write_text("Name: Flash_Attn\nVersion: 2.8.0.post1\n")
    (tmp_path / "flash_attn.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    keys = ["os", "package.flash-attn", "package.absent"]
    assert with_packages(Platform(), keys).packages == (("flash-attn", "2.8.0.post1"),)
    assert with_packages(Platform(), keys, requested_overrides("package.Flash_Attn=")).packages == ()
