"""`rockskip platform`: print the platform in the form that `--rockskip-platform` takes."""

from __future__ import annotations

import argparse

from pytest_rockskip.cli import common
from pytest_rockskip.messages import RockskipError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_table_options(parser)
    common.add_platform_option(parser)


def run(args: argparse.Namespace) -> int:
    try:
        rules = common.rules_from(args)
    except RockskipError:
        if args.table:
            raise
        rules = []  # Tables only say which packages to show, so none is needed.
    print(common.platform_from(args, rules))
    return 0
