"""Writing an imported table without losing anybody's edits, and telling whether a saved one is in step."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_rockskip.files import MEGABYTE, TextFile, read_text_file, write_atomically
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.table import MAX_MEGABYTES, Table, parse_table
from pytest_rockskip.upkeep.table_editor import locked
from pytest_rockskip.upkeep.table_writer import is_as_generated, same_content, without_mark


@dataclass(frozen=True)
class TableDrift:
    """How a saved table differs from what its sources give now."""

    was_edited: bool
    surplus: Sequence[str]
    missing: Sequence[str]


def save_imported(path: Path, text: str) -> Table:
    with locked(path):
        old = read_text_file(path, max_megabytes=MAX_MEGABYTES) if path.exists() else TextFile("")
        if old.text.strip() and not is_as_generated(old.text):
            raise RockskipError(
                "is hand-kept or was edited since import wrote it, so it is not overwritten; "
                "write to another file, or delete this one",
                path,
            )
        data = old.encode(text)
        if len(data) > MAX_MEGABYTES * MEGABYTE:
            raise RockskipError(
                f"would exceed a table's limit of {MAX_MEGABYTES} MB; import fewer lists", path
            )
        table = parse_table(text, str(path))
        write_atomically(path, data)
    return table


def drift_of(path: Path, text: str) -> TableDrift | None:
    """None if the saved table is what importing gives."""
    saved = read_text_file(path, max_megabytes=MAX_MEGABYTES).text
    if is_as_generated(saved) and same_content(without_mark(saved), without_mark(text)):
        return None
    has, wants = (
        Counter(filter(None, map(str.strip, without_mark(one).split("\n")))) for one in (saved, text)
    )
    return TableDrift(not is_as_generated(saved), list(has - wants), list(wants - has))
