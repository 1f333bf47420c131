"""The one meaning of a dead pattern: it matches no test, and no test that it could match went unseen."""

from __future__ import annotations

import glob
import os
from collections.abc import Collection, Container, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pytest_rockskip.skips.index import Match, RuleIndex
from pytest_rockskip.skips.pattern import PathPattern


@dataclass(frozen=True)
class Seen:
    """How much of a suite is known. Files are given as patterns see them."""

    whole: Collection[str]  # Files whose every test is known.
    unseen: Collection[str]  # The suite's other files: not collected, skipped, broken or collected in part.
    roots: Sequence[Path] | None  # Where any other file would lie. None if it could lie anywhere.


def dead_patterns(index: RuleIndex, alive: Container[Match], seen: Seen) -> list[Match]:
    """`alive` holds the patterns that match a collected test, selected or not, or a file skipped whole."""
    return fully_seen(index, [match for match in index.all() if match not in alive], seen)


def fully_seen(index: RuleIndex, matches: Sequence[Match], seen: Seen) -> list[Match]:
    """Those of the index's patterns that can match no test beyond the known ones."""
    unsure = set(index.pointing_into(seen.unseen))
    if seen.unseen or not seen.whole:
        unsure.update(index.without_path())
    in_reach = {*index.pointing_into(seen.whole), *index.without_path()}
    candidates = [match for match in matches if match not in unsure]
    gone = _gone(index, [match for match in candidates if match not in in_reach], seen.roots)
    return [match for match in candidates if match in in_reach or match in gone]


def is_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in ("pyvenv.cfg", "conda-meta"))


def _gone(index: RuleIndex, matches: Sequence[Match], roots: Sequence[Path] | None) -> set[Match]:
    """The patterns whose path names no file at all, not even one that a plain run would leave out."""
    if roots is None:
        return set()
    # The bundled table names PyTorch's files, which need not be here.
    gone = {
        match
        for match in matches
        if not match.rule.bundled and not any(_is_below(root, match.pattern.path) for root in roots)
    }
    if gone:
        gone.difference_update(index.pointing_into(file for root in roots for file in all_files(root)))
    return gone


def _is_below(root: Path, path: PathPattern | None) -> bool:
    """Also finds what `all_files` does not visit: hidden folders, links, and paths that start with `..`."""
    assert path is not None
    parts = ("*".join(map(glob.escape, component.split("*"))) for component in path.components)
    return any(glob.iglob("/".join(parts), root_dir=root))


def all_files(root: Path) -> Iterator[str]:
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = [
            name for name in subfolders if name[0] != "." and not is_environment(Path(folder, name))
        ]
        below = Path(folder).relative_to(root).as_posix()
        yield from (name if below == "." else f"{below}/{name}" for name in files)
