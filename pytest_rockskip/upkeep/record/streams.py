"""Opening result files, which can be too large to read whole."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.files import MEGABYTE

MAX_FILE_MEGABYTES = 2048
# Of one XML tag or one line of a log.
MAX_PIECE_MEGABYTES = 32


class OtherFormatError(RockskipError):
    """A file of another kind, such as a coverage report. In a folder it is passed over."""


@contextlib.contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """UTF-8, or UTF-16 or UTF-32 with a byte order mark, with any line ending."""
    try:
        with path.open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_MEGABYTES * MEGABYTE:
                raise RockskipError(f"larger than the limit of {MAX_FILE_MEGABYTES} MB; split it", path)
            if not file.seekable():
                raise RockskipError("a pipe cannot be read; save the results in a file", path)
            start = file.peek(4)[:4]
            if start in (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE):
                encoding = "utf-32"
            elif start[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
                encoding = "utf-16"
            elif b"\0" in start and start.strip(b"\0"):
                raise RockskipError("binary, or UTF-16 without a byte order mark; save it as UTF-8", path)
            else:
                encoding = "utf-8-sig"
            with io.TextIOWrapper(file, encoding) as text:
                yield text
    except OSError as error:
        raise RockskipError(f"cannot read it: {error.strerror}", path) from None
    except UnicodeDecodeError as error:
        cause = f"not valid {error.encoding.upper()} (byte 0x{error.object[error.start]:02x})"
        raise RockskipError(f"{cause}; save it as UTF-8", path) from None
