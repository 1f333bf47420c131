"""The command that accepts a change, ready to paste."""

from __future__ import annotations

import pytest

from pytest_rockskip.graphs.store.folder import shown
from pytest_rockskip.hooks.node_ids import classes_of
from pytest_rockskip.wording import shell_command


def update_command(item: pytest.Item) -> str:
    config = item.config
    test = "::".join([shown(item.path, config.invocation_params.dir), *classes_of(item), item.name])
    words = ["pytest", test, "--snapshot-update"]
    # The options that decide where the file goes.
    if config.option.inifilename:
        words += ["-c", str(config.option.inifilename)]
    if config.option.rootdir:
        words.append(f"--rootdir={config.option.rootdir}")
    for override in config.option.override_ini or ():
        if override.startswith("rockskip_snapshot_dir="):
            words += ["-o", override]
    return shell_command(words)
