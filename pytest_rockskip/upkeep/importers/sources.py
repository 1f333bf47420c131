"""Telling the formats apart by their content."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.files import read_text_file
from pytest_rockskip.skips.pattern import parse_pattern
from pytest_rockskip.upkeep.importers import disabled_tests, failure_table, id_list, therock, xpu_ops
from pytest_rockskip.upkeep.importers.entry import Entry, Source

MAX_MEGABYTES = 16

# From the most distinctive to the least.
_FORMATS = (therock, xpu_ops, disabled_tests, failure_table, id_list)
_OTHER_FILES = (
    (re.compile(r"^(?:<{7}|>{7}) ", re.MULTILINE), "a merge conflict is unresolved"),
    (re.compile(r"^\[\[rule\]\]", re.MULTILINE), "this is a rockskip table already; use it with --table"),
    (re.compile(r"\A\s*<(?:\?xml|testsuite)"), "this is XML; `rockskip record` reads JUnit files"),
)
_UNKNOWN = (
    "not a list that import knows: Python with `skip_tests` or `skip_dict`, PyTorch's JSON of disabled "
    "tests, a Markdown or CSV table with the columns test and error, or one node id a line"
)


def open_sources(paths: Iterable[Path]) -> list[Source]:
    # Sorted, because shells and systems expand `*.py` in different orders.
    ordered = sorted(set(paths), key=lambda path: (path.name, path.as_posix()))
    sources = [Source(path, read_text_file(path, max_megabytes=MAX_MEGABYTES).text) for path in ordered]
    # One empty list among others is usual. If all are, a download has failed, and must not empty the table.
    if not any(source.text.strip() for source in sources):
        raise sources[0].error(None, "is empty")
    return sources


def read_entries(source: Source) -> list[Entry]:
    for sign, cause in _OTHER_FILES:
        if found := sign.search(source.text):
            raise source.error(source.text.count("\n", 0, found.end()) + 1, cause)
    reader = next((reader for reader in _FORMATS if reader.recognises(source.text)), None)
    # A line of other Python may well read like a test's name.
    if reader is None or (source.path.suffix == ".py" and reader not in (therock, xpu_ops)):
        raise source.error(None, _UNKNOWN)
    entries = [_checked(entry) for entry in reader.read(source)]
    if not entries and not source.remarks:
        source.warn(1, "the list has no entries")
    return entries


def _checked(entry: Entry) -> Entry:
    try:
        if entry.pattern is not None:
            parse_pattern(entry.pattern)
    except RockskipError as error:
        entry.source.warn(entry.line, f"{error}; left out")
        return replace(entry, pattern=None)
    return entry
