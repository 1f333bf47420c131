"""Asking torch for its device in a child process, so that this one never starts a GPU context."""

from __future__ import annotations

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.files import write_atomically
from pytest_rockskip.platform.device import available_device_type, describe_device

TIME_LIMIT_SECONDS = 60

_CHILD = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as probe; probe.answer(sys.argv[1])"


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
    """The child's side."""
    import torch

    build = {
        key: str(value) for key in ("hip", "rocm", "cuda") if (value := getattr(torch.version, key, None))
    }
    build["__version__"] = str(getattr(torch, "__version__", ""))
    device = describe_device(torch, available_device_type(torch))
    write_atomically(Path(path), json.dumps([device, build]).encode())
    os._exit(0)


def _run(command: list[str], reply: Path, output: Path) -> int | None:
    """Until the answer is there, since ROCm on Windows can hang at exit. None if the child has not ended."""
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
