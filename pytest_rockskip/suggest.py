"""Messages for a mistyped word."""

from __future__ import annotations

from collections.abc import Iterable

_LONGEST_WORD = 200


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """`; did you mean 'x'?` if a known word is close, else nothing."""
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word[:_LONGEST_WORD].lower(), spellings, n=1)
    return f"; did you mean {spellings[close[0]]!r}?" if close else ""


def unknown(kind: str, word: str, known: Iterable[str]) -> str:
    """Say that `word` is none of a short list, and suggest the closest or else name them all."""
    choices = list(known)
    advice = did_you_mean(word, choices) or f"; choose from {', '.join(choices)}"
    return f"unknown {kind} {word!r}{advice}"
