"""The platform of a pytest process. The GPU is probed at most once a run."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform.detect import (
    Device,
    detect_platform,
    requested_overrides,
    run_probe,
    torch_location,
)
from pytest_rockskip.platform.value import Platform, parse_word

# What pytest, its plugins and readline set for an xdist worker. Any other variable might choose the GPU.
_UNRELATED_VARIABLES = ("PYTEST_", "COV_CORE_", "COVERAGE_", "ROCKSKIP_", "PYTHONPATH", "COLUMNS", "LINES")
_SHARED_PROBE = "rockskip_probe"


@dataclass
class _Known:
    probe: tuple[str, Device] | RockskipError | None = None  # With a digest of the surroundings.
    platform: Platform | None = None
    tag_hooks: int = 0


_KNOWN = pytest.StashKey[_Known]()


def platform_of(config: pytest.Config) -> Platform:
    """This process's platform for rules: with the overrides, and with the tags that hooks add."""
    known = config.stash.setdefault(_KNOWN, _Known())
    # A conftest.py in a subfolder brings its hook only once collection has reached it.
    tag_hooks = len(config.hook.pytest_rockskip_tags.get_hookimpls())
    if known.platform is None or known.tag_hooks != tag_hooks:
        overrides = requested_overrides(config.option.rockskip_platform)
        platform = detect_platform(overrides, lambda: _probe_once(config))
        if not any("tag" in layer for layer in overrides):
            platform = replace(platform, tags=_tags_from_hooks(config, platform))
        known.platform, known.tag_hooks = platform, tag_hooks
    return known.platform


def share_probe(config: pytest.Config, workerinput: dict[str, Any]) -> None:
    """Offer the controller's answer to a worker, which takes it only in the same surroundings."""
    probe = config.stash.setdefault(_KNOWN, _Known()).probe
    if isinstance(probe, tuple):
        workerinput[_SHARED_PROBE] = probe


def hook_values(results: Iterable[Any], hook: str, kinds: tuple[type, ...]) -> list[Any]:
    """What all implementations of a hook returned, each one value or several."""
    values: list[Any] = []
    for result in results:
        several = isinstance(result, Iterable) and not isinstance(result, kinds)
        values.extend(result if several else [result])
    for value in values:
        if not isinstance(value, kinds):
            raise RockskipError(f"{hook} must return a list of strings, but gave {value!r}")
    return values


def _tags_from_hooks(config: pytest.Config, platform: Platform) -> frozenset[str]:
    results = config.hook.pytest_rockskip_tags(config=config, platform=platform)
    tags = hook_values(results, "pytest_rockskip_tags", (str,))
    try:
        return frozenset(parse_word("tag", tag) for tag in tags)
    except RockskipError as error:
        raise RockskipError(f"in pytest_rockskip_tags: {error}") from None


def _probe_once(config: pytest.Config) -> Device:
    known = config.stash.setdefault(_KNOWN, _Known())
    if known.probe is None:
        surroundings = _digest_of_surroundings()
        shared = getattr(config, "workerinput", {}).get(_SHARED_PROBE)
        try:
            known.probe = shared if shared and shared[0] == surroundings else (surroundings, run_probe())
        except RockskipError as error:
            known.probe = error
    if isinstance(known.probe, RockskipError):
        raise known.probe
    return known.probe[1]


def _digest_of_surroundings() -> str:
    import hashlib
    import socket

    variables = sorted(pair for pair in os.environ.items() if not pair[0].startswith(_UNRELATED_VARIABLES))
    surroundings = (socket.gethostname(), sys.executable, torch_location(), variables)
    return hashlib.sha256(ascii(surroundings).encode()).hexdigest()
