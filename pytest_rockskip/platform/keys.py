"""The table of platform keys. Each says how a platform spells its value, and how a condition asks for one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import chain

from pytest_rockskip.messages import RockskipError, did_you_mean, unknown
from pytest_rockskip.platform import gpus, versions

SYSTEMS = ("linux", "windows", "macos")
BACKENDS = ("rocm", "cuda", "xpu", "mps", "cpu", "npu", "hpu", "mtia")
MACHINES = ("x86_64", "aarch64", "ppc64le", "s390x", "riscv64", "loongarch64", "x86")
MACHINE_SYNONYMS = {"amd64": "x86_64", "x64": "x86_64", "arm64": "aarch64", "i386": "x86", "i686": "x86"}

# A package's key is this and its name. A condition lists packages in a table of their own.
PACKAGE = "package."
PACKAGES = "packages"

# What a platform has or lacks according to its device.
DEVICE_KEYS = frozenset({"backend", "gpu", "gpu_count", "gpu_memory", "rocm", "cuda"})

NAME = re.compile(r"[a-z0-9][a-z0-9_]*")
_TAG = re.compile(r"[\w.+-]+")
_PACKAGE_NAME = re.compile(r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?")
_LIMIT = re.compile(rf"\s*({'|'.join(versions.COMPARISONS)})?\s*(\w+)\s*")
# What can stand before the first `*` of a pattern that matches some target.
TARGET_PATTERN = re.compile(r"(|g|gf|s|sm|(gfx|sm_)[0-9a-f]*)\*[0-9a-fgxsm_*]*(-strict)?")
_BROKEN_TARGET = re.compile(r"gfx[0-9a-fx]*|sm_?[0-9]{0,3}[a-z]?")
_SOME_TARGETS = (*dict.fromkeys(chain.from_iterable(gpus.FAMILIES.values())), *gpus.INTEL_CODE_NAMES)
_SOME_NVIDIA_TARGETS = ("sm_80", "sm_90", "sm_100")


@dataclass(frozen=True)
class Key:
    """A key whose value is one word. Texts come stripped and in lower case."""

    name: str
    meaning: str
    choices: tuple[str, ...] = ()

    def parse_value(self, text: str) -> str:
        """A platform's value."""
        if text not in self.choices:
            raise RockskipError(unknown(self.name, text, self.choices))
        return text

    def parse_wanted(self, given: object) -> str:
        """One value of a condition, as TOML or a marker gives it."""
        return self.parse_value(self._text(given).lower())

    def admits(self, wanted: str, value: str) -> bool:
        return wanted == value

    def spellings(self, value: str) -> tuple[str, ...]:
        """The ways for a condition to ask for this value, widest first."""
        return (value,)

    def near(self, wanted: str) -> Sequence[str]:
        """Values on each side of every line that a condition draws."""
        return (wanted, *self.choices)

    def _text(self, given: object) -> str:
        if not isinstance(given, str):
            raise RockskipError(f"{self.name} must be a string or a list of strings, not {given!r}")
        return given.strip()


class Tag(Key):
    def parse_value(self, text: str) -> str:
        if not _TAG.fullmatch(text):
            raise RockskipError(f"a tag is one word of letters, digits and . _ + -, not {text!r}")
        return text


class Backend(Key):
    """An out-of-tree backend chooses its own name."""

    def parse_value(self, text: str) -> str:
        return text if NAME.fullmatch(text) else super().parse_value(text)


class Machine(Key):
    def parse_value(self, text: str) -> str:
        return MACHINE_SYNONYMS.get(text, text) if NAME.fullmatch(text) else super().parse_value(text)

    def parse_wanted(self, given: object) -> str:
        return Key.parse_value(self, super().parse_wanted(given))


