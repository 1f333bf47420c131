"""Colours the diffs of failing snapshots while pytest prints them, if its output has colour."""

from __future__ import annotations

from collections.abc import Generator
from functools import partial
from io import StringIO
from typing import Any

import pytest


# A wrapper and first, since pytest prints the failures in a wrapper of its own.
@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter: Any) -> Generator[None, Any, None]:
    failed = terminalreporter.stats.get("failed", ()) if terminalreporter.hasmarkup else ()
    with pytest.MonkeyPatch.context() as patch:
        for report in failed:
            patch.setitem(vars(report), "toterminal", partial(_print_in_colour, report.toterminal))
        yield


def _print_in_colour(print_to: Any, terminal: Any) -> None:
    from pytest_rockskip.graphs.diff.colour import coloured

    text = StringIO()
    draft = type(terminal)(text)
    for setting in ("hasmarkup", "code_highlight", "fullwidth"):
        setattr(draft, setting, getattr(terminal, setting))
    print_to(draft)
    terminal.write(coloured(text.getvalue()) if terminal.hasmarkup else text.getvalue())
