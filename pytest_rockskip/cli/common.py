"""The options that several commands share, and how commands talk."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_rockskip.messages import RockskipError, printable
from pytest_rockskip.platform.detect import detect_platform, requested_overrides, with_packages
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.rule import Rule, keys_named_by
from pytest_rockskip.skips.table import (
    DEFAULT_NAME,
    Table,
    load_tables,
    tables_in_environment,
    unlisted_series,
    unseen_gpu,
    with_bundled,
)
from pytest_rockskip.upkeep.collected import read_collected


def add_table_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--table",
        action="append",
        type=Path,
        default=[],
        metavar="PATH",
        help=f"a skip table; may be repeated (default: {DEFAULT_NAME})",
    )
    # Spelled out, because an optional value would swallow the word after a bare `--bundled`.
    parser.add_argument(
        "--bundled", "--bundled=on", action="store_true", help="use the bundled table for PyTorch on ROCm"
    )
    parser.add_argument("--bundled=off", dest="bundled", action="store_false", help=argparse.SUPPRESS)


def add_platform_option(
    parser: argparse.ArgumentParser, help: str = "override keys of the detected platform"
) -> None:
    parser.add_argument("--platform", metavar="KEY=VALUE,...", help=help)


def add_collected_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--collected", type=Path, metavar="FILE", help="node ids, as `pytest --collect-only -q` prints them"
    )


def named_table_paths(args: argparse.Namespace) -> list[Path]:
    """The tables that the user named, whether or not they exist."""
    return [Path(os.path.expanduser(path)) for path in (*args.table, *tables_in_environment())]


def found_table_paths(args: argparse.Namespace) -> list[Path]:
    """The named tables, or else the default one if it exists."""
    default = Path(DEFAULT_NAME)
    return named_table_paths(args) or ([default] if default.exists() else [])


def table_paths(args: argparse.Namespace) -> list[Path]:
    """The project's tables. Without `--bundled` there has to be one."""
    if (paths := found_table_paths(args)) or args.bundled:
        return paths
    raise RockskipError(f"there is no {DEFAULT_NAME} here; name a table with --table=PATH, or use --bundled")


def tables_from(args: argparse.Namespace) -> list[Table]:
    return with_bundled(load_tables(table_paths(args)), args.bundled)


def rules_from(args: argparse.Namespace) -> list[Rule]:
    return [rule for table in tables_from(args) for rule in table.rules]


def platform_from(args: argparse.Namespace, rules: Sequence[Rule] = ()) -> Platform:
    """The platform under the overrides, with the packages that these rules name."""
    overrides = requested_overrides(args.platform)
    platform = with_packages(detect_platform(overrides), keys_named_by(rules), overrides)
    for caveat in filter(None, (unseen_gpu(rules, platform, overrides), unlisted_series(rules, platform))):
        warn(caveat)
    return platform


def collected_from(args: argparse.Namespace) -> list[str] | None:
    return None if args.collected is None else read_collected(args.collected)


def warn(message: object, details: Iterable[str] = ()) -> None:
    lines = [f"warning: {message}", *(f"    {detail}" for detail in details)]
    print("\n".join(map(printable, lines)), file=sys.stderr)
