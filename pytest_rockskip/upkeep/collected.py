"""Reading the node ids that `pytest --collect-only -q` prints."""

from __future__ import annotations

import re
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.files import read_text

MAX_MEGABYTES = 256

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Warnings and errors follow under a banner, and quote ids and C++ names that are not the collection.
_BANNER = re.compile(r"={3,} .* ={3,}")
# A path holds no ": ", which sets an id apart from a plugin's remark about one.
_NODE_ID = re.compile(r"((?:[A-Za-z]:(?=[\\/]))?[^:#][^:]*)(::[^\s:].*)")


def read_collected(path: Path) -> list[str]:
    """The distinct ids in their order, with forward slashes in their paths."""
    node_ids: dict[str, None] = {}
    for raw in _COLOUR.sub("", read_text(path, max_megabytes=MAX_MEGABYTES)).split("\n"):
        line = raw.strip()
        if node_ids and _BANNER.fullmatch(line):
            break
        if (found := _NODE_ID.fullmatch(line)) and "." in found[1].rpartition(" ")[2]:
            node_ids[found[1].replace("\\", "/").removeprefix("./") + found[2]] = None
    if not node_ids:
        raise RockskipError(
            "holds no node id such as test_a.py::test_b; write it with `pytest --collect-only -q` "
            "(one -q more than there are -v)",
            path,
        )
    return list(node_ids)
