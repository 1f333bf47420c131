"""From a captured program to a snapshot, its file's text and back. See docs/snapshot-format.md."""

from pytest_rockskip.graphs.formats.common_ground import in_common, same
from pytest_rockskip.graphs.formats.reader import NewerFormatError
from pytest_rockskip.graphs.formats.rendering import render
from pytest_rockskip.graphs.formats.text import FIRST_PARTS, graph_versions, head, parse, read, write

__all__ = [
    "FIRST_PARTS",
    "NewerFormatError",
    "graph_versions",
    "head",
    "in_common",
    "parse",
    "read",
    "render",
    "same",
    "write",
]