class Version(Key):
    def parse_value(self, text: str) -> str:
        if not versions.VERSION.fullmatch(text):
            raise RockskipError(f"{self.name}={text} is not a version such as 2.13 or 2.13.0")
        return text

    def parse_wanted(self, given: object) -> str:
        name = self.name.removeprefix(PACKAGE)
        if isinstance(given, int | float):
            raise RockskipError(f'put the {name} version in quotes: as a number, "2.10" would read as 2.1')
        text = self._text(given).lower()
        try:
            versions.parse_bounds(text)
        except ValueError:
            raise RockskipError(
                f'{name} = {text!r} is neither a series such as "2.13" nor specifiers such as ">=2.12,<2.14"'
            ) from None
        return text

    def admits(self, wanted: str, value: str) -> bool:
        return versions.is_within(wanted, value)

    def spellings(self, value: str) -> tuple[str, ...]:
        release, date = versions.release_of(value), versions.nightly_date(value)
        return (versions.series_of(value), f"=={release}", *([f"=={release}.dev{date}"] if date else []))

    def near(self, wanted: str) -> Sequence[str]:
        found = ["0", "9999"]
        for version in versions.VERSION.findall(wanted):
            release = str(versions.release_of(version))
            *head, last = map(int, release.split("."))
            near = [(*head, last), (*head, last, 0, 0, 1), (*head, last, 999), (*head, last + 1)]
            found += [".".join(map(str, numbers)) for numbers in near]
            if date := versions.nightly_date(version):
                found += [f"{release}.dev{int(date) + days}" for days in (-1, 0, 1)]
        return found


class Number(Key):
    def parse_value(self, text: str) -> str:
        if not re.fullmatch(r"[0-9]{1,9}", text):
            raise RockskipError(f"{self.name}={text} is not a whole number")
        return str(int(text))

    def parse_wanted(self, given: object) -> str:
        text = str(given) if type(given) is int else given
        if not isinstance(text, str) or not _limits(text, r"([0-9]{1,9})"):
            raise RockskipError(f'{self.name} must be a whole number or a range such as "<8", not {given!r}')
        return text.strip()

    def admits(self, wanted: str, value: str) -> bool:
        return _is_within(_limits(wanted, r"([0-9]+)"), int(value))

    def near(self, wanted: str) -> Sequence[str]:
        numbers = (number + step for _, number in _limits(wanted, r"([0-9]+)") for step in (-1, 0, 1))
        return ["0", *(str(number) for number in numbers if number > 0)]


class Gpu(Key):
    def parse_value(self, text: str) -> str:
        if members := gpus.family_members(text):
            raise RockskipError(
                f"{text} is a family, and a platform has one GPU: name {' or '.join(members)}"
            )
        if not gpus.target_of(text) and not NAME.fullmatch(text):
            raise RockskipError(f"{text!r} is not a GPU target such as gfx942 or sm_90")
        return gpus.target_of(text) or text

    def parse_wanted(self, given: object) -> str:
        text = self._text(given)
        name = text.lower()
        is_another_name = NAME.fullmatch(name.replace("*", "a")) and not is_broken_target(name)
        if not is_another_name and not tells_its_vendor(name):
            raise unknown_gpu(text)
        return text

    def admits(self, wanted: str, value: str) -> bool:
        if limits := _nvidia_range(wanted):
            nvidia = gpus.NVIDIA_TARGET.fullmatch(value)
            return nvidia is not None and _is_within(limits, int(nvidia[1]))
        pattern = gpus.target_of(wanted) or wanted.lower()
        return value in gpus.family_members(wanted) or fnmatchcase(value, pattern)

    def near(self, wanted: str) -> Sequence[str]:
        if limits := _nvidia_range(wanted):
            return [f"sm_{number + step}" for _, number in limits for step in (-1, 0, 1)]
        if "*" in wanted:
            # Next year's target fits the pattern and is in no family.
            unseen = (wanted.lower().replace("*", filler) for filler in ("", "f", "gfx", "sm_"))
            return (*_SOME_TARGETS, *_SOME_NVIDIA_TARGETS, *unseen)
        return gpus.family_members(wanted) or (gpus.target_of(wanted) or wanted.lower(),)


