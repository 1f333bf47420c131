"""The hooks that a conftest.py or a plugin may implement."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_rockskip.platform.value import Platform


@pytest.hookspec
def pytest_rockskip_tags(config: pytest.Config, platform: Platform) -> Iterable[str] | None:
    """Return tags to add to the platform, such as `["asan"]`."""


@pytest.hookspec
def pytest_rockskip_tables(config: pytest.Config) -> Iterable[str | os.PathLike[str]] | None:
    """Return the paths of further skip tables. Relative ones start at the root directory."""
