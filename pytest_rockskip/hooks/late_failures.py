"""Failing a test for what was found while it ran, at the moment when its report is made."""

from __future__ import annotations

import re

import pytest

_EMPTY_TRACE = re.compile(r"^.* torch\.__trace:\S+ *$\n?", re.MULTILINE)


def as_raised(failure: BaseException) -> pytest.ExceptionInfo[BaseException]:
    """Give the failure a traceback, from which pytest takes the short summary and JUnit's message."""
    try:
        raise failure
    except type(failure):
        return pytest.ExceptionInfo.from_current()


def make_failed(item: pytest.Item, report: pytest.TestReport, failure: BaseException) -> None:
    report.outcome, report.longrepr = "failed", item.repr_failure(as_raised(failure))
    vars(report).pop("wasxfail", None)


def add_to_failure(report: pytest.TestReport, title: str, failure: BaseException) -> None:
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section(title, str(failure))
    else:
        report.longrepr = f"{report.longrepr}\n\n{failure}"


def drop_empty_trace_lines(report: pytest.TestReport) -> None:
    """pytest 9.2 captures some fifty empty log lines from each compile, which would bury the failure."""
    sections = [
        (title, _EMPTY_TRACE.sub("", text) if "log" in title else text) for title, text in report.sections
    ]
    report.sections = [(title, text) for title, text in sections if text]
