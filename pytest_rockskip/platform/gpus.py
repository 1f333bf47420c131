"""GPU targets, and TheRock's names for families of them."""

from __future__ import annotations

import re

# Three characters begin at gfx6: `gfx110` and `gfx120` are prefixes, not targets.
_AMD_TARGET = re.compile(r"gfx(?:[6-9]|[1-9][0-9])[0-9][0-9a-f]")
_NVIDIA_TARGET = re.compile(r"(sm_[1-9][0-9]{1,2})[af]?")

# Members are listed, not derived from the name, so that a rule never spreads to a GPU unseen.
_MEMBERS: dict[str, dict[str, tuple[str, ...]]] = {
    "gfx90X": {"dcgpu": ("gfx906", "gfx908", "gfx90a")},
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
    "gfx125X": {"dcgpu": ("gfx1250",)},
}


def _families() -> dict[str, tuple[str, ...]]:
    families = {}
    for stem, kinds in _MEMBERS.items():
        everything = tuple(sorted(target for targets in kinds.values() for target in targets))
        if stem.endswith("X"):
            families[stem] = everything
        families[f"{stem}-all"] = everything
        families.update({f"{stem}-{kind}": targets for kind, targets in kinds.items()})
    return families


FAMILIES = _families()
_FAMILIES_BY_LOWER_NAME = {name.lower(): targets for name, targets in FAMILIES.items()}


def family_members(name: str) -> tuple[str, ...]:
    """The targets of a family such as `gfx110X-dgpu`, or none if that is no family."""
    return _FAMILIES_BY_LOWER_NAME.get(name.lower(), ())


def target_of(name: str) -> str | None:
    """A well-formed target less its feature suffix (`gfx942:xnack-`, `sm_90a`), or None."""
    name = name.lower().partition(":")[0]
    if nvidia := _NVIDIA_TARGET.fullmatch(name):
        return nvidia[1]
    return name if _AMD_TARGET.fullmatch(name) else None


def backend_of(target: str) -> str:
    return "rocm" if target.startswith("gfx") else "cuda"
