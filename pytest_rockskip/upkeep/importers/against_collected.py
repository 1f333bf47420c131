"""Comparing imported entries with the tests that exist."""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from pytest_rockskip.messages import counted, shortened
from pytest_rockskip.skips.condition import Condition
from pytest_rockskip.skips.pattern import file_of, parse_pattern
from pytest_rockskip.upkeep.collected import tests_by_term, tests_matching
from pytest_rockskip.upkeep.importers.entry import ListEntry, Why

# One wrong letter, or two swapped, in a name of usual length. test_nn.py and test_fx.py are 0.8 alike.
_TYPO_LIKENESS = 0.89
_HIDDEN_REASON = "Not in the imported list, but hidden by its loose matching; `rockskip audit` can lift it"


def compare_with_collected(
    entries: list[ListEntry], collected: Sequence[str], keep_hidden: bool
) -> list[ListEntry]:
    """Warn of what is dead, misfiled or was hidden, and mend file names that are plainly mistyped."""
    files = list(dict.fromkeys(map(file_of, collected)))
    entries = _with_files_mended(entries, collected, files)
    covered = tests_matching((entry.pattern for entry in entries), collected)
    _warn_of_dead([entry for entry in entries if entry.pattern not in covered], collected, files)
    for entry in entries:
        _warn_of_widening(entry, covered.get(entry.pattern or "", ()))
    hidden = _hidden_entries(entries, covered, collected, keep_hidden)
    return entries + hidden if keep_hidden else entries


def _parts(entry: ListEntry) -> tuple[str, str]:
    """The path and the names of the entry's pattern. Either may be empty."""
    if entry.pattern is None or parse_pattern(entry.pattern).path is None:
        return "", entry.pattern or ""
    path, _, names = entry.pattern.partition("::")
    return path, names


def _by_missing_path(entries: Iterable[ListEntry], files: Sequence[str]) -> dict[str, list[ListEntry]]:
    by_path: defaultdict[str, list[ListEntry]] = defaultdict(list)
    for entry in entries:
        by_path[_parts(entry)[0]].append(entry)
    present = tests_matching(by_path, files)
    return {path: group for path, group in by_path.items() if path and path not in present}


def _files_by_names(entries: Iterable[ListEntry], collected: Sequence[str]) -> dict[str, list[str]]:
    """Where the entries' names occur, whatever path they are filed under."""
    in_any_file = {f"*.*::{names}": names for _, names in map(_parts, entries) if names}
    found = tests_matching(in_any_file, collected)
    return {in_any_file[pattern]: sorted(set(map(file_of, tests))) for pattern, tests in found.items()}


def _with_files_mended(
    entries: list[ListEntry], collected: Sequence[str], files: Sequence[str]
) -> list[ListEntry]:
    missing = _by_missing_path(entries, files)
    homes = _files_by_names((entry for group in missing.values() for entry in group), collected)
    mended = {}
    for path, group in missing.items():
        # Only a file that holds the names is evidence: the one that was typed may just not be collected.
        candidates = {file for entry in group for file in homes.get(_parts(entry)[1], ())}
        meant = {spelling for file in candidates if (spelling := _meant_path(path, file))}
        if len(meant) == 1:
            mended[path] = meant.pop()
            message = f"no collected file is {path}, and its tests are in {mended[path]}; read it as that"
            group[0].source.warn(group[0].line, "mistyped", message)
    return [
        replace(entry, pattern=f"{mended[path]}{entry.pattern.removeprefix(path)}")
        if entry.pattern and (path := _parts(entry)[0]) in mended
        else entry
        for entry in entries
    ]


def _meant_path(typed: str, file: str) -> str | None:
    *folders, _ = components = file.split("/")
    # TheRock's module keys do not say whether they are a file or a folder.
    if (module := typed.removeprefix("test_").removesuffix(".py")) in folders:
        return f"{module}/"
    same_depth = components[-len(typed.split("/")) :]
    differing = [pair for pair in zip(typed.split("/"), same_depth, strict=False) if pair[0] != pair[1]]
    if len(differing) != 1:
        return None
    one, other = (name.lower() for name in differing[0])
    is_typo = abs(len(one) - len(other)) <= 1 and (
        difflib.SequenceMatcher(None, one, other).ratio() >= _TYPO_LIKENESS
    )
    return "/".join(same_depth) if is_typo else None


def _warn_of_dead(dead: list[ListEntry], collected: Sequence[str], files: Sequence[str]) -> None:
    homes = _files_by_names(dead, collected)
    missing = _by_missing_path(dead, files)
    for entry in dead:
        path, names = _parts(entry)
        if entry.pattern is None:
            continue
        if names in homes:
            where = ", ".join(shortened(homes[names]))
            problem = f"is filed under the wrong module: it matches only in {where}"
        elif path in missing:
            problem = f"is dead: no collected file matches {path}"
        else:
            problem = "is dead: it matches no collected test"
        entry.source.warn(entry.line, "dead", f"{entry.pattern} {problem}")


def _warn_of_widening(entry: ListEntry, covered: Sequence[str]) -> None:
    """An exact id's pattern also matches deeper in the tree, and in the classes of its file."""
    node_id = entry.pattern or ""
    own = {test for test in covered if test == node_id or test.startswith((f"{node_id}[", f"{node_id}::"))}
    if own and (others := [test for test in covered if test not in own]):
        count = counted(len(others), "other test")
        entry.source.warn(
            entry.line, "wider", f"as a pattern, {node_id} also covers {count}:", shortened(others)
        )


def _hidden_entries(
    entries: list[ListEntry], covered: dict[str, list[str]], collected: Sequence[str], keep_hidden: bool
) -> list[ListEntry]:
    """The tests that the other tool hid, on platforms where no entry covers them."""
    conditions: defaultdict[str, set[Condition]] = defaultdict(set)
    for entry in entries:
        for test in covered.get(entry.pattern or "", ()):
            conditions[test].add(entry.when)

    having = tests_by_term(collected, [entry.loose.keywords for entry in entries if entry.loose])
    advice = "kept in a rule of their own" if keep_hidden else "which will now run (see --keep-hidden)"
    hidden = []
    # The widest conditions come first, so that a narrower one does not repeat their tests.
    for entry in sorted(entries, key=lambda entry: len(entry.when.alternatives[0])):
        if entry.loose is None:
            continue
        tests = sorted(
            test
            for test in filter(entry.loose.accepts, having[entry.loose.keywords])
            if not any(_implies(entry.when, other) for other in conditions[test])
        )
        if not tests:
            continue
        keywords, count = " and ".join(entry.loose.keywords), counted(len(tests), "further test")
        entry.source.warn(entry.line, "hidden", f"{keywords} was hiding {count}, {advice}:", shortened(tests))
        for test in tests:
            conditions[test].add(entry.when)
            hidden.append(
                replace(entry, pattern=test, why=Why(_HIDDEN_REASON, None), loose=None, continues=True)
            )
    return hidden


def _implies(one: Condition, other: Condition) -> bool:
    """Whether `other` plainly holds wherever `one` does."""
    return all(any(set(wide) <= set(narrow) for wide in other.alternatives) for narrow in one.alternatives)
