"""Versions of torch, its toolkits and other packages, and the bounds that conditions put on them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
}

_RELEASE = re.compile(r"[0-9]{1,20}(?:\.[0-9]{1,20})*")
VERSION = re.compile(_RELEASE.pattern + r"(?:\.?(?:a|b|rc|dev|post)[0-9]*)*(?:[+-][\w.+-]*)?")
_PRERELEASE = re.compile(_RELEASE.pattern + r"\.?(?:a|b|rc|dev)")
_DATE = re.compile(r"(?:a|b|rc|dev)(20[0-9]{6})")
_AFTER_EVERY_NIGHTLY = "9" * 8


def release_of(version: str) -> str | None:
    """The release numbers alone: `2.13.0` for `2.13.0a0+rocm7.14`."""
    release = _RELEASE.match(version)
    return release[0] if release else None


def series_of(version: str) -> str:
    """The first two release numbers: `2.13` for `2.13.0a0+rocm7.14`."""
    return ".".join((release_of(version) or version).split(".")[:2])


def nightly_date(version: str) -> str | None:
    """`20260801` for `2.14.0.dev20260801`. TheRock dates a torch nightly in its label alone."""
    date = _DATE.search(version) if _PRERELEASE.match(version) else None
    return date[1] if date else None


def rocm_in_label(torch_version: str) -> str | None:
    """`7.11.0` for `2.9.1+git1a2b3c4d.rocm7.11.0`."""
    label = re.search(r"\+.*?rocm(?:sdk)?([0-9]+\..*)", torch_version)
    return label[1] if label else None


def is_within(bounds: str, version: str) -> bool:
    return release_of(version) is not None and all(bound(version) for bound in parse_bounds(bounds))


@lru_cache(maxsize=1024)
def parse_bounds(text: str) -> tuple[Callable[[str], bool], ...]:
    """PEP 440 specifiers, or a bare version for its series. Raises ValueError for anything else."""
    from packaging.specifiers import Specifier

    if text[:1].isdigit():
        Specifier(f"=={text}")
        return (_bound("==", text if nightly_date(text.partition("+")[0]) else f"{release_of(text)}.*"),)
    specifiers = map(Specifier, text.split(","))
    return tuple(_bound(one.operator.replace("===", "=="), one.version.lstrip("v")) for one in specifiers)


def _bound(comparison: str, named: str) -> Callable[[str], bool]:
    """Release numbers decide, so that `>=2.14` takes in 2.14's nightlies. A date decides within a release."""
    from packaging.specifiers import Specifier

    releases = Specifier(f"{comparison}{release_of(named)}{'.*' if named.endswith('.*') else ''}")
    same_release = Specifier(f"=={release_of(named)}")
    date = nightly_date(named.partition("+")[0])

    def holds(version: str) -> bool:
        release = str(release_of(version))
        if date and same_release.contains(release):
            compare = COMPARISONS[comparison.replace("~", ">")]  # `~=` is `>=` within a release.
            return bool(compare(nightly_date(version) or _AFTER_EVERY_NIGHTLY, date))
        return bool(releases.contains(release))

    return holds
