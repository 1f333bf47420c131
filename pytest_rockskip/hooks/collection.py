"""The one record of what a process collected: ids as patterns see them, and the files that it saw whole."""

from __future__ import annotations

import glob
import os
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pytest

from pytest_rockskip.runs.writing import masked_each
from pytest_rockskip.skips.dead import Seen, is_environment

_NAME = "rockskip-collection"

_MASKED = pytest.StashKey[dict[str, str]]()
_PATHS = pytest.StashKey[dict[Path, str]]()


@dataclass(frozen=True)
class Collection:
    """Files are named as `path_in_root` names them."""

    items: tuple[pytest.Item, ...]  # Before `-k`, a shard or a plugin took any away.
    whole: frozenset[str]  # Files whose every test is among the items.
    partial: frozenset[str]  # Files that loaded, but of which `file::test` or `--lf` may have left some out.
    broken: frozenset[str]  # Files and folders that failed or were skipped, whole or in a class.


def install(config: pytest.Config) -> None:
    """Call before collection. Runs that need no record do not pay for one."""
    if not config.pluginmanager.has_plugin(_NAME):
        config.pluginmanager.register(_CollectionRecorder(config), _NAME)


def collection_of(config: pytest.Config) -> Collection | None:
    """What this process collected, from `pytest_collection_modifyitems` on. None if it was cut short.

    An xdist controller collects nothing: have its workers tell it what they make of theirs.
    """
    recorder = config.pluginmanager.get_plugin(_NAME)
    return recorder.collection if isinstance(recorder, _CollectionRecorder) else None


def seen_in(config: pytest.Config, collection: Collection) -> Seen:
    """How much of the suite the collection shows, for judging patterns."""
    known = collection.whole | collection.partial | collection.broken
    unseen = known.union(files_on_disk(config)) - collection.whole
    # Tests outside the root directory, as with --pyargs, have neighbours that no search would find.
    is_elsewhere = any(file.startswith("../") for file in known)
    return Seen(collection.whole, unseen, None if is_elsewhere else (config.rootpath,))


def is_test_file(collector: pytest.Collector) -> bool:
    # In pytest 7 a package is a file too.
    return isinstance(collector, pytest.File) and not isinstance(collector, pytest.Package)


class _CollectionRecorder:
    def __init__(self, config: pytest.Config) -> None:
        self.collection: Collection | None = None
        self._config = config
        self._items: list[pytest.Item] = []
        self._loaded: dict[pytest.CollectReport, str] = {}
        self._reported: set[str] = set()
        self._broken: set[str] = set()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        outcome = yield
        file = path_in_root(self._config, collector.path)
        if outcome.excinfo or not outcome.get_result().passed:
            self._broken.add(file)
        elif is_test_file(collector):
            self._loaded[outcome.get_result()] = file

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        # pytest reports a file only if it took all of it, which `file::test` does not.
        if file := self._loaded.get(report):
            self._reported.add(file)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._items.append(item)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self) -> Generator[None, Any, None]:
        # Under --lf, pytest leaves tests out before any plugin sees them.
        whole = set() if getattr(self._config.option, "lf", False) else self._reported - self._broken
        partial = set(self._loaded.values()) - whole - self._broken
        self.collection = Collection(
            tuple(self._items), frozenset(whole), frozenset(partial), frozenset(self._broken)
        )
        yield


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
    return is_environment(folder) or _is_any(folder, ignored)


def _is_any(path: Path, patterns: list[str]) -> bool:
    return any(
        fnmatch(path.as_posix(), f"*/{pattern}") if "/" in pattern else fnmatch(path.name, pattern)
        for pattern in patterns
    )


def path_in_root(config: pytest.Config, path: Path) -> str:
    """The path that patterns see. Outside the root directory it starts with `../`."""
    known = config.stash.setdefault(_PATHS, {})
    if path not in known:
        try:
            known[path] = os.path.relpath(path, config.rootpath).replace(os.sep, "/")
        except ValueError:  # On another drive.
            known[path] = "/".join(("..", *path.parts[1:]))
    return known[path]


def node_id_of(item: pytest.Item) -> str:
    """The id that patterns see. pytest's own loses the path of a test outside the root directory."""
    return "::".join((path_in_root(item.config, item.path), *classes_of(item), item.name))


def logged_id(item: pytest.Item) -> str:
    """The id that logs hold: `node_id_of` without secrets. Two tests may share one."""
    names = (path_in_root(item.config, item.path), *classes_of(item), item.name)
    return "::".join(logged_names(item.config, names))


def logged_names(config: pytest.Config, names: Sequence[str]) -> list[str]:
    """The names without secrets. Each is masked once, so an id stays the same if a test sets a secret."""
    known = config.stash.setdefault(_MASKED, {})
    if new := [name for name in names if name not in known]:
        known |= masked_each(new)
    return [known[name] for name in names]


def classes_of(item: pytest.Item) -> tuple[str, ...]:
    names = []
    node = item.parent
    while node is not None and node.parent is not None and not isinstance(node, pytest.File):
        names.append(node.name)
        node = node.parent
    return tuple(reversed(names)) if isinstance(node, pytest.File) else ()
