"""Editing a table so that its comments, order, encoding and line endings stay.

The text is cut into one piece a rule, and tomlkit edits only the pieces that change. Given the whole
file it would count the comment above a rule as part of the rule before, and delete it with that one.
"""

from __future__ import annotations

import contextlib
import difflib
import itertools
import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pytest_rockskip.files import TextFile, read_text_file, write_atomically
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.keys import BACKENDS
from pytest_rockskip.skips.condition import ALWAYS
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import MAX_MEGABYTES, Table, parse_table
from pytest_rockskip.upkeep.conditions import tables_of, widened
from pytest_rockskip.upkeep.rule_text import (
    RuleText,
    as_sections,
    comments_in,
    cut,
    editing,
    join_lines,
    only,
    with_conditions,
    with_names,
    with_tests,
)
from pytest_rockskip.upkeep.table_writer import (
    ConditionDraft,
    RuleDraft,
    render_rule,
    render_table,
    without_mark,
)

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
        self.table = parse_table(self._original, self.name, path=path)
        self._tags: set[str] = set()
        self._backends: set[str] = set()
        text = as_sections(self._original)
        rules = self.table.rules if text == self._original else self._load(text).rules
        lines = text.removesuffix("\n").split("\n")
        starts = [rule.line - 1 for rule in rules]
        self._head = join_lines(lines[: starts[0]] if starts else lines)
        self._pieces = [
            [cut(rule, lines[start:end])]
            for rule, start, end in zip(self.table.rules, starts, [*starts[1:], len(lines)], strict=False)
        ]
        # Not by line, which the rules of an inline list may share.
        self._pieces_of = dict(zip(self.table.rules, self._pieces, strict=True))
        self._alike: dict[object, list[Rule]] = defaultdict(list)
        for rule in self.table.rules:
            self._alike[_purpose(rule)].append(rule)
        self._added: list[RuleText] = []
        self._is_edited = False

    @classmethod
    def of(cls, table: Table) -> TableEditor:
        """For a table that was loaded earlier, and must not have changed since."""
        editor = cls(table.path or Path(table.file), table.file)
        if editor.table.rules != table.rules:
            raise editor._changed()
        return editor

    def add(self, draft: RuleDraft, *, keep_wording: bool = False) -> None:
        """Make use of rules that say the same of other tests or platforms; append what is left.

        With `keep_wording`, only rules with the draft's own reason and issue say the same.
        """
        self._begin([*draft.when, *draft.unless])
        new, tests = self._rule_of(draft), dict.fromkeys(draft.tests)
        alike = [
            rule
            for rule in self._alike.get(_purpose(new), ())
            if not keep_wording or (rule.reason, rule.issue) == (new.reason, new.issue)
        ]

        def wider(rule: Rule) -> list[Rule]:
            if rule.unless != new.unless or ALWAYS in (rule.when, new.when):
                return [rule]
            for pattern in rule.patterns:
                tests.pop(pattern.text, None)
            return [replace(rule, when=widened(rule.when, draft.when))]

        for rule in alike:
            self.revise(rule, draft.tests, wider)
        if not tests:
            return
        for pieces in (self._pieces_of[rule] for rule in alike):
            for index, piece in enumerate(pieces):
                if piece.text and (piece.rule.when, piece.rule.unless) == (new.when, new.unless):
                    with editing(piece.rule):
                        pieces[index] = with_tests(piece, list(tests))
                    return
        draft = replace(draft, tests=list(tests))
        self._added.append(RuleText(self._rule_of(draft), render_rule(draft)))

    def revise(self, rule: Rule, patterns: Collection[str], change: Callable[[Rule], Sequence[Rule]]) -> None:
        """Give these patterns other conditions: those of each rule that `change` makes of theirs."""
        with editing(rule):
            pieces = self._pieces_of[rule]
            pieces[:] = [part for piece in pieces for part in _revised(piece, patterns, change)]
        conditions = (condition for piece in pieces for condition in (piece.rule.when, piece.rule.unless))
        self._begin(table for condition in conditions for table in tables_of(condition))

    def declare(self, tags: Iterable[str]) -> None:
        """Add these to the table's tags, if it is edited at all."""
        self._tags |= set(tags) - self.table.tags

    def edited(self) -> Table:
        """The table as it would be saved, loaded afresh and checked against what the edits meant."""
        meant = [piece.rule for piece in (*self._joined(), *self._added) if piece.rule.patterns]
        table = self._load(self._text())
        says = list(map(_meaning, table.rules)), table.platforms
        if says != (list(map(_meaning, meant)), self.table.platforms):
            raise self._cannot_edit("the result would say something else")
        return table

    def diff(self) -> list[str]:
        self.edited()
        if not self._is_edited:
            return []
        before = self._original.removesuffix("\n").split("\n") if self._saved else []
        after = self._text().removesuffix("\n").split("\n")
        return list(difflib.unified_diff(before, after, self.name, self.name, lineterm=""))

    def save(self) -> None:
        self.edited()
        if not self._is_edited:
            return
        with locked(self.path):
            if self._read() != self._saved:
                raise self._changed()
            write_atomically(self.path, (self._saved or TextFile("")).encode(self._text()))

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
        self._is_edited = True
        for table in conditions:
            self.declare(table.get("tag", ()))
            self._backends |= set(table.get("backend", ())).difference(BACKENDS, self.table.backends)

    def _changed(self) -> RockskipError:
        return RockskipError("it changed while this command ran, so nothing was written", self.name)

    def _cannot_edit(self, cause: str) -> RockskipError:
        return RockskipError(f"cannot edit this table, and nothing was written: {cause}", self.name)

    def _joined(self) -> list[RuleText]:
        """The pieces, with the copies of a rule that have come to say the same as one again."""
        pieces = list(itertools.chain(*self._pieces))
        said = [
            _meaning(rule)[0] for rule, own in zip(self.table.rules, self._pieces, strict=True) for _ in own
        ]
        homes: dict[object, int] = {}
        for index, piece in enumerate(pieces):
            says, tests = _meaning(piece.rule)
            if piece.text and (home := homes.setdefault(says, index)) != index:
                is_new = says != said[index] or says != said[home]
                if is_new and comments_in(piece.text) <= comments_in(pieces[home].text):
                    with editing(pieces[home].rule):
                        pieces[home], pieces[index] = with_tests(pieces[home], tests), _deleted(piece)
            if piece.after.strip():  # What follows a comment stays below it.
                homes.clear()
        return pieces

    def _text(self) -> str:
        if not self._is_edited:
            return self._original
        parts = [
            with_names(with_names(without_mark(self._head), "tags", self._tags), "backends", self._backends)
        ]
        for piece in self._joined():
            closes_gap = not piece.text and parts[-1].endswith("\n\n")
            parts += filter(None, [piece.text, piece.after.lstrip("\n") if closes_gap else piece.after])
        text = "".join(parts).rstrip("\n") + "\n"
        return "\n".join([text, *(piece.text for piece in self._added)])


