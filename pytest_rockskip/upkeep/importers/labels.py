"""What the words around a test say: the name of its section, and the words before and after it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from pytest_rockskip.platform.gpus import INTEL_CODE_NAMES, target_of
from pytest_rockskip.platform.keys import BACKENDS, MACHINES, PACKAGE, SYSTEMS, Version, key_named
from pytest_rockskip.platform.value import Overrides
from pytest_rockskip.platform.versions import is_within
from pytest_rockskip.upkeep.importers.entry import ListEntry, with_trailing

_SYNONYMS = {"win": "windows", "win32": "windows", "darwin": "macos", "mac": "macos", "osx": "macos"}
_KEY_OF_WORD = {
    word: key
    for key, words in (("os", SYSTEMS), ("backend", BACKENDS), ("machine", MACHINES))
    for word in words
}
_PLATFORM_WORD = re.compile(
    "|".join([*_KEY_OF_WORD, *INTEL_CODE_NAMES])
    + r"|[gt]pus?|amd|nvidia|intel|hip|xla|arm(?:64)?|x86|posix|asan|gaudi\d?|ascend|ampere|hopper|blackwell"
    r"|(?:gfx|sm_?|mi|navi|rdna|cdna|rtx|py|python|torch|rocm|cuda|cu)\d\w*|(?:g[bh]|[abhlv])\d{2,3}[a-z]?|[lt]4"
)
_LINKING_WORDS = frozenset({"and", "except", "for", "if", "not", "on", "only", "or", "unless", "when"})
_BOUND = r"""(?:[<>=!~]=|[<>]) ?["']?\d[\w.*]*["']?"""
_RANGE = re.compile(rf"(?<![\w.-])(?:([a-z][\w.-]*) ?)?({_BOUND}(?:, ?{_BOUND})*)", re.IGNORECASE)
# The name of a key or column whose value says where an entry applies.
_CONDITION_NAME = re.compile(
    r"\b(?:condition|when|if|skipif|unless|only|except|until|(?<!ed )on|require|platform|system|os|device"
    r"|hardware|machine"
    r"|arch(?:itecture)?|backend|gpu|target|env(?:ironment)?|version|python|torch|rocm|cuda)s?\b"
)

_HEALTHY = re.compile(
    r"\b(?:x?pass(?:ed|es|ing)?|ok|success|fixed|resolved|done|working|unskip\w*|(?:allow|white) ?list"
    r"|(?:no|not|dont|never) (?:to )?(?:skip|fail|deselect)\w*|(?<!not )(?<!t )(?:include|enable|select)d?)\b"
)
_FLAKY = re.compile(r"\b(?:flak\w+|unstable|may fail)\b")
_EXPECTED = re.compile(r"xfail|expected ?fail|expected to fail")
_FAILING = re.compile(r"\b(?:fail\w*|broken)\b")
_SKIPPING = re.compile(
    r"\b(?:skip|deselect|disable|exclu|ignore|waive|block|black ?list|deny|quarantine|unsupported|crash"
    r"|segfault|hang|known issue|(?:not|dont) run)"
)
_ACTION_WORD = re.compile(r"(?:SKIP|XFAIL)\b|(?i:skip|xfail)(?=$|:| \()")
_AN_ERROR = re.compile(r"[\w.]*[a-z](?:Error|Exception|Unsupported)\b|assert |Failed: ")
_CRASH = re.compile(
    r"Fatal Python error|Windows fatal exception|Segmentation fault|Aborted|Bus error|Failed: Timeout"
    r"|Memory access fault|worker '\w+' crashed|(?:segfault|crash(?:e[sd])?|hang(?:s|ing)?|time(?:d )?out)\b"
    # Within an exception's message, a signal is a child process's.
    r"|[^:]*\b(?:SIG(?:SEGV|ABRT|IOT|BUS|ILL|FPE|KILL)|core dumped)\b",
    re.IGNORECASE,
)
# Conditions and names are short. The bound keeps the work on a long reason constant.
_LONGEST_LABEL = 200


@lru_cache(maxsize=1024)
def _words(text: str) -> Sequence[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", text[:_LONGEST_LABEL]).lower()
    return [_SYNONYMS.get(word, word) for word in re.findall(r"sm_\d+[af]?|x86_64|[^\W_]+", spaced)]


def says_healthy(name: str) -> bool:
    return _HEALTHY.search(" ".join(_words(name))) is not None


def says_passed(cell: str) -> bool:
    """Whether the text is nothing but a word such as `passed` or `fixed`."""
    return _HEALTHY.fullmatch(" ".join(_words(cell))) is not None


def says_skipping(name: str) -> bool:
    """Whether a section of this name holds tests that fail or are left out."""
    spaced = " ".join(_words(name))
    return any(sign.search(spaced) for sign in (_SKIPPING, _FAILING, _EXPECTED, _FLAKY))


def with_action_of(name: str, entry: ListEntry) -> ListEntry:
    spaced = " ".join(_words(name))
    if _FLAKY.search(spaced):
        return replace(entry, action="flaky")
    if _EXPECTED.search(spaced):
        return replace(entry, action="xfail")
    if _SKIPPING.search(spaced):
        return replace(entry, action=None, failure=None)
    return replace(entry, failure="") if _FAILING.search(spaced) else entry


def is_error(text: str) -> bool:
    return bool(_AN_ERROR.match(text)) or is_crash(text)


def is_crash(text: str) -> bool:
    return _CRASH.match(text) is not None


def holds_conditions(name: str) -> bool:
    """Whether the values of a key or column of this name say where an entry applies."""
    return _CONDITION_NAME.search(" ".join(_words(name))) is not None


def is_narrowing(name: str) -> bool:
    """Whether a section's name mentions a platform, a version or a circumstance."""
    words = _words(name)
    if any(map(_PLATFORM_WORD.fullmatch, words)) or is_condition(name):
        return True
    # In a sentence, these are likelier to be part of a reason.
    signs = (word[-1].isdigit() or word in ("if", "on", "only", "unless", "when") for word in words)
    return " " not in name and any(signs)


def is_condition(text: str) -> bool:
    """Whether the words say only where, as `>=1.5 win32` and `ROCm only` do, and `fails on ROCm` does not."""
    rest, ranges = _RANGE.subn("", text[:_LONGEST_LABEL])
    words = [word for word in _words(rest) if word not in _LINKING_WORDS]
    named = [bool(_PLATFORM_WORD.fullmatch(word)) for word in words] + [True] * ranges
    if re.match(rf"{_BOUND}|(?i:only (?:on|for)) |(?:sys[._]platform|platform_\w+) ?[=!]=", text):
        return True
    return any(named) and (all(named) or re.match(r"(?i)(?:if|only|unless) ", text) is not None)


def with_words(after: str, entry: ListEntry) -> ListEntry | None:
    """The entry with what follows its id: an action, a condition, a reason. None if they rule it out."""
    if not after:
        return entry
    if re.match(r"\s+-[km] ", after):
        entry.source.leave_out(entry.line, "option", f"no pattern can say {after.strip()[:80]!r}")
        return None
    words, comment, *_ = [*re.split(r"(?:^|\s)#(?!\d)", after, maxsplit=1), ""]
    words = re.sub(r"""^(?:[\s"'`*|,;:.)\]\u2013\u2014-]|</\w+>)+""", "", words).rstrip(" \t|,;\\")
    if action := _ACTION_WORD.match(words):
        entry, words = with_action_of(action[0], entry), words[action.end() :].lstrip(" :-")
    group = re.match(r"[(\[]([^()\[\]]*)[)\]]", words)
    words = group[1] if group and group[0] == words else words
    if says_passed(words):
        entry.source.set_aside(entry.line, "did not fail", f"{entry.pattern} is marked as {words!r}")
        return None
    if condition := next(filter(is_condition, [words, group[1] if group else ""]), None):
        entry, words = replace(entry, unread=(*entry.unread, condition)), words.removeprefix(condition)
    elif re.match(r"""[ "`]*[|,;\t]""", after) and is_error(words):  # A row of a table without a header.
        return replace(entry, failure=words.removesuffix('"'))
    return replace(entry, why=with_trailing(entry.why, f"{words} {comment}"))


def holds_on(condition: str, platform: Overrides) -> bool | None:
    """Whether a list's condition holds on the platform that the user gave; None if that cannot be told."""
    words = _words(_RANGE.sub("", condition))
    if re.search(r"!= ?[\"']?[a-z]", condition) or {"not", "unless", "except"}.intersection(words):
        return None
    verdicts = [_is_in_range(name.lower(), bounds, platform) for name, bounds in _RANGE.findall(condition)]
    wanted: defaultdict[str, set[str]] = defaultdict(set)
    tags = [_words(tag) for tag in platform.get("tag", ())]
    tagged = {word for tag in tags if set(tag) <= set(words) for word in tag}
    # In `full:H100_PCIe`, all the words name the machine, which is not any H100.
    machine = _words(condition.partition(":")[2]) if re.fullmatch(r"\w+:[\w.-]+", condition) else ()
    for word in words:
        if word in tagged:
            verdicts.append(True)
        elif word in ("gpu", "gpus"):
            verdicts.append(platform["backend"] != ("cpu",) if platform.get("backend") else None)
        elif key := "gpu" if target_of(word) else _KEY_OF_WORD.get(word):
            wanted[key].add(target_of(word) or word)
        elif word in machine or _PLATFORM_WORD.fullmatch(word):
            verdicts.append(None)
    verdicts += [platform[key][0] in some if platform.get(key) else None for key, some in wanted.items()]
    return False if False in verdicts else (bool(verdicts) and all(verdicts)) or None


def _is_in_range(package: str, bounds: str, platform: Overrides) -> bool | None:
    given = [
        version
        for key, values in platform.items()
        if isinstance(key_named(key), Version) and package in ("", key.removeprefix(PACKAGE))
        for version in values
    ]
    try:
        return is_within(re.sub(r"""[ "']""", "", bounds), given[0]) if len(given) == 1 else None
    except ValueError:
        return None
