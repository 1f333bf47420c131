"""Opening result files, which can be too large to read whole."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TextIO

from pytest_rockskip import files
from pytest_rockskip.errors import RockskipError

MAX_FILE_MEGABYTES = 2048
# Of one XML tag or one line of a log.
MAX_PIECE_MEGABYTES = 32


class OtherFormatError(RockskipError):
    """A file of another kind, such as a coverage report. In a folder it is passed over."""


def open_text(path: Path) -> contextlib.AbstractContextManager[TextIO]:
    return files.open_text(path, max_megabytes=MAX_FILE_MEGABYTES)
