"""The lines that a summary is made of, and how long ones are cut."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

HEADLINE_ITEMS = 4
HEADLINE_WIDTH = 140
LINE_ITEMS = 8
_NOTES = 5
_NOTE_WIDTH = 240


@dataclass(frozen=True)
class Point:
    """One line of a summary, such as "breaks: 0 -> 1", and the lines that belong under it."""

    label: str
    text: str
    notes: tuple[str, ...] = ()
    brief: str = ""  # what the summary line says of it, if not the same
    is_place: bool = False  # it says where the change starts
    part: str = ""  # of the snapshot, for a count that a budget limits

    def __str__(self) -> str:
        return self.brief or f"{self.label}: {self.text}"


def cut(text: str, whole: bool, width: int = _NOTE_WIDTH) -> str:
    text = " ".join(text.split())
    return text if whole or len(text) <= width else f"{text[:width]} ..."


def first_few(notes: list[str], whole: bool) -> tuple[str, ...]:
    if whole or len(notes) <= _NOTES:
        return tuple(notes)
    return (*notes[:_NOTES], f"and {len(notes) - _NOTES:,} more")


def listed(items: Sequence[str], limit: int | None) -> str:
    if limit is None or len(items) <= limit:
        return ", ".join(items)
    return f"{', '.join(items[:limit])} and {len(items) - limit:,} more"


def transition(
    label: str, before: object, after: object, notes: tuple[str, ...] = (), part: str = ""
) -> Point:
    return Point(label, f"{before} -> {after}", notes, f"{label} {before} -> {after}", part=part)
