"""Colour for the diffs in a text. It is added as the text is printed, so that no file gets any."""

from __future__ import annotations

import re

# A diff's title, as `describe` writes it, and the lines that follow.
_DIFF = re.compile(r"^## (?:graph \d.*|head of the snapshot)(?:\n(?:@@|[-+ ]).*)+", re.MULTILINE)
_CODES = {"#": 1, "@": 36, "-": 31, "+": 32}
_MARKED_LINE = re.compile(r"^[-+@#].*", re.MULTILINE)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def coloured(text: str) -> str:
    return _DIFF.sub(lambda diff: _MARKED_LINE.sub(_coloured_line, diff[0]), text)


def uncoloured(text: str) -> str:
    return _COLOUR.sub("", text)


def _coloured_line(line: re.Match[str]) -> str:
    return f"\x1b[{_CODES[line[0][0]]}m{line[0]}\x1b[0m"
