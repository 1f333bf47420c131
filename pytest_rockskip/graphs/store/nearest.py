"""Which of a check's files a platform reads, and which it writes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace

from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store.names import Variant

# A check's files. None stands for one that cannot be read.
Files = Mapping[Variant, Snapshot | None]


def nearest(files: Iterable[Variant], platform: Variant) -> Variant | None:
    """Own target, then kind, then `cpu`, then any; the highest series not above its own, else the lowest."""
    preferred = [platform.devices, (platform.kind, ""), ("cpu", "")]

    def distance(file: Variant) -> tuple[object, ...]:
        rank = preferred.index(file.devices) if file.devices in preferred else len(preferred)
        later = file.series > platform.series
        series = file.series if later else (-file.series[0], -file.series[1])
        return rank, later, series, file.kind != platform.kind, file.gpu, file.kind

    return min(files, key=distance, default=None)


def destination(files: Files, platform: Variant) -> Variant:
    """The file that a platform writes when its graph differs from the nearest one."""
    read = nearest(files, platform)
    if read is not None and read.kind == platform.kind:
        recorder = recorded_by(read, files[read])
        if read.gpu == platform.gpu or (not read.gpu and recorder.gpu not in ("", platform.gpu)):
            return platform
    return replace(platform, gpu="")


def recorded_by(file: Variant, snapshot: Snapshot | None) -> Variant:
    """The platform that a file stands for: its name, and the GPU in its header if the name has none."""
    origin = snapshot.origin if snapshot else None
    if file.gpu or origin is None or origin.kind != file.kind:
        return file
    return replace(file, gpu=Variant.of(origin).gpu)
