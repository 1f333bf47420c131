"""Triton's and pytest-skip's lists: one node id or regexp a line, with `#` comments."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

from pytest_rockskip.upkeep.importers.entry import (
    NO_REASON,
    Entry,
    SkipList,
    Why,
    explained_by,
    with_trailing,
)
from pytest_rockskip.upkeep.importers.node_ids import looks_like_test, mended_node_id
from pytest_rockskip.upkeep.importers.rows import plain_text, split_line

_REGEXP_LINE = re.compile(r'([^\[]+)\[r"(.*)"\]@regexp')
_SAYS_XFAIL = re.compile(r"xfail|expected.?fail", re.IGNORECASE)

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


def recognises(text: str) -> bool:
    """A list without any entry is a list too: Triton keeps an empty file for each suite that passes."""
    lines = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#")]
    cells = (cell for line in lines for cell in _cells(_split(line)[0]))
    return not lines or any(looks_like_test(cell.removesuffix("@regexp")) for cell in cells)


def read(source: SkipList) -> Iterator[Entry]:
    action = "xfail" if _SAYS_XFAIL.search(source.path.name) else None
    source.imports_better |= action is not None and ".xfail" not in source.path.suffixes
    comments: list[str] = []
    above: Why | None = None
    for number, raw in enumerate(source.text.split("\n"), start=1):
        line = raw.strip()
        if line.startswith("#"):
            comments.append(line)
        elif line:
            if comments:
                above, comments = explained_by(comments), []
            text, trailing = _split(line)
            if raw != raw.rstrip() and not trailing:
                source.warn(number, "spaces", f"{text!r} has trailing spaces; removed them")
            reason, issue = with_trailing(above, trailing) or NO_REASON
            entry = Entry(source=source, line=number, pattern=None, reason=reason, issue=issue, action=action)
            for cell in _cells(text):
                yield from _entries_for(cell, entry)


def _split(line: str) -> tuple[str, str]:
    """The id, and a comment after it. Within the id's brackets, `#` is data."""
    depth = 0
    for found in re.finditer(r"[\[\]]|\s#", line):
        if found[0] in "[]":
            depth += 1 if found[0] == "[" else -1
        elif depth <= 0:
            return line[: found.start()].rstrip(), line[found.start() :].strip()
    return line, ""


def _cells(text: str) -> list[str]:
    """The line, or the ids in it if a spreadsheet has added quotes, commas or semicolons."""
    if not looks_like_test(text) and not _REGEXP_LINE.fullmatch(text):
        for delimiter in ";,":
            cells = list(filter(None, (plain_text(cell, delimiter) for cell in split_line(text, delimiter))))
            if all(map(looks_like_test, cells)):
                return cells
    return [text]


def _entries_for(text: str, entry: Entry) -> Iterator[Entry]:
    source, line = entry.source, entry.line
    if found := _REGEXP_LINE.fullmatch(text):
        test, regexp = mended_node_id(source, line, found[1]), found[2]
        try:
            choices = as_wildcards(regexp)
        except InexpressibleError as error:
            source.leave_out(line, "no pattern", f"the regexp {regexp!r} cannot be written out: {error}")
            return
        source.imports_better |= re.search(r"[?()\[{|]|\\\w", re.sub(r"\\\W", "", regexp)) is not None
        for index, parameters in enumerate(choices):
            yield replace(entry, pattern=f"{test}[{parameters}]", continues=index > 0)
    elif looks_like_test(text):
        yield replace(entry, pattern=mended_node_id(source, line, text))
    else:
        source.leave_out(line, "not a test", f"{text[:200]!r} is not one node id")


class InexpressibleError(ValueError):
    """Says why. A wider pattern would hide healthy tests, so none is offered."""


def as_wildcards(regexp: str) -> list[str]:
    """For the texts that the regexp matches at their start, as `re.match` and pytest-skip have it."""
    if len(regexp) > _MAX_LENGTH or regexp.count("(") > _MAX_GROUPS:
        raise InexpressibleError(f"it has more than {_MAX_LENGTH:,} characters or {_MAX_GROUPS} groups")
    try:
        re.compile(regexp)
    except (re.error, OverflowError) as error:
        raise InexpressibleError(f"it is not valid: {error}") from None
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
