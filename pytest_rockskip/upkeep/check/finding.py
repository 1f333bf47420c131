"""What `rockskip check` reports."""

from __future__ import annotations

from typing import NamedTuple


class Finding(NamedTuple):
    file: str
    line: int
    kind: str
    text: str
    is_fault: bool = True  # False for what is worth a look, but may be meant.

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.kind}: {self.text}"
