"""The plugin that the commands name with `-p`, which is how it reaches each worker before any other."""

from __future__ import annotations

import os
import sys

import pytest

from pytest_rockskip.hooks.supervised import REMOTE_VARIABLE


def pytest_addoption() -> None:
    """The earliest hook. xdist has put a remote worker's folder first, where it hides installed packages."""
    if os.environ.pop(REMOTE_VARIABLE, None):
        folder = os.getcwd()
        sys.path.remove(folder)
        sys.path[:] = [*filter(None, sys.path), folder]
        os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].removeprefix(folder + os.pathsep)


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    from pytest_rockskip.hooks.supervised import duties

    duties.take_orders(config)


@pytest.hookimpl(trylast=True, specname="pytest_configure")
def pytest_configure_last(config: pytest.Config) -> None:
    from pytest_rockskip.hooks.supervised import duties

    duties.install(config)
