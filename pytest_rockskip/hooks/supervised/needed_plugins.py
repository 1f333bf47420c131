"""Loads what the commands need where autoloading is off. It is named last, after the user's own plugins."""

from __future__ import annotations

import sys

import pytest


def pytest_addhooks(pluginmanager: pytest.PytestPluginManager) -> None:
    # By module, since the name `rockskip` would turn on the bundled table. pytest refuses a second name.
    for module in ("pytest_rockskip.plugin", "xdist.plugin"):
        if not (module in sys.modules and pluginmanager.is_registered(sys.modules[module])):
            pluginmanager.import_plugin(module)