def _meaning(rule: Rule) -> tuple[object, list[str]]:
    """What the rule says, and of which tests."""
    says = *_purpose(rule), rule.when, rule.unless, rule.reason, rule.issue
    return says, [pattern.text for pattern in rule.patterns]


def _purpose(rule: Rule) -> tuple[object, ...]:
    """Equal for rules that differ only in their tests and conditions, or in how they word one error."""
    return rule.action, rule.expectation, None if rule.error else rule.reason, rule.expires, rule.audit


def _revised(
    piece: RuleText, patterns: Collection[str], change: Callable[[Rule], Sequence[Rule]]
) -> list[RuleText]:
    own = {pattern.text for pattern in piece.rule.patterns}
    kept, chosen = own.difference(patterns), own.intersection(patterns)
    if not chosen or (changed := list(change(piece.rule))) == [piece.rule]:
        return [piece]
    parts = [only(piece, kept)] if kept else []
    parts += [with_conditions(only(piece, chosen), rule) for rule in changed]
    *others, last = parts or [_deleted(piece)]
    return [*(replace(part, after="\n") for part in others), replace(last, after=piece.after)]


def _deleted(piece: RuleText) -> RuleText:
    """What follows the rule stays."""
    return replace(piece, rule=replace(piece.rule, patterns=()), text="")
