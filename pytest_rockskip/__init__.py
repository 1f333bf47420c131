"""Platform-aware skip tables for pytest, and snapshots, budgets and parity checks for torch.compile.

The names here are for type annotations. They, the fixtures, the marker, the hooks, the options and the
command are the public interface; the modules below are not.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_rockskip.graphs.snapshot import Graph, Graphs
    from pytest_rockskip.hooks.snapshots.fixture import GraphSnapshot
    from pytest_rockskip.platform.value import Platform

__all__ = ["Graph", "GraphSnapshot", "Graphs", "Platform"]

# Imported on first use, because every pytest run imports this package.
_HOMES = {
    "Graph": "graphs.snapshot",
    "GraphSnapshot": "hooks.snapshots.fixture",
    "Graphs": "graphs.snapshot",
    "Platform": "platform.value",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
