"""`rockskip explain`: which rules match a test, which applies here, and why the others do not."""

from __future__ import annotations

import argparse
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.errors import RockskipError
from pytest_rockskip.upkeep.explain import explanation
from pytest_rockskip.wording import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("test_id", metavar="TEST_ID", help="a node id, such as test_a.py::TestA::test_b")
    common.add_table_options(parser)
    common.add_platform_option(parser)


def run(args: argparse.Namespace) -> int:
    node_id = _below_current_folder(args.test_id.strip())
    if not node_id:
        raise RockskipError("TEST_ID is empty")
    rules = common.rules_from(args)
    for line in explanation(node_id, rules, common.platform_from(args, rules)):
        print(printable(line))
    return 0


def _below_current_folder(node_id: str) -> str:
    """As pytest reports an id, however the shell completed its path."""
    head, separator, names = node_id.partition("::")
    if Path(head).is_relative_to(Path.cwd()):
        head = Path(head).relative_to(Path.cwd()).as_posix()
    return head.removeprefix("./").removeprefix(".\\") + separator + names
