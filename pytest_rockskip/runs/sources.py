"""Reading the results in any number of logs, JUnit files and folders of them, as one stream."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pytest_rockskip.files import open_text
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.runs.junit import read_junit
from pytest_rockskip.runs.log import SUFFIX, read_log
from pytest_rockskip.runs.result import OtherFormatError, Result

MAX_FILE_MEGABYTES = 2048


def read_results(sources: Iterable[Path], warn: Callable[[str], None]) -> Iterator[tuple[Path, Result]]:
    """Each result with its file, in the file's order. The results of one process share one `Run` object."""
    empty = []
    sources = list(sources)
    for source in sources:
        if not source.is_dir():
            yield from _read(source, warn)
            continue
        read = 0
        for path in _result_files(source):
            try:
                yield from _read(path, warn)
                read += 1
            except OtherFormatError as error:
                warn(f"{error}; passed over")
        if not read:
            empty.append(
                RockskipError(f"the folder holds no JUnit files (*.xml) or logs (*{SUFFIX})", source)
            )
    # PyTorch's runner leaves such a folder after a crash. With nothing else, "no test failed" would mislead.
    if empty and len(empty) == len(sources):
        raise empty[0]
    for problem in empty:
        warn(f"{problem}; passed over")


def _read(path: Path, warn: Callable[[str], None]) -> Iterator[tuple[Path, Result]]:
    with open_text(path, max_megabytes=MAX_FILE_MEGABYTES) as text:
        first = text.read(4096).lstrip()[:1]
        text.seek(0)
        if first not in ("<", "{"):
            raise OtherFormatError("neither JUnit XML nor a log" if first else "the file is empty", path)
        for result in read_junit(text, path) if first == "<" else read_log(text, path, warn):
            yield path, result


def _result_files(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise RockskipError(f"cannot read it: {error.strerror}", error.filename)

    paths = (Path(parent, name) for parent, _, names in os.walk(folder, onerror=refuse) for name in names)
    return sorted(path for path in paths if path.suffix.lower() in (".xml", SUFFIX))