_BOUNDS = 'a series such as "2.13", or specifiers such as ">=2.13"'

# In the order in which a platform's text names them.
KEYS: dict[str, Key] = {
    key.name: key
    for key in (
        Key("os", "The operating system.", SYSTEMS),
        Backend("backend", "The kind of device that torch uses.", BACKENDS),
        Gpu(
            "gpu",
            "A target (gfx942, sm_90, bmg), a family (gfx110X), a pattern (gfx11*) or a range (<sm_90).",
        ),
        Number("gpu_count", 'How many devices are visible: a number, or a range such as "<2".'),
        Number("gpu_memory", 'GiB of the first visible device: a number, or a range such as "<24".'),
        Version("torch", f"The version of torch: {_BOUNDS}."),
        Version("rocm", f"The version of ROCm: {_BOUNDS}."),
        Version("cuda", f"The version of CUDA: {_BOUNDS}."),
        Version("python", f"The version of Python: {_BOUNDS}."),
        Machine("machine", "The processor's architecture.", MACHINES),
        Version(PACKAGES, f"The versions of installed packages, by name: {_BOUNDS}."),
        Tag("tag", "One of the table's tags."),
    )
}


@lru_cache(maxsize=1024)
def key_named(name: str) -> Key:
    """A key of a platform: one of the table's, or `package.NAME`."""
    name = name.strip().lower()
    if name.startswith(PACKAGE):
        package = re.sub(r"[-_.]+", "-", name.removeprefix(PACKAGE))  # As on PyPI.
        if not _PACKAGE_NAME.fullmatch(package):
            raise RockskipError(f"{name.removeprefix(PACKAGE)!r} is not the name of a package")
        return replace(KEYS[PACKAGES], name=PACKAGE + package)
    if name not in KEYS or name == PACKAGES:
        known = (f"{PACKAGE}NAME" if key == PACKAGES else key for key in KEYS)
        raise RockskipError(unknown("platform key", name, known))
    return KEYS[name]


def key_order(name: str) -> tuple[int, str]:
    return list(KEYS).index(PACKAGES if name.startswith(PACKAGE) else name), name


def tells_its_vendor(gpu: str) -> bool:
    """Whether a condition's `gpu` makes sense without a `backend` beside it."""
    is_pattern = TARGET_PATTERN.fullmatch(gpu.lower())
    return bool(gpus.target_of(gpu) or gpus.family_members(gpu) or is_pattern or _nvidia_range(gpu))


def is_broken_target(gpu: str) -> bool:
    return not gpus.target_of(gpu) and _BROKEN_TARGET.fullmatch(gpu) is not None


def unknown_gpu(name: str) -> RockskipError:
    advice = did_you_mean(name, [*gpus.FAMILIES, *gpus.INTEL_CODE_NAMES, *_SOME_NVIDIA_TARGETS]) or (
        f'; any other device needs its backend beside it: {{ backend = "...", gpu = "{gpus.as_word(name)}" }}'
    )
    forms = "a target (gfx942, sm_90, bmg), a family (gfx110X), a pattern (gfx11*) or a range (<sm_90)"
    return RockskipError(f"unknown gpu {name!r}: not {forms}{advice}")


def _nvidia_range(text: str) -> list[tuple[str, int]]:
    return _limits(text.lower(), gpus.NVIDIA_TARGET.pattern) if text.startswith(tuple("<>=!")) else []


def _limits(text: str, number: str) -> list[tuple[str, int]]:
    """`>=2,<8` as its comparisons, given how a number is spelled. Empty if it is no such range."""
    limits = []
    for part in text.split(","):
        limit = _LIMIT.fullmatch(part)
        value = limit and re.fullmatch(number, limit[2])
        if not limit or not value or (not limit[1] and "," in text):
            return []
        limits.append((limit[1] or "==", int(value[1])))
    return limits


def _is_within(limits: list[tuple[str, int]], number: int) -> bool:
    return all(versions.COMPARISONS[comparison](number, limit) for comparison, limit in limits)
