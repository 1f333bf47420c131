"""The end of a run that made checks: what it says of older files, budgets and the captured tests."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pytest

from pytest_rockskip.files import remove_drafts
from pytest_rockskip.graphs.run_summary import captured_tests, costs, older_files
from pytest_rockskip.graphs.store.results import CheckResult
from pytest_rockskip.hooks.account import Notice
from pytest_rockskip.hooks.snapshots.settings import settings_of, update_command
from pytest_rockskip.hooks.snapshots.syrupy_extension import uncount
from pytest_rockskip.messages import RockskipError, counted, printable, shortened


def close_run(
    config: pytest.Config, topic: str, results: Sequence[CheckResult], withdrawn: Sequence[CheckResult]
) -> list[Notice]:
    try:
        settings = settings_of(config)
    except RockskipError:  # Each check has failed with it.
        return []
    uncount(config, {Path(os.path.normpath(settings.root / result.file)) for result in withdrawn})
    remove_drafts(settings.folder)
    captured = list(captured_tests(results, config.invocation_params.dir))
    improved = list(_improved_budgets(config, results, strict=settings.strict))
    return [
        Notice(topic, "\n".join(map(printable, lines)), fails=settings.strict and lines is improved)
        for lines in (list(older_files(results)), improved, captured, list(costs(results)))
        if lines
    ]


def _improved_budgets(
    config: pytest.Config, results: Sequence[CheckResult], *, strict: bool
) -> Iterator[str]:
    improved = [result for result in results if result.status == "improved"]
    if not improved:
        return
    targets = list(dict.fromkeys(result.target for result in improved))
    title = f"{counted(len(improved), 'budget')} improved"
    yield f"error: {title}, and --rockskip-strict wants that recorded:" if strict else f"{title}:"
    yield from (f"  {target}" for target in shortened(targets))
    # Too many to name would also be too many for a command line.
    named = targets if shortened(targets) == targets else config.args
    yield f"to tighten them: {update_command(config, named)}"
