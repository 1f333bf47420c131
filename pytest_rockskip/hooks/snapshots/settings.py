"""A run's options for graph snapshots, where its tests' files lie, and the command that records them."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.store.folder import is_inside, shown, snapshot_folder
from pytest_rockskip.hooks.node_ids import classes_of
from pytest_rockskip.wording import shell_command


@dataclass(frozen=True)
class Settings:
    root: Path
    folder: Path
    update: bool
    record_missing: bool
    received: Path | None
    other_torch: str


def settings_of(config: pytest.Config) -> Settings:
    option = config.option
    other_torch = option.rockskip_other_torch or config.getini("rockskip_other_torch") or "fail"
    if other_torch not in ("fail", "warn"):
        raise RockskipError(f"rockskip_other_torch must be fail or warn, not {other_torch!r}", config.inipath)
    folder = snapshot_folder(config.rootpath, config.getini("rockskip_snapshot_dir"))
    # No shell expands a `~` after `=`.
    given = option.rockskip_received
    received = config.invocation_params.dir / os.path.expanduser(given) if given else None
    if received and (is_inside(received, folder) or is_inside(folder, received)):
        raise RockskipError(
            f"--rockskip-received={given} overlaps the snapshot folder "
            f"{shown(folder, config.rootpath)}; name a folder of its own"
        )
    update = getattr(option, "update_snapshots", False)
    record_missing = update or getattr(option, "update_new_snapshots_only", False)
    return Settings(config.rootpath, folder, update, record_missing, received, other_torch)


def refuse_shared_folder(config: pytest.Config, settings: Settings) -> None:
    """syrupy deletes whatever it does not know in its own folder, which it looks for beside every test."""
    theirs = Path(getattr(config.option, "snapshot_dirname", "__snapshots__"))
    if theirs.is_absolute():
        overlaps = is_inside(theirs, settings.folder) or is_inside(settings.folder, theirs)
    else:
        ours = shown(settings.folder, settings.root).lower().split("/")
        first = next((part for part in theirs.parts if part != ".."), None)
        overlaps = first is None or first.lower() in ours
    if overlaps:
        raise RockskipError(
            f"syrupy's folder (--snapshot-dirname={theirs}) overlaps the graph snapshots in "
            f"{shown(settings.folder, settings.root)}, and syrupy would delete them; "
            "change it or rockskip_snapshot_dir"
        )


def folder_for(test_file: Path, root: Path) -> str | None:
    """A test file's folder within the snapshot folder. None outside the root directory."""
    if not test_file.is_relative_to(root):
        return None
    return test_file.relative_to(root).as_posix().removesuffix(".py")


def names_of(item: pytest.Item) -> tuple[str, ...]:
    """The classes and the test. Not from the node id, where xdist adds a group and `::` may be data."""
    twins = {node.name for node in item.listchain() if isinstance(node, pytest.Class) and _has_twin(node)}
    # No class has a `+` in its name, so it brings a digest into the file name.
    return (*(name + "+" * (name in twins) for name in classes_of(item)), item.name)


def _has_twin(node: pytest.Class) -> bool:
    """Whether a class beside it differs only in case, be it selected in this run or not."""
    owner, folded = getattr(node.parent, "obj", None), node.name.lower()
    namesakes = (name for name in dir(owner) if name != node.name and name.lower() == folded)
    return any(isinstance(getattr(owner, name), type) for name in namesakes)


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
