"""A test's path and classes as patterns see them."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

_PATHS = pytest.StashKey[dict[Path, str]]()


def path_in_root(config: pytest.Config, path: Path) -> str:
    """The path that patterns see. Outside the root directory it starts with `../`."""
    known = config.stash.setdefault(_PATHS, {})
    if path not in known:
        try:
            known[path] = os.path.relpath(path, config.rootpath).replace(os.sep, "/")
        except ValueError:  # On another drive.
            known[path] = "/".join(("..", *path.parts[1:]))
    return known[path]


def node_id_of(item: pytest.Item) -> str:
    """The id that patterns see. pytest's own loses the path of a test outside the root directory."""
    return "::".join((path_in_root(item.config, item.path), *classes_of(item), item.name))


def classes_of(item: pytest.Item) -> tuple[str, ...]:
    names = []
    node = item.parent
    while node is not None and node.parent is not None and not isinstance(node, pytest.File):
        names.append(node.name)
        node = node.parent
    return tuple(reversed(names)) if isinstance(node, pytest.File) else ()
