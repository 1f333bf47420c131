"""From entries to the text of a table."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from pytest_rockskip.platform.keys import key_named
from pytest_rockskip.platform.value import Overrides
from pytest_rockskip.skips.condition import Clause, Condition
from pytest_rockskip.upkeep.importers.entry import Entry
from pytest_rockskip.upkeep.table_writer import RuleDraft, render_table, with_mark


def narrowed(entry: Entry, platform: Overrides) -> Entry:
    """The entry, on the keys of a platform about which its list says nothing."""
    given = {
        key: Clause(key, tuple(key_named(key).spellings(value)[0] for value in values))
        for key, values in platform.items()
        if values and not (key == "backend" and platform.get("gpu"))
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
                entry.line, f"{entry.pattern} repeats {first.source.path}:{first.line}; imported once"
            )
    drafts = [_draft_of(group) for group in groups.values()]
    tags = (tag for draft in drafts for condition in draft.when for tag in condition.get("tag", ()))
    return with_mark(render_table(drafts, tags))


def _draft_of(group: list[Entry]) -> RuleDraft:
    first = group[0]
    return RuleDraft(
        tests=[str(entry.pattern) for entry in group],
        when=[{clause.key: clause.values for clause in clauses} for clauses in first.when.alternatives],
        action=first.action,
        error=first.error,
        reason=first.reason,
        issue=first.issue,
    )
