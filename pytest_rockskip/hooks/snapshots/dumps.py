"""`--rockskip-dump`: a folder of depyf's files for each check that fails, and none from an earlier run."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_rockskip.files import read_text, write_atomically
from pytest_rockskip.hooks import workers
from pytest_rockskip.messages import RockskipError

if TYPE_CHECKING:
    from pytest_rockskip.graphs.observers.dump import DepyfDump
    from pytest_rockskip.graphs.torch_api.events import Observer

# In each folder: where it was written, and the digest of each file. Only what still fits it is ever deleted.
_LISTING = ".rockskip-dump.json"
_ABOUT = "about.txt"
_LAST_CAPTURE = pytest.StashKey["tuple[pytest.Item, DepyfDump]"]()


def install(config: pytest.Config) -> None:
    """Refuse a folder that cannot serve, and take an earlier run's dumps out of it."""
    from pytest_rockskip.graphs.store import snapshot_folder
    from pytest_rockskip.graphs.store.folder import is_inside

    top, option = _top_folder(config), f"--rockskip-dump={config.option.rockskip_dump}"
    existing = next(path for path in (top, *top.parents) if os.path.lexists(path))
    if not os.path.isdir(existing):
        raise pytest.UsageError(f"{option}: {existing} is not a folder")
    if is_inside(top, snapshot_folder(config.rootpath, config.getini("rockskip_snapshot_dir"))):
        raise pytest.UsageError(f"{option} lies in the snapshot folder; name a folder of its own")
    if workers.is_worker(config) or config.option.collectonly or config.option.help:
        return
    for folder in [Path(parent) for parent, _, names in os.walk(top) if _LISTING in names]:
        _remove(folder, top)


def observers_for(item: pytest.Item) -> tuple[Observer, ...]:
    """For a capture that is about to start."""
    return (_new_dump(item),) if item.config.option.rockskip_dump else ()


def add_traced(item: pytest.Item, graph: object) -> None:
    """What `assert_match` was given. A bare `fx.Graph` is printed by the module that owns it."""
    if item.config.option.rockskip_dump:
        module = getattr(graph, "graph_module", None) or getattr(graph, "owning_module", None) or graph
        _new_dump(item).add_traced(module)


def settle(item: pytest.Item, name: str | None, failure: str | None) -> str:
    """Write the check's folder if it has failed. Returns what to add to the failure's message."""
    from pytest_rockskip.graphs.store.file_names import new_stem_of
    from pytest_rockskip.graphs.store.folder import shown
    from pytest_rockskip.hooks.snapshots.settings import folder_for, names_of

    config = item.config
    owner, dump = config.stash.get(_LAST_CAPTURE, (None, None))
    if owner is not item or dump is None:
        return ""
    del config.stash[_LAST_CAPTURE]
    top, parent = _top_folder(config), folder_for(item.path, config.rootpath) or item.path.stem
    stem = new_stem_of(parent, names_of(item), name).rstrip(". ")  # Windows would drop these.
    # What is left of a folder after its removal is the user's, and must not pass for this run's.
    for suffix in itertools.chain([""], map("~{}".format, itertools.count(2))):
        folder = top / parent / f"{stem}{suffix}"
        _remove(folder, top)  # An earlier attempt's, if the test is being retried.
        if not os.path.lexists(folder):
            break
    if failure is None:
        return ""
    files, missing = dump.contents()
    title = item.nodeid if name is None else f"{item.nodeid}, name={name!r}"
    about = "\n\n".join(filter(None, [title, "\n".join(missing), failure]))
    try:
        _write(folder, top, {_ABOUT: f"{about}\n", **files})
    except RockskipError as error:
        return f"\nno dump was kept: {error}"
    return f"\ndump: {shown(folder, config.invocation_params.dir)}"


def _new_dump(item: pytest.Item) -> DepyfDump:
    from pytest_rockskip.graphs.observers.dump import DepyfDump

    dump = DepyfDump()
    item.config.stash[_LAST_CAPTURE] = item, dump
    return dump


def _top_folder(config: pytest.Config) -> Path:
    # No shell expands a `~` after `=`.
    return Path(
        os.path.abspath(config.invocation_params.dir / os.path.expanduser(config.option.rockskip_dump))
    )


def _write(folder: Path, top: Path, texts: dict[str, str]) -> None:
    files = {name: text.encode(errors="backslashreplace") for name, text in texts.items()}
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    # First, so that the next run can clear up after one that was killed here.
    listing = {"folder": folder.relative_to(top).as_posix(), "files": digests}
    write_atomically(folder / _LISTING, json.dumps(listing).encode())
    for name, data in files.items():
        write_atomically(folder / name, data)


def _remove(folder: Path, top: Path) -> None:
    """A folder that the user has moved or copied is theirs, and so is a file that they added or edited."""
    with contextlib.suppress(RockskipError, OSError, ValueError, LookupError, TypeError):
        listing = json.loads(read_text(folder / _LISTING, max_megabytes=16))
        if listing["folder"] != folder.relative_to(top).as_posix():
            return
        for file in [file for file in folder.iterdir() if file.name in listing["files"] and file.is_file()]:
            if hashlib.sha256(file.read_bytes()).hexdigest() == listing["files"][file.name]:
                file.unlink()
        (folder / _LISTING).unlink()
        while folder != top:
            folder.rmdir()
            folder = folder.parent
