"""What the user is told: the error for anything that they have to mend, and small pieces of wording."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import NamedTuple

# How a parity failure begins. Rules and the review page know one by these words.
PARITY_FAILURE, ON_THE_SIDE = "compiled and eager results differ", "with Inductor on the side"
PARITY_MODES = ("off", "on", "inductor")  # Each finds all that those before it do.

_SHOWN = 12
_LONGEST_SPAN = 400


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


class Notice(NamedTuple):
    """Something that the plugin says at the end of a run."""

    topic: str  # Its heading. Notices with an empty topic come first, under none.
    text: str
    fails: bool = False


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def shortened(items: Sequence[str]) -> list[str]:
    """The first few, and how many more there are."""
    return [*items[:_SHOWN], f"and {len(items) - _SHOWN} more"] if len(items) > _SHOWN else list(items)


def printable(line: str) -> str:
    """Users' text with its newlines and escape codes spelled out, so that it cannot act on a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in line)


def markdown_code(text: str) -> str:
    """Only in a code span does GitHub leave markup, addresses, @mentions and #numbers alone."""
    text = printable(text).strip() or " "
    text = text if len(text) <= _LONGEST_SPAN else f"{text[:_LONGEST_SPAN]} ..."
    ticks, padding = backticks_around(text), " " if "`" in text else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"


def backticks_around(text: str, least: int = 1) -> str:
    """More than any run in the text, which therefore cannot close its own span or block."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def shell_command(words: Sequence[str]) -> str:
    """A command that is safe to paste into this system's shell, whatever its words hold."""
    return " ".join(map(quote_for_windows if sys.platform == "win32" else shlex.quote, words))


def quote_for_windows(word: str) -> str:
    """Quote a word for PowerShell. cmd reads it alike, unless it has `$`, a backtick or `%name%`.

    Single quotes would be simpler, but cmd ignores them, and would run what follows an `&`.
    """
    # PowerShell splits a short option at a dot or colon, as in `-p:x`.
    if re.fullmatch(r"(?!-[^-].*[.:])[\w./:=-]+", word):
        return word
    # It also takes typographic quotes for plain ones.
    return '"' + re.sub("[$`\u201c-\u201e]", r"`\g<0>", word).replace('"', '""') + '"'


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
