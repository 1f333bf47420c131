"""Writing out the regexps of pytest-skip's lists, `test_dot[r"(half|bf16)-"]@regexp`, as patterns."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

from pytest_rockskip.skips.pattern import parse_pattern, split_node_id
from pytest_rockskip.upkeep.collected import tests_matching
from pytest_rockskip.upkeep.importers.entry import ListEntry
from pytest_rockskip.upkeep.importers.node_ids import REGEXP

MAX_PATTERNS = 1000
_MAX_LENGTH = 2000
_MAX_GROUPS = 50

# Anchors are carried along as characters that no test's id holds.
_START, _END = "\x01", "\x02"
_TOKEN = re.compile(
    r"\.\*\??|\((?:\?:|\?P<\w+>)?|\[\^?\]?(?:\\.|[^\]\\])*\]|\{\d*,\d+\}\??|\{\d+\}\??|\?\??|\\.|."
)
_MEANINGS = {".*": "*", ".*?": "*", "^": _START, "\\A": _START, "$": _END, "\\Z": _END}
_REPEAT = re.compile(r"\?\??|\{(\d*),?(\d*)\}\??")
_OPEN_ENDED = re.compile(r"[.*+]|\\[\w*]|\[\^.*|\[.*\\[DSW].*|\{.*|\?.*")


def written_out(entries: Sequence[ListEntry], collected: Sequence[str] | None) -> Iterator[ListEntry]:
    """Each regexp as wildcards that say the same, or else as the collected tests that it matches."""
    regexps = [REGEXP.fullmatch(entry.pattern or "") for entry in entries]
    tests = tests_matching((found[1] for found in regexps if found), collected) if collected else {}
    for entry, found in zip(entries, regexps, strict=True):
        if found is None:
            if entry.pattern and entry.pattern.endswith("@regexp"):
                problem = f'{entry.pattern[:200]} is not of the form test[r"..."]@regexp'
                entry.source.leave_out(entry.line, "no pattern", problem)
            else:
                yield entry
            continue
        test, regexp = found[1], found[2]
        covered = tests.get(test, [])
        # With a file, pytest-skip compares the whole id, and a pattern would also look in the file's classes.
        own = [one for one in covered if len(split_node_id(one)[1]) == test.count("::")]
        if own and own != covered and parse_pattern(test).path:
            test, covered = test.replace("::", "::/", 1), own
        try:
            compiled = re.compile(regexp)
            choices = as_wildcards(regexp)
        except (re.error, OverflowError, RecursionError) as error:
            choices, problem = [], f"is not valid: {error}"
        except InexpressibleError as error:
            names = (split_node_id(node_id)[1][-1] for node_id in covered)
            parameters = dict.fromkeys(name.partition("[")[2][:-1] for name in names if "[" in name)
            choices = list(filter(compiled.match, parameters))
            problem = "matches no collected test" if collected else f"needs --collected=FILE, as {error}"
        if not choices:
            entry.source.leave_out(entry.line, "no pattern", f"the regexp {regexp[:200]!r} {problem}")
        for index, choice in enumerate(choices):
            # `.*` also matches a test that has no parameters.
            pattern = test if choice == "*" else f"{test}[{choice}]"
            yield replace(entry, pattern=pattern, continues=index > 0)


class InexpressibleError(ValueError):
    """No wildcards match exactly what the regexp does, and wider ones would hide healthy tests."""


def as_wildcards(regexp: str) -> list[str]:
    """For the texts that a valid regexp matches at their start, as `re.match` and pytest-skip have it."""
    if len(regexp) > _MAX_LENGTH or regexp.count("(") > _MAX_GROUPS:
        raise InexpressibleError(f"it has more than {_MAX_LENGTH:,} characters or {_MAX_GROUPS} groups")
    patterns = []
    for text in _alternatives(_TOKEN.findall(regexp)[::-1]):
        body = text.lstrip(_START)
        body = body.rstrip(_END) if body.endswith(_END) else f"{body}*"
        if _START in body or _END in body:
            raise InexpressibleError("it has ^ or $ in its middle")
        patterns.append(re.sub(r"\*+", "*", body))
    return list(dict.fromkeys(patterns))


def _alternatives(tokens: list[str]) -> list[str]:
    """Takes tokens from the end of the list, up to a closing parenthesis."""
    finished: list[str] = []
    texts = [""]
    while tokens and (token := tokens.pop()) != ")":
        if token == "|":
            finished, texts = _within_limit(finished + texts), [""]
        else:
            texts = _joined(texts, _repeated(_choices(token, tokens), tokens))
    return _within_limit(finished + texts)


def _choices(token: str, tokens: list[str]) -> list[str]:
    if token in _MEANINGS:
        return [_MEANINGS[token]]
    if token.startswith("("):
        return _alternatives(tokens)
    if token in ("\\d", "\\w") or (token.startswith("[") and not _OPEN_ENDED.fullmatch(token)):
        # pytest escapes all other characters in an id.
        members = [character for character in string.printable if re.fullmatch(token, character)]
        if members and "*" not in members and token.isascii():
            return members
    elif not _OPEN_ENDED.fullmatch(token):
        return [token[-1]]
    raise InexpressibleError(f"a pattern has only *, and cannot say {token}")


def _repeated(choices: list[str], tokens: list[str]) -> list[str]:
    repeat = _REPEAT.fullmatch(tokens[-1]) if tokens else None
    if repeat is None:
        return choices
    is_optional = tokens.pop().startswith("?")
    least, most = (0, 1) if is_optional else (int(repeat[1] or 0), int(repeat[2] or repeat[1]))
    if most * max(map(len, choices), default=0) > _MAX_LENGTH or most > _MAX_LENGTH:
        raise InexpressibleError(f"it would take more than {_MAX_LENGTH:,} characters")
    found, texts = [], [""]
    for count in range(most + 1):
        texts = _joined(texts, choices) if count else texts
        found += texts if count >= least else []
        _within_limit(found)
    return found


def _joined(heads: list[str], tails: list[str]) -> list[str]:
    if len(heads) * len(tails) > MAX_PATTERNS:
        raise InexpressibleError(f"it would take more than {MAX_PATTERNS:,} patterns")
    return [head + tail for head, tail in product(heads, tails)]


def _within_limit(texts: list[str]) -> list[str]:
    return _joined(texts, [""])
