"""Triton's and pytest-skip's lists: one node id a line, with `#` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from pytest_rockskip.upkeep.importers.comments import NO_REASON, Why, explained_by, with_trailing
from pytest_rockskip.upkeep.importers.entry import Entry, SkipList
from pytest_rockskip.upkeep.importers.node_ids import looks_like_test, mended_node_id
from pytest_rockskip.upkeep.importers.regexps import InexpressibleError, as_wildcards
from pytest_rockskip.upkeep.importers.rows import plain_text, split_line

_REGEXP_LINE = re.compile(r'([^\[]+)\[r"(.*)"\]@regexp')
_SAYS_XFAIL = re.compile(r"xfail|expected.?fail", re.IGNORECASE)


def recognises(text: str) -> bool:
    """A list without any entry is a list too: Triton keeps an empty file for each suite that passes."""
    lines = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#")]
    cells = (cell for line in lines for cell in _cells(_split(line)[0]))
    return not lines or any(looks_like_test(cell.removesuffix("@regexp")) for cell in cells)


def read(source: SkipList) -> Iterator[Entry]:
    action = "xfail" if _SAYS_XFAIL.search(source.path.name) else None
    source.imports_better |= action is not None and ".xfail" not in source.path.suffixes
    comments: list[str] = []
    above: Why | None = None
    for number, raw in enumerate(source.text.split("\n"), start=1):
        line = raw.strip()
        if line.startswith("#"):
            comments.append(line)
        elif line:
            if comments:
                above, comments = explained_by(comments), []
            text, trailing = _split(line)
            if raw != raw.rstrip() and not trailing:
                source.warn(number, "spaces", f"{text!r} has trailing spaces; removed them")
            reason, issue = with_trailing(above, trailing) or NO_REASON
            entry = Entry(source=source, line=number, pattern=None, reason=reason, issue=issue, action=action)
            for cell in _cells(text):
                yield from _entries_for(cell, entry)


def _split(line: str) -> tuple[str, str]:
    """The id, and a comment after it. Within the id's brackets, `#` is data."""
    depth = 0
    for found in re.finditer(r"[\[\]]|\s#", line):
        if found[0] in "[]":
            depth += 1 if found[0] == "[" else -1
        elif depth <= 0:
            return line[: found.start()].rstrip(), line[found.start() :].strip()
    return line, ""


def _cells(text: str) -> list[str]:
    """The line, or the ids in it if a spreadsheet has added quotes, commas or semicolons."""
    if not looks_like_test(text) and not _REGEXP_LINE.fullmatch(text):
        for delimiter in ";,":
            cells = list(filter(None, (plain_text(cell, delimiter) for cell in split_line(text, delimiter))))
            if all(map(looks_like_test, cells)):
                return cells
    return [text]


def _entries_for(text: str, entry: Entry) -> Iterator[Entry]:
    source, line = entry.source, entry.line
    if found := _REGEXP_LINE.fullmatch(text):
        test, regexp = mended_node_id(source, line, found[1]), found[2]
        try:
            choices = as_wildcards(regexp)
        except InexpressibleError as error:
            source.leave_out(line, "no pattern", f"the regexp {regexp!r} cannot be written out: {error}")
            return
        source.imports_better |= re.search(r"[?()\[{|]|\\\w", re.sub(r"\\\W", "", regexp)) is not None
        for index, parameters in enumerate(choices):
            yield replace(entry, pattern=f"{test}[{parameters}]", continues=index > 0)
    elif looks_like_test(text):
        yield replace(entry, pattern=mended_node_id(source, line, text))
    else:
        source.leave_out(line, "not a test", f"{text[:200]!r} is not one node id")
