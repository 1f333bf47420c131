"""The error for anything that the user has to mend."""

from __future__ import annotations

import os


class RockskipError(Exception):
    """Bad input or usage. Shown as `file:line: cause`, never as a traceback."""

    def __init__(
        self, cause: str, file: str | os.PathLike[str] | None = None, line: int | None = None
    ) -> None:
        super().__init__(cause, file, line)
        self.cause, self.file, self.line = cause, file, line

    def __str__(self) -> str:
        if self.file is None:
            return self.cause
        place = os.fspath(self.file) if self.line is None else f"{os.fspath(self.file)}:{self.line}"
        return f"{place}: {self.cause}"
