"""Entries that were joined into `-k`: a name, a part of one, or a term like `(TestConv and test_a)`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from pytest_rockskip.skips.condition import Condition
from pytest_rockskip.upkeep.importers.entry import Entry, Reach, SkipList
from pytest_rockskip.upkeep.importers.node_ids import mended_path
from pytest_rockskip.upkeep.importers.python_source import Name
from pytest_rockskip.upkeep.keywords import OPERATORS, WORD, has_keyword

_MAX_TOKENS = 100
_MAX_ALTERNATIVES = 100
# `Class::test`, `Class.test`, or a file and what is in it.
_NODE_ID = re.compile(
    r"(?:(?P<file>[\w/-]+\.py)::|(?=\w+::|[A-Z]\w*\.test))"
    r"(?P<names>\w+(?:(?:::|\.)[\w-]+)*)(?P<parameters>\[.*\])?"
)


@dataclass(frozen=True)
class _Words:
    """Hides the tests that have all the wanted words and none of the others."""

    wanted: tuple[str, ...] = ()
    unwanted: tuple[str, ...] = ()


def keyword_entries(
    source: SkipList, name: Name, path: str, when: Condition, was_run_on: Callable[[str], bool] | None
) -> Iterator[Entry]:
    """`was_run_on` tells the tests that this `-k` was applied to; None if it was never applied."""
    text = name.text.strip()
    if text != name.text:
        source.warn(name.line, "spaces", f"{name.text!r} has leading or trailing spaces; removed them")
    entry = partial(
        Entry, source=source, line=name.line, reason=name.why.reason, issue=name.why.issue, when=when
    )
    if whole_file := re.fullmatch(r"([\w./-]+\.py)::", text):
        source.imports_better = True
        named = whole_file[1].rpartition("/")[2]
        yield entry(
            pattern=path
            if f"/{path}".endswith(f"/{named}")
            else mended_path(source, name.line, whole_file[1])
        )
        return
    if node_id := _NODE_ID.fullmatch(text):
        pattern = f"{node_id['file'] or path}::{node_id['names'].replace('.', '::')}"
        pattern += node_id["parameters"] or "*"
        source.warn(
            name.line, "node id in -k", f"-k never matches across the parts of {text!r}; read it as {pattern}"
        )
        yield entry(pattern=pattern)
        return
    try:
        alternatives = _parse(text)
    except ValueError:
        source.leave_out(
            name.line, "not a test", f"{text!r} is neither a name nor a -k term that a table can hold"
        )
        return
    for index, words in enumerate(alternatives):
        names = _names_pattern(words)
        if names is None:
            source.leave_out(
                name.line, "no pattern", f"no pattern can say {text!r} (--keep-hidden lists its tests)"
            )
        reach = None
        if was_run_on and name.was_in_force and words.wanted:
            reach = Reach(words.wanted, partial(_was_hidden, words, was_run_on))
        yield entry(pattern=names and f"{path}::{names}", reach=reach, continues=index > 0)


def _was_hidden(words: _Words, was_run_on: Callable[[str], bool], node_id: str) -> bool:
    return was_run_on(node_id) and not any(has_keyword(node_id, word) for word in words.unwanted)


def _names_pattern(words: _Words) -> str | None:
    """A pattern that covers no test that the words did not hide."""
    if words.unwanted or any(word.endswith(".py") or ":" in word.partition("[")[0] for word in words.wanted):
        return None
    tests = [word for word in words.wanted if word.startswith("test")]
    # Alone, a capitalised word such as `CTCLoss` is more likely a part of a test's name.
    classes = [word for word in words.wanted if word[0].isupper() and (tests or "Test" in word)]
    parts = [word for word in words.wanted if word not in tests and word not in classes]
    if len(tests) > 1 or len(classes) > 1:
        return None
    names = [f"{name}*" for name in classes]
    if tests or parts:
        names.append("*".join([*(tests or [""]), *parts, ""]))
    return "::".join(names)


def _parse(text: str) -> list[_Words]:
    """The term multiplied out into alternatives."""
    tokens = re.findall(r"[()]|[^\s()]+", text)[::-1]
    if len(tokens) > _MAX_TOKENS:
        raise ValueError(text)
    alternatives = _any_of(tokens)
    if tokens:
        raise ValueError(text)
    return alternatives


def _any_of(tokens: list[str]) -> list[_Words]:
    alternatives = _all_of(tokens)
    while _take(tokens, "or"):
        alternatives += _all_of(tokens)
    return alternatives


def _all_of(tokens: list[str]) -> list[_Words]:
    alternatives = _operand(tokens)
    while _take(tokens, "and"):
        others = _operand(tokens)
        if len(alternatives) * len(others) > _MAX_ALTERNATIVES:
            raise ValueError("too many alternatives")
        alternatives = [
            _Words(one.wanted + other.wanted, one.unwanted + other.unwanted)
            for one in alternatives
            for other in others
        ]
    return alternatives


def _operand(tokens: list[str]) -> list[_Words]:
    if _take(tokens, "("):
        alternatives = _any_of(tokens)
        if not _take(tokens, ")"):
            raise ValueError("unclosed parenthesis")
        return alternatives
    negated = _take(tokens, "not")
    word = tokens.pop() if tokens else ""
    if word in OPERATORS or not WORD.fullmatch(word):
        raise ValueError(word)
    return [_Words(unwanted=(word,)) if negated else _Words(wanted=(word,))]


def _take(tokens: list[str], token: str) -> bool:
    is_next = tokens[-1:] == [token]
    if is_next:
        tokens.pop()
    return is_next
