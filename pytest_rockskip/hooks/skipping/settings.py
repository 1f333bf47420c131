"""What the options, the ini file, the environment and the hook ask for."""

from __future__ import annotations

import os
import re
from pathlib import Path

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.hooks.platform import hook_values
from pytest_rockskip.hooks.workers import given
from pytest_rockskip.skips.table import DEFAULT_NAME, tables_in_environment

# pytest's own switches take the other words too.
_SWITCH = dict.fromkeys(("on", "true", "yes", "1"), True) | dict.fromkeys(("off", "false", "no", "0"), False)


def table_paths(config: pytest.Config) -> list[Path]:
    """Every table that is named anywhere. The default one stands in if the user names none."""
    inherited = given(config, "tables") or []
    typed = [*(config.option.rockskip_table or []), *(tables_in_environment() or inherited)]
    paths = [config.invocation_params.dir / os.path.expanduser(path) for path in typed]
    ini_folder = config.inipath.parent if config.inipath else config.rootpath
    paths += [path for line in config.getini("rockskip_tables") for path in _paths_on(line, ini_folder)]
    if not paths and os.path.lexists(config.rootpath / DEFAULT_NAME):
        paths.append(config.rootpath / DEFAULT_NAME)
    results = config.hook.pytest_rockskip_tables(config=config)
    added = hook_values(results, "pytest_rockskip_tables", (str, os.PathLike))
    return [Path(os.path.normpath(path)) for path in (*paths, *(config.rootpath / path for path in added))]


def _paths_on(line: str, folder: Path) -> list[Path]:
    """One path, which may hold spaces, or else several, as `testpaths` takes them."""
    line = line.replace("\\", "/")
    words = [folder / word.strip("\"'") for word in re.findall(r"""'[^']+'|"[^"]+"|[^\s,]+""", line)]
    is_several = not os.path.lexists(folder / line) and any(map(os.path.isfile, words))
    return words if is_several else [folder / line]


def wants_bundled(config: pytest.Config) -> bool:
    choice = config.option.rockskip_bundled or config.getini("rockskip_bundled")
    if not choice:
        return any(name.strip() == "rockskip" for name in config.option.plugins)
    if choice.lower() not in _SWITCH:
        raise RockskipError(f"rockskip_bundled must be on or off, not {choice!r}", config.inipath)
    return _SWITCH[choice.lower()]


def mode_of(config: pytest.Config) -> str:
    return config.option.rockskip_mode or "apply"


def is_strict(config: pytest.Config) -> bool:
    return bool(config.option.rockskip_strict or config.getini("rockskip_strict"))
