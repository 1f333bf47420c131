"""Turns a failure's message into an entry of a rule's `error` list.

The entry keeps what tells one bug from the next: op names, dtypes, codes and statuses. It has a `*` only for
what changes from one run to the next.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_rockskip.skips.error_list import without_colours
from pytest_rockskip.skips.raised import DIFFERENCE, MAX_ERROR_LENGTH, NO_MESSAGE, OMITTED, has_no_message
from pytest_rockskip.skips.unwrapping import TRACEBACK
from pytest_rockskip.upkeep.changing_text import steady

_MAX_LINES = 6
_MAX_LINE_LENGTH = 1000
_MAX_ENTRY_LENGTH = 500
_SHORTENED_LINE_LENGTH = 160

TYPE = re.compile(r"^[^\W\d]\w*(?::|$)")
_MODULE_OF_TYPE = re.compile(r"^(?:[\w<>]+\.)+(?=_*[A-Z]\w*(?::|$))")
PYTEST_ASSERT = re.compile(r"(?:AssertionError: )?assert ")
# From such a line on, a message holds the test's own name, its data, a stack, or advice.
_EPILOGUE = re.compile(
    r"""To execute this test|File "|Traceback |Exception raised from"""
    r"|frame #|from user code|Hint:"
    r"|Set TORCH|Search for `|For debugging|Compile with `|\w+ kernel errors might be|(?:call|repro|dump): "
    r"|Developer debug|For more details|Original traceback|While executing|First (?:differing|list|tuple)"
    r"|Falsifying example|The failure occurred for|.*\b(?:tensor|array)\(\["
)
_DIFF = re.compile(r"[-+?] ")
# A compiler's, a driver's or a script's own error, within a message that quotes its output.
_INNER_ERROR = re.compile(
    r"(?:[\w.]+(?:Error|Exception)|(?:[^'\"]{0,300} )?(?:error|ERROR)(?: [A-Z]\d+)?): \S"
)
# A comparison's figures, for which a rule has its bound.
_FIGURES = re.compile(
    r"Mismatch|Expected \S+ but got|.*(?i:absolute difference|\d elements differ|: compiled \S+, eager )"
)
# The same within a line. How full a GPU is, and which backends a build has, are no part of a bug.
_ASIDE = re.compile(r" GPU \d+ has a total capac| This could be because the operator")
# `pytest.raises` says what it expected before what it got, under labels that differ between its versions.
_RAISES_LABEL = re.compile(r"(?:Expected regex|Regex): .*|(?:Actual message|Input): ")
_NEARLY_EQUAL = re.compile(r"\S+ != \S+(?= within )")
# All that tells one `assert f(x)` from another is the function, which pytest names on the next line.
_BARE_ASSERT = re.compile(r"(?:AssertionError: )?assert (?:False|None|not True)")
_CALLED = re.compile(r"\+ +(where \w+ = (?:<(?:built-in |bound )?(?:method|function) )?[\w.]+)(?=[ (])")

# JUnit files spell a control character as `#x1B`.
_UNPRINTABLE = re.compile(r"#x[0-9A-F]{2,4}|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffd-\uffff]")


def entries_for(text: str) -> Iterator[str]:
    """Entries for a `Type: message`, the most exact first. There are none if the text says nothing."""
    lines = telling_lines(text)
    if lines and has_no_message(text.strip()):
        yield f"{lines[0].removesuffix(':')}: {NO_MESSAGE}"
        return
    is_bounded = DIFFERENCE.search(text) is not None
    lines = [steady(line, is_bounded=is_bounded) for line in lines]
    if len(lines) > 1 and sum(map(len, lines)) > _MAX_ENTRY_LENGTH:
        lines = [_by_its_ends(line, _SHORTENED_LINE_LENGTH) for line in lines]
    for count in range(len(lines), 0, -1):
        entry = re.sub(r" ?\0 ?", "*", _by_its_ends(" ".join(lines[:count]), _MAX_ENTRY_LENGTH))
        if entry := re.sub(r"\*(?: ?\*)+", "*", entry).lstrip("* ").rstrip():
            yield entry


def telling_lines(text: str) -> list[str]:
    """The lines of a message that say which bug it is. NUL stands for text between them that does not."""
    lines = _lines_of(text)
    is_mismatch = DIFFERENCE.search(text) is not None
    is_assertion = bool(lines) and lines[0].startswith(("Assert", "assert ", "Failed"))
    kept: list[str] = []
    for number, whole in enumerate(lines):
        line = whole if kept else _MODULE_OF_TYPE.sub("", whole)
        if kept and _BARE_ASSERT.fullmatch(kept[0]):
            return [*kept, *(f"\0{called}" for called in _CALLED.findall(line)[:1])]
        if kept and not (len(kept) == 1 and TYPE.fullmatch(kept[0])):
            if (is_mismatch and _FIGURES.match(line)) or (is_assertion and _DIFF.match(line)):
                break
            if _EPILOGUE.match(line):
                kept += [f"\0{later}" for later in lines[number:] if _INNER_ERROR.match(later)][-1:]
                break
        if kept and (label := _RAISES_LABEL.match(line)):
            line = "\0" + line[label.end() :]
        if difference := DIFFERENCE.search(line):
            line = _NEARLY_EQUAL.sub("*", line[: difference.start(1)].rstrip())
        # The operands of `pytest.approx` are the test's data, and the bound speaks for them.
        if is_mismatch and (asserted := PYTEST_ASSERT.match(line)):
            line = f"{asserted[0]}*"
        kept.append(_ASIDE.split(line)[0])
        if (
            difference
            or _ASIDE.search(whole)
            or (PYTEST_ASSERT.match(line) and not _BARE_ASSERT.fullmatch(line))
        ):
            break
    if len(kept) > _MAX_LINES:
        # A long message quotes a command, a source or a log, and gives the verdict in it or at its end.
        middle = kept[_MAX_LINES - 2 : -1]
        kept[_MAX_LINES - 2 :] = (
            f"\0{line}" for line in [*filter(_INNER_ERROR.match, middle)][:1] + kept[-1:]
        )
    return [_by_its_ends(line, _MAX_LINE_LENGTH) for line in kept]


def _lines_of(text: str) -> list[str]:
    """The lines that are not empty, with single spaces. Of a traceback, those of its last exception."""
    if len(text) >= MAX_ERROR_LENGTH and OMITTED not in text[:MAX_ERROR_LENGTH]:
        # Earlier releases cut it anywhere, and half a path or an address would not be seen to change.
        text = text[:MAX_ERROR_LENGTH].rpartition(" ")[0] or text
    lines = without_colours(text[:MAX_ERROR_LENGTH]).strip().splitlines()
    if lines and lines[0] == TRACEBACK:
        last = max(index for index, line in enumerate(lines) if line == TRACEBACK)
        message = (index for index in range(last + 1, len(lines)) if not lines[index].startswith(" "))
        lines = lines[next(message, 0) :]
    return list(filter(None, (" ".join(_UNPRINTABLE.sub("*", line.expandtabs()).split()) for line in lines)))


def _by_its_ends(line: str, length: int) -> str:
    """Shorten the line in its middle, since an exit status comes after the command."""
    half = (length - 1) // 2
    return line if len(line) <= length else f"{line[:half]}*{line[-half:]}"
