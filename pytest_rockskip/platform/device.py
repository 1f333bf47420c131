"""Asking torch for its accelerator. That starts a GPU context, so the probe asks in a child process."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from pytest_rockskip.files import write_atomically
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.gpus import INTEL_CODE_NAMES, as_word, target_of

_GIB = 1024**3

TIME_LIMIT_SECONDS = 60

_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as probe; probe.answer(sys.argv[1])"


def describe_device(torch: Any, device_type: str, index: int = 0) -> dict[str, str]:
    """The platform keys of one device. An out-of-tree backend may lack any of the queries."""
    backend = (
        "rocm" if device_type == "cuda" and getattr(torch.version, "hip", None) else as_word(device_type)
    )
    if backend == "cpu":
        return {"backend": "cpu", "gpu_count": "0"}
    module = getattr(torch, device_type, None)
    if device_type == "cuda":
        properties = torch.cuda.get_device_properties(index)
        # CUDA builds have gcnArchName too, holding the device's name.
        name = properties.gcnArchName if backend == "rocm" else f"sm_{properties.major}{properties.minor}"
        gpu = target_of(name) or as_word(name.partition(":")[0])
    else:
        properties = _ask(module, "get_device_properties", index)
        gpu = _name_of(torch, backend, module, properties, index)
    memory = _field(properties, "total_memory") or _ask(module, "recommended_max_memory")
    found = {
        "backend": backend,
        "gpu": gpu,
        "gpu_count": _ask(module, "device_count"),
        "gpu_memory": round(memory / _GIB) if isinstance(memory, int | float) else None,
    }
    return {key: str(value) for key, value in found.items() if value not in (None, "")}


def available_device_type(torch: Any) -> str:
    """The accelerator that a program would use, as torch names it, or "cpu"."""
    current = _ask(getattr(torch, "accelerator", None), "current_accelerator")
    version = torch.version
    built_for = {
        "cuda": getattr(version, "hip", None) or getattr(version, "cuda", None),
        "xpu": getattr(version, "xpu", None),
    }
    # An out-of-tree backend is the current one even on a machine that lacks its device.
    for name in (*([current.type] if current else []), *filter(built_for.get, built_for), "hpu", "mtia"):
        module = getattr(torch, name, None)
        if hasattr(module, "is_available") and module.is_available():  # type: ignore[union-attr]
            return str(name)
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _name_of(torch: Any, backend: str, module: Any, properties: Any, index: int) -> str:
    if backend == "xpu":
        for code_name, ids in INTEL_CODE_NAMES.items():
            if _field(properties, "device_id") in ids:
                return code_name
    if backend == "mps":
        return as_word(_ask(torch.backends.mps, "get_name") or "")
    name = as_word(str(_field(properties, "name") or _ask(module, "get_device_name", index) or ""))
    # Another vendor's target would read back as that vendor's backend.
    return f"{backend}_{name}" if target_of(name) and backend != "xpu" else name


def _field(properties: Any, name: str) -> Any:
    return properties.get(name) if isinstance(properties, dict) else getattr(properties, name, None)


def _ask(module: Any, query: str, *arguments: object) -> Any:
    with contextlib.suppress(Exception):
        return getattr(module, query)(*arguments)
    return None


def probe_device() -> tuple[dict[str, str], dict[str, str]]:
    """The platform keys of the device that torch would use, and what `torch.version` holds."""
    # Files, not pipes: a pipe stays open for as long as any process that the driver started.
    with tempfile.TemporaryDirectory(prefix="rockskip-", ignore_cleanup_errors=True) as folder:
        reply, output = Path(folder, "answer"), Path(folder, "output")
        try:
            status = _run([sys.executable, "-c", _CHILD, str(reply), *map(str, sys.path)], reply, output)
        except OSError as error:
            raise _failure(f"could not start ({error})") from None
        if reply.exists():
            device, build = json.loads(reply.read_bytes())
            return device, build
        if status is None:
            raise _failure(f"gave no answer in {TIME_LIMIT_SECONDS} s")
        last_lines = output.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-5:]
        raise _failure(f"crashed with exit status {status}", *last_lines)


def answer(path: str) -> None:
    """In the probe's child process: write the device and the build to the file, and exit."""
    import torch

    build = {
        key: str(value) for key in ("hip", "rocm", "cuda") if (value := getattr(torch.version, key, None))
    }
    build["__version__"] = str(getattr(torch, "__version__", ""))
    device = describe_device(torch, available_device_type(torch))
    write_atomically(Path(path), json.dumps([device, build]).encode())
    os._exit(0)


def _run(command: list[str], reply: Path, output: Path) -> int | None:
    """The child's status, or None. It waits only for the answer, as ROCm on Windows can hang at exit."""
    with output.open("wb") as file:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    deadline = time.monotonic() + TIME_LIMIT_SECONDS
    try:
        while child.poll() is None and not reply.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return child.returncode
    finally:
        child.kill()
        # A process that is stuck in the driver outlives the signal; `subprocess.run` would wait for it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(1)


def _failure(what: str, *output: str) -> RockskipError:
    advice = (
        "To spare the probe, name the device: --rockskip-platform=gpu=gfx942 (or backend=cpu), "
        "or the same in ROCKSKIP_PLATFORM."
    )
    return RockskipError("\n".join([f"the GPU probe {what}", *(f"  {line}" for line in output), advice]))
