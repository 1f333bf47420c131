"""Finds a project's snapshot folder without running pytest."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import iniconfig
import tomlkit

from pytest_rockskip.files import read_text
from pytest_rockskip.graphs.store import snapshot_folder
from pytest_rockskip.messages import RockskipError

_KEY = "rockskip_snapshot_dir"

# In pytest's order. The first four count even when they are empty.
_OWN_FILES = ("pytest.toml", ".pytest.toml", "pytest.ini", ".pytest.ini")
_SHARED_FILES = ("pyproject.toml", "tox.ini", "setup.cfg")


def find_project(start: Path) -> tuple[Path, Path]:
    """The root directory and the snapshot folder of a bare `pytest` started there."""
    upwards = [start, *start.parents]
    for path in (parent / name for parent in upwards for name in _OWN_FILES + _SHARED_FILES):
        if path.is_file() and ((settings := _settings_in(path)) is not None or path.name in _OWN_FILES):
            setting = (settings or {}).get(_KEY)
            if not isinstance(setting, str | None):
                raise RockskipError(f"{_KEY} must be a string", path)
            return path.parent, snapshot_folder(path.parent, setting)
    marked = (
        parent for name in ("pyproject.toml", "setup.py") for parent in upwards if (parent / name).is_file()
    )
    root = next(marked, start)
    return root, snapshot_folder(root, None)


def _settings_in(path: Path) -> Mapping[str, Any] | None:
    """pytest's section of a file, if it has one."""
    text = read_text(path, max_megabytes=16)
    try:
        if path.suffix != ".toml":
            section = "tool:pytest" if path.suffix == ".cfg" else "pytest"
            return iniconfig.IniConfig(str(path), text).sections.get(section)
        document = tomlkit.parse(text).unwrap()
    except iniconfig.ParseError as error:
        raise RockskipError(error.msg, path, error.lineno + 1) from None
    except tomlkit.exceptions.TOMLKitError as error:
        raise RockskipError(f"not valid TOML: {error}", path) from None
    table = (document.get("tool", {}) if path.name == "pyproject.toml" else document).get("pytest")
    return table.get("ini_options", table) if table else None
