"""torch-xpu-ops' lists: `skip_dict = {"file.py": (names)}`."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from pytest_rockskip.upkeep.importers.entry import Entry, Source, all_of
from pytest_rockskip.upkeep.importers.keyword_entries import keyword_entries
from pytest_rockskip.upkeep.importers.node_ids import mended_path
from pytest_rockskip.upkeep.importers.python_source import PythonSource, assigns

_VARIABLE = "skip_dict"


def recognises(text: str) -> bool:
    return assigns(text, _VARIABLE)


def read(source: Source) -> Iterator[Entry]:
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


def _platform_of(source: Source) -> dict[str, str]:
    """The file's name tells which machines a list is for: `skip_list_win_mtl.py`."""
    stem = source.path.stem.lower()
    words = stem.removeprefix("skip_list_").split("_") if stem.startswith("skip_list_") else []
    if hardware := [word for word in words if word not in ("common", "win")]:
        source.warn(
            1,
            f"the file's name says {'_'.join(hardware)!r}, which is no platform key, so its rules cover "
            "every XPU; narrow them with --platform=tag=WORD",
        )
    return {"backend": "xpu", "os": "windows"} if "win" in words else {"backend": "xpu"}
