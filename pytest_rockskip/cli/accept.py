"""`rockskip accept`: merge received snapshots from a CI matrix."""

from __future__ import annotations

import argparse
import re
from pathlib import Path

from pytest_rockskip.cli.common import warn
from pytest_rockskip.files import remove_drafts
from pytest_rockskip.graphs.store import folder
from pytest_rockskip.graphs.store.file_names import Series, series_text
from pytest_rockskip.graphs.store.project import find_project
from pytest_rockskip.graphs.store.results import Received, read_received
from pytest_rockskip.graphs.store.updates import Conflict, plan_acceptance
from pytest_rockskip.messages import RockskipError, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folders",
        nargs="*",
        type=Path,
        metavar="DIR",
        help="what --rockskip-received wrote, also in green jobs; or a folder that holds several of those",
    )
    parser.add_argument(
        "--retire",
        action="append",
        type=_series,
        default=[],
        metavar="SERIES",
        help="drop an old torch series, such as 2.9, without changing what newer ones compare with",
    )


def run(args: argparse.Namespace) -> int:
    if not args.folders and not args.retire:
        raise RockskipError("name the folders that --rockskip-received wrote, or a series to --retire")
    here = Path.cwd()
    root, snapshots = find_project(here)
    for download in args.folders:
        if folder.is_inside(download, snapshots) or folder.is_inside(snapshots, download):
            raise RockskipError(f"overlaps the snapshot folder {folder.shown(snapshots, here)}", download)
    results = [result for download in args.folders for result in read_received(download)]
    plan = plan_acceptance(snapshots, results, set(args.retire))
    _warn_of_strays([result for result in results if not result.passed], root, args.retire)

    for late in plan.downgrades:
        warn(f"{late.source} holds less than the file that it replaces; run pytest --rockskip-upgrade")
    if too_long := [path for path in plan.writes if folder.is_too_long(path, root)]:
        warn(folder.explain_too_long(too_long, here))

    remove_drafts(snapshots)
    # Deleting comes last, so that an interruption loses nothing.
    for path, snapshot in plan.writes.items():
        verb = "updated" if path.exists() else "added"
        folder.write(path, snapshot)
        print(printable(f"{verb} {folder.shown(path, here)}"))
    for path in plan.deletions:
        folder.delete(path, snapshots)
        print(printable(f"deleted {folder.shown(path, here)}"))
    for conflict in plan.conflicts:
        print("\n".join(map(printable, _explain(conflict))))
    if not (plan.writes or plan.deletions or plan.conflicts):
        print("nothing to change")
    return 1 if plan.conflicts else 0


def _series(text: str) -> Series:
    match = re.fullmatch(r"(?:torch)?([0-9]{1,9})\.([0-9]{1,9})", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not a torch series such as 2.9")
    return int(match[1]), int(match[2])


def _warn_of_strays(sent: list[Received], root: Path, retired: list[Series]) -> None:
    for series in sorted({result.platform.series for result in sent}.intersection(retired)):
        warn(f"ignoring what torch {series_text(series)} sent, as it is being retired")
    for name in sorted({result.check.folder for result in sent}):
        if not (source := folder.source_of(root, name)).exists():
            warn(f"received snapshots for {source}, which does not exist; is this the right branch?")


def _explain(conflict: Conflict) -> list[str]:
    return [
        f"conflict: two {conflict.platform} jobs found different graphs for {conflict.check}",
        *(
            f"  {one.source}{' (passed with the stored one)' if one.passed else ''}"
            for one in conflict.between
        ),
        "  They share a file, so this check was left as it is. Leave out one job's folder, or give the",
        "  check a name=... for each configuration.",
    ]
