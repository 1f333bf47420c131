"""`rockskip export`: print what this platform skips, in the forms that other runners take."""

from __future__ import annotations

import argparse

from pytest_rockskip.cli import common
from pytest_rockskip.upkeep.export import Export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=("ids", "files", "k", "json"),
        required=True,
        help="node ids, whole files, an expression for -k, or the rules as JSON",
    )
    common.add_table_options(parser)
    common.add_platform_option(parser)
    common.add_collected_option(parser)


def run(args: argparse.Namespace) -> int:
    rules, collected = common.rules_from(args), common.collected_from(args)
    export = Export(rules, common.platform_from(args, rules), collected)
    lines = getattr(export, args.format)()
    for warning, details in export.warnings:
        common.warn(warning, details)
    for line in lines:
        print(line)
    return 0
