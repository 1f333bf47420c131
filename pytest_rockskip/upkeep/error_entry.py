"""Turns a failure's message into an entry of a rule's `error` list.

The entry keeps what tells one bug from the next: op names, dtypes, codes and statuses. It has a `*` only for
what changes from one run to the next.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from pytest_rockskip.skips.error_list import without_colours
from pytest_rockskip.skips.raised import DIFFERENCE, MAX_ERROR_LENGTH, NO_MESSAGE, has_no_message
from pytest_rockskip.skips.unwrapping import TRACEBACK

_MAX_LINES = 6
_MAX_LINE_LENGTH = 1000
_MAX_ENTRY_LENGTH = 500

TYPE = re.compile(r"^[^\W\d]\w*(?::|$)")
_MODULE_OF_TYPE = re.compile(r"^(?:[\w<>]+\.)+(?=_*[A-Z]\w*(?::|$))")
PYTEST_ASSERT = re.compile(r"(?:AssertionError: )?assert ")
# From such a line on, a message holds the test's own name, its data, a stack, or advice.
_EPILOGUE = re.compile(
    r"""To execute this test|[-+?] |File "|Traceback |Exception raised from"""
    r"|frame #|from user code|Hint:"
    r"|Set TORCH|Search for `|For debugging|Compile with `|\w+ kernel errors might be|(?:call|repro|dump): "
    r"|Developer debug|For more details|Original traceback|While executing|First (?:differing|list|tuple)"
    r"|Falsifying example|The failure occurred for|.*\b(?:tensor|array)\(\["
)
# A comparison's figures, for which a rule has its bound.
_FIGURES = re.compile(r"Mismatch|Expected \S+ but got|.*(?i:absolute difference|\d elements differ)")
# The same within a line. How full a GPU is, and which backends a build has, are no part of a bug.
_ASIDE = re.compile(r" GPU \d+ has a total capac| This could be because the operator")
# `pytest.raises` says what it expected before what it got, under labels that differ between its versions.
_RAISES_LABEL = re.compile(r"(?:Expected regex|Regex): .*|(?:Actual message|Input): ")
# All that tells one `assert f(x)` from another is the function, which pytest names on the next line.
_BARE_ASSERT = re.compile(r"(?:AssertionError: )?assert (?:False|None|not True)")
_CALLED = re.compile(r"\+ +(where \w+ = (?:<(?:built-in |bound )?(?:method|function) )?[\w.]+)(?=[ (])")

# JUnit files spell a control character as `#x1B`.
_UNPRINTABLE = re.compile(r"#x[0-9A-F]{2,4}|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffd-\uffff]")
# An absolute path, also within options and lists.
MACHINE_PATH = re.compile(
    r"""(?<=['"])(?:~?/|[A-Za-z]:[\\/]|~?\\)[^'"]+(?=['"])"""
    r"""|(?:file://|(?<= -[A-Za-z])|(?<![\w*)\]/\\.<]))(?:~?/|[A-Za-z]:[\\/]+|\\\\|~\\+)[\w.]"""
    r"""(?:[^\s'":,;()\[\]<>]| (?=[\w.-]+[\\/][\w.]))*"""
)
# `tempfile` ends a name with eight random characters, whatever its prefix.
_IN_TEMPORARY_FOLDER = re.compile(r"(?i)[\\/](?:te?mp|t|shm)[\\/]+(?=([^\\/.]{8,})[^\\/]*\Z)")
_OF_A_JOB = re.compile(r"(?i)\A~|[\\/](?:te?mp|t|shm|pytest-\d+)[\\/]")

_NUMBER = r"(?<![\w.])\d+(?:[.,]\d+)*(?:e[-+]?\d+)?"
_CHANGING = tuple(
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"<hidden:\w+>|~|\.{3,}|…", "*"),
        # Addresses. A shorter number in hex is an error's code, unless the text calls it an address.
        (r"(?i)\b0x[0-9a-f]{9,}\b", "0x*"),
        (r"(?i)\b((?:at|addr|address|ptr|pointer|buffer|handle|stream)\W{1,3})0x[0-9a-f]+\b", r"\g<1>0x*"),
        (r"(?i)(\blocalhost:|\b\d{1,3}(?:\.\d{1,3}){3}(?::|', )|\]:|\bport\W{1,3})\d{4,5}\b", r"\1*"),
        # Generated names: ids, hashes, temporary files and generated code.
        (r"\b[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}\b", "*"),
        (
            r"(?<![A-Za-z\d])(?<!\d\.)(?<!code )(?<!status )(?<!error )"
            r"(?=\d*[a-f])(?=[a-f]*\d)[0-9a-f]{8,}(?![A-Za-z\d])",
            "*",
        ),
        (r"(?<!\d\.)\b(?:\d{12,}|[a-z2-7]{40,})\b", "*"),
        (r"\b(tmp|pymp-)[a-z\d_]{8}(?![a-z\d])", r"\1*"),
        (r"(\bpytest-of-|<eval_with_key>\.|__compiled_fn_|\bpytest-(?=\d)|\bpopen-gw)\w+", r"\1*"),
        # Which process, thread or device ran the test.
        (
            r"(?i)\b((?:p?pid|tid|process(?: id)?|thread(?: id)?|worker)[ :=#(-]{0,3}|(?<=\[)rank)\d+\b",
            r"\1*",
        ),
        (r"\b(GPU |(?:cuda|xpu|npu|hpu|mlu):)\d+\b", r"\1*"),
        # Lines of source move.
        (r"""(\.(?:py|c|cc|cpp|cu|cuh|h|hpp|hip)["']?(?::|,? line ))\d+(?::\d+)?""", r"\1*"),
        # Times, and amounts of memory.
        (r"\b\d{4}([-/])\d\d\1\d\d(?:[T _-](?=\d\d:))?|(?<![\d:])\d\d?:\d\d:\d\d(?:[.,]\d+)*Z?", "*"),
        (rf"{_NUMBER} ?(?:[mnuµ]?s|secs?|(?:milli|micro|nano)?seconds?|mins?|minutes?|hours?)\b", "*"),
        (rf"{_NUMBER} ?(?:(?i:[kmgt]i?b|bytes?)|B)\b", "*"),
    )
)
_MEASURED = re.compile(r"(?<![\w.])(?=-?\d+\.\d{4})(-?0\.0*|-?\d+\.)\d+(?!\.?\d)")
_MANTISSA = re.compile(r"(?<![\w.])\d\.\d{2,}(?=e[-+]?\d)")


