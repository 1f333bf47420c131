"""Small pieces of messages."""

from __future__ import annotations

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
