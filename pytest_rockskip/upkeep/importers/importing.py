"""From other tools' skip lists to one table: choosing a reader, and making rules of its entries."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path

from pytest_rockskip.files import read_text
from pytest_rockskip.messages import RockskipError, counted
from pytest_rockskip.platform.keys import key_named, tells_its_vendor
from pytest_rockskip.platform.value import Overrides
from pytest_rockskip.secrecy import masked
from pytest_rockskip.skips.condition import Clause, Condition
from pytest_rockskip.skips.pattern import parse_pattern, with_masks
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.skips.unwrapping import raised_in_text
from pytest_rockskip.upkeep.blame import no_platforms_fault
from pytest_rockskip.upkeep.causes import summary_of
from pytest_rockskip.upkeep.importers import disabled_tests, keyword_lists, labels, lines, sections, tables
from pytest_rockskip.upkeep.importers.against_collected import compare_with_collected
from pytest_rockskip.upkeep.importers.entry import ListEntry, Remark, SkipList
from pytest_rockskip.upkeep.importers.literals import Datum, read_literals
from pytest_rockskip.upkeep.importers.regexps import written_out
from pytest_rockskip.upkeep.table_writer import RuleDraft, render_table, with_mark
from pytest_rockskip.upkeep.tightest import expectation_for, tightest_rules

MAX_MEGABYTES = 16
MAX_PATTERNS = 500_000

_OTHER_FILES = (
    (re.compile(r"^(?:<{7}|>{7}) ", re.MULTILINE), "a merge conflict is unresolved"),
    (re.compile(r"^\[\[rule\]\]", re.MULTILINE), "this is a rockskip table already; use it with --table"),
    (re.compile(r"\A\s*<(?:\?xml|testsuite)"), "this is XML; `rockskip record` reads JUnit files"),
)
_LANGUAGES = {".py": "python", ".json": "json", ".yaml": "yaml", ".yml": "yaml", ".md": ""}
# How each language starts, after any comments, in a file whose name does not tell.
_STARTS = {
    "json": r"""\{|\[\s*["{\[]""",
    "python": r"""\w+\s*(?::[^=\n]*)?=\s*[\[{(]|import \w|from [\w.]+ import""",
    "yaml": r"""---\n\s*\w+:|(?:- )?[a-z_]+:(?: [^:\n]*)?\n""",
}
_SAYS_XFAIL = re.compile(r"xfail|expected.?fail", re.IGNORECASE)
_NO_REASON = "The imported list gives no reason"
# Up to so many warnings of a kind are all shown; of more, only the first few.
_MANY_WARNINGS, _FEW_WARNINGS = 12, 3


@dataclass(frozen=True)
class ImportedTable:
    text: str
    tally: str
    warnings: Sequence[tuple[str, Sequence[str]]]  # Each with its details.
    refusal: RockskipError | None  # Why the table must not be used.


def import_lists(
    paths: Iterable[Path],
    platform: Overrides,
    action: str | None = None,
    collected: Sequence[str] | None = None,
    keep_hidden: bool = False,
) -> ImportedTable:
    """`platform` and `action` fill in what a list does not say."""
    # Sorted, because shells and systems expand `*.py` in different orders.
    ordered = sorted(set(paths), key=lambda path: (path.name, path.as_posix()))
    sources = [SkipList(path, _text_of(path), platform) for path in ordered]
    # One empty list among others is usual. If all are, a download has failed, and must not empty the table.
    if not any(source.text.strip() for source in sources):
        raise sources[0].error(None, "is empty")
    entries = [entry for source in sources for entry in _entries_in(source, action, collected)]
    if collected is not None:
        entries = compare_with_collected(entries, collected, keep_hidden)
    entries = [entry for entry in entries if entry.pattern is not None]
    text = with_mark(render_table(_drafts(entries)))

    read = sum(not entry.continues for entry in entries)
    left_out = sum(source.unreadable + source.not_meant for source in sources)
    tally = f"{read:,} {'entry' if read == 1 else 'entries'} read, {left_out:,} left out"
    # An empty table in place of a list would let every known failure run.
    fruitful = {entry.source for entry in entries}
    refusals = (
        one.error(
            None, f"none of its entries could be read ({one.unreadable:,} left out), so nothing is written"
        )
        for one in sources
        if one.unreadable and one not in fruitful
    )
    return ImportedTable(text, tally, list(_warnings_about(sources)), next(refusals, None))


def _text_of(path: Path) -> str:
    """PyTorch keeps some lists as a folder of empty files, each named `Class.test_name`."""
    if not path.is_dir():
        return read_text(path, max_megabytes=MAX_MEGABYTES)
    names = sorted(file.name for file in path.glob("*") if not file.name.startswith("."))
    if names and (any(name.endswith(".py") for name in names) or not any(".test" in name for name in names)):
        raise RockskipError(
            "is a folder, and its files are not named like Class.test_name; name the lists", path
        )
    return "\n".join(names)


def _language_of(source: SkipList) -> str:
    if keyword_lists.variable_in(source.text):
        return "python"
    if source.path.suffix.lower() in _LANGUAGES:
        return _LANGUAGES[source.path.suffix.lower()]
    start = re.sub(r"(?m)^[ \t]*(?:#.*)?\n|[ \t]+$", "", source.text[:100_000]).lstrip()
    found = (name for name, sign in _STARTS.items() if re.match(sign, start))
    language = "" if lines.is_pytest_output(source.text) else next(found, "")
    return "" if language == "yaml" and not re.search(r"(?m)^ *- |^ +\S+: ", start) else language


def _holds_ids(module: Datum, variable: str) -> bool:
    """Any project may call a variable `skip_tests`."""
    values = (value for value in module.children if value.key == variable)
    return any(one.kind == "list" or any("::" in (c.key or "") for c in one.children) for one in values)


def _read(source: SkipList) -> Iterator[ListEntry]:
    for sign, cause in _OTHER_FILES:
        if found := sign.search(source.text):
            raise source.error(source.text.count("\n", 0, found.end()) + 1, cause)
    language = _language_of(source) if source.text.strip() else ""
    try:
        root = read_literals(source, language) if language else None
    except RockskipError:
        # Notes with a heading and bullets start as YAML does.
        if language != "yaml" or source.path.suffix.lower() in _LANGUAGES:
            raise
        root = None
    if root is None:
        rows, taken = tables.read(source)
        return chain(rows, lines.read(source, taken))
    if (variable := keyword_lists.variable_in(source.text)) and not _holds_ids(root, variable):
        return keyword_lists.read(source, root, variable)
    if disabled_tests.recognises(root):
        return disabled_tests.read(source, root)
    return sections.read(source, root, is_module=language == "python")


def _entries_in(source: SkipList, action: str | None, collected: Sequence[str] | None) -> list[ListEntry]:
    in_force = _where_conditions_hold(source, list(_read(source)))
    entries = list(islice(written_out(in_force, collected), MAX_PATTERNS + 1))
    if len(entries) > MAX_PATTERNS:
        raise source.error(
            entries[-1].line, f"more than the limit of {MAX_PATTERNS:,} patterns; split the list"
        )
    if not entries and not source.remarks:
        source.warn(1, "empty", "the list has no entries")
    named = "xfail" if _SAYS_XFAIL.search(source.path.name) else None
    return [_with_action(_narrowed(_checked(entry, action)), named or action) for entry in entries]


def _where_conditions_hold(source: SkipList, entries: Sequence[ListEntry]) -> list[ListEntry]:
    """Without those under a condition, unless the user's platform satisfies it or can only stand for it."""
    lines_of = {text: entry.line for entry in reversed(entries) for text in entry.unread}
    holds = {text: labels.holds_on(text, source.platform) for text in lines_of}
    if list(holds.values()) == [None] and any(source.platform.values()):
        [(text, line)] = lines_of.items()
        source.warn(
            line, "condition", f"took {text!r}, the list's only condition, to be what --platform says"
        )
        holds[text] = True
    kept = []
    for entry in entries:
        unmet = [text for text in entry.unread if not holds[text]]
        if not unmet:
            kept.append(entry)
        elif holds[unmet[0]] is False:
            source.set_aside(
                entry.line, "elsewhere", f"{entry.pattern} is for {unmet[0]!r}, and --platform is not"
            )
        else:
            advice = "--platform does not name" if source.platform else "needs --platform to say where"
            source.leave_out(
                entry.line, "condition", f"{entry.pattern} is only for {unmet[0]!r}, which {advice}"
            )
    return kept


def _checked(entry: ListEntry, action: str | None) -> ListEntry:
    """The entry without its pattern, if it can have no rule. An `action` insists on one for any failure."""
    if entry.pattern is None:
        return entry
    try:
        parse_pattern(entry.pattern)
    except RockskipError as error:
        entry.source.leave_out(entry.line, "bad pattern", str(error))
        return replace(entry, pattern=None)
    if entry.failure and not action and (why := no_platforms_fault(entry.failure, entry.pattern)):
        entry.source.leave_out(entry.line, "no platform's fault", f"{entry.pattern}: {why}")
        return replace(entry, pattern=None)
    return entry


def _with_action(entry: ListEntry, default: str | None) -> ListEntry:
    # An xfail test still runs, and a crash would take the run down with it.
    if entry.failure and labels.is_crash(entry.failure):
        return replace(entry, action="skip")
    return replace(entry, action=entry.action or default or ("skip" if entry.failure is None else "xfail"))


def _narrowed(entry: ListEntry) -> ListEntry:
    """The entry, on the keys of the user's platform about which its list says nothing."""
    if not (platform := entry.source.platform):
        return entry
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


def _drafts(entries: Iterable[ListEntry]) -> list[RuleDraft]:
    """Entries that differ only in their pattern, or in errors of one cause, share a rule."""
    seen: dict[tuple[object, ...], ListEntry] = {}
    groups: dict[tuple[RuleDraft, Condition, bool], dict[str, list[Raised]]] = {}
    for entry in entries:
        pattern, source = str(entry.pattern), entry.source
        pattern = with_masks(pattern) if "[" in pattern and masked(pattern) != pattern else pattern
        first = seen.setdefault((entry.pattern, entry.when, entry.action, entry.failure), entry)
        if first is not entry:
            problem = f"{pattern} repeats {first.source.path}:{first.line}"
            source.warn(entry.line, "repeated", f"{problem}; imported once")
            continue
        raised = [one.stored() for one in raised_in_text(entry.failure)] if entry.failure else []
        errors = [one for one in raised if entry.action != "skip" and expectation_for(one)]
        if entry.failure is not None and entry.action != "skip" and not errors:
            source.warn(entry.line, "no error", f"{pattern} has no error, so its rule accepts any failure")
        reason, issue = entry.why or ("", None)
        if not reason and not errors:
            reason = summary_of(raised[0].text) if raised else ""
        draft = RuleDraft((), reason, action=str(entry.action), issue=issue)
        groups.setdefault((draft, entry.when, bool(errors)), {}).setdefault(pattern, []).extend(errors)

    drafts = []
    for (draft, when, has_errors), failures in groups.items():
        draft = replace(draft, when=[{one.key: one.values for one in some} for some in when.alternatives])
        if not has_errors:
            drafts.append(replace(draft, tests=list(failures), reason=draft.reason or _NO_REASON))
        drafts += [
            replace(draft, tests=cause.tests, reason=draft.reason or cause.reason, **vars(cause.expectation))
            for cause in (tightest_rules(failures) if has_errors else ())
        ]
    return drafts


def _warnings_about(sources: Sequence[SkipList]) -> Iterator[tuple[str, Sequence[str]]]:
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
