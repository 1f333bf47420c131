"""One real exception of a failure: the value that rules judge, logs store and `record` reads."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.statements import Frame, own_statements

# A cause shows in the first lines or the last. This keeps logs small and memory flat under huge messages.
MAX_ERROR_LENGTH = 4000
_KEPT_END, _LONGEST_WORD = 1000, 200
OMITTED = " …… "  # Stands for the middle of a longer text.
# Stands for an empty message. An `error` that is a type alone would accept every message.
NO_MESSAGE = "(no message)"

# A text in which an `error` may occur, led by the word that the `error` must hold for that.
Reading = tuple[str, str]

# Messages that quote what a test expected, as group 1. That part counts only for an `error` that holds one
# of the words, and so was written for the failed expectation itself.
_EXPECTATIONS = (
    (
        re.compile(r'\AAssertionError: "(.*?)" does not match "', re.S),
        ('AssertionError: "', '" does not match'),
    ),
    (
        re.compile(r"\AAssertionError: Regex pattern did not match.*\n +(?:Expected r|R)egex: (.*)"),
        ("egex:",),
    ),
    (re.compile(r"\AAssertionError: (?:\n- |Skipping \d+ identical )(?:.*\n)*?\+ ((?s:.*))"), ("*- ",)),
    (re.compile(r"\AFailed: DID NOT (?:RAISE|WARN)(.*)", re.S), ("DID NOT",)),
    (
        re.compile(r"\AAssertionError: ([\w.]+|\(.*\)) not (?:raised|triggered)"),
        ("not raised", "not triggered"),
    ),
)
_BARE_TYPE = re.compile(r"([^\W\d][\w.<>]*):?\s*(?:To execute this test.*)?", re.S)

_AMOUNT = r"nan|inf|\d+\.?\d*(?:[eE][-+]?\d+)?"
# As torch, NumPy, `pytest.approx` and parity word it, or as `assertAlmostEqual` does.
DIFFERENCE = re.compile(
    rf"(?:(?i:absolute difference)(?: among violations)?: *|within \S{{1,30}} (?:places|delta) \()({_AMOUNT})"
)
# A relative difference is infinite wherever the expected value is zero.
_NOT_ABOUT_VALUES = re.compile(r"relative difference.*|To execute this test(?s:.*)", re.I)
_NOT_FINITE = re.compile(r"(?<![\w/\\])(?:nan|inf)[sj]?(?![\w/\\])|\binfinit(?:y|ies)\b", re.I)
# xdist ends the whole run over a lone surrogate.
_SURROGATE = re.compile("[\ud800-\udfff]")
# Masking reads this much, so that a secret at the cut is still seen whole.
_MAX_MASKED_LENGTH = 25 * MAX_ERROR_LENGTH


@dataclass(frozen=True)
class Raised:
    """`Raised(text)` is all that a pasted line or an old log has."""

    text: str  # `Type: message`.
    # The project's own statements that its traceback passes through, from the test's inwards.
    statements: tuple[str, ...] = ()
    subtest: str | None = None  # As a rule's `subtests` see it: `op='sin', dtype='f16'`.
    is_assertion: bool = False
    wrappers: tuple[Reading, ...] = ()  # Their words count as its own.
    # What a library had caught when it raised this. Only an `error` that is a string looks at it.
    caught: tuple[Reading, ...] = ()
    measured: float | None = None  # The difference behind a comparison whose message gives none.
    # The last two are known only in the process that ran the test.
    in_child: bool = field(default=False, compare=False)
    frames: tuple[Frame, ...] = field(default=(), compare=False)

    @property
    def readings(self) -> list[Reading]:
        """The texts in which an `error` may occur: its own, and its wrappers'."""
        text = self.text
        readings = [("", text)]
        for expectation, words in _EXPECTATIONS:
            if found := expectation.match(text):
                readings = [("", f"{text[: found.start(1)]}…{text[found.end(1) :]}")]
                readings += [(word, text) for word in words]
        if bare := _BARE_TYPE.fullmatch(text):
            readings += [("", f"{bare[1]}: "), (NO_MESSAGE, f"{bare[1]}: {NO_MESSAGE}")]
        return [*readings, *self.wrappers]

    @property
    def difference(self) -> float | None:
        """The greatest absolute difference, if it is a failed comparison."""
        return greatest_difference(self.text) if self.measured is None else self.measured

    @property
    def is_finite(self) -> bool:
        return self.measured != math.inf and not reports_non_finite(self.text)

    def stored(self) -> Raised:
        """Without secrets, and short enough to be written down. Doing it twice changes nothing more."""

        def short(readings: tuple[Reading, ...]) -> tuple[Reading, ...]:
            return tuple(dict.fromkeys((word, storable(text)) for word, text in readings))

        return replace(
            self,
            text=storable(self.text),
            statements=tuple(map(storable, self.statements or own_statements(self.frames))),
            subtest=self.subtest and storable(self.subtest),
            wrappers=short(self.wrappers),
            caught=short(self.caught),
            frames=(),
        )

    def to_json(self) -> str | dict[str, Any]:
        """Plain JSON for a value that is `stored`: its text alone, if there is no more to say."""
        fields = {
            "statements": list(self.statements),
            "subtest": self.subtest,
            "assertion": self.is_assertion,
            "wrappers": list(map(list, self.wrappers)),
            "caught": list(map(list, self.caught)),
            "difference": None if self.measured is None else str(self.measured),  # JSON has no infinity.
        }
        said = {key: value for key, value in fields.items() if value}
        return {"text": self.text, **said} if said else self.text

    @classmethod
    def from_json(cls, given: object) -> Raised:
        """Raises a `RockskipError`, without a place, for anything that `to_json` would not give."""
        fields: Any = {"text": given} if isinstance(given, str) else given
        if isinstance(fields, dict):
            text, subtest = fields.get("text"), fields.get("subtest")
            statements, wrappers, caught = (
                fields.get(key, []) for key in ("statements", "wrappers", "caught")
            )
            measured = fields.get("difference", "")
            are_texts = _are_texts([text, subtest or "", measured]) and _are_texts(statements)
            if are_texts and _are_pairs(wrappers, caught) and re.fullmatch(f"(?:{_AMOUNT})?", measured):
                return cls(
                    str(text),
                    tuple(statements),
                    subtest or None,
                    bool(fields.get("assertion")),
                    tuple(map(tuple, wrappers)),
                    tuple(map(tuple, caught)),
                    float(measured) if measured else None,
                )
        raise RockskipError("an error must be a string, or an object with its text, statements and subtest")


