"""The project's test files, whether or not this run collected them."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

import pytest

from pytest_rockskip.hooks.node_ids import path_in_root


def files_on_disk(config: pytest.Config) -> Iterator[str]:
    """The Python files that a plain `pytest` in the root directory would look at."""
    root, entries = config.rootpath, config.getini("testpaths")
    starts = [root / found for entry in entries for found in glob.glob(entry, root_dir=root, recursive=True)]
    for start in starts or [root]:
        if start.is_file():
            yield path_in_root(config, start)
        yield from (path_in_root(config, path) for path in files_below(config, start))


def files_below(config: pytest.Config, start: Path) -> Iterator[Path]:
    names, ignored = config.getini("python_files"), config.getini("norecursedirs")
    for folder, subfolders, files in os.walk(start):
        subfolders[:] = [name for name in subfolders if not _is_left_out(Path(folder, name), ignored)]
        paths = (Path(folder, name) for name in files if name.endswith(".py"))
        yield from (path for path in paths if _is_any(path, names))


def _is_left_out(folder: Path, ignored: list[str]) -> bool:
    is_environment = any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))
    return is_environment or _is_any(folder, ignored)


def _is_any(path: Path, patterns: list[str]) -> bool:
    return any(
        fnmatch(path.as_posix(), f"*/{pattern}") if "/" in pattern else fnmatch(path.name, pattern)
        for pattern in patterns
    )
