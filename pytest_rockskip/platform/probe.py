"""Asking torch for its device in a child process, so that this one never starts a GPU context."""

from __future__ import annotations

import contextlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform.gpus import target_of

TIME_LIMIT_SECONDS = 60

_CHILD = """
import sys
sys.path[:] = sys.argv[2:]
import json, os
import torch

backend, gpu = "cpu", None
if getattr(torch.version, "hip", None) or getattr(torch.version, "cuda", None):
    if torch.cuda.is_available():
        device = torch.cuda.get_device_properties(0)
        # CUDA builds have gcnArchName too, holding the device's name.
        if getattr(torch.version, "hip", None):
            backend, gpu = "rocm", device.gcnArchName
        else:
            backend, gpu = "cuda", f"sm_{device.major}{device.minor}"
elif getattr(torch.version, "xpu", None):
    if torch.xpu.is_available():
        backend = "xpu"
elif torch.backends.mps.is_available():
    backend = "mps"
build = {key: str(value) for key in ("hip", "rocm", "cuda") if (value := getattr(torch.version, key, None))}
with open(sys.argv[1], "w") as answer:
    json.dump([backend, gpu, {"__version__": str(getattr(torch, "__version__", "")), **build}], answer)
os._exit(0)  # ROCm on Windows can hang while the interpreter shuts down.
"""


def probe_device() -> tuple[str, str | None, dict[str, str]]:
    """The backend and the GPU target that torch would use, and what `torch.version` holds."""
    # Files, not pipes: a pipe stays open for as long as any process that the driver started.
    with tempfile.TemporaryDirectory(prefix="rockskip-", ignore_cleanup_errors=True) as folder:
        answer, output = Path(folder, "answer"), Path(folder, "output")
        try:
            status = _run([sys.executable, "-c", _CHILD, str(answer), *map(str, sys.path)], output)
        except subprocess.TimeoutExpired:
            raise _failure(f"gave no answer in {TIME_LIMIT_SECONDS} s") from None
        except OSError as error:
            raise _failure(f"could not start ({error})") from None
        if status != 0 or not answer.exists():
            last_lines = output.read_text(encoding="utf-8", errors="replace").strip().splitlines()[-5:]
            raise _failure(f"crashed with exit status {status}", *last_lines)
        backend, name, build = json.loads(answer.read_bytes())
    if name is not None and target_of(name) is None:
        raise _failure(f"reported {name!r}, which is no GPU target")
    return backend, name and target_of(name), build


def _run(command: list[str], output: Path) -> int:
    with output.open("wb") as file:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    try:
        return child.wait(TIME_LIMIT_SECONDS)
    finally:
        child.kill()
        # A process that is stuck in the driver outlives the signal; `subprocess.run` would wait for it.
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(5)


def _failure(what: str, *output: str) -> RockskipError:
    advice = (
        "To spare the probe, name the device: --rockskip-platform=gpu=gfx942 (or backend=cpu), "
        "or the same in ROCKSKIP_PLATFORM."
    )
    return RockskipError("\n".join([f"the GPU probe {what}", *(f"  {line}" for line in output), advice]))
