"""Editing a table so that its comments, order, encoding and line endings stay.

The text is cut into one piece a rule, and tomlkit edits only the pieces that change. Given the whole
file it would count the comment above a rule as part of the rule before, and delete it with that one.
"""

from __future__ import annotations

import difflib
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.files import TextFile, read_text_file, write_atomically
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import MAX_MEGABYTES, Table, parse_table
from pytest_rockskip.upkeep.rule_text import (
    RuleText,
    cut,
    editing,
    join_lines,
    only,
    with_tags,
    with_tests,
    with_unless,
)
from pytest_rockskip.upkeep.table_writer import (
    ConditionDraft,
    RuleDraft,
    render_rule,
    render_table,
    without_mark,
)


class TableEditor:
    """Collects edits of one table, which need not exist yet. Nothing is written before `save`."""

    def __init__(self, path: Path, shown_as: str | None = None) -> None:
        self.path, self.name = path, shown_as or path.as_posix()
        self._saved = self._read()
        self._original = self._saved.text if self._saved else render_table([])
        self.table = parse_table(self._original, self.name, path=path)
        self._tags: set[str] = set()
        lines = self._original.removesuffix("\n").split("\n")
        starts = [rule.line - 1 for rule in self.table.rules]
        self._head = join_lines(lines[: starts[0]] if starts else lines)
        self._pieces = {
            rule.line: [cut(rule, lines[start:end])]
            for rule, start, end in zip(self.table.rules, starts, [*starts[1:], len(lines)], strict=False)
        }
        self._alike = {_purpose(rule): rule.line for rule in self.table.rules}
        self._added: list[RuleText] = []
        self._is_edited = False

    @classmethod
    def of(cls, table: Table) -> TableEditor:
        """For a table that was loaded earlier, and must not have changed since."""
        editor = cls(table.path or Path(table.file), table.file)
        if editor.table.rules != table.rules:
            raise editor._changed()
        return editor

    def add(self, draft: RuleDraft) -> None:
        """Add the tests to a rule that says the same of others, or else append the draft."""
        self._begin([*draft.when, *draft.unless])
        rule = parse_table(render_table([draft], self.table.tags | self._tags)).rules[0]
        pieces = self._pieces.get(self._alike.get(_purpose(rule), 0))
        if pieces and pieces[0].text and _purpose(pieces[0].rule) == _purpose(rule):
            with editing(pieces[0].rule):
                pieces[0] = with_tests(pieces[0], draft.tests)
        else:
            self._added.append(RuleText(rule, render_rule(draft)))

    def lift(self, rule: Rule, patterns: Collection[str], where: Sequence[ConditionDraft]) -> None:
        """Stop these patterns from applying where all of `where` hold. Elsewhere they stay."""
        self._begin(where)
        with editing(rule):
            pieces = self._pieces[rule.line]
            self._pieces[rule.line] = [part for piece in pieces for part in _lifted(piece, patterns, where)]

    def edited(self) -> Table:
        """The table as it would be saved, loaded afresh and checked against what the edits meant."""
        meant = [piece.rule for piece in self._all_pieces() if piece.rule.patterns]
        try:
            table = parse_table(self._text(), self.name, path=self.path)
        except RockskipError as error:
            raise self._cannot_edit(error.cause) from None
        if list(map(_meaning, table.rules)) != list(map(_meaning, meant)):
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
        if self._read() != self._saved:
            raise self._changed()
        write_atomically(self.path, (self._saved or TextFile("")).encode(self._text()))

    def _read(self) -> TextFile | None:
        return read_text_file(self.path, max_megabytes=MAX_MEGABYTES) if self.path.exists() else None

    def _begin(self, conditions: Iterable[ConditionDraft]) -> None:
        if not self._is_edited and (
            re.search(r"^\s*rule\s*=", self._head, re.MULTILINE)
            or not all(piece.text.lstrip().startswith("[[") for piece in self._all_pieces())
        ):
            raise self._cannot_edit("its rules are an inline list; start each with [[rule]] instead")
        self._is_edited = True
        self._tags |= {tag for table in conditions for tag in table.get("tag", ())} - self.table.tags

    def _changed(self) -> RockskipError:
        return RockskipError("it changed while this command ran, so nothing was written", self.name)

    def _cannot_edit(self, cause: str) -> RockskipError:
        return RockskipError(f"cannot edit this table, and nothing was written: {cause}", self.name)

    def _all_pieces(self) -> Iterable[RuleText]:
        return itertools.chain(*self._pieces.values(), self._added)

    def _text(self) -> str:
        if not self._is_edited:
            return self._original
        parts = [with_tags(without_mark(self._head), self._tags)]
        for piece in itertools.chain(*self._pieces.values()):
            closes_gap = not piece.text and parts[-1].endswith("\n\n")
            parts += filter(None, [piece.text, piece.after.lstrip("\n") if closes_gap else piece.after])
        text = "".join(parts).rstrip("\n") + "\n"
        return "\n".join([text, *(piece.text for piece in self._added)])


def _meaning(rule: Rule) -> tuple[Rule, list[str]]:
    return replace(rule, patterns=(), file="", line=0), [pattern.text for pattern in rule.patterns]


def _purpose(rule: Rule) -> tuple[object, ...]:
    """Equal for rules whose tests belong together."""
    return rule.action, rule.error or rule.reason, rule.when, rule.unless, rule.expires, rule.audit


def _lifted(piece: RuleText, patterns: Collection[str], where: Sequence[ConditionDraft]) -> list[RuleText]:
    own = {pattern.text for pattern in piece.rule.patterns}
    kept, lifted = own.difference(patterns), own.intersection(patterns)
    parts = [only(piece, kept)] if kept else []
    # An `unless` means any of its tables, so "all of them" takes a copy of the rule for each.
    for table in where if lifted else ():
        if not _applies_nowhere(piece.rule, table):
            parts.append(with_unless(only(piece, lifted), table))
    # What follows a deleted rule stays, in a piece without patterns.
    *others, last = parts or [RuleText(replace(piece.rule, patterns=()), "")]
    return [*(replace(part, after="\n") for part in others), replace(last, after=piece.after)]


def _applies_nowhere(rule: Rule, unless: ConditionDraft) -> bool:
    """Whether every platform that `when` spells out is spelled out in an `unless` too."""
    exceptions = [unless, *({c.key: c.values for c in clauses} for clauses in rule.unless.alternatives)]
    for clauses in rule.when.alternatives:
        for values in itertools.product(*(clause.values for clause in clauses)):
            named = dict(zip((clause.key for clause in clauses), values, strict=True))
            if not any(all(named.get(key) in table[key] for key in table) for table in exceptions):
                return False
    return True
