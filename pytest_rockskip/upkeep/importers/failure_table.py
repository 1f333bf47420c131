"""Markdown or CSV rows of a test and its error."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.condition import Condition, Vocabulary, check_gpu_names, parse_clauses
from pytest_rockskip.upkeep.causes import error_pattern, summary_of
from pytest_rockskip.upkeep.importers.entry import Entry, SkipList, issue_in
from pytest_rockskip.upkeep.importers.node_ids import (
    looks_like_test,
    mended_node_id,
    mended_path,
    unittest_class,
)
from pytest_rockskip.upkeep.importers.rows import (
    DELIMITERS,
    MARKDOWN,
    Row,
    filled_width,
    is_struck_out,
    plain_text,
    read_rows,
    split_line,
    without_comments,
)

_HEADER_SEARCH_LINES = 200
_TITLE_LINES = 10
_SHOWN_HEADINGS = 10

# Where several columns could serve, the earlier heading wins.
_HEADINGS = {
    "test": ("nodeid", "testid", "(?:fail(?:ing|ed)|unit)?test(?:case)?(?:name)?s?", "name", "case"),
    "error": (
        "errors?",
        "(?:error|failure|exception)(?:message|msg|text|summary|output|details?)s?",
        "message|msg",
        "failure|exception|traceback",
        "(?:error|failure|root)?(?:reason|cause)",
    ),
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
_CRASH = re.compile(
    r"Fatal Python error|Windows fatal exception|Segmentation fault|Aborted|Bus error|Failed: Timeout"
    r"|Memory access fault|worker '\w+' crashed|(?:segfault|crash(?:e[sd])?|hang(?:s|ing)?|time(?:d )?out)\b"
    # Within an exception's message, a signal is a child process's.
    r"|[^:]*\b(?:SIG(?:SEGV|ABRT|IOT|BUS|ILL|FPE|KILL)|core dumped)\b",
    re.IGNORECASE,
)
_AN_ERROR = re.compile(r"[a-z](?:Error|Exception)\b|\b(?:assert|Segmentation|Timeout|[Cc]rash)")
_NOT_FAILED = re.compile(r"\W*(?:x?pass(?:ed|es|ing)?|ok|success|fixed|skip(?:ped)?)\W*", re.IGNORECASE)
_NO_REASON = "The imported table gives no error"
_NO_ERROR = re.compile(r"\W*(?:(?:n/a|none|unknown|tbd)\W*)?", re.IGNORECASE)


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    first_line: int
    columns: dict[str, int]
    headings: Sequence[str] = ()


def recognises(text: str) -> bool:
    return _find_layout(text) is not None


def has_header(text: str) -> bool:
    layout = _find_layout(text)
    return layout is not None and bool(layout.headings)


def missing_column(text: str) -> tuple[int, str] | None:
    """A header's line and a message, if it lacks the test or the error and no rows make up for that."""
    if has_header(text) or (recognises(text) and _names_errors(text)):
        return None
    for (number, line), delimiter in product(_first_lines(text)[:_TITLE_LINES], DELIMITERS):
        headings = list(filter(None, (plain_text(cell, delimiter) for cell in split_line(line, delimiter))))
        lacking = {"test", "error"} - _columns_among(headings).keys()
        if (
            len(headings) > 1
            and len(lacking) == 1
            and not line.startswith("#")
            and not any(map(looks_like_test, headings))
        ):
            found = ", ".join(map(repr, headings[:_SHOWN_HEADINGS]))
            advice = "; for a plain list, keep one id a line" if "error" in lacking else ""
            return number, f"the table has no `{lacking.pop()}` column, only {found}{advice}"
    return None


def _names_errors(text: str) -> bool:
    return any(_AN_ERROR.search(line) for _, line in _first_lines(text)[1:])


def read(source: SkipList) -> Iterator[Entry]:
    layout = _find_layout(source.text)
    assert layout is not None
    if not layout.headings:
        problem = "no header names the columns test and error"
        source.warn(
            layout.first_line, "column", f"{problem}; read the first as the test, and the rest as its error"
        )
    entries = []
    for row in read_rows(source, layout.delimiter, layout.first_line):
        if header := _as_header(row.cells, layout.delimiter, row.line):
            layout = header
            _warn_of_unread_columns(source, layout)
            continue
        cells = _cells_by_column(row, layout)
        if layout.delimiter == MARKDOWN and (is_struck_out(cells["test"]) or is_struck_out(cells["error"])):
            source.imports_better = True
            source.set_aside(row.line, "struck out", "the row is struck out or in a comment")
        elif entry := _entry_of(source, row.line, cells):
            entries.append(entry)
    return with_shared_reasons(entries)


def failure_entry(source: SkipList, line: int, pattern: str, failure: str, is_fatal: bool = False) -> Entry:
    reason = summary_of(failure, is_listed=True) or _NO_REASON
    entry = Entry(source=source, line=line, pattern=pattern, reason=reason)
    # An xfail test still runs, and would take the run down with it.
    if is_fatal or _CRASH.match(failure):
        return replace(entry, action="skip")
    if (error := error_pattern(failure, is_listed=True)) is None:
        source.warn(line, "no error", f"{pattern} has no error, so its rule accepts any failure")
    return replace(entry, is_failure=True, error=error)


def with_shared_reasons(entries: Sequence[Entry]) -> Iterator[Entry]:
    """One test's message would mislead about the others of its cause."""
    reasons: defaultdict[str | None, set[str]] = defaultdict(set)
    for entry in entries:
        reasons[entry.error].add(entry.reason)
    for entry in entries:
        is_shared = entry.error is not None and len(reasons[entry.error]) > 1
        yield replace(entry, reason=str(entry.error)) if is_shared else entry


