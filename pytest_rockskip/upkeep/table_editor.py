"""Editing a table so that its comments, order, encoding and line endings stay.

The text is cut into one piece a rule, and tomlkit edits only the pieces that change. Given the whole
file it would count the comment above a rule as part of the rule before, and delete it with that one.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_rockskip.alignment import unified_lines
from pytest_rockskip.files import TextFile, read_text_file, write_atomically
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.keys import BACKENDS
from pytest_rockskip.skips.condition import ALWAYS
from pytest_rockskip.skips.pattern import Pattern
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import MAX_MEGABYTES, Table, parse_table
from pytest_rockskip.upkeep.causes import cause_of, says_something
from pytest_rockskip.upkeep.conditions import tables_of, widened
from pytest_rockskip.upkeep.rule_text import (
    RuleText,
    as_sections,
    comments_in,
    cut,
    join_lines,
    rewritten,
    with_names,
)
from pytest_rockskip.upkeep.table_writer import (
    ConditionDraft,
    RuleDraft,
    render_rule,
    render_table,
    without_mark,
)

# From a rule to the rules that take its place.
Change = Callable[[Rule], Sequence[Rule]]

_LOCK_SECONDS = 120
_LOCKS: dict[Path, Any] = {}


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keep every other command from writing this table. May be nested."""
    import filelock  # It takes as long to import as all the rest.

    target = Path(os.path.realpath(path))
    # A file that exists only meanwhile: that works on shared drives too, and leaves nothing to commit.
    lock_path = target.with_name(f".{target.name}.lock")
    lock = _LOCKS.setdefault(lock_path, filelock.SoftFileLock(lock_path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=_LOCK_SECONDS)
    except filelock.Timeout:
        cause = f"another command is still editing it after {_LOCK_SECONDS} s; if none is, delete {lock_path}"
        raise RockskipError(cause, path) from None
    except OSError as error:
        raise RockskipError(f"cannot write it: {error.strerror}", path) from None
    try:
        yield
    finally:
        lock.release()


class TableEditor:
    """Collects edits of one table, which need not exist yet. Nothing is written before `save`."""

    def __init__(self, path: Path, shown_as: str | None = None) -> None:
        self.path, self.name = path, shown_as or path.as_posix()
        self._saved = self._read()
        self._original = self._saved.text if self._saved else render_table([])
        self._tags: set[str] = set()
        self._backends: set[str] = set()
        self._start_from(self._original, parse_table(self._original, self.name, path=path))

    def _start_from(self, source: str, table: Table) -> None:
        self.table = table
        self._result: tuple[str, Table] | None = source, table
        self._tags -= table.tags
        self._backends -= table.backends
        text = as_sections(source)
        rules = table.rules if text == source else self._load(text).rules
        lines = text.removesuffix("\n").split("\n")
        starts = [rule.line - 1 for rule in rules]
        self._head = join_lines(lines[: starts[0]] if starts else lines)
        self._pieces = [
            [cut(rule, lines[start:end])]
            for rule, start, end in zip(table.rules, starts, [*starts[1:], len(lines)], strict=False)
        ]
        # Not by line, which the rules of an inline list may share.
        self._pieces_of = dict(zip(table.rules, self._pieces, strict=True))
        self._by_test: dict[tuple[int, str], list[Rule]] = defaultdict(list)
        self._by_cause: dict[object, list[Rule]] = defaultdict(list)
        self._purposes: dict[object, int] = {}
        for rule in table.rules:
            purpose = self._purposes.setdefault(_purpose(rule), len(self._purposes))
            for pattern in rule.patterns:
                self._by_test[purpose, pattern.text].append(rule)
            self._by_cause[_cause(rule)].append(rule)
        self._added: list[RuleText] = []

    def add(self, draft: RuleDraft, *, keep_wording: bool = False) -> None:
        """Make use of rules that say the same of other platforms, or have the same cause; append the rest.

        With `keep_wording`, only rules with the draft's own reason and issue say the same.
        """
        self._begin([*draft.when, *draft.unless])
        new, tests = self._rule_of(draft), dict.fromkeys(draft.tests)

        def is_worded_alike(rule: Rule) -> bool:
            return not keep_wording or (rule.reason, rule.issue) == (new.reason, new.issue)

        def wider(rule: Rule) -> list[Rule]:
            if rule.unless != new.unless or ALWAYS in (rule.when, new.when):
                return [rule]
            for pattern in rule.patterns:
                tests.pop(pattern.text, None)
            return [replace(rule, when=widened(rule.when, draft.when))]

        purpose = self._purposes.get(_purpose(new), -1)
        holders = dict.fromkeys(rule for test in tests for rule in self._by_test.get((purpose, test), ()))
        for rule in filter(is_worded_alike, holders):
            self.revise(rule, draft.tests, wider)
        if not tests:
            return
        if len(tests) < len(new.patterns):
            draft = replace(draft, tests=list(tests))
            new = self._rule_of(draft)
        for rule in filter(is_worded_alike, self._by_cause.get(_cause(new), ())):
            pieces = self._pieces_of[rule]
            for index, piece in enumerate(pieces):
                if piece.text and (joined := _with_failures_of(piece.rule, new)):
                    pieces[index : index + 1] = rewritten(piece, [joined])
                    return
        self._added.append(RuleText(new, render_rule(draft)))

    def revise(self, rule: Rule, patterns: Iterable[str], change: Change) -> None:
        """Replace the rule, as far as these patterns go, by those that `change` makes of it."""
        self.revise_each(rule, dict.fromkeys(patterns, change))

    def revise_each(self, rule: Rule, changes: Mapping[str, Change]) -> None:
        """The same for several groups of patterns at once: those that share a change stay together."""
        pieces = self._pieces_of[rule]
        revised = [part for piece in pieces for part in _revised(piece, changes)]
        if revised != pieces:
            pieces[:] = revised
            conditions = (one for piece in pieces for one in (piece.rule.when, piece.rule.unless))
            self._begin(table for condition in conditions for table in tables_of(condition))

    def declare(self, tags: Iterable[str]) -> None:
        """Add these to the table's tags, if it is edited at all."""
        if new := set(tags) - self.table.tags - self._tags:
            self._tags |= new
            self._result = self._result if self._result and self._result[0] == self._original else None

    def edited(self) -> Table:
        """The table as it would be saved, loaded afresh and checked against what the edits meant."""
        return self._checked()[1]

    def build_on_edits(self) -> bool:
        """Let `table` be the edited one, so that its rules can be edited further. Says whether it changed."""
        if has_changed := self.edited() is not self.table:
            self._start_from(*self._checked())
        return has_changed

    def diff(self) -> list[str]:
        if (text := self._checked()[0]) == self._original:
            return []
        before = self._original.removesuffix("\n").split("\n") if self._saved else []
        return list(unified_lines(before, text.removesuffix("\n").split("\n"), self.name))

    def save(self) -> None:
        if (text := self._checked()[0]) == self._original:
            return
        with locked(self.path):
            if self._read() != self._saved:
                raise RockskipError("it changed while this command ran, so nothing was written", self.name)
            write_atomically(self.path, (self._saved or TextFile("")).encode(text))

    def _checked(self) -> tuple[str, Table]:
        if self._result is None:
            pieces = self._joined()
            meant = [piece.rule for piece in (*pieces, *self._added) if piece.rule.patterns]
            table = self._load(text := self._text(pieces))
            says = list(map(_meaning, table.rules)), table.platforms
            if says != (list(map(_meaning, meant)), self.table.platforms):
                raise self._cannot_edit("the result would say something else")
            self._result = text, table
        return self._result

    def _load(self, text: str) -> Table:
        try:
            return parse_table(text, self.name, path=self.path)
        except RockskipError as error:
            raise self._cannot_edit(error.cause) from None

    def _rule_of(self, draft: RuleDraft) -> Rule:
        return parse_table(render_table([draft], self.table.tags | self._tags)).rules[0]

    def _read(self) -> TextFile | None:
        return read_text_file(self.path, max_megabytes=MAX_MEGABYTES) if self.path.exists() else None

    def _begin(self, conditions: Iterable[ConditionDraft]) -> None:
        self._result = None
        for table in conditions:
            self.declare(table.get("tag", ()))
            self._backends |= set(table.get("backend", ())).difference(BACKENDS, self.table.backends)

    def _cannot_edit(self, cause: str) -> RockskipError:
        return RockskipError(f"cannot edit this table, and nothing was written: {cause}", self.name)

    def _joined(self) -> list[RuleText]:
        """The pieces, with the copies of a rule that have come to say the same as one again."""
        pieces = list(itertools.chain(*self._pieces))
        origins = [rule for rule, own in zip(self.table.rules, self._pieces, strict=True) for _ in own]
        for likeness in (_apart_from_tests, _apart_from_errors):
            homes: dict[object, int] = {}
            guests: dict[int, list[int]] = defaultdict(list)
            is_new = [
                piece.rule is not origin and likeness(piece.rule) != likeness(origin)
                for piece, origin in zip(pieces, origins, strict=True)
            ]
            for index, piece in enumerate(pieces):
                if piece.text and (home := homes.setdefault(likeness(piece.rule), index)) != index:
                    comments = comments_in(piece.text)
                    if (is_new[index] or is_new[home]) and (
                        not comments or comments <= comments_in(pieces[home].text)
                    ):
                        guests[home].append(index)
                if piece.after.strip():  # What follows a comment stays below it.
                    homes.clear()
            for home, indices in guests.items():
                rule = _union([pieces[index].rule for index in (home, *indices)])
                (pieces[home],) = rewritten(pieces[home], [rule])
                for index in indices:
                    pieces[index] = _deleted(pieces[index])
        return pieces

    def _text(self, pieces: Iterable[RuleText]) -> str:
        parts = [
            with_names(with_names(without_mark(self._head), "tags", self._tags), "backends", self._backends)
        ]
        for piece in pieces:
            closes_gap = not piece.text and parts[-1].endswith("\n\n")
            parts += filter(None, [piece.text, piece.after.lstrip("\n") if closes_gap else piece.after])
        text = "".join(parts).rstrip("\n") + "\n"
        return "\n".join([text, *(piece.text for piece in self._added)])


def _meaning(rule: Rule) -> tuple[object, frozenset[str]]:
    """What the rule says, and of which tests."""
    return _apart_from_tests(rule), frozenset(pattern.text for pattern in rule.patterns)


def _apart_from_tests(rule: Rule) -> tuple[object, ...]:
    return *_purpose(rule), rule.when, rule.unless, rule.reason, rule.issue


def _apart_from_errors(rule: Rule) -> object:
    return _meaning(replace(rule, error=("",)) if isinstance(rule.error, tuple) else rule)


def _purpose(rule: Rule) -> tuple[object, ...]:
    """Equal for rules that differ only in their tests and conditions, or in how they word one error."""
    errors = frozenset(rule.error) if isinstance(rule.error, tuple) else rule.error
    failures = errors, frozenset(rule.at), frozenset(rule.subtests), rule.within, rule.finite
    return rule.action, *failures, None if rule.error else rule.reason, rule.expires, rule.audit


def _cause(rule: Rule) -> object:
    """Equal for rules that differ only in tests, conditions, and the errors and bound of one cause."""
    if not isinstance(rule.error, tuple):
        return _purpose(rule)
    cause = cause_of(rule.error[0])
    errors = (cause,) if rule.at or says_something(cause) else rule.error
    return _purpose(replace(rule, error=errors, within=None)), rule.within is None


def _with_failures_of(rule: Rule, new: Rule) -> Rule | None:
    """Two rules of one cause as one. None if the new one needs other platforms or another bound."""
    bound, needed = rule.within or 0, new.within or 0
    # A bound is never raised, or it could creep up from one record to the next.
    if (rule.when, rule.unless) != (new.when, new.unless) or not needed <= bound <= needed * 10:
        return None
    joined = _union([rule, new])
    # A reason that quotes the only error would mislead about the others.
    is_quote = rule.errors == (rule.reason,) and len(joined.errors) > 1
    return replace(joined, reason=cause_of(rule.reason)) if is_quote else joined


def _union(rules: Sequence[Rule]) -> Rule:
    """The first rule, with the tests and the listed errors of all."""
    patterns = tuple({pattern.text: pattern for rule in rules for pattern in rule.patterns}.values())
    errors = tuple(dict.fromkeys(error for rule in rules for error in rule.errors))
    first = rules[0]
    return replace(first, patterns=patterns, error=errors if isinstance(first.error, tuple) else first.error)


def _revised(piece: RuleText, changes: Mapping[str, Change]) -> list[RuleText]:
    groups: dict[Change | None, list[Pattern]] = defaultdict(list)
    for pattern in piece.rule.patterns:
        groups[changes.get(pattern.text)].append(pattern)
    kept, rules = set(groups.pop(None, ())), list[Rule]()
    for change, patterns in groups.items():
        part = replace(piece.rule, patterns=tuple(patterns))
        if change is None or (changed := list(change(part))) == [part]:
            kept.update(patterns)
        else:
            rules += changed
    unchanged = tuple(pattern for pattern in piece.rule.patterns if pattern in kept)
    if unchanged == piece.rule.patterns:
        return [piece]
    rules = [replace(piece.rule, patterns=unchanged), *rules] if unchanged else rules
    return rewritten(piece, rules) if rules else [_deleted(piece)]


def _deleted(piece: RuleText) -> RuleText:
    """The piece without its rule, but with the text that follows it."""
    return replace(piece, rule=replace(piece.rule, patterns=()), text="")