def entries_for(text: str) -> Iterator[str]:
    """Entries for a `Type: message`, the most exact first. None if the text says nothing."""
    lines = telling_lines(text)
    if lines and has_no_message(text.strip()):
        yield f"{lines[0].removesuffix(':')}: {NO_MESSAGE}"
        return
    lines = [_by_magnitude(_steady(line), is_bounded=bool(DIFFERENCE.search(text))) for line in lines]
    for count in range(len(lines), 0, -1):
        entry = " ".join(lines[:count])
        if len(entry) > _MAX_ENTRY_LENGTH:
            entry = entry[: _MAX_ENTRY_LENGTH - 1] + "*"
        entry = re.sub(r" ?\0 ?", "*", entry)
        if entry := re.sub(r"\*(?: ?\*)+", "*", entry).lstrip("* ").rstrip():
            yield entry


def telling_lines(text: str) -> list[str]:
    """The lines of a message that say which bug it is. NUL stands for text between them that does not."""
    lines = without_colours(text[:MAX_ERROR_LENGTH]).strip().splitlines()
    if lines and lines[0] == TRACEBACK:
        last = max(index for index, line in enumerate(lines) if line == TRACEBACK)
        message = (index for index in range(last + 1, len(lines)) if not lines[index].startswith(" "))
        lines = lines[next(message, 0) :]
    is_mismatch = DIFFERENCE.search(text) is not None
    kept: list[str] = []
    for whole in filter(None, (" ".join(_UNPRINTABLE.sub("*", line.expandtabs()).split()) for line in lines)):
        line = whole if kept else _MODULE_OF_TYPE.sub("", whole)
        if kept and _BARE_ASSERT.fullmatch(kept[0]):
            return [*kept, *(f"\0{called}" for called in _CALLED.findall(line)[:1])]
        has_message = bool(kept) and not TYPE.fullmatch(" ".join(kept))
        if has_message and (_EPILOGUE.match(line) or (is_mismatch and _FIGURES.match(line))):
            break
        if kept and (label := _RAISES_LABEL.match(line)):
            line = "\0" + line[label.end() :]
        if difference := DIFFERENCE.search(line):
            line = line[: difference.start(1)].rstrip()
        # The operands of `pytest.approx` are the test's data, and the bound speaks for them.
        if is_mismatch and (asserted := PYTEST_ASSERT.match(line)):
            line = f"{asserted[0]}*"
        line = _ASIDE.split(line)[0]
        kept.append(line if len(line) <= _MAX_LINE_LENGTH else line[:_MAX_LINE_LENGTH] + "*")
        is_cut = difference or len(whole) > _MAX_LINE_LENGTH or _ASIDE.search(whole)
        if (
            is_cut
            or len(kept) == _MAX_LINES
            or (PYTEST_ASSERT.match(line) and not _BARE_ASSERT.fullmatch(line))
        ):
            break
    return kept


def _steady(text: str) -> str:
    """The text with a `*` for whatever changes from run to run."""
    text = MACHINE_PATH.sub(_last_name, text)
    for changing, replacement in _CHANGING:
        text = changing.sub(replacement, text)
    return text


def subtest_pattern(name: str) -> str:
    """A subtest's parameters are what tells it from the next, so only addresses and a job's folders go."""
    name = MACHINE_PATH.sub(lambda path: _last_name(path) if _OF_A_JOB.search(path[0]) else path[0], name)
    return re.sub(r"(?<= at 0x)[0-9a-fA-F]+", "*", name)


def _last_name(path: re.Match[str]) -> str:
    """Folders differ between machines and jobs, but a file's name may tell which bug it is."""
    name = re.findall(r"[\\/][^\\/]*[\\/]*\Z", path[0])[0]
    if temporary := _IN_TEMPORARY_FOLDER.search(path[0]):
        name = name.replace(temporary[1], re.sub(r"\d+", "*", temporary[1][:-8]) + "*", 1)
    # The name may be a user's, or a job's or a run's number.
    return "*" + re.sub(r"\d{4,}|(?<=[\\/])\d+\Z", "*", name)


def _by_magnitude(line: str, *, is_bounded: bool) -> str:
    """Without a bound, a measured value keeps its power of ten, so that `0.0021` does not accept `812.5`."""
    return _MEASURED.sub("*" if is_bounded else r"\1*", _MANTISSA.sub("*", line))
