"""Reading text as people save it, and writing it atomically."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import stat
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from pytest_rockskip.messages import RockskipError

MEGABYTE = 1024 * 1024
_PAUSES = (0.01, 0.05, 0.2, 0.5, 1, 1, 2)  # In seconds.


@dataclass(frozen=True)
class TextFile:
    """A file's text with plain newlines, and how to save an edit of it the same way."""

    text: str
    encoding: str = "utf-8"
    newline: str = "\n"
    mark: str = ""

    def encode(self, text: str) -> bytes:
        return (self.mark + text.replace("\n", self.newline)).encode(self.encoding)


def read_text(path: Path, *, max_megabytes: int) -> str:
    """Read UTF-8, UTF-16 or UTF-32, with any line ending."""
    return read_text_file(path, max_megabytes=max_megabytes).text


def read_text_file(path: Path, *, max_megabytes: int) -> TextFile:
    """`read_text` for a file that is to be edited. An edit ends all lines as the first one ends."""
    limit = max_megabytes * MEGABYTE
    with _explaining_errors(path), path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        # A pipe reports no size, so its read is bounded instead.
        data = None if size > limit else file.read(-1 if size else limit + 1)
        if data is None or len(data) > limit:
            raise RockskipError(f"larger than the limit of {max_megabytes} MB", path)
        encoding = json.detect_encoding(data)
        try:
            saved = data.decode(encoding)
        except UnicodeDecodeError as error:
            line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
            raise RockskipError(_not_text(error), path, line) from None
    ending = re.search(r"\r\n?|\n", saved)
    text, newline = io.StringIO(saved, newline=None).read(), ending[0] if ending else "\n"
    # These two codecs read either byte order, but write only this machine's.
    if encoding in ("utf-16", "utf-32"):
        return TextFile(text, f"{encoding}-{'le' if data[0] == 0xFF else 'be'}", newline, "\ufeff")
    return TextFile(text, encoding, newline)


@contextlib.contextmanager
def open_text(path: Path, *, max_megabytes: int) -> Iterator[TextIO]:
    """`read_text` for a file that may be too large to hold whole."""
    with _explaining_errors(path), path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > max_megabytes * MEGABYTE:
            raise RockskipError(f"larger than the limit of {max_megabytes} MB; split it", path)
        if not file.seekable():
            raise RockskipError("a pipe cannot be read; save it in a file", path)
        with io.TextIOWrapper(file, json.detect_encoding(file.peek(4))) as text:
            yield text


@contextlib.contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RockskipError(f"cannot read it: {error.strerror}", path) from None
    except UnicodeDecodeError as error:
        raise RockskipError(_not_text(error), path) from None


def _not_text(error: UnicodeDecodeError) -> str:
    return f"not valid {error.encoding.upper()} (byte 0x{error.object[error.start]:02x}); save it as UTF-8"


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` whole or not at all, keeping its permissions and any link to it."""
    target = Path(os.path.realpath(path))
    # Not tempfile: its files get mode 0600 instead of following the umask.
    draft = target.with_name(f".rockskip-{os.urandom(6).hex()}.tmp")
    try:
        for is_last in (False, False, False, True):
            target.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(FileNotFoundError):
                draft.chmod(stat.S_IMODE(target.stat().st_mode))
            # Another run may have taken the draft for a killed one's.
            with contextlib.suppress(*(() if is_last else (FileNotFoundError,))):
                _replace(draft, target)
                break
    except OSError as error:
        raise RockskipError(f"cannot write it: {error.strerror or error}", path) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _replace(draft: Path, target: Path) -> None:
    """Windows refuses for as long as a virus scanner or an indexer has either file open."""
    for pause in _PAUSES if sys.platform == "win32" else ():
        with contextlib.suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(pause)
    return os.replace(draft, target)


def remove_drafts(folder: Path) -> None:
    """Delete what killed processes were writing below a folder. A live one just writes its draft again."""
    for parent, _, names in os.walk(folder):
        for name in names:
            if re.fullmatch(r"\.rockskip-[0-9a-f]+\.tmp", name):
                with contextlib.suppress(OSError):
                    os.unlink(os.path.join(parent, name))
