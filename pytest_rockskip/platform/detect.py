"""Detecting the platform without importing torch."""

from __future__ import annotations

import importlib.util
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform.value import Overrides, Platform, overridden, parse_overrides, release_of

VARIABLE = "ROCKSKIP_PLATFORM"

_SYSTEMS = {"linux": "linux", "win32": "windows", "cygwin": "windows", "darwin": "macos"}

# The backend, the GPU target, and what `torch.version` holds.
Device = tuple[str, str | None, dict[str, str]]


def requested_overrides(option: str | None) -> list[Overrides]:
    """What ROCKSKIP_PLATFORM and then the option override. Empty if the platform is the real one."""
    layers = []
    for source, text in ((VARIABLE, os.environ.get(VARIABLE)), ("the platform option", option)):
        try:
            layers.append(parse_overrides(text or ""))
        except RockskipError as error:
            raise RockskipError(f"in {source}: {error}") from None
    return [layer for layer in layers if layer]


def run_probe() -> Device:
    from pytest_rockskip.platform.probe import probe_device

    return probe_device()


def detect_platform(overrides: Sequence[Overrides] = (), probe: Callable[[], Device] = run_probe) -> Platform:
    """This machine under the overrides. Only a build that may have a GPU is probed."""
    platform = _installed_build()
    device_is_named = any("gpu" in layer or "backend" in layer for layer in overrides)
    if platform.backend != "cpu" and not device_is_named:
        backend, gpu, build = probe()
        if platform.torch is None:
            platform = _with_build(platform, build)
        platform = replace(overridden(platform, {"backend": (backend,)}), gpu=gpu)
    for layer in overrides:
        platform = overridden(platform, layer)
    return platform


def torch_location() -> Path | None:
    """The folder that `import torch` would load."""
    try:
        spec = importlib.util.find_spec("torch")
    except (ImportError, ValueError):  # An import hook bars torch, or a mock stands in for it.
        return None
    return Path(spec.origin).parent if spec and spec.origin else None


def _installed_build() -> Platform:
    """The platform as far as files tell it. The backend is the one that torch was built for."""
    system = _SYSTEMS.get(sys.platform)
    platform = Platform(os=system, backend="cpu", python=".".join(map(str, sys.version_info[:3])))
    folder = torch_location()
    if folder is None:
        return platform
    if not (folder / "version.py").exists():  # It is generated, and may lie elsewhere. The probe will tell.
        return replace(platform, backend=None)
    return _with_build(platform, _read_version_file(folder / "version.py"))


def _with_build(platform: Platform, build: dict[str, Any]) -> Platform:
    version = str(build["__version__"]).lower()
    platform = replace(platform, torch=version or None)
    if build.get("hip"):
        # HIP's own number can lag behind ROCm's, which older builds give only in their label.
        label = re.search(r"\+rocm(?:sdk)?([0-9]+\..*)", version)
        rocm = build.get("rocm") or (label[1] if label else build["hip"])
        return replace(platform, backend="rocm", rocm=release_of(str(rocm)))
    if build.get("cuda"):
        return replace(platform, backend="cuda", cuda=release_of(str(build["cuda"])))
    if build.get("xpu"):
        return replace(platform, backend="xpu")
    return replace(platform, backend="mps") if platform.os == "macos" else platform


def _read_version_file(path: Path) -> dict[str, Any]:
    names: dict[str, Any] = {}
    try:
        exec(compile(path.read_bytes(), path, "exec"), names)
    except Exception as error:
        raise RockskipError(f"cannot tell which torch is installed: {error}", path) from None
    if "__version__" not in names:
        raise RockskipError("cannot tell which torch is installed: no __version__", path)
    return names
