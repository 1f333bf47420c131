"""Grouping failures by cause, and the `error` pattern that stands for each cause.

A failure's pattern is its headline with `*` for whatever varies between occurrences of one cause.
Failures with the same pattern have the same cause, so grouping takes one pass, and the pattern of a
failure does not depend on which other failures were seen.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable

from pytest_rockskip.skips.raised import MAX_ERROR_LENGTH, reports_non_finite
from pytest_rockskip.skips.unwrapping import TRACEBACK

# Bounds on what is read of a failure keep the work constant, however long its text is.
_MAX_LINES = 4
_MAX_LINE_LENGTH = 1000
_MAX_PATTERN_LENGTH = 300

_MODULE_OF_TYPE = re.compile(r"^(?:[\w<>]+\.)+(?=_*[A-Z]\w*(?::|$))")
_TYPE = re.compile(r"^[^\W\d]\w*(?::|$)")
_PYTEST_ASSERT = re.compile(r"(?:AssertionError: )?assert ")
# From here on a message holds the test's own name, or details that follow pytest's verbosity.
_EPILOGUE = ("To execute this test", "assert ")
# `pytest.raises` says what it expected before what it got, under labels that differ between its versions.
_ACTUAL_LABEL = re.compile(r"\A(?:Actual message|Input): ")
_EXPECTED_REGEX = ("Expected regex: ", "Regex: ")
# All that tells one `assert f(x)` from another is the function, which pytest names on the next line.
_BARE_ASSERT = re.compile(r"(?:AssertionError: )?assert (?:False|None|not True)")
_EXPLAINED_BELOW = re.compile(rf"{_BARE_ASSERT.pattern}|.*Regex pattern did not match\.")
_CALLED = re.compile(r"\+ +(where \w+ = (?:<(?:built-in |bound )?(?:method|function) )?[\w.]+)(?=[ (])")
_MISMATCH = re.compile(
    r"are not (?:close|equal|almost equal)|not equal to tolerance|allclose"
    r"|Jacobian mismatch|Mismatched elements"
    r"|\A(?:AssertionError: |assert |Failed: ).*(?:\d\.\d|\de-\d|toleran|accuracy)",
    re.IGNORECASE,
)
# A test's own words for one, which may come on any line: "max abs diff: 0.002".
_SIZE_OF_MISMATCH = re.compile(
    r"(?:mismatch|diff|deviat|toleran|(?:abs|rel|max|mean)\w{0,8}[ _]err).{0,80}?\d(?:\.|e-)\d", re.IGNORECASE
)

# JUnit files spell a control character as `#x1B`.
_COLOUR = re.compile(r"(?:\x1b|#x1B)\[[0-9;?]*[A-Za-z]")
_UNPRINTABLE = re.compile(r"#x[0-9A-F]{2,4}|[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffd-\uffff]")
_ROOT = r"(?:[A-Za-z]:|~|\.\.?)?[\\/]"
_PATH = re.compile(
    rf"""(?<=['"]){_ROOT}[^'"]*(?=['"])"""
    rf"""|(?<![\w*)\]/\\:.<]){_ROOT}[\w.\\/][^\s'":,;()\[\]<>]*"""
    r"""|(?<![\w./\\-])(?:[\w.-]+[\\/]+)+[\w.-]+\.[A-Za-z]\w{0,4}\b"""
)

# Paths that only the machine which ran the test has. Unlike `_PATH`, also within options and lists.
_MACHINE_PATH = re.compile(
    r"""(?<=['"])(?:~?/|[A-Za-z]:[\\/]|\\\\)[^'"]+(?=['"])"""
    r"""|(?:file://|(?<= -[A-Za-z])|(?<![\w*)\]/\\.<]))(?:~?/|[A-Za-z]:[\\/]+|\\\\)[\w.]"""
    r"""(?:[^\s'":,;()\[\]<>]| (?=[\w.-]+[\\/][\w.]))*"""
)

