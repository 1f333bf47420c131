"""A run's options for graph snapshots, where its tests' files lie, and the command that records them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import pytest

from pytest_rockskip.graphs.snapshot import Origin
from pytest_rockskip.graphs.store import snapshot_folder
from pytest_rockskip.graphs.store.file_names import holds_a_secret
from pytest_rockskip.graphs.store.folder import SnapshotFolder, is_inside, shown
from pytest_rockskip.graphs.store.settings import Settings
from pytest_rockskip.graphs.store.update_words import words_to_update
from pytest_rockskip.hooks.collection import classes_of
from pytest_rockskip.messages import RockskipError, shell_command

_MACHINE = pytest.StashKey[Origin]()
_FOLDER = pytest.StashKey[SnapshotFolder]()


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
    strict = bool(option.rockskip_strict or config.getini("rockskip_strict"))
    return Settings(
        config.rootpath,
        folder,
        update,
        record_missing,
        received,
        other_torch,
        option.rockskip_upgrade,
        strict,
    )


def snapshots_of(config: pytest.Config) -> SnapshotFolder:
    if _FOLDER not in config.stash:
        config.stash[_FOLDER] = SnapshotFolder(settings_of(config).folder)
    return config.stash[_FOLDER]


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


def machine_origin(config: pytest.Config) -> Origin:
    """Where a graph on this machine's accelerator would be recorded, or on its CPU if it has none."""
    if _MACHINE not in config.stash:
        from pytest_rockskip.hooks.run_platform import real_platform_of
        from pytest_rockskip.platform.versions import release_of

        here = real_platform_of(config)
        if not (release := release_of(here.torch or "")):
            raise RockskipError("this test has a graph snapshot, but torch is not installed")
        config.stash[_MACHINE] = Origin(here.os or "linux", release, here.backend or "cpu", here.gpu)
    return config.stash[_MACHINE]


def target_of(item: pytest.Item) -> str:
    """The argument that makes pytest run this test alone, or with its siblings if its id holds a secret."""
    name = item.name.partition("[")[0] if holds_a_secret(item.name) else item.name
    return "::".join([shown(item.path, item.config.invocation_params.dir), *classes_of(item), name])


def update_words(config: pytest.Config, targets: Iterable[str]) -> list[str]:
    """The command that records these tests, not quoted."""
    # Which plugins a machine's environment switches off is no business of another's.
    inherited = re.sub(r"(?<!\S)-p *no:\S+", "", os.environ.get("PYTEST_ADDOPTS", ""))
    arguments = [*shlex.split(inherited), *map(str, config.invocation_params.args)]
    if config.pluginmanager.is_blocked("syrupy"):  # It brings `--snapshot-update`.
        arguments += ["-p", "syrupy"]
    return words_to_update(arguments, config.option.file_or_dir, list(targets), config.invocation_params.dir)


def update_command(config: pytest.Config, targets: Iterable[str]) -> str:
    """The same, ready to paste."""
    return shell_command(update_words(config, targets))