def _first_lines(text: str) -> list[tuple[int, str]]:
    lines = enumerate(without_comments(text).split("\n"), start=1)
    # A regexp's `|` and `,` part no cells.
    filled = (pair for pair in lines if pair[1].strip() and '"]@regexp' not in pair[1])
    return list(islice(filled, _HEADER_SEARCH_LINES))


def _find_layout(text: str) -> _Layout | None:
    """From the header, below any title, or else from the first rows of a table without one."""
    lines = _first_lines(text)
    for (number, line), delimiter in product(lines, DELIMITERS):
        if header := _as_header(split_line(line, delimiter), delimiter, number):
            return header
    layouts = (_without_header(lines, delimiter) for delimiter in DELIMITERS)
    return next(filter(None, layouts), None)


def _without_header(lines: list[tuple[int, str]], delimiter: str) -> _Layout | None:
    """Most lines that start with a test must go on to an error, or this is a list of ids."""
    has_error = {}
    for number, line in lines:
        test, error, *_ = (plain_text(cell, delimiter) for cell in [*split_line(line, delimiter), "", ""])
        if looks_like_test(test):
            # Not an error: a second id, the rest of a path after a swallowed `\t`, or a comment.
            has_error[number] = bool(error) and not looks_like_test(error) and not error.startswith("#")
    if 2 * sum(has_error.values()) <= len(has_error):
        return None
    return _Layout(delimiter, min(has_error), {"test": 0, "error": 1})


def _as_header(cells: Sequence[str], delimiter: str, line: int) -> _Layout | None:
    if not cells or re.match(r"#\s*\w", cells[0]):
        return None
    headings = [plain_text(cell, delimiter) for cell in cells]
    # Every row is asked, and few get past this.
    if not any(_TEST_HEADING.fullmatch(_as_word(heading)) for heading in headings):
        return None
    columns = _columns_among(headings)
    return _Layout(delimiter, line, columns, headings) if "error" in columns else None


def _columns_among(headings: Sequence[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for column, choices in _HEADINGS.items():
        for choice, (index, word) in product(choices, enumerate(map(_as_word, headings))):
            if re.fullmatch(choice, word):
                columns.setdefault(column, index)
    return columns


def _as_word(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _warn_of_unread_columns(source: SkipList, layout: _Layout) -> None:
    for index, heading in enumerate(layout.headings):
        if index not in layout.columns.values() and any(map(str.isalpha, heading)):
            source.warn(
                layout.first_line, "column", f"the column {heading!r} is not read, and narrows no rule"
            )


def _cells_by_column(row: Row, layout: _Layout) -> dict[str, str]:
    cells, delimiter = list(row.cells), layout.delimiter
    # Pasted rows seldom escape a delimiter within a test's brackets or within the error.
    test, error = layout.columns["test"], layout.columns["error"]
    if test < len(cells) and "[" in cells[test] and not cells[test].rstrip(' `"*').endswith(("]", ")")):
        end = next(
            (index for index in range(test, len(cells)) if cells[index].rstrip(" `").endswith("]")), test
        )
        cells[test : end + 1] = [delimiter.join(cells[test : end + 1])]
    headings = layout.headings or ("test", "error")
    if (surplus := min(len(cells) - len(headings), filled_width(cells) - filled_width(headings))) > 0:
        cells[error : error + surplus + 1] = [delimiter.join(cells[error : error + surplus + 1])]
    return {
        column: plain_text(cells[index], delimiter) if index < len(cells) else ""
        for column, index in layout.columns.items()
    }


def _entry_of(source: SkipList, line: int, cells: dict[str, str]) -> Entry | None:
    pattern = _pattern_of(source, line, cells)
    if pattern is None:
        return None
    status = cells.get("status", "")
    if _NOT_FAILED.fullmatch(status) or _NOT_FAILED.fullmatch(cells["error"]):
        source.set_aside(line, "did not fail", f"{pattern} did not fail")
        return None
    try:
        named = (key for key in _PLATFORM_KEYS if cells.get(key))
        clauses = tuple(clause for key in named for clause in parse_clauses(key, cells[key], Vocabulary()))
        check_gpu_names(clauses)
    except RockskipError as error:
        source.leave_out(line, "bad value", f"{error}")
        return None
    entry = failure_entry(source, line, pattern, _failure_in(cells["error"]), bool(_CRASH.match(status)))
    return replace(entry, issue=issue_in(cells.get("issue", "")), when=Condition((clauses,)))


def _failure_in(cell: str) -> str:
    """Without what a web page and pytest's margin add to it."""
    failure = re.sub(r"(?m)^E(?: +|$)", "", cell.replace("\xa0", " "))
    return "" if _NO_ERROR.fullmatch(failure) else failure


def _pattern_of(source: SkipList, line: int, cells: dict[str, str]) -> str | None:
    test, suite = (
        re.sub(r"^(?:FAILED|ERROR|FAIL):? +", "", cells["test"]),
        unittest_class("", cells.get("class", "")),
    )
    if unittest_name := re.fullmatch(r"([\w-]+) \(([\w.]+(?:\{.*\})?)\)", test):
        test, suite = unittest_name[1], unittest_class(*unittest_name.groups())
    elif dotted := re.fullmatch(r"(?:\w+\.)*([A-Z]\w*)\.(test[\w-]*)", test):
        test, suite = dotted[2], dotted[1]
    if not looks_like_test(test):
        source.leave_out(line, "not a test", f"{test[:200]!r} is not a test's name or node id")
        return None
    pattern = mended_node_id(source, line, test)
    if "::" not in pattern and suite:
        pattern = f"{suite}::{pattern}"
    if cells.get("file") and ".py" not in pattern.partition("[")[0]:
        pattern = f"{mended_path(source, line, cells['file'])}::{pattern}"
    return pattern
