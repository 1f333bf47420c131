"""The versions that graph snapshots need. Installing asks for less, so as not to replace anyone's torch."""

from __future__ import annotations

import functools
import warnings
from importlib import metadata

from packaging.version import Version

from pytest_rockskip.errors import RockskipError

_FLOORS = {"pytest": "8", "syrupy": "6", "depyf": "0.20", "torch": "2.9"}


@functools.cache
def load_capture() -> None:
    """Import the modules that need torch, or say what stands in the way."""
    unmet = []
    for package, floor in _FLOORS.items():
        try:
            version = metadata.version(package)
        except metadata.PackageNotFoundError:
            unmet.append(f"{package} {floor} or later (it is not installed)")
            continue
        if Version(version).release < Version(floor).release:
            unmet.append(f"{package} {floor} or later (this is {version})")
    if unmet:
        raise RockskipError(f"graph_snapshot needs {', '.join(unmet)}")

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns on import, without numpy for one
        from pytest_rockskip.graphs.capture.patching import InternalsMovedError

        try:
            import pytest_rockskip.graphs.capture.session  # noqa: F401
        except ImportError as error:
            raise InternalsMovedError(str(error)) from error
