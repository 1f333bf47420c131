"""Splitting Markdown tables and CSV files into rows of cells."""

from __future__ import annotations

import csv
import html
import io
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_rockskip.upkeep.importers.entry import SkipList

MARKDOWN = "|"
DELIMITERS = (MARKDOWN, "\t", ";", ",")

# Code is matched in order to be kept. Only a comment that starts a line or ends a row can span lines.
_COMMENT = re.compile(
    r"(`[^`\n]*`)|(?:^[ \t]*<!--|(?<=\|)[ \t]*<!--(?![^\n]*\|))(?s:.*?)(?:-->|\Z)|<!--(?:(?!<!--).)*?-->",
    re.MULTILINE,
)
_STRUCK_OUT = re.compile(r"~~?[^~].*~|<(?:s|del|strike)>.*</(?:s|del|strike)>")
_RULER = re.compile(r"[\s|:-]*")


class Row(NamedTuple):
    line: int
    cells: list[str]  # As written.


def split_line(line: str, delimiter: str) -> list[str]:
    if delimiter == MARKDOWN:
        return re.split(r"(?<!\\)\|", re.sub(r"^\||(?<!\\)\|$", "", line.strip()))
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])


def without_comments(markdown: str) -> str:
    """Every line keeps its number."""
    return _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), markdown)


def is_struck_out(cell: str) -> bool:
    return _STRUCK_OUT.fullmatch(cell.strip(" *`")) is not None


def read_rows(source: SkipList, delimiter: str, first_line: int) -> Iterator[Row]:
    """The rows that are not blank, from a line on."""
    lines = source.text.split("\n")[first_line - 1 :]
    if delimiter == MARKDOWN:
        shown = without_comments(source.text).split("\n")[first_line - 1 :]
        for number, (written, line) in enumerate(zip(lines, shown, strict=True), start=first_line):
            source.imports_better |= line != written and MARKDOWN in written
            if MARKDOWN in written and (not line.strip() or is_struck_out(line)):
                source.imports_better = True
                source.set_aside(number, "struck out", "the row is struck out or in a comment")
            elif not _RULER.fullmatch(line):
                yield Row(number, split_line(line, delimiter))
        return

    # Strict, as a quote that is never closed would otherwise swallow the rows after it.
    text = io.StringIO("\n".join(line.rstrip(" ") for line in lines))
    reader = csv.reader(text, delimiter=delimiter, strict=True)
    number = first_line
    limit = csv.field_size_limit(max(len(source.text), csv.field_size_limit()))
    try:
        for cells in reader:
            if filled_width(cells):
                yield Row(number, cells)
            number = first_line + reader.line_num
    except csv.Error as error:
        cause = f'not valid CSV ({error}); quote the whole cell, and double each " in it'
        raise source.error(number, cause) from None
    finally:
        csv.field_size_limit(limit)


def plain_text(cell: str, delimiter: str) -> str:
    """A cell without its padding and its Markdown."""
    text = cell.strip()
    if delimiter != MARKDOWN:
        # A space after the delimiter hides the quotes from the CSV reader.
        is_quoted = cell.startswith(" ") and re.fullmatch(r'"[^"]*(?:""[^"]*)*"', text)
        return text[1:-1].replace('""', '"').strip() if is_quoted else text
    text = text.replace("\\|", "|")
    if link := re.fullmatch(r"\[(.*)\]\(https?://[^\s()]*\)", text):
        text = link[1]
    if bold := re.fullmatch(r"\*\*(.+)\*\*", text):
        text = bold[1]
    if code := re.fullmatch(r"(`{1,3})(?!`)((?:(?!\1).)+)\1|<code>(.*)</code>", text):
        return (code[2] or html.unescape(code[3])).strip()
    # Further backticks may be the message's own, but those round its type are not.
    text = re.sub(r"^(`|\*\*)([\w.]+)(:?)\1(?=[: ])", r"\2\3", text)
    text = re.sub(r"<br ?/?>", "\n", text)
    text = re.sub(r"\\([_*`<>\[\]])", r"\1", text)
    return re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]), text)


def filled_width(cells: Sequence[str]) -> int:
    """How many cells there are, less the empty ones at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)
