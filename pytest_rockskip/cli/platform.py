"""`rockskip platform`: print the platform in the form that `--rockskip-platform` takes."""

from __future__ import annotations

import argparse

from pytest_rockskip.cli import common


def add_arguments(parser: argparse.ArgumentParser) -> None:
    common.add_platform_option(parser)


def run(args: argparse.Namespace) -> int:
    print(common.platform_from(args))
    return 0
