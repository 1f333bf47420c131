"""Skip rules and audit verdicts, as a report lists them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from pytest_rockskip.hooks.skipping.coverage import Coverage, RuleCoverage
from pytest_rockskip.report.review import Item, Listing, Tone
from pytest_rockskip.skips.condition import ALWAYS, NEVER
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.audit.verdicts import Finding, Verdict
from pytest_rockskip.wording import counted

MAX_LISTED = 5_000

_TONES: dict[Finding, Tone] = {
    Finding.FIXED: "good",
    Finding.PARTLY_FIXED: "good",
    Finding.FAILING_DIFFERENTLY: "bad",
    Finding.DEAD: "doubtful",
}


def skip_listings(coverages: Iterable[Coverage]) -> list[Listing]:
    """For each platform: rules that need attention, then those at work, then the rest."""
    listings = []
    for coverage in sorted(coverages, key=lambda coverage: str(coverage.platform)):
        rules = sorted(
            coverage.rules,
            key=lambda one: (not _needs_attention(one), not one.tests, not one.applies, *_position(one.rule)),
        )
        covered = len({test for one in rules for test in one.tests})
        total = f"{sum(one.applies for one in rules):,} of {counted(len(rules), 'rule')} in force"
        total = f"{total}, covering {counted(covered, 'test')}" if rules else "No skip rules"
        listings.append(Listing(str(coverage.platform), total, tuple(map(_rule_item, rules))))
    return listings


def audit_listings(verdicts: Iterable[Verdict]) -> list[Listing]:
    by_platform = defaultdict(list)
    for verdict in sorted(
        verdicts, key=lambda one: (list(Finding).index(one.finding), one.rule.file, one.line)
    ):
        by_platform[str(verdict.platform)].append(verdict)
    listings = []
    for platform, found in sorted(by_platform.items()):
        counts = Counter(verdict.finding for verdict in found)
        total = ", ".join(f"{count:,} {finding.value}" for finding, count in counts.items())
        listings.append(Listing(platform, total, tuple(map(_verdict_item, found))))
    return listings


def _position(rule: Rule) -> tuple[bool, str, int]:
    return rule.bundled, rule.file, rule.line


def _needs_attention(covered: RuleCoverage) -> bool:
    return covered.expired or bool(covered.dead)


def _rule_item(covered: RuleCoverage) -> Item:
    rule = covered.rule
    labels: list[tuple[str, Tone]] = [(rule.action, "plain")]
    if covered.expired:
        labels.append((f"expired {rule.expires}", "bad"))
    if covered.dead:
        labels.append((counted(len(covered.dead), "dead pattern"), "doubtful"))
    facts = _rule_facts(rule) | {
        "dead patterns": _listed([f"{pattern} (line {pattern.line})" for pattern in covered.dead]),
        "patterns": _listed([str(pattern) for pattern in rule.patterns]),
        "tests": _listed(sorted(covered.tests)),
    }
    remark = counted(len(covered.tests), "test") if covered.applies else "not for this platform"
    if covered.dead:
        remark += f"; dead: {', '.join(map(str, covered.dead))}"
    idle = not covered.tests and not _needs_attention(covered)
    return Item(tuple(labels), rule.reason, remark, rule.place, rule.issue, facts, idle)


def _verdict_item(verdict: Verdict) -> Item:
    rule, label = verdict.rule, (verdict.finding.value, _TONES.get(verdict.finding, "plain"))
    facts = {"result": verdict.detail, "action": rule.action, "reason": rule.reason} | _rule_facts(rule)
    return Item((label,), verdict.pattern, verdict.detail, verdict.place, rule.issue, facts)


def _rule_facts(rule: Rule) -> dict[str, str]:
    return {
        "issue": rule.issue or "",
        "when": "" if rule.when == ALWAYS else str(rule.when),
        "unless": "" if rule.unless == NEVER else str(rule.unless),
        "error": rule.error or "",
        "expires": str(rule.expires or ""),
    }


def _listed(lines: Sequence[str]) -> str:
    more = [f"... and {len(lines) - MAX_LISTED:,} more"] if len(lines) > MAX_LISTED else []
    return "\n".join([*lines[:MAX_LISTED], *more])
