"""The command that accepts a change, ready to paste."""

from __future__ import annotations

import re
import shlex
import sys

import pytest

from pytest_rockskip.graphs.store.folder import shown
from pytest_rockskip.hooks.node_ids import classes_of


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
    return " ".join(map(quote_for_windows if sys.platform == "win32" else shlex.quote, words))


def quote_for_windows(word: str) -> str:
    """For PowerShell, and for cmd where one form serves both. `list2cmdline` leaves `&` and `(` bare."""
    if re.fullmatch(r"[\w./:=-]+", word):
        return word
    if "$" in word or "`" in word:  # PowerShell expands these between double quotes.
        return "'" + word.replace("'", "''") + "'"
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'
