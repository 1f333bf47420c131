"""`rockskip export`: print what this platform skips, for other runners."""

from __future__ import annotations

import argparse

from pytest_rockskip.cli import common
from pytest_rockskip.upkeep.export import Export

_FORMATS = {"ids": Export.ids, "files": Export.files, "k": Export.k, "json": Export.json}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--format",
        choices=_FORMATS,
        required=True,
        help="node ids, whole files, an expression for -k, or the rules as JSON",
    )
    common.add_table_options(parser)
    common.add_platform_option(parser)
    common.add_collected_option(parser)


def run(args: argparse.Namespace) -> int:
    rules, collected = common.rules_from(args), common.collected_from(args)
    for line in _FORMATS[args.format](
        Export(rules, common.platform_from(args, rules), collected, common.warn)
    ):
        print(line)
    return 0
