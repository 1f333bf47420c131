"""A folder of depyf's files for a check that fails, with the script of a parity failure.

`--rockskip-dump` keeps one for each failure. Without it, the first few go into pytest's cache folder.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from pytest_rockskip.files import read_text, write_atomically
from pytest_rockskip.graphs.torch_api.events import FrameCompiled, GraphMade, Observer
from pytest_rockskip.hooks import workers
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.secrecy import masked

if TYPE_CHECKING:
    from pytest_rockskip.graphs.observers.dump import DepyfDump

# In each folder: where it was written, and the digest of each file. Only what still fits it is ever deleted.
_LISTING = ".rockskip-dump.json"
_ABOUT = "about.txt"
_SCRIPT = "repro.py"
_FIRST_FAILURES = 3
_AFTER_THE_PASSES = (
    "These graphs are as torch's last pass left them. --rockskip-dump keeps each as it was made."
)
_LAST_CAPTURE = pytest.StashKey["tuple[pytest.Item, DepyfDump | _LateDump]"]()
_RUN_FOLDER = pytest.StashKey[Path]()


class _LateDump(Observer):
    """Only holds on to the graphs, so that a check which passes pays nothing."""

    def __init__(self) -> None:
        self.steps: list[Callable[[DepyfDump], None]] = []

    def graph_made(self, made: GraphMade) -> None:
        given = made.graph, made.stage, made.module
        self.steps.append(lambda dump: dump.add_stage(*given))

    def frame_compiled(self, done: FrameCompiled) -> None:
        given = done.graph, done.rewritten
        self.steps.append(lambda dump: dump.add_frame(*given))

    def add_traced(self, module: object) -> None:
        self.steps.append(lambda dump: dump.add_traced(module))

    def contents(self) -> tuple[dict[str, str], list[str]]:
        from pytest_rockskip.graphs.observers.dump import DepyfDump

        dump = DepyfDump()
        for step in self.steps:
            step(dump)
        files, missing = dump.contents()
        return files, [*missing, _AFTER_THE_PASSES] if len(self.steps) > 1 else missing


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
    return (_new_dump(item),)


def add_traced(item: pytest.Item, graph: object) -> None:
    """What `assert_match` was given. A bare `fx.Graph` is printed by the module that owns it."""
    module = getattr(graph, "graph_module", None) or getattr(graph, "owning_module", None) or graph
    _new_dump(item).add_traced(module)


def is_among_first(item: pytest.Item, kind: str) -> bool:
    """Claim one of the run's few places for failures of this kind. An expected failure gets none."""
    from pytest_rockskip.hooks.private import is_marked_xfail
    from pytest_rockskip.hooks.skipping.actions import expects_failure

    if expects_failure(item) or is_marked_xfail(item):
        return False
    for number in range(_FIRST_FAILURES):
        # A file, since xdist's workers share the places.
        with contextlib.suppress(OSError):
            (_run_folder(item.config) / f".{kind}-{number}").touch(exist_ok=False)
            return True
    return False


def settle(
    item: pytest.Item,
    name: str | None,
    failure: str | None,
    *,
    files: Mapping[str, bytes] | None = None,
    graph: object = None,
    has_a_place: bool = False,
) -> str:
    """Write the check's folder if it has failed. Returns what to add to the failure's message.

    A parity failure brings the `files` of its script, and the `graph` to dump if nothing was captured.
    """
    config = item.config
    if graph is not None and config.stash.get(_LAST_CAPTURE, (None, None))[0] is not item:
        add_traced(item, graph)
    owner, dump = config.stash.get(_LAST_CAPTURE, (None, None))
    if owner is not item or dump is None:
        return ""
    del config.stash[_LAST_CAPTURE]
    if isinstance(dump, _LateDump) and not (
        failure and dump.steps and (has_a_place or is_among_first(item, "dump"))
    ):
        return ""
    from pytest_rockskip.graphs.store.folder import shown

    top = _top_folder(config) if config.option.rockskip_dump else _run_folder(config)
    folder = _free_folder(item, name, top)
    if failure is None:
        return ""
    texts, missing = dump.contents()
    title = item.nodeid if name is None else f"{item.nodeid}, name={name!r}"
    about = "\n\n".join(filter(None, [title, "\n".join(missing), failure]))
    texts = {_ABOUT: f"{about}\n", **texts}
    written = {key: masked(text).encode(errors="backslashreplace") for key, text in texts.items()} | dict(
        files or {}
    )
    try:
        _write(folder, top, written)
    except RockskipError as error:
        return f"\nno dump was kept: {error}"
    place = shown(folder, config.invocation_params.dir)
    return f"\nrepro: {place}/{_SCRIPT}" * (_SCRIPT in written) + f"\ndump: {place}"


def _free_folder(item: pytest.Item, name: str | None, top: Path) -> Path:
    from pytest_rockskip.graphs.store.file_names import new_stem_of
    from pytest_rockskip.hooks.snapshots.settings import folder_for, names_of

    parent = folder_for(item.path, item.config.rootpath) or item.path.stem
    stem = new_stem_of(parent, names_of(item), name).rstrip(". ")  # Windows would drop these.
    # What is left of a folder after its removal is the user's, and must not pass for this run's.
    for suffix in itertools.chain([""], map("~{}".format, itertools.count(2))):
        folder = top / parent / f"{stem}{suffix}"
        _remove(folder, top)  # An earlier attempt's, if the test is being retried.
        if not os.path.lexists(folder):
            break
    return folder


def _new_dump(item: pytest.Item) -> DepyfDump | _LateDump:
    dump: DepyfDump | _LateDump = _LateDump()
    if item.config.option.rockskip_dump:
        from pytest_rockskip.graphs.observers.dump import DepyfDump

        dump = DepyfDump()
    item.config.stash[_LAST_CAPTURE] = item, dump
    return dump


def _top_folder(config: pytest.Config) -> Path:
    # No shell expands a `~` after `=`.
    return Path(
        os.path.abspath(config.invocation_params.dir / os.path.expanduser(config.option.rockskip_dump))
    )


def _run_folder(config: pytest.Config) -> Path:
    """This run's own, in pytest's cache, where it replaces an earlier run's; or else a temporary one."""
    if _RUN_FOLDER not in config.stash:
        run = str(getattr(config, "workerinput", {}).get("testrunuid") or uuid.uuid4().hex)
        name = hashlib.sha256(run.encode()).hexdigest()[:8]
        folder = Path(tempfile.gettempdir(), f"rockskip-{name}")
        with contextlib.suppress(AttributeError, OSError):  # There is no cache, or it is read-only.
            parent = config.cache.mkdir("rockskip")
            (parent / name).mkdir(exist_ok=True)
            folder = parent / name
            for earlier in set(parent.iterdir()) - {folder}:
                shutil.rmtree(earlier, ignore_errors=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        config.stash[_RUN_FOLDER] = folder
    return config.stash[_RUN_FOLDER]


def _write(folder: Path, top: Path, files: dict[str, bytes]) -> None:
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
