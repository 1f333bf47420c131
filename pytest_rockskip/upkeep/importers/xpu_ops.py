"""torch-xpu-ops' lists: `skip_dict = {"file.py": (names)}`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial

from pytest_rockskip.platform.gpus import INTEL_CODE_NAMES
from pytest_rockskip.upkeep.importers.entry import Entry, SkipList, all_of
from pytest_rockskip.upkeep.importers.keyword_entries import keyword_entries
from pytest_rockskip.upkeep.importers.node_ids import mended_path
from pytest_rockskip.upkeep.importers.python_source import PythonSource, assigns

_VARIABLE = "skip_dict"
_SYSTEMS = {"win": "windows", "windows": "windows", "linux": "linux"}
_CARDS = {"arc": "dg2", **{name: name for name in INTEL_CODE_NAMES}}


def recognises(text: str) -> bool:
    return assigns(text, _VARIABLE)


def read(source: SkipList) -> Iterator[Entry]:
    python = PythonSource(source)
    when = all_of(_platform_of(source))
    for file in python.top_items(_VARIABLE):
        # A file with None for its names is run whole.
        if names := list(python.names(file)):
            path = mended_path(source, file.line, file.key)
            for name in names:
                yield from keyword_entries(source, name, path, when, partial(_is_in, path))


def _is_in(path: str, node_id: str) -> bool:
    """Each file is run with a `-k` of its own."""
    return f"/{node_id.partition('::')[0]}".endswith(f"/{path}")


def _platform_of(source: SkipList) -> dict[str, str]:
    """The file's name tells which machines a list is for: `skip_list_win_mtl.py`, `windows_skip_dict.py`."""
    stem = source.path.stem.lower()
    is_skip_list = stem.startswith("skip_list_")
    platform, unknown = {"backend": "xpu"}, []
    for word in re.split(r"[_.-]", stem.removeprefix("skip_list_")):
        if word in _SYSTEMS:
            platform["os"] = _SYSTEMS[word]
            source.imports_better |= not is_skip_list or word != "win"
        elif word in source.platform.get("tag", ()):
            continue  # The project tells this card by a tag of its own.
        elif word in _CARDS:
            platform["gpu"] = _CARDS[word]
            source.imports_better = True
        elif is_skip_list and word != "common":
            unknown.append(word)
    if unknown and "gpu" not in platform:
        source.warn(
            1,
            "file name",
            f"the file's name says {'_'.join(unknown)!r}, which is no known card, so its rules cover "
            "every XPU; narrow them with --platform",
        )
    return platform
