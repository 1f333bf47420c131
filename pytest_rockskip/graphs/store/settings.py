"""What a run was told about graph snapshots."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Settings:
    root: Path
    folder: Path
    update: bool = False
    record_missing: bool = False
    received: Path | None = None
    other_torch: str = "fail"
    upgrade: bool = False
    strict: bool = False