# What differs from one run of a test to the next.
_VOLATILE = (
    (re.compile(r"\b0x[0-9a-fA-F]+"), "0x*"),
    (re.compile(r"\b[0-9a-f]{8}(?:[-_][0-9a-f]{4}){3}[-_][0-9a-f]{12}\b"), "*"),
    (re.compile(r"\b(?=[a-f]*\d)[0-9a-fA-F]{8,}\b"), "*"),
    (re.compile(r"\btmp\w{6,}"), "tmp*"),
    (re.compile(r"(?<![\w.])-?\d+\.\d{3,}(?:e[-+]?\d+)?"), "*.*"),
    (re.compile(r"\.{3,}|…"), "*"),
)
_DTYPE_OR_LAYOUT = "b?float|u?int|complex|bool|half|double|long|sparse_|strided"
# What differs between tests that fail for one cause: op names and numbers.
_INCIDENTAL = (
    (re.compile(r"\b(aten|prims?|quantized|c10d|_c10d_functional)(\.|::)\w+(?:\.\w+)*"), r"\1\2*"),
    (re.compile(r"\btorchvision::\w+"), "torchvision::*"),
    (re.compile(r"(?<=^ )(torch|linalg)\.[a-z_][\w.]*(?=: )"), r"\1.*"),
    (re.compile(r"(?<=^ )(torch\.(?:linalg|fft|special|sparse|nn\.functional))\.\w+"), r"\1.*"),
    # Not a member of a package such as torch.cuda.
    (re.compile(rf"(?<!^ )\btorch\.(?!{_DTYPE_OR_LAYOUT})[a-z]\w*(?!\.?\w)"), "torch.*"),
    (re.compile(r"(?<=^ )\w+(?= does not have a deterministic)"), "*"),
    # After `op`, a plain word may be the next one of the sentence.
    (re.compile(r"""\b([Oo]p(?:erator)? )(?:(["'`])\w+\2|[a-z]*[_\d]\w*(?![\w.:]))"""), r"\1\2*\2"),
    (re.compile(r"(?<=^ )[\w.]+(?=\(\):? )"), "*"),
    (re.compile(r"""(["'])\w+\1(?= not implemented for)"""), r"\1*\1"),
    (re.compile(r"\bgfx\d\w*"), "gfx*"),
    (re.compile(r"(?<![\w.])[-+]?\d+(?:\.\d+)*(?:e[-+]?\d+)?"), "*"),
    (re.compile(r"\b(?!b?float\d|u?int\d|complex\d|[bf][fp]\d)([A-Za-z_]+)\d+(?:_\d+)*\b"), r"\1*"),
    (re.compile(r"\*(?:(?:, ?|x|\.)?\*)+,?(?=[)\]])|\*(?:(?:, ?|x|\.)?\*)+|\*,(?=\))"), "*"),
)

# Words that failures of every kind share. A pattern of these and `*` alone would accept them all.
_COMMON_WORDS = frozenset(
    """actual and are assertion aten bad but call code cuda does equal err errno error exception exit
    expected failed failure false for found from got has hip invalid none not number operator prim prims
    raised result return returned should status tensor than that the torch true unexpected value was with
    wrong""".split()  # noqa: SIM905
)


def error_pattern(failure: str, *, is_listed: bool = False) -> str | None:
    """The `error` of a rule for a failure given as `Type: message`; None if it says nothing.

    What a failure that `is_listed` gives must never change, or `import --check` would fail after an upgrade.
    """
    lines = _headline(failure, is_listed)
    general = _general_pattern(lines, is_listed)
    # The operands of a bare `assert` are all that tells it from any other.
    if _says_something(general) and not _PYTEST_ASSERT.match(lines[0]):
        return general
    exact = _join(_mask(_without_paths(line, _file_name, is_listed), _VOLATILE) for line in lines)
    return exact or None


def cause_of(entry: str) -> str:
    """The entry with a `*` for op names, numbers and files, in which the tests of one cause differ."""
    return re.sub(r"\*+", "*", _mask(re.sub(r"""\*[\\/][^\s'",:;)]*""", "*", entry), _INCIDENTAL))


