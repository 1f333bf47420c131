"""Reading text as people save it, and writing it atomically."""

from __future__ import annotations

import codecs
import contextlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from pytest_rockskip.errors import RockskipError

MEGABYTE = 1024 * 1024

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


@dataclass(frozen=True)
class TextFile:
    """A file's text with plain newlines, and how to save an edit of it the same way."""

    text: str
    encoding: str = "utf-8"
    mark: bytes = b""
    newline: str = "\n"

    def encode(self, text: str) -> bytes:
        return self.mark + text.replace("\n", self.newline).encode(self.encoding)


def read_text_file(path: Path, *, max_megabytes: int) -> TextFile:
    """Read UTF-8, or UTF-16 or UTF-32 with a byte order mark, with any line ending."""
    limit = max_megabytes * MEGABYTE
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe reports no size, so its read is bounded instead.
            data = None if size > limit else file.read(-1 if size else limit + 1)
    except OSError as error:
        raise RockskipError(f"cannot read it: {error.strerror}", path) from None
    if data is None or len(data) > limit:
        raise RockskipError(f"larger than the limit of {max_megabytes} MB", path)

    mark, encoding = next((pair for pair in _MARKS if data.startswith(pair[0])), (b"", "utf-8"))
    data = data[len(mark) :]
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        cause = f"not valid {encoding.upper()} (byte 0x{data[error.start]:02x}); save it as UTF-8"
        raise RockskipError(cause, path, line) from None
    if "\0" in text:
        cause = "holds NUL bytes, so it is binary or UTF-16 without a byte order mark; save it as UTF-8"
        raise RockskipError(cause, path, text.count("\n", 0, text.index("\0")) + 1)

    endings = {"\n": text.count("\n"), "\r\n": text.count("\r\n"), "\r": text.count("\r")}
    endings["\n"] -= endings["\r\n"]
    endings["\r"] -= endings["\r\n"]
    newline = max(endings, key=endings.__getitem__)
    return TextFile(text.replace("\r\n", "\n").replace("\r", "\n"), encoding, mark, newline)


def write_atomically(path: Path, data: bytes) -> None:
    """Replace `path` whole or not at all, keeping its permissions and any link to it."""
    target = Path(os.path.realpath(path))
    # Not tempfile: its files get mode 0600 instead of following the umask.
    draft = target.with_name(f".rockskip-{os.urandom(6).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        with contextlib.suppress(FileNotFoundError):
            draft.chmod(stat.S_IMODE(target.stat().st_mode))
        os.replace(draft, target)
    except OSError as error:
        raise RockskipError(f"cannot write it: {error.strerror or error}", path) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
