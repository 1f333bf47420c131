"""The platform as a frozen value, and its text form: `os=linux,gpu=gfx942,tag=asan`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pytest_rockskip.messages import RockskipError, did_you_mean
from pytest_rockskip.platform.gpus import backend_of
from pytest_rockskip.platform.keys import (
    BACKENDS,
    KEYS,
    PACKAGE,
    PACKAGES,
    Number,
    is_broken_target,
    key_named,
)
from pytest_rockskip.platform.versions import release_of, rocm_in_label

# The values given for each key that is named. A key that is cleared has none.
Overrides = dict[str, tuple[str, ...]]

_KNOWN_BACKENDS = ", ".join(BACKENDS)
_OTHER_WORDS_FOR_BACKENDS = ("hip", "gpu", "amd", "nvidia", "intel", "metal")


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
    gpu_count: int | None = None
    gpu_memory: int | None = None
    machine: str | None = None
    packages: tuple[tuple[str, str], ...] = ()  # Sorted names and versions of those that the tables name.

    @classmethod
    def parse(cls, text: str) -> Platform:
        """The inverse of `str()`. Nothing is detected, so it lacks the keys that are not named."""
        return with_values(cls(), _parse_keys(text))

    def values(self, key: str) -> tuple[str, ...]:
        """What the platform has for a key: nothing, one value, or several tags."""
        if key == "tag":
            return tuple(sorted(self.tags))
        if key.startswith(PACKAGE):
            return tuple(version for name, version in self.packages if PACKAGE + name == key)
        value = getattr(self, key)
        return () if value is None else (str(value),)

    def exact_values(self, key: str) -> tuple[str, ...]:
        """The values that conditions see. The date of a ROCm nightly may stand in torch's label alone."""
        if key == "rocm" and (label := rocm_in_label(self.torch or "")) and release_of(label) == self.rocm:
            return (label,)
        return self.values(key)

    def __str__(self) -> str:
        return ",".join(f"{key}={value}" for key in keys_of(self) for value in self.values(key))


def keys_of(platform: Platform) -> list[str]:
    """The keys for which it has a value, in order."""
    packages = [PACKAGE + name for name, _ in platform.packages]
    keys = (key for name in KEYS for key in (packages if name == PACKAGES else [name]))
    return [key for key in keys if platform.values(key)]


def parse_overrides(text: str) -> Overrides:
    """Parse what a person typed. Unlike `Platform.parse`, it refuses a mistyped backend or GPU."""
    overrides = _parse_keys(text)
    for backend in overrides.get("backend", ()):
        if _is_mistyped_backend(backend):
            close = "" if backend in _OTHER_WORDS_FOR_BACKENDS else did_you_mean(backend, BACKENDS)
            raise RockskipError(f"unknown backend {backend!r}{close or f'; choose from {_KNOWN_BACKENDS}'}")
    for gpu in overrides.get("gpu", ()):
        if is_broken_target(gpu):
            raise RockskipError(f"{gpu!r} is not a GPU target such as gfx942 or sm_90")
    return overrides


def _is_mistyped_backend(name: str) -> bool:
    from difflib import get_close_matches

    # Three-letter names all resemble each other, as `tpu` and `cpu` do, so only swapped letters count.
    is_close = get_close_matches(name, ("rocm", "cuda"), cutoff=0.75) or sorted(name) in map(sorted, BACKENDS)
    return name not in BACKENDS and (bool(is_close) or name in _OTHER_WORDS_FOR_BACKENDS)


def _parse_keys(text: str) -> Overrides:
    overrides: Overrides = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        name, equals, value = (part.strip().lower() for part in entry.partition("="))
        if not equals:
            raise RockskipError(f"{entry!r} is not KEY=VALUE; a platform reads like os=linux,gpu=gfx942")
        key = key_named(name)
        if key.name in overrides and key.name != "tag":
            raise RockskipError(f"{key.name} is named twice; only tag may repeat")
        overrides[key.name] = (*overrides.get(key.name, ()), key.parse_value(value)) if value else ()
    for gpu in overrides.get("gpu", ()):
        if implied := backend_of(gpu):
            for backend in overrides.setdefault("backend", (implied,)):
                if backend != implied:
                    raise RockskipError(f"gpu={gpu} means backend={implied}, not {backend}")
        elif overrides.get("backend", ()) in ((), ("cpu",)):
            raise RockskipError(
                f"{gpu!r} is not a GPU target such as gfx942 or sm_90; any other device needs its backend=..."
            )
    return overrides


def names_the_device(overrides: Overrides) -> bool:
    return "gpu" in overrides or "backend" in overrides


def overridden(platform: Platform, overrides: Overrides) -> Platform:
    """With these keys, and without what belonged to the device that they replace."""
    cleared: Overrides = {}
    if names_the_device(overrides):
        cleared = {"gpu_count": ("0",) if overrides.get("backend") == ("cpu",) else (), "gpu_memory": ()}
    for backend in overrides.get("backend", ()):
        cleared |= {vendor: () for vendor in ("rocm", "cuda") if vendor != backend}
        if platform.gpu and (backend_of(platform.gpu) or platform.backend) != backend:
            cleared["gpu"] = ()
    return with_values(platform, cleared | overrides)


def with_values(platform: Platform, values_by_key: Overrides) -> Platform:
    changes: dict[str, Any] = {}
    packages = dict(platform.packages)
    for key, values in values_by_key.items():
        if key == "tag":
            changes["tags"] = frozenset(values)
        elif key.startswith(PACKAGE):
            packages[key.removeprefix(PACKAGE)] = values[0] if values else ""
        else:
            convert = int if isinstance(KEYS[key], Number) else str
            changes[key] = convert(values[0]) if values else None
    return replace(platform, **changes, packages=tuple(sorted(pair for pair in packages.items() if pair[1])))
