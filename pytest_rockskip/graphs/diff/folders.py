"""Which file of one snapshot folder to compare with which file of another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.names import SUFFIX, Check, Variant, parse_file_name
from pytest_rockskip.graphs.store.nearest import nearest, recorded_by
from pytest_rockskip.graphs.store.received import is_received, read_results

# The files of one check. A download of several jobs' results can hold a variant more than once.
_Files = dict[Path, Variant]

# Stands in where a file's name does not say which platform it is for.
_UNNAMED = Variant((0, 0), "")


def pair_files(old: Path, new: Path) -> list[tuple[Path | None, Path | None]]:
    """Each file with the one that its platform would read in the other folder, or with None.

    A `--rockskip-received` folder holds only what failed, so what it lacks has not been removed.
    """
    old_received, new_received = is_received(old), is_received(new)
    old_checks, new_checks = _checks(old, old_received), _checks(new, new_received)
    pairs: list[tuple[Path | None, Path | None]] = []
    for check in sorted(old_checks.keys() | new_checks.keys()):
        before, after = old_checks.get(check, {}), new_checks.get(check, {})
        found: list[tuple[Path | None, Path | None]] = []
        if new_received or not old_received:
            found += [(partner, path) for path, partner in _partners(after, before)]
        if old_received or not new_received:
            found += _partners(before, after)
        pairs += dict.fromkeys(found)
    return pairs


def _checks(top: Path, received: bool) -> dict[Check, _Files]:
    checks: dict[Check, _Files] = defaultdict(dict)
    if received:
        for result in read_results(top):
            if not result.passed:
                checks[result.check][result.source] = result.platform
        return checks
    for path in folder.walk(top):
        if path.suffix == SUFFIX:
            stem, variant = parse_file_name(path.name) or (path.name, _UNNAMED)
            checks[Check(path.parent.relative_to(top).as_posix(), stem)][path] = variant
    return checks


def _partners(files: _Files, others: _Files) -> Iterator[tuple[Path, Path | None]]:
    by_variant = {variant: path for path, variant in others.items()}
    for path, variant in files.items():
        if others and variant not in by_variant:
            platform = recorded_by(variant, folder.read_files({variant: path})[variant])
            variant = nearest(by_variant, platform) or variant
        yield path, by_variant.get(variant)
