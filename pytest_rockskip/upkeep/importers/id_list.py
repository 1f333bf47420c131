"""Triton's and pytest-skip's lists: one node id a line, with `#` comments."""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_rockskip.upkeep.importers.comments import NO_REASON, Why, explained_by, with_trailing
from pytest_rockskip.upkeep.importers.entry import Entry, Source
from pytest_rockskip.upkeep.importers.node_ids import looks_like_test, mended_node_id
from pytest_rockskip.upkeep.importers.rows import plain_text, split_line

_REGEXP_LINE = re.compile(r'([^\[]+)\[r"(.*)"\]@regexp')
_REGEXP_PART = re.compile(r"\.\*|\\[^\w*]|[^\\.*+?()\[\]{}|^$]")


def recognises(text: str) -> bool:
    """A list without any entry is a list too: Triton keeps an empty file for each suite that passes."""
    lines = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#")]
    cells = (cell for line in lines for cell in _cells(_split(line)[0]))
    return not lines or any(looks_like_test(cell.removesuffix("@regexp")) for cell in cells)


def read(source: Source) -> Iterator[Entry]:
    action = "xfail" if ".xfail" in source.path.suffixes else "skip"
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
                source.warn(number, f"{text!r} has trailing spaces; removed them")
            for pattern in filter(None, (_pattern_of(source, number, cell) for cell in _cells(text))):
                reason, issue = with_trailing(above, trailing) or NO_REASON
                yield Entry(
                    source=source, line=number, pattern=pattern, reason=reason, issue=issue, action=action
                )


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
    if not looks_like_test(text):
        for delimiter in ";,":
            cells = list(filter(None, (plain_text(cell, delimiter) for cell in split_line(text, delimiter))))
            if all(map(looks_like_test, cells)):
                return cells
    return [text]


def _pattern_of(source: Source, line: int, text: str) -> str | None:
    if regexp := _REGEXP_LINE.fullmatch(text):
        parameters = _as_wildcards(regexp[2])
        if parameters is None:
            source.warn(line, f"a pattern has only *, and cannot say the regexp {regexp[2]!r}; left out")
            return None
        return f"{mended_node_id(source, line, regexp[1])}[{parameters}]"
    if not looks_like_test(text):
        source.warn(line, f"{text[:200]!r} is not one node id; left out")
        return None
    return mended_node_id(source, line, text)


def _as_wildcards(regexp: str) -> str | None:
    """pytest-skip matches a regexp at the start of the parameters."""
    body = regexp.removeprefix("^")
    body = body[:-1] if body.endswith("$") and not body.endswith("\\$") else f"{body}.*"
    parts = _REGEXP_PART.findall(body)
    if "".join(parts) != body:
        return None
    return re.sub(r"\*+", "*", "".join(part[-1] for part in parts))
