"""A snapshot's notes: why Dynamo broke a graph or compiled again, in words that are fit to commit."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path, PurePath

from pytest_rockskip.graphs.program import CompileEvent
from pytest_rockskip.graphs.snapshot import Note
from pytest_rockskip.graphs.statements import Place
from pytest_rockskip.secrecy import masked

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")
_PATH = re.compile(r"""(?<![\w:/.])(?:/|[A-Za-z]:\\)(?:[^\s'"`:/\\]+[/\\])+[^\s'"`:/\\,)]+(?::\d+)?""")
# An address or an id(), and the number of a compile.
_OF_THIS_PROCESS = re.compile(r" at 0x[0-9a-fA-F]+|\A\d+/\d+(?:_\d+)?: ")
_IDENTITY = re.compile(r"\b(?:0x[0-9a-fA-F]{8,}|\d{10,})\b|(?<=, )\d{6,}(?=\))")

# torch's text may have been cut within a string.
_STRING = r"""[bB]?(?:'(?:[^'\\]|\\.)*(?:'|\\?\Z)|"(?:[^"\\]|\\.)*(?:"|\\?\Z))"""
# Each keeps its group, where torch quotes a name from the source, and drops any other string.
_KEY = re.compile(
    rf"((?:\b[LG]|_modules|_parameters|_buffers|kwargs|__dict__)\['\w+')|(?<=[\w\])]\[){_STRING}", re.DOTALL
)
_VALUE = re.compile(
    r"""(\btensor '(?:\['[\w.]+'\]|[^'\s])*'|(?<=[\w\])]\[)'[\w.]+'|<class '[\w.<>]+'>|\bbackend='\w+'"""
    r"""|___dict_contains\('\w+'(?=, [^,]*\.__dict__\))"""
    rf"""|argument types \[[\w', ]*\])|(?<!\w){_STRING}""",
    re.DOTALL,
)
# What the user passed to `graph_break` or `disable`, which torch repeats without quotes.
_MESSAGE = re.compile(r"(graph break\. Message: |\(reason: )(?!None\b).*", re.DOTALL)


def note_of(event: CompileEvent, root: Path | None) -> Note:
    """It names files from `root`, the project's folder."""
    place = Place(event.file, event.line) if event.file else None
    cause = without_values(event.cause)
    for folder in filter(None, (root, place and Path(event.file).parent)):
        if len(folder.parts) > 1:  # These may hold spaces, at which the pattern for other paths stops.
            cause = re.sub(
                rf"{re.escape(str(folder))}[/\\][\w./\\-]+(?::\d+)?", lambda m: _file_in(m[0], root), cause
            )
    cause = _PATH.sub(lambda match: _file_in(match[0], root), cause)
    cause = _IDENTITY.sub("...", _OF_THIS_PROCESS.sub("", cause))
    file = _portable(Path(event.file), root)
    return cleaned(Note(event.kind, file, event.function, cause, place, event.source, event.hints))


def cleaned(note: Note) -> Note:
    """Without secrets and the user's strings, which the notes of format 2 may hold."""
    return replace(note, file=masked(note.file), cause=masked(without_values(note.cause)))


def without_values(cause: str) -> str:
    """torch's words with `'...'` for each string value in them, such as the one that a guard expects."""
    for pattern in (_KEY, _VALUE):
        cause = pattern.sub(lambda match: match[1] or "'...'", cause)
    return _MESSAGE.sub(lambda match: match[1] + ("...)" if match[1][0] == "(" else "..."), cause)


def _file_in(text: str, root: Path | None) -> str:
    return _portable(Path(re.sub(r":\d+\Z", "", text)), root)


def _portable(path: PurePath, root: Path | None) -> str:
    """A file's name as it is on every machine."""
    if installed := _INSTALLED.match(path.as_posix()):
        return path.as_posix()[installed.end() :]
    return path.relative_to(root).as_posix() if root and path.is_relative_to(root) else path.name
