"""`rockskip triage`: run a suite to its end, and turn what really fails into rules."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from pathlib import Path

from pytest_rockskip.cli import audit, common, record
from pytest_rockskip.messages import printable, shell_command
from pytest_rockskip.skips.table import DEFAULT_NAME
from pytest_rockskip.upkeep.supervisor import ending_on_signals
from pytest_rockskip.upkeep.triage import DEFAULT_LOG_FOLDER, Triage


def add_arguments(parser: argparse.ArgumentParser) -> None:
    record.add_rule_options(parser)
    audit.add_run_options(parser)


@ending_on_signals()
def run(args: argparse.Namespace) -> int:
    record.check_rule_options(args)
    # The first table is where new rules go, so it need not exist yet.
    named = common.named_table_paths(args)
    existing = named[1:] if named and not os.path.lexists(named[0]) else named
    triage = Triage(audit.supervisor_from(args, "triage", "apply", existing))
    is_done = False
    try:
        triage.run()
        for line in triage.summary_lines():
            print(line)
        assert triage.log is not None
        status = record.record_results([triage.log], _with_tables_of_the_run(args, triage))
        is_done = status == 0
        return status
    finally:
        if triage.log and not is_done:
            command = shell_command(_record_command(triage.log, _with_tables_of_the_run(args, triage)))
            print(printable(f"The results so far are kept. To write their rules: {command}"), file=sys.stderr)
        elif triage.log and triage.log.parent == DEFAULT_LOG_FOLDER:
            with contextlib.suppress(OSError):  # The folder may hold other runs' logs.
                triage.log.unlink()
                triage.log.parent.rmdir()


def _with_tables_of_the_run(args: argparse.Namespace, triage: Triage) -> argparse.Namespace:
    """pytest may have found them in its own settings. A rule in any other table would change nothing."""
    suite = triage.suites[0]
    paths = common.named_table_paths(args)
    loaded = [table.path for table in suite.tables if table.path and not table.bundled]
    # A worker on another machine has paths of its own.
    paths += [Path(os.path.relpath(path)) for path in loaded if path.exists()]
    if not paths and suite.root.is_dir():
        paths = [Path(os.path.relpath(suite.root / DEFAULT_NAME))]
    bundled = any(table.bundled for table in suite.tables)
    return argparse.Namespace(**vars(args) | {"table": list(dict.fromkeys(paths)), "bundled": bundled})


def _record_command(log: Path, args: argparse.Namespace) -> list[str]:
    words = ["rockskip", "record", log.as_posix(), "--write"]
    words += [] if args.table == [Path(DEFAULT_NAME)] else [f"--table={one.as_posix()}" for one in args.table]
    words += [f"--{name}" for name in ("bundled", "compact") if getattr(args, name)]
    words += [f"--by={args.by}"] if args.by != record.DEFAULT_KEYS else []
    return words + [f"--{name}={text}" for name in ("reason", "issue") if (text := getattr(args, name))]
