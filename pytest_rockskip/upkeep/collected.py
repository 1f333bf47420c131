"""The node ids that `pytest --collect-only -q` prints, and those of them that a pattern or a `-k` matches.

`-k` matches any part of a folder's, file's, class's or test's name, in any case.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from pytest_rockskip.files import read_text
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.index import index_of
from pytest_rockskip.skips.pattern import parse_pattern, split_node_id
from pytest_rockskip.skips.wildcard import Prefixes

MAX_MEGABYTES = 256

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# Warnings and errors follow under a banner, and quote ids and C++ names that are not the collection.
_BANNER = re.compile(r"={3,} .* ={3,}")
# A path holds no ": ", which sets an id apart from a plugin's remark about one.
_NODE_ID = re.compile(r"((?:[A-Za-z]:(?=[\\/]))?[^:#][^:]*)(::[^\s:].*)")

# All that `-k` can spell.
WORD = re.compile(r"[\w:+.\[\]\\/-]+")
OPERATORS = ("and", "or", "not")

# Words joined by `and`.
Term = tuple[str, ...]


def read_collected(path: Path) -> list[str]:
    """The distinct ids in their order, with forward slashes in their paths."""
    node_ids: dict[str, None] = {}
    for raw in _COLOUR.sub("", read_text(path, max_megabytes=MAX_MEGABYTES)).split("\n"):
        line = raw.strip()
        if node_ids and _BANNER.fullmatch(line):
            break
        if (found := _NODE_ID.fullmatch(line)) and "." in found[1].rpartition(" ")[2]:
            node_ids[found[1].replace("\\", "/").removeprefix("./") + found[2]] = None
    if not node_ids:
        raise RockskipError(
            "holds no node id such as test_a.py::test_b; write it with `pytest --collect-only -q` "
            "(one -q more than there are -v)",
            path,
        )
    return list(node_ids)


def tests_matching(patterns: Iterable[str | None], tests: Iterable[str]) -> dict[str, list[str]]:
    """The patterns that match any test, with those tests."""
    parsed = tuple(map(parse_pattern, dict.fromkeys(filter(None, patterns))))
    found: defaultdict[str, list[str]] = defaultdict(list)
    if parsed:
        index = index_of(parsed)
        for test in tests:
            for match in index.matches(test):
                found[match.pattern.text].append(test)
    return dict(found)


def has_keyword(node_id: str, word: str) -> bool:
    return word.lower() in _names(node_id)


def _names(node_id: str) -> str:
    """One name a line, as no word reaches from one name into the next."""
    path, names = split_node_id(node_id.lower())
    return "\n".join([*path.split("/"), *names])


def tests_by_term(node_ids: Iterable[str], terms: Collection[Term]) -> dict[Term, list[str]]:
    """For each term, the tests that have all its words, in their order."""
    tests = _tests_by_word(node_ids, {word.lower() for term in terms for word in term}) if terms else {}
    found = {}
    for term in dict.fromkeys(terms):
        rarest, *others = sorted((tests[word.lower()] for word in term), key=len)
        found[term] = [test for test in rarest if all(test in other for other in others)]
    return found


def _tests_by_word(node_ids: Iterable[str], words: set[str]) -> dict[str, dict[str, None]]:
    """Each distinct name is searched once, for all words at a time."""
    prefixes, longest = Prefixes({word: [word] for word in words}), max(map(len, words))
    first_letter = re.compile(f"[{re.escape(''.join({word[0] for word in words}))}]")

    @cache
    def words_in(name: str) -> tuple[str, ...]:
        starts = (found.start() for found in first_letter.finditer(name))
        return tuple(word for start in starts for word in prefixes.leading(name[start : start + longest]))

    tests: dict[str, dict[str, None]] = {word: {} for word in words}
    for node_id in node_ids:
        for name in _names(node_id).split("\n"):
            for word in words_in(name):
                tests[word][node_id] = None
    return tests
