"""The platform as a frozen value, and its text form: `os=linux,gpu=gfx942,tag=asan`."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform.gpus import backend_of, family_members, target_of
from pytest_rockskip.wording import unknown

VERSION_KEYS = ("torch", "rocm", "cuda", "python")
KEYS = ("os", "backend", "gpu", *VERSION_KEYS, "tag")
SYSTEMS = ("linux", "windows", "macos")
BACKENDS = ("rocm", "cuda", "xpu", "mps", "cpu")

_RELEASE = re.compile(r"[0-9]{1,20}(?:\.[0-9]{1,20})*")
_VERSION = re.compile(_RELEASE.pattern + r"(?:\.?(?:a|b|rc|dev|post)[0-9]*)*(?:[+-][\w.+-]*)?")
_TAG = re.compile(r"[\w.+-]+")

# The values given for each key that is named. A key that is cleared has none.
Overrides = dict[str, tuple[str, ...]]


@dataclass(frozen=True)
class Platform:
    """Where tests run. A key that the platform lacks is None."""

    os: str | None = None
    backend: str | None = None
    gpu: str | None = None
    torch: str | None = None
    rocm: str | None = None
    cuda: str | None = None
    python: str | None = None
    tags: frozenset[str] = frozenset()

    @classmethod
    def parse(cls, text: str) -> Platform:
        """The inverse of `str()`. Nothing is detected, so it lacks the keys that are not named."""
        return overridden(cls(), parse_overrides(text))

    def values(self, key: str) -> tuple[str, ...]:
        """What the platform has for a key: nothing, one value, or several tags."""
        if key == "tag":
            return tuple(sorted(self.tags))
        value = getattr(self, key)
        return () if value is None else (value,)

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key in KEYS for value in self.values(key))


def release_of(version: str) -> str | None:
    """The release numbers alone: `2.13.0` for `2.13.0a0+rocm7.14`."""
    release = _RELEASE.match(version)
    return release[0] if release else None


def series_of(version: str) -> str:
    """The first two release numbers: `2.13` for `2.13.0a0+rocm7.14`."""
    return ".".join((release_of(version) or version).split(".")[:2])


def parse_word(key: str, text: str) -> str:
    """A value of `os`, `backend` or `tag`, checked and in lower case."""
    word = text.strip().lower()
    if key == "tag":
        if not _TAG.fullmatch(word):
            raise RockskipError(f"a tag is one word of letters, digits and . _ + -, not {text!r}")
    elif word not in (known := SYSTEMS if key == "os" else BACKENDS):
        raise RockskipError(unknown(key, text, known))
    return word


def parse_overrides(text: str) -> Overrides:
    overrides: Overrides = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        key, equals, value = (part.strip() for part in entry.partition("="))
        key = key.lower()
        if not equals:
            raise RockskipError(f"{entry!r} is not KEY=VALUE; a platform reads like os=linux,gpu=gfx942")
        if key not in KEYS:
            raise RockskipError(unknown("platform key", key, KEYS))
        if key in overrides and key != "tag":
            raise RockskipError(f"{key} is named twice; only tag may repeat")
        overrides[key] = (*overrides.get(key, ()), _parse_value(key, value)) if value else ()
    for gpu in overrides.get("gpu", ()):
        implied = backend_of(gpu)
        for backend in overrides.setdefault("backend", (implied,)):
            if backend != implied:
                raise RockskipError(f"gpu={gpu} means backend={implied}, not {backend}")
    return overrides


def _parse_value(key: str, text: str) -> str:
    if key == "gpu":
        if target := target_of(text):
            return target
        if members := family_members(text):
            raise RockskipError(
                f"{text} is a family, and a platform has one GPU: name {' or '.join(members)}"
            )
        raise RockskipError(f"{text!r} is not a GPU target such as gfx942 or sm_90")
    if key in VERSION_KEYS:
        if not _VERSION.fullmatch(text.lower()):
            raise RockskipError(f"{key}={text} is not a version such as 2.13 or 2.13.0")
        return text.lower()
    return parse_word(key, text)


def overridden(platform: Platform, overrides: Overrides) -> Platform:
    changes: dict[str, Any] = {}
    for backend in overrides.get("backend", ()):
        changes.update({vendor: None for vendor in ("rocm", "cuda") if vendor != backend})
        if platform.gpu and backend_of(platform.gpu) != backend:
            changes["gpu"] = None
    for key, values in overrides.items():
        if key == "tag":
            changes["tags"] = frozenset(values)
        else:
            changes[key] = values[0] if values else None
    return replace(platform, **changes)
