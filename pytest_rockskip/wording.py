"""Small pieces of messages."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Sequence

_SHOWN = 12


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(items: Sequence[str]) -> list[str]:
    """The first few, and how many more there are."""
    return [*items[:_SHOWN], f"and {len(items) - _SHOWN} more"] if len(items) > _SHOWN else list(items)


def printable(line: str) -> str:
    """Users' text with its newlines and escape codes spelled out, so that it cannot act on a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


def shell_command(words: Sequence[str]) -> str:
    """A command that is safe to paste into this system's shell, whatever its words hold."""
    return " ".join(map(quote_for_windows if sys.platform == "win32" else shlex.quote, words))


def quote_for_windows(word: str) -> str:
    """For PowerShell, and for cmd where one form serves both. `list2cmdline` leaves `&` and `(` bare."""
    if re.fullmatch(r"[\w./:=-]+", word):
        return word
    if "$" in word or "`" in word:  # PowerShell expands these between double quotes.
        return "'" + word.replace("'", "''") + "'"
    escaped = re.sub(r'(\\+)(?="|\Z)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'