def _are_texts(given: object) -> bool:
    return isinstance(given, list) and all(isinstance(one, str) for one in given)


def _are_pairs(*lists: object) -> bool:
    return all(
        isinstance(pairs, list) and all(_are_texts(pair) and len(pair) == 2 for pair in pairs)
        for pairs in lists
    )


def storable(text: str) -> str:
    """The text without secrets. A long one loses its middle, but not its greatest difference."""
    short = masked(text[:_MAX_MASKED_LENGTH])
    if max(len(text), len(short)) > MAX_ERROR_LENGTH:
        end = (short if len(text) <= _MAX_MASKED_LENGTH else masked(text[-_MAX_MASKED_LENGTH:]))[-_KEPT_END:]
        if found := _non_finite_in(text):  # The NaN has to stay, wherever it is.
            kept = short[: MAX_ERROR_LENGTH - 3 * _LONGEST_WORD]
            short, end = (short, "") if reports_non_finite(kept) else (kept, f" {found[0]}")
        if (difference := greatest_difference(text)) is not None:
            end = f"{end if found else ''}\nGreatest absolute difference: {difference}"
        # Whole words, since half a path or an address would not be seen to change.
        start = short[: MAX_ERROR_LENGTH - len(end) - len(OMITTED)]
        short = start[:-_LONGEST_WORD] + start[-_LONGEST_WORD:].rpartition(" ")[0] + OMITTED
        short += re.sub(rf"\A\S{{1,{_LONGEST_WORD}}} ?", "", end)
    return _SURROGATE.sub("\ufffd", short)


def greatest_difference(text: str) -> float | None:
    """The greatest absolute difference that a failed comparison reports. NaN counts as the greatest."""
    differences = map(float, DIFFERENCE.findall(text))
    return max(differences, key=lambda one: (math.isnan(one), one), default=None)


def reports_non_finite(text: str) -> bool:
    return _non_finite_in(text) is not None


def _non_finite_in(text: str) -> re.Match[str] | None:
    return _NOT_FINITE.search(_NOT_ABOUT_VALUES.sub("", text))


def has_no_message(text: str) -> bool:
    return _BARE_TYPE.fullmatch(text) is not None


def is_about_another_exception(text: str) -> bool:
    """Whether `pytest.raises` or `assertRaisesRegex` says that an exception had the wrong message."""
    return any(expectation.match(text) for expectation, _ in _EXPECTATIONS[:3])
