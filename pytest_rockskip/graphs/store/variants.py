"""Which of a check's files a platform reads, and arranging them so that each reads the graph it wants."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace

from pytest_rockskip.graphs.snapshot import Snapshot
from pytest_rockskip.graphs.store.file_names import Series, Variant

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


Wanted = Mapping[Variant, Snapshot]


def read_by(files: Files, platform: Variant) -> Snapshot | None:
    file = nearest(files, platform)
    return None if file is None else files[file]


def after_update(files: Files, wanted: Wanted) -> Files:
    """As if each platform had run an update in turn, without undoing another's. Deletes nothing."""
    result = dict(files)
    for platform in _in_order(wanted):
        if read_by(result, platform) != wanted[platform]:
            result[destination(result, platform)] = wanted[platform]
    return _serving(result, wanted)


def after_accept(files: Files, heard: Wanted) -> Files:
    """Few files that serve the platforms heard from, and still serve those that recorded `files`."""
    wanted = {**_recorders(files), **heard}
    result = dict(files)
    for platform in _in_order(heard):
        if read_by(result, platform) != heard[platform]:
            # One GPU's word is not enough for a new file that every GPU of its kind would read.
            file = destination(result, platform)
            is_known = any(other.devices == file.devices for other in files)
            result[file if is_known else platform] = heard[platform]
    best = _trimmed(_serving(result, wanted), wanted, files)

    for kind, gpu in sorted({file.devices for file in best if file.gpu}):
        own = {file: snapshot for file, snapshot in best.items() if file.devices == (kind, gpu)}
        widened = {file: snapshot for file, snapshot in best.items() if file not in own}
        widened |= {replace(file, gpu=""): snapshot for file, snapshot in own.items()}
        trial = _trimmed(_serving(widened, wanted), wanted, files)
        # A new check has no green readers to disturb, so it takes the names that an update would.
        if len(trial) < len(best) or (
            len(trial) == len(best) and not files and _general(trial) > _general(best)
        ):
            best = trial
    return best


def after_retiring(files: Files, series: Series, heard: Wanted) -> Files:
    """Hand each file of a series on to the next series, unless later ones read the same without it."""
    following = (series[0], series[1] + 1)
    result = {file: snapshot for file, snapshot in files.items() if file.series != series}
    heirs = []
    for file, snapshot in files.items():
        if file.series == series:
            heir = replace(file, series=following)
            if heir not in result:
                result[heir] = snapshot
                heirs.append(heir)
    later = [platform for platform in _anyone(result) if platform.series > series]
    for heir in heirs:
        without = {file: snapshot for file, snapshot in result.items() if file != heir}
        if all(read_by(without, platform) == read_by(result, platform) for platform in later):
            result = without
    known = {**_recorders(files), **heard}
    return _serving(result, {platform: known[platform] for platform in known if platform.series > series})


def _in_order(platforms: Iterable[Variant]) -> list[Variant]:
    """Those whose files others fall back on come first."""
    return sorted(platforms, key=lambda platform: (platform.kind != "cpu", bool(platform.gpu), platform))


def _recorders(files: Files) -> dict[Variant, Snapshot]:
    platforms = (recorded_by(file, snapshot) for file, snapshot in files.items())
    return {platform: snapshot for platform in platforms if (snapshot := read_by(files, platform))}


def _anyone(named: Collection[Variant]) -> list[Variant]:
    """One of each sort of platform that these names can tell apart."""
    kinds = {"cpu", "any other", *(variant.kind for variant in named)}
    devices = {variant.devices for variant in named} | {(kind, "") for kind in kinds}
    return [Variant(series, *device) for series in {one.series for one in named} for device in devices]


def _general(files: Files) -> int:
    return sum(not file.gpu for file in files)


def _unserved(files: Files, wanted: Wanted) -> Iterator[Variant]:
    return (platform for platform in _in_order(wanted) if read_by(files, platform) != wanted[platform])


def _serving(files: Files, wanted: Wanted) -> Files:
    """Add files until all are served. This ends, as nothing is nearer than a platform's very own file."""
    result = dict(files)
    while platform := next(_unserved(result, wanted), None):
        result[platform] = wanted[platform]
    return result


def _trimmed(files: Files, wanted: Wanted, before: Files) -> Files:
    """Drop the files that no wanted platform needs, and whose loss no unknown platform would notice."""
    anyone = _anyone([*files, *before, *wanted])
    originally = {platform: snapshot for platform in anyone if (snapshot := read_by(before, platform))}

    while True:
        undisturbed = {one: graph for one, graph in originally.items() if read_by(files, one) == graph}
        needed = {**undisturbed, **wanted}
        fewer = next((trial for trial in _smaller(files) if not any(_unserved(trial, needed))), None)
        if fewer is None:
            return files
        files = fewer


def _smaller(files: Files) -> Iterator[Files]:
    """A device's files may be needless only all together, since any one of them hides the fallback."""
    readable = _in_order(file for file in files if files[file])[::-1]
    devices = dict.fromkeys(file.devices for file in readable)
    groups = [[file for file in readable if file.devices == device] for device in devices]
    for group in [*groups, *([file] for file in readable)]:
        yield {file: snapshot for file, snapshot in files.items() if file not in group}
