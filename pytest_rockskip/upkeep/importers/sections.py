"""The reader for ids anywhere in a YAML, JSON or Python literal, with what stands beside and above them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from pytest_rockskip.upkeep.importers import labels
from pytest_rockskip.upkeep.importers.entry import ListEntry, SkipList, Why, explained_by, issue_in
from pytest_rockskip.upkeep.importers.literals import Datum
from pytest_rockskip.upkeep.importers.node_ids import Mention, mended_node_id, mentions_in

_REASON_KEY = re.compile(r"(?i)(?:\w+_)?(?:reason|why|comment|note|description|message|error|cause)s?")
_ISSUE_KEY = re.compile(r"(?i)(?:issue|bug|ticket|link|url)s?(?:_\w+)?")
_ACTION_KEY = re.compile(r"(?i)action|outcome|status|result|mark|mode|type|expect\w*")
_TEST_KEY = re.compile(r"(?i)(?:test|node)?[ _-]?(?:id|name|case|test)s?")
_PLACE_KEY = re.compile(r"(?i)(?:test[ _-]?)?(?:file|path|module|class)(?:_?name)?")
_CASE_KEY = re.compile(r"(?i)dtypes?|param\w*")  # It narrows an entry to some of a test's cases.
_FALSE = ("false", "no", "off")


@dataclass(frozen=True)
class _Surroundings:
    """What the enclosing values say of the tests within them."""

    entry: ListEntry
    place: str = ""  # The file or class that they are in.
    is_for_skipping: bool = False  # An enclosing section is named for skipping or failing.


def read(source: SkipList, root: Datum, is_module: bool) -> Iterator[ListEntry]:
    if not _count(root) and any(child.text or child.children for child in root.children or [root]):
        raise source.error(
            None, "names no test; an id reads like dir/test_a.py::test_b or dir.test_a::test_b"
        )
    if is_module:  # Its other variables say nothing about its lists.
        root.children = [one for one in root.children if _count_within(one) or (one.children and _count(one))]
    if root.kind == "mapping":  # At the top, a bare version is that of the file.
        root.children = [one for one in root.children if one.key != "version" or not one.text[:1].isdigit()]
    source.not_meant += len(re.findall(r"(?m)^[ \t]*#.*(?:\.py::|::test)", source.text))  # Commented out.
    return _entries(root, _Surroundings(ListEntry(source=source, line=0)))


@lru_cache(maxsize=65536)
def _mentions(text: str) -> Sequence[Mention]:
    """Words before an id make the text a sentence or a command, unless they are a condition."""
    found = (mention for line in text.split("\n") for mention in mentions_in(line))
    return [one for one in found if not one.before or re.fullmatch(r"\w+:\S+", one.before)]


def _is_test_key(datum: Datum) -> bool:
    """A bare name such as `test_skips` may as well be that of a section or a setting."""
    key = datum.key or ""
    found = _mentions(key)
    if not found or _TEST_KEY.fullmatch(key) or _PLACE_KEY.fullmatch(key):
        return False
    if re.search(r"::|\.py$|/$|^Test", found[0].test):
        return True
    return datum.kind in ("text", "mapping") and not labels.says_skipping(key) and not _count_within(datum)


def _count(datum: Datum) -> int:
    """How many tests a value names, with its key."""
    key = datum.key or ""
    if _is_test_key(datum):
        return _count_within(datum) or 1
    if _REASON_KEY.fullmatch(key) and not datum.children:
        return 0
    is_for_tests = _TEST_KEY.fullmatch(key) or labels.says_skipping(key)
    if is_for_tests and datum.kind == "list":  # What it holds is meant as tests, even if none can be read.
        return _count_within(datum) or len(datum.children)
    is_setting = key and not (is_for_tests or _PLACE_KEY.fullmatch(key))
    return 0 if is_setting and not datum.children and "::" not in datum.text else _count_within(datum)


def _count_within(datum: Datum) -> int:
    return len(_mentions(datum.text)) if datum.kind == "text" else sum(map(_count, datum.children))


def _has_skipping_section(datum: Datum) -> bool:
    inner = (child for child in datum.children if child.children and not _is_test_key(child))
    return labels.says_skipping(datum.key or "") or any(map(_has_skipping_section, inner))


def _entries(datum: Datum, around: _Surroundings) -> Iterator[ListEntry]:
    source = around.entry.source
    if datum.kind == "mapping":
        yield from _of_mapping(datum, around)
    elif datum.kind == "list":
        for child in datum.children:
            first, *others = child.children or [child]
            # A pair, as in `("test_a.py::test_b", "Hangs")` or `("test_a.py", "test_b")`.
            is_pair = child.kind == "list" and others and first.kind == "text" and _count(first)
            if is_pair and not any("::" in other.text or other.text.endswith(".py") for other in others):
                yield from _of_test(first, first.text, others, around)
            else:
                yield from _entries(child, around)
    elif datum.kind == "code":
        source.leave_out(datum.line, "not a literal", "this is not a literal", _count_within(datum) or 1)
    elif _mentions(datum.text):
        yield from _of_test(datum, datum.text, [], around)
    elif datum.text:
        source.leave_out(datum.line, "not a test", f"{datum.text[:200]!r} is not a test's name or id")


def _of_mapping(mapping: Datum, around: _Surroundings) -> Iterator[ListEntry]:
    source = around.entry.source
    counts = [(child, _count(child)) for child in mapping.children]
    inner = [(child, count) for child, count in counts if count]
    for child, count in counts:
        if not count and "::" in (child.key or ""):  # YAML reads `test_a[b: c]` as a key and its value.
            source.leave_out(
                child.line, "not a test", f"{child.key!r:.200} is not a whole id; put the id in quotes"
            )
    # `file` and `class` say where the tests beside them are, and `name` may be that of their group.
    for child, count in sorted(inner, key=lambda pair: not pair[0].text.endswith(".py")):
        is_label = len(inner) > 1 and child.kind == "text" and "::" not in child.text
        if is_label and _PLACE_KEY.fullmatch(child.key or ""):
            around = replace(around, place=_within(around.place, _mentions(child.text)[0].test))
            inner.remove((child, count))
        elif is_label and child.key == "name" and any(other.children for other, _ in inner):
            inner.remove((child, count))
    entry = _with_fields([child for child, count in counts if not count], around.entry)
    if entry is None:
        total = sum(count for _, count in inner)
        source.set_aside(mapping.line, "did not fail", "this is marked as passing or switched off", total)
        return
    around = replace(around, entry=entry)
    sections = sum(child.kind != "code" and not _is_test_key(child) for child, _ in inner)
    for child, count in inner:
        name = child.key or ""
        is_general = _TEST_KEY.fullmatch(name) or labels.says_skipping(name)
        is_narrowing = labels.is_narrowing(name) or (
            not is_general and labels.holds_conditions(mapping.key or "")
        )
        is_wanted = sections == 1 or around.is_for_skipping or is_narrowing or _has_skipping_section(child)
        if _is_test_key(child):
            yield from _of_test(child, name, [child], around)
        elif child.kind == "code":
            yield from _entries(child, around)
        elif labels.says_healthy(name) or not is_wanted:
            problem = f"the section {name!r} is not named for skipping or failing"
            (source.set_aside if labels.says_healthy(name) else source.leave_out)(
                child.line, "section", problem, count
            )
        else:
            within = replace(labels.with_action_of(name, entry), unread=entry.unread + (name,) * is_narrowing)
            if " " in name and not labels.says_skipping(name):
                within = replace(within, why=explained_by([name]))
            is_for_skipping = around.is_for_skipping or labels.says_skipping(name)
            yield from _entries(child, _Surroundings(within, around.place, is_for_skipping))


def _with_fields(fields: Sequence[Datum], entry: ListEntry) -> ListEntry | None:
    """The entry with the reason, action and conditions beside it. None if they switch it off."""
    issue = None
    for field in fields:
        key, text = field.key or "", _spelled(field)
        if not key or not text:
            continue
        if key == "error" and labels.is_error(text):
            entry = replace(entry, failure=text)
        elif _REASON_KEY.fullmatch(key):
            entry = replace(entry, why=explained_by([text]) or entry.why)
        elif _ISSUE_KEY.fullmatch(key):
            issue = issue_in(text)
        elif key == "run" and text in _FALSE:
            entry = replace(entry, action="skip")
        elif key == "strict" and entry.action != "skip":
            entry = replace(entry, action="flaky" if text in _FALSE else "xfail")
        elif _ACTION_KEY.fullmatch(key) and (labels.says_passed(text) or labels.says_skipping(text)):
            if labels.says_passed(text):
                return None
            entry = labels.with_action_of(text, entry)
        elif field.kind == "atom" and re.fullmatch(r"skip|xfail|enabled|active|fixed|flaky", key):
            if (text in _FALSE) != (key == "fixed") and key != "flaky":
                return None
            entry = entry if text in _FALSE else labels.with_action_of(key, entry)
        elif (
            _CASE_KEY.fullmatch(key)
            or labels.holds_conditions(key)
            or any(map(labels.is_condition, (key, text)))
        ):
            negation = "not " * (text in _FALSE)
            entry = replace(entry, unread=(*entry.unread, f"{negation}{key}: {text[:200]}"))
    return replace(entry, why=Why(entry.why.reason if entry.why else issue, issue)) if issue else entry


def _spelled(datum: Datum) -> str:
    inner = (f"{child.key or ''} {_spelled(child)}".strip() for child in datum.children)
    return datum.text or ", ".join(inner)


def _within(place: str, test: str) -> str:
    return test if not place or place.endswith("/") or ".py" in test.partition("[")[0] else f"{place}::{test}"


def _of_test(datum: Datum, text: str, details: Sequence[Datum], around: _Surroundings) -> Iterator[ListEntry]:
    """`details` stand beside the id: a reason, fields, platforms, or the names within a file or class."""
    source = around.entry.source
    for before, test, after in _mentions(text):
        test = _within(around.place, test)
        is_place = not re.search(r"(?:^|::)test[^/]*(?<!\.py)$", test.partition("[")[0])
        if is_place and any(_count_within(one) or one.kind == "list" for one in details):
            for detail in details:
                yield from _entries(detail, replace(around, place=test))
            continue
        entry: ListEntry | None = replace(
            around.entry,
            line=datum.line,
            pattern=mended_node_id(source, datum.line, test),
            why=around.entry.why or datum.why,
            unread=around.entry.unread + (before,) * bool(before),
        )
        for detail in [Datum("text", datum.line, after), *details]:
            entry = entry and _with_detail(detail, entry)
        if entry:
            yield entry


def _with_detail(detail: Datum, entry: ListEntry) -> ListEntry | None:
    if detail.kind == "text":
        return labels.with_words(detail.text, entry)
    if detail.kind in ("list", "code") and (condition := _spelled(detail)):
        return replace(entry, unread=(*entry.unread, condition[:200]))
    found = None if detail.text in _FALSE else _with_fields(detail.children, entry)
    if found is None:
        entry.source.set_aside(
            entry.line, "did not fail", f"{entry.pattern} is marked as passing or switched off"
        )
    return found
