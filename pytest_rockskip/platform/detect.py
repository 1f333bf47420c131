"""Detecting the platform without importing torch."""

from __future__ import annotations

import functools
import importlib.metadata
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from platform import machine
from typing import Any

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.gpus import as_word
from pytest_rockskip.platform.keys import MACHINE_SYNONYMS, PACKAGE
from pytest_rockskip.platform.value import (
    Overrides,
    Platform,
    names_the_device,
    overridden,
    parse_overrides,
    with_values,
)
from pytest_rockskip.platform.versions import VERSION, nightly_date, release_of, rocm_in_label

VARIABLE = "ROCKSKIP_PLATFORM"

_SYSTEMS = {"linux": "linux", "win32": "windows", "cygwin": "windows", "darwin": "macos"}

# The device's platform keys, and what `torch.version` holds.
Probed = tuple[dict[str, str], dict[str, str]]


def requested_overrides(option: str | None) -> list[Overrides]:
    """What ROCKSKIP_PLATFORM and then the option override. Empty if the platform is the real one."""
    layers = []
    for source, text in ((VARIABLE, os.environ.get(VARIABLE)), ("the platform option", option)):
        try:
            layers.append(parse_overrides(text or ""))
        except RockskipError as error:
            raise RockskipError(f"in {source}: {error}") from None
    return [layer for layer in layers if layer]


def run_probe() -> Probed:
    from pytest_rockskip.platform.device import probe_device

    return probe_device()


def detect_platform(overrides: Sequence[Overrides] = (), probe: Callable[[], Probed] = run_probe) -> Platform:
    """This machine under the overrides. Only a build that may have a GPU is probed."""
    platform = _installed_build()
    if not any(map(names_the_device, overrides)) and _may_have_a_device(platform):
        device, build = probe()
        if platform.torch is None:
            platform = _with_build(platform, build)
        platform = overridden(platform, {key: (value,) for key, value in device.items()})
    for layer in overrides:
        platform = overridden(platform, layer)
    return platform


def with_packages(platform: Platform, keys: Iterable[str], overrides: Sequence[Overrides] = ()) -> Platform:
    """With the installed version of each package among these keys, unless an override names it."""
    wanted = {key for key in keys if key.startswith(PACKAGE)}.difference(*overrides)
    return with_values(platform, {key: _installed_version(key) for key in wanted}) if wanted else platform


def operating_system() -> str | None:
    return _SYSTEMS.get(sys.platform)


@functools.cache
def _installed_version(key: str) -> tuple[str, ...]:
    try:
        version = importlib.metadata.version(key.removeprefix(PACKAGE))
    except importlib.metadata.PackageNotFoundError:
        return ()
    readable = VERSION.match(str(version).lower().lstrip("v"))
    return (readable[0],) if readable else ()


def _may_have_a_device(build: Platform) -> bool:
    # An out-of-tree backend, such as an NPU's, comes as a package beside a CPU build.
    return build.backend != "cpu" or bool(
        build.torch and importlib.metadata.entry_points(group="torch.backends")
    )


def torch_location() -> Path | None:
    """The folder that `import torch` would load."""
    try:
        spec = importlib.util.find_spec("torch")
    except (ImportError, ValueError):  # An import hook bars torch, or a mock stands in for it.
        return None
    return Path(spec.origin).parent if spec and spec.origin else None


def _installed_build() -> Platform:
    """The platform as far as files tell it. The backend is the one that torch was built for."""
    python, processor = ".".join(map(str, sys.version_info[:3])), as_word(machine()) or None
    processor = MACHINE_SYNONYMS.get(processor or "", processor)
    platform = Platform(operating_system(), "cpu", python=python, gpu_count=0, machine=processor)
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
        return replace(platform, backend="rocm", rocm=_rocm_version(build, version))
    if build.get("cuda"):
        return replace(platform, backend="cuda", cuda=release_of(str(build["cuda"])))
    if build.get("xpu"):
        return replace(platform, backend="xpu")
    return replace(platform, backend="mps") if platform.os == "macos" else platform


def _rocm_version(build: dict[str, Any], torch_version: str) -> str | None:
    # HIP's own number can lag behind ROCm's, which older builds give only in their label.
    own = str(build.get("rocm") or "")
    release = release_of(own or rocm_in_label(torch_version) or str(build["hip"]))
    return f"{release}a{date}" if (date := nightly_date(own)) else release


def _read_version_file(path: Path) -> dict[str, Any]:
    names: dict[str, Any] = {}
    try:
        exec(compile(path.read_bytes(), path, "exec"), names)
    except Exception as error:
        raise RockskipError(f"cannot tell which torch is installed: {error}", path) from None
    if "__version__" not in names:
        raise RockskipError("cannot tell which torch is installed: no __version__", path)
    return names
