"""Runs a repro script in a process of its own, where torch's bisector can change no later test."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pytest_rockskip.graphs.parity.cause.script import SCRIPT_FILE

# With these off, nothing that the search compiles can be served to a test.
_WITHOUT_CACHES = {
    "TORCHINDUCTOR_FX_GRAPH_CACHE": "0",
    "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
}


@dataclass(frozen=True)
class SearchResult:
    """What was found before the time ran out."""

    shows_fault: bool | None = None
    error: str | None = None  # what the script raised instead
    layer: str | None = None
    op: str | None = None
    is_finished: bool = False


def search(files: Mapping[str, bytes], backend: str, *, in_backward: bool, seconds: float) -> SearchResult:
    with tempfile.TemporaryDirectory(prefix="rockskip-") as folder:
        script, answers = Path(folder, SCRIPT_FILE), Path(folder, "answers")
        for name, data in {**files, answers.name: b""}.items():
            Path(folder, name).write_bytes(data)
        module = "pytest_rockskip.graphs.parity.cause.searcher"
        command = [
            sys.executable,
            "-B",
            "-m",
            module,
            str(script),
            backend,
            str(answers),
            "backward" * in_backward,
        ]
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                command,
                env=os.environ | _WITHOUT_CACHES,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=seconds,
                check=False,
            )
        lines = answers.read_text(encoding="utf-8").split("\n")[:-1]  # A line that was cut off has no end.
    return SearchResult(**{key: value for line in lines for key, value in json.loads(line).items()})
