"""Puts a digest in the place of each string or name that holds a secret, in a snapshot's compared text.

Fresh snapshots and those that are read both pass through here, so a file that holds a secret in plain still
matches, and loses it when it is written again.
"""

from __future__ import annotations

import re
import string
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from urllib.parse import unquote

from pytest_rockskip.graphs.parts import PARTS
from pytest_rockskip.graphs.snapshot import Fact, Section, Snapshot, in_order
from pytest_rockskip.graphs.statements import parse_statements
from pytest_rockskip.secrecy import digest, masked

_STRING = re.compile(r"""'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\"""")
_SHORTEST_STEP = len("%2Froot")  # of a name, which is percent-encoded, if it is to hold anything
_TOKEN = re.compile(rf"{_STRING.pattern}|[\w%]{{{_SHORTEST_STEP},}}")
_PUNCTUATION = {ord(mark): " " for mark in string.punctuation if mark not in "_%"}
_CHARACTER_CODE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U00((?:0[0-9a-f]|10)[0-9a-f]{4}))")
_PLACEHOLDER = re.compile(r"hidden[:_]([0-9a-f]{10})")


def concealed(snapshot: Snapshot) -> Snapshot:
    """The snapshot with a digest for each secret, and with its facts in order."""
    snapshot = replace(snapshot, facts=in_order(_without_strings(snapshot.facts)))
    # Hardly any snapshot holds a secret, so one quick search through all its strings and words comes first.
    text = "\n".join(_texts(snapshot))
    words = (word for word in set(text.translate(_PUNCTUATION).split()) if len(word) >= _SHORTEST_STEP)
    if not _holds_a_secret("\n".join([*set(_STRING.findall(text)), *words])):
        return snapshot
    return _hiding(snapshot, set(filter(_holds_a_secret, _tokens(snapshot))))


def concealed_like(snapshot: Snapshot, other: Snapshot) -> Snapshot:
    """Also hide what the other hides: the variable that made it a secret may be set on one machine only."""
    known = {found for text in _texts(other) for found in _PLACEHOLDER.findall(text)}
    if not known:
        return snapshot
    return _hiding(snapshot, {token for token in _tokens(snapshot) if _digest_of(token) in known})


def _without_strings(facts: Iterable[Fact]) -> Iterator[Fact]:
    kinds = {part.name for part in PARTS if part.hides_strings}
    for fact in facts:
        if fact.kind in kinds and _STRING.search(fact.value):
            yield replace(fact, value=_STRING.sub(lambda text: f"<string {_digest_of(text[0])}>", fact.value))
        else:
            yield fact


def _texts(snapshot: Snapshot) -> Iterator[str]:
    yield "\n".join(f"{fact.subject}\n{fact.value}" for fact in snapshot.facts)
    yield "\n".join(op for counts in snapshot.ops.values() for op in counts)
    yield from (section.text for section in snapshot.sections)


def _tokens(snapshot: Snapshot) -> set[str]:
    return {token for text in _texts(snapshot) for token in _TOKEN.findall(text)}


def _holds_a_secret(text: str) -> bool:
    unescaped = _CHARACTER_CODE.sub(lambda code: chr(int("".join(code.groups("")), 16)), text)
    return any(masked(spelling) != spelling for spelling in {text, unquote(text), unescaped})


def _digest_of(token: str) -> str:
    return digest(token[1:-1] if token[0] in "'\"" else token)


def _hiding(snapshot: Snapshot, tokens: Collection[str]) -> Snapshot:
    def placeholder(match: re.Match[str]) -> str:
        token = match[0]
        if token not in tokens or _PLACEHOLDER.fullmatch(token.strip("'\"<>")):
            return token
        if token[0] in "'\"":
            return f"{token[0]}<hidden:{_digest_of(token)}>{token[0]}"
        return f"hidden_{_digest_of(token)}"

    def hide(text: str) -> str:
        return _TOKEN.sub(placeholder, text)

    return replace(
        snapshot,
        facts=in_order(
            replace(fact, subject=hide(fact.subject), value=hide(fact.value)) for fact in snapshot.facts
        ),
        ops={stage: {hide(op): n for op, n in counts.items()} for stage, counts in snapshot.ops.items()},
        sections=tuple(_rewritten(section, hide) for section in snapshot.sections),
    )


def _rewritten(section: Section, change: Callable[[str], str]) -> Section:
    parsed = parse_statements(change(one.text) for one in section.statements)
    pairs = zip(parsed, section.statements, strict=True)
    return replace(section, statements=tuple(replace(new, place=old.place) for new, old in pairs))
