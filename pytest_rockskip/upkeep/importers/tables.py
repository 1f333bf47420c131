"""Markdown and CSV tables whose header names a column of tests."""

from __future__ import annotations

import csv
import html
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.condition import Condition, Vocabulary, check_gpu_names, parse_clauses
from pytest_rockskip.upkeep.importers import labels
from pytest_rockskip.upkeep.importers.entry import ListEntry, SkipList, Why, explained_by, issue_in
from pytest_rockskip.upkeep.importers.lines import is_pytest_output, is_struck_out, without_html_comments
from pytest_rockskip.upkeep.importers.node_ids import mended_node_id, mended_path, mentions_in, unittest_class

_MARKDOWN = "|"
_HEADER_SEARCH_LINES = 200

# Where several columns could serve, the earlier heading wins.
_HEADINGS = {
    "test": ("nodeid", "testid", "(?:fail(?:ing|ed)|unit)?test(?:case)?(?:name)?s?", "name", "case"),
    "error": (
        "errors?",
        "(?:error|failure|exception)(?:message|msg|text|summary|output|details?)s?",
        "message|msg",
        "failure|exception|traceback",
    ),
    "reason": ("(?:error|failure|root|skip)?(?:reason|cause)", "why|notes?|comments?"),
    "status": ("status|outcome|result",),
    "file": ("(?:test)?(?:file|filename|path)",),
    "class": ("(?:test)?class(?:name)?",),
    "issue": ("issue", "link", "url"),
    "os": ("os",),
    "backend": ("backend",),
    "gpu": ("gpu", "arch"),
    "torch": ("torch",),
}
_PLATFORM_KEYS = ("os", "backend", "gpu", "torch")
_TEST_HEADING = re.compile("|".join(_HEADINGS["test"]))
_NOTHING = re.compile(r"\W*(?:(?:n/a|none|unknown|tbd)\W*)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Header:
    delimiter: str
    line: int
    headings: Sequence[str]
    columns: dict[str, int]


def read(source: SkipList) -> tuple[list[ListEntry], set[int]]:
    """The entries of the file's tables, and the numbers of the lines that the tables take up."""
    header = _first_header(source.text)
    entries = []
    taken: set[int] = set()
    for number, last, cells in _rows(source, header) if header else ():
        assert header is not None
        taken.update(range(number, last + 1))
        if found := _as_header(cells, header.delimiter, number):
            header = found
            for heading in _other_headings(header).values():
                if not labels.holds_conditions(heading):
                    source.warn(number, "column", f"the column {heading!r} is not read, and narrows no rule")
        elif any(map(str.isalnum, "".join(cells))) and (entry := _entry_of(source, number, cells, header)):
            entries.append(entry)
    return entries, taken


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == _MARKDOWN:
        return re.split(r"(?<!\\)\|", re.sub(r"^\||(?<!\\)\|$", "", line.strip()))
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter), [])


def _first_header(text: str) -> _Header | None:
    filled = (pair for pair in enumerate(without_html_comments(text).split("\n"), 1) if pair[1].strip())
    tries = product(islice(filled, _HEADER_SEARCH_LINES), (_MARKDOWN, "\t", ";", ","))
    headers = (_as_header(_split(line, mark), mark, number) for (number, line), mark in tries)
    # A job's name at the start of each line of a log may well be `test`.
    is_log = is_pytest_output(text)
    return next((one for one in headers if one and ("error" in one.columns or not is_log)), None)


def _as_header(cells: Sequence[str], delimiter: str, line: int) -> _Header | None:
    if len(cells) < 2 or re.match(r"#\s*\w", cells[0]):
        return None
    headings = [_plain_text(cell, delimiter) for cell in cells]
    words = [re.sub(r"[\W_]", "", heading.lower()) for heading in headings]
    # Every row is asked, and few get past this.
    if not any(map(_TEST_HEADING.fullmatch, words)) or any(re.search(r"::|\.py", cell) for cell in cells):
        return None
    columns: dict[str, int] = {}
    for column, choices in _HEADINGS.items():
        for choice, (index, word) in product(choices, enumerate(words)):
            if re.fullmatch(choice, word):
                columns.setdefault(column, index)
    is_known = len(columns) > 1 or delimiter == _MARKDOWN or any(map(labels.holds_conditions, headings))
    return _Header(delimiter, line, headings, columns) if is_known else None


def _other_headings(header: _Header) -> dict[int, str]:
    unread = (pair for pair in enumerate(header.headings) if pair[0] not in header.columns.values())
    return {index: heading for index, heading in unread if any(map(str.isalpha, heading))}


