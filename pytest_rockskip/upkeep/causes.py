"""What the errors of different tests have in common, and an error as one line for people to read."""

from __future__ import annotations

import re

from pytest_rockskip.skips.raised import MAX_ERROR_LENGTH, reports_non_finite, storable
from pytest_rockskip.upkeep.changing_text import MACHINE_PATH
from pytest_rockskip.upkeep.error_entry import PYTEST_ASSERT, TYPE, telling_lines

_MAX_SUMMARY_LENGTH = 300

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


def cause_of(entry: str) -> str:
    """The entry with a `*` for op names, numbers and files, in which the tests of one cause differ."""
    # Digits in the exception's type are part of its name.
    start = found.end() if (found := TYPE.match(entry)) else 0
    message = re.sub(r"""\*[\\/][^\s'",:;)]*""", "*", entry[start:])
    for incidental, replacement in _INCIDENTAL:
        message = incidental.sub(replacement, message)
    return entry[:start] + re.sub(r"\*+", "*", message)


def says_something(cause: str) -> bool:
    """Whether it has a word that failures of other causes lack."""
    words = re.findall(r"[^\W\d]{3,}", TYPE.sub("", cause).lower())
    return not _COMMON_WORDS.issuperset(words) and not PYTEST_ASSERT.match(cause)


def is_small_mismatch(error: str) -> bool:
    """Whether numbers differed, none of which was NaN or infinite."""
    found = _MISMATCH.search(" ".join(telling_lines(error))) or _SIZE_OF_MISMATCH.search(
        error[:MAX_ERROR_LENGTH]
    )
    return found is not None and not reports_non_finite(error)


def summary_of(error: str) -> str:
    """A `Type: message` as one plain line, without secrets or the machine's paths."""
    line = " ".join(" ".join(telling_lines(storable(error))).replace("\0", "").split())
    line = MACHINE_PATH.sub(_short_path, line)
    return line if len(line) <= _MAX_SUMMARY_LENGTH else line[:_MAX_SUMMARY_LENGTH] + "..."


def _short_path(path: re.Match[str]) -> str:
    """A file keeps its name. That of a folder may be a user's or a job's."""
    name = re.split(r"[\\/]", path[0])[-1]
    return f".../{name}" if "." in name.strip(".") else "..."
