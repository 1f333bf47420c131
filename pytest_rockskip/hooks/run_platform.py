"""The platform of a pytest process. The GPU is probed at most once a run."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import pytest

from pytest_rockskip.hooks import workers
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.detect import (
    Probed,
    detect_platform,
    requested_overrides,
    run_probe,
    torch_location,
    with_packages,
)
from pytest_rockskip.platform.keys import KEYS
from pytest_rockskip.platform.value import Platform

# What pytest, its plugins and readline set for an xdist worker. Any other variable might choose the GPU.
_UNRELATED_VARIABLES = ("PYTEST_", "COV_CORE_", "COVERAGE_", "ROCKSKIP_", "PYTHONPATH", "COLUMNS", "LINES")


@dataclass
class _Known:
    probe: tuple[str, Probed] | RockskipError | None = None  # With a digest of the surroundings.
    platform: Platform | None = None
    tag_hooks: int = 0
    keys_in_tables: frozenset[str] = frozenset()


_KNOWN = pytest.StashKey[_Known]()


def platform_of(config: pytest.Config) -> Platform:
    """This process's platform for rules: with the overrides, and with the tags that hooks add."""
    known = config.stash.setdefault(_KNOWN, _Known())
    # A conftest.py in a subfolder brings its hook only once collection has reached it.
    tag_hooks = len(config.hook.pytest_rockskip_tags.get_hookimpls())
    if known.platform is None or known.tag_hooks != tag_hooks:
        overrides = requested_overrides(config.option.rockskip_platform)
        platform = detect_platform(overrides, lambda: _probe_once(config))
        platform = with_packages(platform, known.keys_in_tables, overrides)
        if not any("tag" in layer for layer in overrides):
            platform = replace(platform, tags=_tags_from_hooks(config, platform))
        known.platform, known.tag_hooks = platform, tag_hooks
    return known.platform


def real_platform_of(config: pytest.Config) -> Platform:
    """The detected platform, without any override."""
    return detect_platform((), lambda: _probe_once(config))


def add_packages(config: pytest.Config, keys: Iterable[str]) -> None:
    """Make the packages among these keys a part of the platform."""
    platform, known = platform_of(config), config.stash[_KNOWN]
    known.keys_in_tables = frozenset(keys)
    known.platform = with_packages_of(config, platform, known.keys_in_tables)


def with_packages_of(config: pytest.Config, platform: Platform, keys: Iterable[str]) -> Platform:
    return with_packages(platform, keys, requested_overrides(config.option.rockskip_platform))


def share_probe(config: pytest.Config) -> None:
    """Offer the controller's answer to each worker, which takes it only in the same surroundings."""
    known = config.stash.setdefault(_KNOWN, _Known())
    workers.give(config, "probe", lambda _: known.probe if isinstance(known.probe, tuple) else None)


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
        return frozenset(KEYS["tag"].parse_wanted(tag) for tag in tags)
    except RockskipError as error:
        raise RockskipError(f"in pytest_rockskip_tags: {error}") from None


def _probe_once(config: pytest.Config) -> Probed:
    known = config.stash.setdefault(_KNOWN, _Known())
    if known.probe is None:
        surroundings = _digest_of_surroundings()
        shared = workers.given(config, "probe")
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