def _rows(source: SkipList, header: _Header) -> Iterator[tuple[int, int, list[str]]]:
    """The first and last line of each row from the header on, and its cells."""
    number = header.line
    if header.delimiter == _MARKDOWN:
        lines = without_html_comments(source.text).split("\n")[number - 1 :]
        yield from (
            (n, n, _split(line, _MARKDOWN)) for n, line in enumerate(lines, number) if _MARKDOWN in line
        )
        return
    text = io.StringIO("\n".join(line.rstrip(" ") for line in source.text.split("\n")[number - 1 :]))
    # Strict, as a quote that is never closed would otherwise swallow the rows after it.
    reader = csv.reader(text, delimiter=header.delimiter, strict=True)
    limit = csv.field_size_limit(max(len(source.text), csv.field_size_limit()))
    try:
        for cells in reader:
            yield number, header.line + reader.line_num - 1, cells
            number = header.line + reader.line_num
    except csv.Error as error:
        cause = f'not valid CSV ({error}); quote the whole cell, and double each " in it'
        raise source.error(number, cause) from None
    finally:
        csv.field_size_limit(limit)


def _plain_text(cell: str, delimiter: str) -> str:
    """A cell without its padding and its Markdown."""
    text = cell.replace("\xa0", " ").strip()
    if delimiter != _MARKDOWN:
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
    return re.sub(r"&#?\w{1,8};", lambda entity: html.unescape(entity[0]).replace("\xa0", " "), text)


def _filled_width(cells: Sequence[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _aligned(cells: list[str], header: _Header) -> list[str]:
    """One plain text for each heading. Pasted rows seldom escape a delimiter in a test or an error."""
    delimiter, test, width = header.delimiter, header.columns["test"], len(header.headings)
    error = header.columns.get("error", header.columns.get("reason", width - 1))
    if test < len(cells) and "[" in cells[test] and not cells[test].rstrip(' `"*~').endswith(("]", ")")):
        end = next((i for i in range(test, len(cells)) if cells[i].rstrip(" `").endswith("]")), test)
        cells[test : end + 1] = [delimiter.join(cells[test : end + 1])]
    if (surplus := min(len(cells) - width, _filled_width(cells) - _filled_width(header.headings))) > 0:
        cells[error : error + surplus + 1] = [delimiter.join(cells[error : error + surplus + 1])]
    return [_plain_text(cell, delimiter) for cell in (cells + [""] * width)[:width]]


def _entry_of(source: SkipList, line: int, written: list[str], header: _Header) -> ListEntry | None:
    row = _aligned(written, header)
    cells = dict.fromkeys(_HEADINGS, "") | {column: row[index] for column, index in header.columns.items()}
    test = re.sub(r"^(?:FAILED|ERROR|FAIL):? +", "", cells["test"])
    is_struck = re.fullmatch(r"~~.*~~|<(?:s|del|strike)>.*", cells["error"]) or row[0].startswith("# ")
    if (
        is_struck
        or test[:1] == "#"
        or any(is_struck_out(f"{text[:8]} ") for text in (row[0], test, cells["status"]))
    ):
        source.set_aside(line, "struck out", "the row is struck out, ticked or in a comment")
        return None
    mention = next(mentions_in(test), None)
    if mention is None or mention.before:
        source.leave_out(line, "not a test", f"{test[:200]!r} is not a test's name or id")
        return None
    pattern = mended_node_id(source, line, mention.test)
    if "::" not in pattern and (suite := unittest_class("", cells["class"])):
        pattern = f"{suite}::{pattern}"
    if cells["file"] and ".py" not in pattern.partition("[")[0]:
        pattern = f"{mended_path(source, line, cells['file'])}::{pattern}"
    verdicts = (cells["status"], cells["error"])
    if any(labels.says_passed(cell) or re.fullmatch(r"(?i)\W*skip(?:ped)?\W*", cell) for cell in verdicts):
        source.set_aside(line, "did not fail", f"{pattern} did not fail")
        return None
    try:
        named = (key for key in _PLATFORM_KEYS if cells[key])
        clauses = tuple(clause for key in named for clause in parse_clauses(key, cells[key], Vocabulary()))
        check_gpu_names(clauses)
    except RockskipError as error:
        source.leave_out(line, "bad value", f"{error}")
        return None

    failure = re.sub(r"(?m)^E(?: +|$)", "", cells["error"] or cells["reason"])  # pytest's margin.
    is_failure = "error" in header.columns or labels.is_error(failure)
    is_failure = is_failure and (bool(cells["error"]) or not failure or labels.is_error(failure))
    why = None if is_failure and not cells["error"] else explained_by([cells["reason"]])
    issue = issue_in(cells["issue"])
    entry = ListEntry(
        source=source,
        line=line,
        pattern=pattern,
        why=Why(why.reason if why else "", issue) if issue else why,
        when=Condition((clauses,)),
        unread=tuple(
            f"{heading}: {row[index]}"
            for index, heading in _other_headings(header).items()
            if labels.holds_conditions(heading) and not re.fullmatch(r"(?i)\W*(?:all|any)?", row[index])
        ),
        action="skip" if labels.is_crash(cells["status"]) else None,
        failure=("" if _NOTHING.fullmatch(failure) else failure) if is_failure else None,
    )
    return labels.with_words(mention.after, entry)
