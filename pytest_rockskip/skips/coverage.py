"""What each rule covered in a run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.dead import Seen, dead_patterns
from pytest_rockskip.skips.index import Match, RuleIndex, winning_rule
from pytest_rockskip.skips.pattern import Pattern
from pytest_rockskip.skips.rule import Rule


@dataclass(frozen=True)
class RuleCoverage:
    rule: Rule
    applies: bool
    tests: tuple[str, ...]  # The ids of selected tests.
    dead: tuple[Pattern, ...]  # They apply here, and match nothing in the files that they could match.
    expired: bool
    files: tuple[str, ...] = ()  # Those that were skipped whole.


@dataclass(frozen=True)
class Coverage:
    platform: Platform
    rules: tuple[RuleCoverage, ...]  # Every table's, in order, and then the markers'.


def rule_coverages(
    applying: Mapping[Rule, bool],
    index: RuleIndex,
    *,
    collected: Iterable[Sequence[Match]],
    selected: Iterable[tuple[str, Sequence[Match]]],
    marked: Iterable[tuple[str, Rule]],
    skipped_files: Iterable[str],
    seen: Seen | None,
) -> tuple[RuleCoverage, ...]:
    """One for each rule of `applying`. `index` holds the tables' rules that apply, and gave the matches."""
    covering = {test: [match.rule for match in matches] for test, matches in selected}
    for test, rule in marked:
        covering.setdefault(test, []).extend([rule] if applying[rule] else [])
    # A test under several rules counts for the one that wins.
    tests: dict[Rule, list[str]] = defaultdict(list)
    for test, rules in covering.items():
        if winner := winning_rule(rules):
            tests[winner].append(test)
    alive = {match for matches in collected for match in matches}
    files: dict[Rule, dict[str, None]] = defaultdict(dict)
    for file in sorted(skipped_files):
        alive.update(matches := index.whole_file_matches(file))
        if winner := winning_rule(match.rule for match in matches):
            files[winner][file] = None
    dead = defaultdict(list)
    for rule, pattern in dead_patterns(index, alive, seen) if seen else ():
        dead[rule].append(pattern)
    return tuple(
        RuleCoverage(
            rule, applies, tuple(tests[rule]), tuple(dead[rule]), rule.is_expired(), tuple(files[rule])
        )
        for rule, applies in applying.items()
    )


def strict_findings(everywhere: Sequence[Coverage]) -> list[str]:
    """Why `--rockskip-strict` fails a run, given the coverage on each of its platforms."""
    findings: dict[str, list[str]] = {}
    for coverage in everywhere:
        for covered in coverage.rules:
            rule = covered.rule
            if covered.expired:
                findings[f"{rule.place}: the rule expired on {rule.expires}"] = []
            for pattern in () if rule.bundled else covered.dead:
                finding = f"{rule.file}:{pattern.line}: {pattern.text!r} matches no test"
                findings.setdefault(finding, []).append(str(coverage.platform))
    return [
        f"{finding} on {' or '.join(platforms)}" if 0 < len(platforms) < len(everywhere) else finding
        for finding, platforms in findings.items()
    ]
