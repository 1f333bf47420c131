"""The names of GPUs: AMD's targets and TheRock's families of them, NVIDIA's targets, Intel's code names."""

from __future__ import annotations

import re

# Three characters begin at gfx6: `gfx110` and `gfx120` are prefixes, not targets.
AMD_TARGET = re.compile(r"gfx([6-9]|[1-9][0-9])[0-9][0-9a-f](-strict)?")
NVIDIA_TARGET = re.compile(r"sm_([1-9][0-9]{1,2})[af]?")

# Members are listed, not derived from the name, so that a rule never spreads to a GPU unseen.
_MEMBERS: dict[str, dict[str, tuple[str, ...]]] = {
    "gfx900": {"dgpu": ("gfx900",)},
    "gfx906": {"dgpu": ("gfx906",)},
    "gfx908": {"dcgpu": ("gfx908",)},
    "gfx90a": {"dcgpu": ("gfx90a",)},
    "gfx90c": {"igpu": ("gfx90c",)},
    "gfx94X": {"dcgpu": ("gfx942",)},
    "gfx950": {"dcgpu": ("gfx950",)},
    "gfx101X": {"dgpu": ("gfx1010", "gfx1011", "gfx1012")},
    "gfx103X": {
        "dgpu": ("gfx1030", "gfx1031", "gfx1032", "gfx1034"),
        "igpu": ("gfx1033", "gfx1035", "gfx1036"),
    },
    "gfx110X": {"dgpu": ("gfx1100", "gfx1101", "gfx1102"), "igpu": ("gfx1103",)},
    "gfx115X": {"igpu": ("gfx1150", "gfx1151", "gfx1152", "gfx1153")},
    "gfx120X": {"dgpu": ("gfx1200", "gfx1201")},
    "gfx125X": {"dcgpu": ("gfx1250", "gfx1250-strict")},
}
# An older family, which counts gfx906 as a data centre card where `dcgpu-all` does not.
_GFX90X = dict.fromkeys(("gfx90X", "gfx90X-all", "gfx90X-dcgpu"), ("gfx906", "gfx908", "gfx90a"))

# PCI device ids. Intel's cards have no target, and the names that they report change with the driver.
INTEL_CODE_NAMES: dict[str, tuple[int, ...]] = {
    "pvc": (0x0B69, 0x0B6E, 0x0BD0, *range(0x0BD4, 0x0BDC)),
    "bmg": (0xE202, 0xE209, 0xE20B, 0xE20C, 0xE20D, *range(0xE210, 0xE217), *range(0xE220, 0xE224)),
    "dg2": tuple(range(0x5690, 0x56C3)),
    "mtl": (0x7D40, 0x7D45, 0x7D55, 0x7D60, 0x7DD5),
    "arl": (0x7D41, 0x7D51, 0x7D67, 0x7DD1, 0xB640),
    "lnl": (0x6420, 0x64A0, 0x64B0),
    "ptl": (*range(0xB080, 0xB088), *range(0xB08F, 0xB093), 0xB0A0, 0xB0A1, 0xB0A2, 0xB0B0),
}


def _families() -> dict[str, tuple[str, ...]]:
    families: dict[str, tuple[str, ...]] = dict(_GFX90X)
    for stem, kinds in _MEMBERS.items():
        everything = tuple(sorted(target for targets in kinds.values() for target in targets))
        if stem.endswith("X"):
            families[stem] = everything
        families[f"{stem}-all"] = everything
        for kind, targets in kinds.items():
            families[f"{stem}-{kind}"] = targets
            families[f"{kind}-all"] = (*families.get(f"{kind}-all", ()), *targets)
    return families


FAMILIES = _families()
_FAMILIES_BY_LOWER_NAME = {name.lower(): targets for name, targets in FAMILIES.items()}


def family_members(name: str) -> tuple[str, ...]:
    """The targets of a family such as `gfx110X-dgpu`, or none if that is no family."""
    return _FAMILIES_BY_LOWER_NAME.get(name.lower(), ())


def target_of(name: str) -> str | None:
    """A name that tells its vendor, less any feature suffix (`gfx942:xnack-`, `sm_90a`), or None."""
    name = name.lower().partition(":")[0]
    if nvidia := NVIDIA_TARGET.fullmatch(name):
        return f"sm_{nvidia[1]}"
    return name if AMD_TARGET.fullmatch(name) or name in INTEL_CODE_NAMES else None


def backend_of(gpu: str) -> str | None:
    """The backend that a GPU's name implies, if any."""
    if gpu in INTEL_CODE_NAMES:
        return "xpu"
    return "rocm" if AMD_TARGET.fullmatch(gpu) else "cuda" if NVIDIA_TARGET.fullmatch(gpu) else None


def as_word(name: str) -> str:
    """Any device's name in a form that rules and file names can hold: `apple_m4` for "Apple M4"."""
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
