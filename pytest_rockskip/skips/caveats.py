"""Where the tables cannot be trusted to fit the platform."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_rockskip.platform.keys import DEVICE_KEYS
from pytest_rockskip.platform.value import Overrides, Platform, names_the_device
from pytest_rockskip.platform.versions import series_of
from pytest_rockskip.skips.condition import Clause
from pytest_rockskip.skips.rule import Rule


def unseen_gpu(rules: Sequence[Rule], platform: Platform, overrides: Sequence[Overrides]) -> str | None:
    """Only torch is asked for the device, so without it a machine with a GPU passes for a CPU."""
    if platform.torch is None and platform.backend == "cpu" and not any(map(names_the_device, overrides)):
        for rule in rules:
            if any(clause.key in DEVICE_KEYS for clause in _clauses(rule)):
                return (
                    f"torch is not installed, so no GPU can be detected, and {rule.place} depends on it; "
                    "install torch, or name the device, as in ROCKSKIP_PLATFORM=gpu=gfx942 or backend=cpu"
                )
    return None


def unlisted_series(rules: Sequence[Rule], platform: Platform) -> str | None:
    bundled = (clause for rule in rules if rule.bundled for clause in _clauses(rule))
    listed = sorted({series for clause in bundled if clause.key == "torch" for series in clause.values})
    series = series_of(platform.torch) if platform.torch else "of an unknown version"
    if not listed or platform.backend != "rocm" or series in listed:
        return None
    return (
        f"the bundled table has no list for torch {series}, only for {' and '.join(listed)}; "
        "just its rules for every version apply, so expect further failures"
    )


def _clauses(rule: Rule) -> Iterator[Clause]:
    return (clause for one in (rule.when, rule.unless) for clauses in one.alternatives for clause in clauses)
