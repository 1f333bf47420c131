"""From other tools' skip lists, of any known format, to the text of one table."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.files import read_text
from pytest_rockskip.messages import RockskipError, counted
from pytest_rockskip.platform.gpus import INTEL_CODE_NAMES
from pytest_rockskip.platform.keys import key_named, tells_its_vendor
from pytest_rockskip.platform.value import Overrides
from pytest_rockskip.skips.condition import Clause, Condition
from pytest_rockskip.skips.pattern import parse_pattern
from pytest_rockskip.upkeep.importers import (
    disabled_tests,
    failure_table,
    id_list,
    keyword_lists,
    pytest_output,
)
from pytest_rockskip.upkeep.importers.entry import Entry, Remark, SkipList
from pytest_rockskip.upkeep.table_writer import RuleDraft, render_table

MAX_MEGABYTES = 16
MAX_PATTERNS = 500_000

# From the most distinctive to the least.
_FORMATS = (keyword_lists, disabled_tests, pytest_output, failure_table, id_list)
_OTHER_FILES = (
    (re.compile(r"^(?:<{7}|>{7}) ", re.MULTILINE), "a merge conflict is unresolved"),
    (re.compile(r"^\[\[rule\]\]", re.MULTILINE), "this is a rockskip table already; use it with --table"),
    (re.compile(r"\A\s*<(?:\?xml|testsuite)"), "this is XML; `rockskip record` reads JUnit files"),
)
_UNKNOWN = (
    "not a list that import knows: Python with `skip_tests` or `skip_dict`, PyTorch's JSON of disabled "
    "tests, a Markdown or CSV table with the columns test and error, pytest's FAILED lines, or one node id "
    "a line"
)
# The devices for which the first release left entries out.
_LATER_DEVICE = re.compile(
    rf"gfx90[068ac]-\w+|\w+gpu-all|.*-strict|<.*|>.*|npu|hpu|mtia|{'|'.join(INTEL_CODE_NAMES)}"
)
# Up to so many warnings of a kind are all shown; of more, only the first few.
_MANY_WARNINGS, _FEW_WARNINGS = 12, 3


def open_lists(paths: Iterable[Path], platform: Overrides) -> list[SkipList]:
    # Sorted, because shells and systems expand `*.py` in different orders.
    ordered = sorted(set(paths), key=lambda path: (path.name, path.as_posix()))
    sources = [SkipList(path, read_text(path, max_megabytes=MAX_MEGABYTES), platform) for path in ordered]
    # One empty list among others is usual. If all are, a download has failed, and must not empty the table.
    if not any(source.text.strip() for source in sources):
        raise sources[0].error(None, "is empty")
    return sources


def read_entries(source: SkipList, action: str | None) -> list[Entry]:
    """`action` is for the entries whose list does not say."""
    for sign, cause in _OTHER_FILES:
        if found := sign.search(source.text):
            raise source.error(source.text.count("\n", 0, found.end()) + 1, cause)
    reader = next((reader for reader in _FORMATS if reader.recognises(source.text)), None)
    # A line of other Python may well read like a test's name.
    if source.path.suffix == ".py" and reader is not keyword_lists:
        raise source.error(None, f"{_UNKNOWN}. This file assigns neither `skip_tests` nor `skip_dict`")
    if reader in (failure_table, None) and (missing := failure_table.missing_column(source.text)):
        raise source.error(*missing)
    if reader is None:
        raise source.error(None, _UNKNOWN)
    entries: list[Entry] = []
    for entry in reader.read(source):
        if len(entries) == MAX_PATTERNS:
            raise source.error(
                entry.line, f"more than the limit of {MAX_PATTERNS:,} patterns; split the list"
            )
        source.imports_better |= _names_later_device(entry.when)
        entries.append(_with_action(_narrowed(_checked(entry), source.platform), action))
    if not entries and not source.remarks:
        source.warn(1, "empty", "the list has no entries")
    return entries


def refuse_unreadable(sources: Sequence[SkipList], entries: Iterable[Entry]) -> None:
    """An empty table in place of a list would let every known failure run."""
    fruitful = {entry.source for entry in entries if entry.pattern is not None}
    for source in sources:
        if source.unreadable and not source.not_meant and source not in fruitful:
            cause = (
                f"none of its entries could be read ({source.unreadable:,} left out), so nothing is written"
            )
            raise source.error(None, cause)


def tally(sources: Sequence[SkipList], entries: Iterable[Entry]) -> str:
    read = sum(entry.pattern is not None and not entry.continues for entry in entries)
    left_out = sum(source.unreadable + source.not_meant for source in sources)
    return f"{read:,} {'entry' if read == 1 else 'entries'} read, {left_out:,} left out"


def warnings_about(sources: Sequence[SkipList]) -> Iterator[tuple[str, Sequence[str]]]:
    """Each with its details."""
    remarks = [(source, remark) for source in sources for remark in sorted(set(source.remarks))]
    by_kind: defaultdict[str, list[tuple[SkipList, Remark]]] = defaultdict(list)
    for source, remark in remarks:
        by_kind[remark.kind].append((source, remark))
    for source, remark in remarks:
        alike = by_kind[remark.kind]
        is_cut = len(alike) > _MANY_WARNINGS
        if not is_cut or (source, remark) in alike[:_FEW_WARNINGS]:
            yield f"{source.path}:{remark.line}: {remark.text}", remark.details
        if is_cut and (source, remark) == alike[_FEW_WARNINGS - 1]:
            yield f"and {counted(len(alike) - _FEW_WARNINGS, 'more warning')} of this kind", ()


def _names_later_device(when: Condition) -> bool:
    devices = (one for clauses in when.alternatives for one in clauses if one.key in ("backend", "gpu"))
    return any(_LATER_DEVICE.fullmatch(value.lower()) for clause in devices for value in clause.values)


def _checked(entry: Entry) -> Entry:
    try:
        if entry.pattern is not None:
            parse_pattern(entry.pattern)
    except RockskipError as error:
        entry.source.leave_out(entry.line, "bad pattern", str(error))
        return replace(entry, pattern=None)
    return entry


def _with_action(entry: Entry, default: str | None) -> Entry:
    action = entry.action or default or ("xfail" if entry.is_failure else "skip")
    return replace(entry, action=action, error=None if action == "skip" else entry.error)


def _narrowed(entry: Entry, platform: Overrides) -> Entry:
    """The entry, on the keys of a platform about which its list says nothing."""
    given = {
        key: Clause(key, tuple(key_named(key).spellings(value)[0] for value in values))
        for key, values in platform.items()
        if values and not (key == "backend" and any(map(tells_its_vendor, platform.get("gpu", ()))))
    }
    alternatives = []
    for clauses in entry.when.alternatives:
        named = {clause.key for clause in clauses}
        # A GPU narrows its own backend, and would contradict another one.
        if "gpu" in named or any(
            one.key == "backend" and one.values != platform.get("backend") for one in clauses
        ):
            named |= {"backend", "gpu"}
        alternatives.append((*clauses, *(clause for key, clause in given.items() if key not in named)))
    return replace(entry, when=Condition(tuple(alternatives)))


def table_of(entries: Iterable[Entry]) -> str:
    """Entries that differ only in their pattern share a rule. The order is that of the lists."""
    seen: dict[tuple[object, ...], Entry] = {}
    groups: dict[tuple[object, ...], list[Entry]] = {}
    for entry in entries:
        if entry.pattern is None:
            continue
        effect = (entry.when, entry.action, entry.error)
        first = seen.setdefault((entry.pattern, *effect), entry)
        if first is entry:
            groups.setdefault((*effect, entry.reason, entry.issue), []).append(entry)
        else:
            entry.source.warn(
                entry.line,
                "repeated",
                f"{entry.pattern} repeats {first.source.path}:{first.line}; imported once",
            )
    return render_table([_draft_of(group) for group in groups.values()])


def _draft_of(group: list[Entry]) -> RuleDraft:
    first = group[0]
    return RuleDraft(
        tests=[str(entry.pattern) for entry in group],
        when=[{clause.key: clause.values for clause in clauses} for clauses in first.when.alternatives],
        action=str(first.action),
        error=first.error,
        reason=first.reason,
        issue=first.issue,
    )
