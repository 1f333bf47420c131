"""The statements that a traceback passes through, and whether a rule's `at` names them."""

from __future__ import annotations

import ast
import linecache
import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from pytest_rockskip.secrecy import MASK

# Joins the statements of one `at`, all of which the traceback must pass through.
THEN = " -> "

_MAX_STATEMENTS = 20
_LIBRARIES = re.compile(r"[\\/](?:site-packages|dist-packages|pytest_rockskip)[\\/]|\A<")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_STRING_OR_COMMENT = re.compile(r"""(?s:("{3}|'{3}).*?\1)|(["'])(?:\\.|(?!\2)[^\\\n])*\2|(#.*|\\\n)""")
_TOKEN = re.compile(r"\w+|\S")
_TRAILING_COMMA = re.compile(r",\s*(?=[)\]}])")


class Frame(NamedTuple):
    file: str
    line: int
    function: str


def own_statements(frames: Sequence[Frame]) -> tuple[str, ...]:
    """The statements of the test and of what it calls, but not of installed libraries or pytest hooks."""
    # A suite may be installed itself.
    test = next(
        (frame for frame in frames if frame.function.startswith("test") and _is_test_file(frame)), None
    )
    own = [
        frame
        for frame in frames[frames.index(test) if test else 0 :]
        if (test and frame.file == test.file) or not _is_foreign(frame)
    ]
    statements = tuple(dict.fromkeys(filter(None, map(statement_at, own))))
    return statements[:_MAX_STATEMENTS][:-1] + statements[-1:]


def _is_test_file(frame: Frame) -> bool:
    return not _is_foreign(frame) or os.path.basename(frame.file).startswith("test_")


def _is_foreign(frame: Frame) -> bool:
    file = frame.file
    return (
        frame.function.startswith("pytest_")
        or file.startswith(_STANDARD_LIBRARY)
        or bool(_LIBRARIES.search(file))
    )


def statement_at(frame: Frame) -> str:
    """The statement on one line and without comments. Empty where the source is not at hand."""
    linecache.checkcache(frame.file)  # One process may run pytest again after an edit.
    # A child's traceback is text, and may name any file.
    lines = linecache.getlines(frame.file) if frame.file.endswith(".py") else []
    pieces = [_source_of(lines, span) for span in _spans_in("".join(lines)).get(frame.line, ())]
    source = "; ".join(pieces) or "".join(lines[frame.line - 1 : frame.line])
    return " ".join(_STRING_OR_COMMENT.sub(lambda found: " " if found[3] else found[0], source).split())


_Span = tuple[int, int, int, int]  # The line and byte at which it starts, and those at which it ends.


@lru_cache(maxsize=32)
def _spans_in(source: str) -> dict[int, list[_Span]]:
    """By line, the statements on it. A block goes by its head and the statement after that."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):
        return {}
    spans: dict[int, list[_Span]] = {}
    for node in ast.walk(tree):
        if not isinstance(node, ast.stmt) or isinstance(
            node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
        ):
            continue
        # `with pytest.raises(...)` alone would not tell one expectation from the next.
        last = node
        while body := getattr(last, "body", None):
            last = body[0]
        span = node.lineno, node.col_offset, last.end_lineno or last.lineno, last.end_col_offset or 0
        head_end = span[2] if last is node else getattr(node, "body")[0].lineno - 1  # noqa: B009
        for line in range(node.lineno, head_end + 1):
            spans.setdefault(line, []).append(span)
    return spans


def _source_of(lines: Sequence[str], span: _Span) -> str:
    first, start, last, end = span
    encoded = [line.encode(errors="replace") for line in lines[first - 1 : last]]
    return b"".join([*encoded[:-1], encoded[-1][:end]])[start:].decode(errors="replace")


def passes_through(at: str, statements: Iterable[str]) -> bool:
    """Whether each part of `at` stands in one of the statements, from a word's start to a word's end."""
    # A masked secret stands for any text, so the parts around it count separately.
    wanted = {"".join(_tokens(part)) for part in at.replace(MASK, THEN).split(THEN)} - {""}
    for statement in statements:
        tokens = _tokens(statement)
        text, edges = "".join(tokens), {0, *accumulate(map(len, tokens))}
        wanted = {
            part
            for part in wanted
            if not any(text.startswith(part, edge) and edge + len(part) in edges for edge in edges)
        }
        if not wanted:
            return True
    return False


def _tokens(source: str) -> list[str]:
    """Without what a formatter changes: spaces, the kind of quotes, and a comma before a bracket."""
    return _TOKEN.findall(_TRAILING_COMMA.sub("", source.replace('"', "'")))
