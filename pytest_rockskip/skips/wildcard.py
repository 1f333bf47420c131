"""Text in which `*` is the only wildcard. Nothing here backtracks, so no pattern can be slow."""

from __future__ import annotations

from functools import lru_cache


def wildcard_matches(pattern: str, text: str) -> bool:
    """Whether the pattern matches the whole text."""
    if "*" not in pattern:
        return pattern == text
    first, middle, last = _split(pattern)
    start, end = len(first), len(text) - len(last)
    if start > end or not text.startswith(first) or not text.endswith(last):
        return False
    for part in middle:
        # The leftmost place leaves the most room for the other parts.
        start = text.find(part, start, end)
        if start < 0:
            return False
        start += len(part)
    return True


@lru_cache(maxsize=16384)
def _split(pattern: str) -> tuple[str, tuple[str, ...], str]:
    first, *middle, last = pattern.split("*")
    return first, tuple(filter(None, middle)), last
