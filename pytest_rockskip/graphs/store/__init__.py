"""Everything between a `Snapshot` value and the disk."""

import os
from pathlib import Path


def snapshot_folder(root: Path, setting: str | None) -> Path:
    return Path(os.path.normpath(root / (setting or "snapshots")))
