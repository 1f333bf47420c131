"""All the edits that an audit's evidence allows, in their order."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from pathlib import Path

from pytest_rockskip.upkeep.audit.lifting import drop_needless_exemptions, lift_patterns
from pytest_rockskip.upkeep.audit.survey import Survey
from pytest_rockskip.upkeep.audit.tightening import lift_errors, tighten_rules
from pytest_rockskip.upkeep.table_editor import TableEditor, locked


@contextlib.contextmanager
def opened_tables(paths: Mapping[str, Path], *, lock: bool) -> Iterator[dict[str, TableEditor]]:
    """An editor for each table, read afresh: another command may have edited it while the tests ran."""
    with contextlib.ExitStack() as stack:
        for path in sorted(paths.values()) if lock else ():
            stack.enter_context(locked(path))
        yield {name: TableEditor(path, name) for name, path in paths.items()}


def edit_tables(
    surveys: Sequence[Survey], editors: Mapping[str, TableEditor], warn: Callable[[str], None]
) -> None:
    """Make the edits, without saving them. The surveys must be of the editors' tables."""
    # Tightening comes first, since it may replace a wide pattern that would else need many exemptions.
    for step in (tighten_rules, partial(lift_patterns, warn=cache(warn)), lift_errors):
        step(surveys, editors)
        if tables := {name: one.table for name, one in editors.items() if one.build_on_edits()}:
            surveys = [survey.after_edits(tables) for survey in surveys]
    drop_needless_exemptions(surveys, editors)