def says_something(cause: str) -> bool:
    return _says_something(cause) and not _PYTEST_ASSERT.match(cause)


def is_small_mismatch(failure: str) -> bool:
    """Whether numbers differed, none of which was NaN or infinite."""
    found = _MISMATCH.search(" ".join(_headline(failure))) or _SIZE_OF_MISMATCH.search(
        failure[:MAX_ERROR_LENGTH]
    )
    return found is not None and not reports_non_finite(failure)


def summary_of(failure: str, *, is_listed: bool = False) -> str:
    """A failure's headline as one plain line, to serve as a rule's reason."""
    lines = [_COLOUR.sub("", line) for line in _headline(failure, is_listed)]
    lines = lines if is_listed else [_MACHINE_PATH.sub(_short_path, line) for line in lines]
    line = " ".join(_UNPRINTABLE.sub(" ", " ".join(lines)).split())
    return line if len(line) <= _MAX_PATTERN_LENGTH else line[:_MAX_PATTERN_LENGTH] + "..."


def _headline(failure: str, is_listed: bool = False) -> list[str]:
    """The first line, and the next ones as long as it only announces the cause."""
    lines = failure.strip().splitlines()
    if lines and lines[0] == TRACEBACK:
        last = max(index for index, line in enumerate(lines) if line == TRACEBACK)
        message = (index for index in range(last + 1, len(lines)) if not lines[index].startswith(" "))
        lines = lines[next(message, 0) :]

    headline: list[str] = []
    for line in filter(None, (line.strip()[:_MAX_LINE_LENGTH] for line in lines)):
        if headline and line.startswith(_EPILOGUE):
            break
        if headline and not is_listed:
            if _BARE_ASSERT.fullmatch(headline[0]):
                return [*headline, *_CALLED.findall(line)[:1]]
            if line.startswith(_EXPECTED_REGEX):
                continue
            line = _ACTUAL_LABEL.sub("", line)
        headline.append(line if headline else _MODULE_OF_TYPE.sub("", line))
        if not is_listed and len(headline) == 1 and _EXPLAINED_BELOW.fullmatch(headline[0]):
            continue
        announces = line.endswith(":") or not _says_something(_general_pattern(headline, is_listed))
        if not announces or len(headline) == _MAX_LINES or _PYTEST_ASSERT.match(line):
            break
    return headline


def _general_pattern(lines: list[str], is_listed: bool) -> str:
    return _join(_mask(_without_paths(line, "*", is_listed), _VOLATILE + _INCIDENTAL) for line in lines)


def _mask(line: str, masks: Iterable[tuple[re.Pattern[str], str]]) -> str:
    line = _UNPRINTABLE.sub("*", line)
    # Digits in the exception's type are part of its name.
    start = found.end() if (found := _TYPE.match(line)) else 0
    message = line[start:]
    for mask, replacement in masks:
        message = mask.sub(replacement, message)
    return line[:start] + message


def _without_paths(line: str, stand_in: str | Callable[[re.Match[str]], str], is_listed: bool) -> str:
    line = _COLOUR.sub("*", line)
    return _PATH.sub(stand_in, line if is_listed else _MACHINE_PATH.sub(stand_in, line))


def _file_name(path: re.Match[str]) -> str:
    return "*" + re.split(r"[\\/]", path.group())[-1]


def _short_path(path: re.Match[str]) -> str:
    """A file keeps its name. That of a folder may be a user's or a job's."""
    name = _file_name(path)[1:]
    return f".../{name}" if "." in name.strip(".") else "..."


def _join(lines: Iterable[str]) -> str:
    pattern = re.sub(r"\*+", "*", "*".join(lines))
    return pattern[:_MAX_PATTERN_LENGTH].lstrip("*").strip()


def _says_something(pattern: str) -> bool:
    words = re.findall(r"[^\W\d]{3,}", _TYPE.sub("", pattern).lower())
    return not _COMMON_WORDS.issuperset(words)
