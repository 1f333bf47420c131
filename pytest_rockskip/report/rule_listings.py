"""The page's views of skip rules: what each covered in a run, and an audit's verdicts."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from pytest_rockskip.messages import counted
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.report.changes import Command
from pytest_rockskip.report.review import MAX_LISTED, Banner, Card, Listing, Review, Tone
from pytest_rockskip.skips.condition import ALWAYS, NEVER
from pytest_rockskip.skips.coverage import Coverage, RuleCoverage
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.audit.source import SkipAudit
from pytest_rockskip.upkeep.audit.verdicts import PatternAudit, Verdict, totals

RULES_ARE_OFF = Listing("Rules are off", "--rockskip-mode=off ignores all rules, so none covered a test", ())

_TONES: dict[Verdict, Tone] = {
    Verdict.FIXED: "good",
    Verdict.PARTLY_FIXED: "good",
    Verdict.FAILING_DIFFERENTLY: "bad",
    Verdict.DEAD: "doubtful",
}


class Surprise(NamedTuple):
    """A test that did what its `xfail` rule does not allow."""

    test: str
    place: str  # the rule's
    label: str  # such as "passed under xfail"


def skip_listings(coverages: Iterable[Coverage], surprises: Iterable[Surprise]) -> list[Listing]:
    """For each platform: rules that failed a test, others that need attention, those at work, the rest."""
    by_rule = defaultdict(list)
    for surprise in surprises:
        by_rule[surprise.place].append(surprise)
    listings = []
    for coverage in sorted(coverages, key=lambda coverage: str(coverage.platform)):
        ranked = []
        for one in coverage.rules:
            here = set(one.tests) if one.rule.place in by_rule else set()
            own = [surprise for surprise in by_rule.get(one.rule.place, ()) if surprise.test in here]
            card, rule = _rule_card(one, own), one.rule
            rank = (not own, not (one.expired or one.dead), card.idle, not one.applies)
            ranked.append(((*rank, rule.bundled, rule.file, rule.line), card))
        cards = tuple(card for _, card in sorted(ranked, key=lambda pair: pair[0]))
        in_force = f"{sum(one.applies for one in coverage.rules):,} of {counted(len(cards), 'rule')} in force"
        total = f"{in_force}, covering {_covered(coverage.rules)}" if cards else "No skip rules"
        listings.append(Listing(str(coverage.platform), total, cards))
    return listings


def _covered(rules: Sequence[RuleCoverage]) -> str:
    tests, files = (
        {test for one in rules for test in one.tests},
        {file for one in rules for file in one.files},
    )
    amounts = [counted(len(tests), "test")] if tests or not files else []
    return " and ".join(amounts + ([counted(len(files), "whole file")] if files else []))


def _rule_card(covered: RuleCoverage, surprises: Sequence[Surprise]) -> Card:
    rule = covered.rule
    labels: list[tuple[str, Tone]] = [(rule.action, "plain")]
    remarks = [_covered([covered]) if covered.applies else "not for this platform"]
    facts = {}
    for label in sorted({surprise.label for surprise in surprises}, reverse=True):
        tests = sorted({surprise.test for surprise in surprises if surprise.label == label})
        labels.append((f"{len(tests):,} {label}", "bad"))
        remarks.append(f"{label}: {', '.join(tests)}")
        facts[label] = _listed(tests)
    if covered.expired:
        labels.append((f"expired {rule.expires}", "bad"))
    if covered.dead:
        labels.append((counted(len(covered.dead), "dead pattern"), "doubtful"))
        remarks.append(f"dead: {', '.join(map(str, covered.dead))}")
    facts |= _rule_facts(rule) | {
        "dead patterns": _listed([f"{pattern} (line {pattern.line})" for pattern in covered.dead]),
        "patterns": _listed([str(pattern) for pattern in rule.patterns]),
        "whole files": _listed(sorted(covered.files)),
        "tests": _listed(sorted(covered.tests)),
    }
    idle = not (covered.tests or covered.files or covered.expired or covered.dead)
    return Card(tuple(labels), rule.reason, "; ".join(remarks), rule.place, rule.issue, facts, idle)


def audit_listings(audits: Iterable[PatternAudit], lifting_command: Sequence[str]) -> list[Listing]:
    by_platform = defaultdict(list)
    for audit in sorted(audits, key=lambda one: (list(Verdict).index(one.verdict), one.rule.file, one.line)):
        by_platform[str(audit.platform)].append(audit)
    lift = Command("To lift the tests that passed, run on this platform", tuple(lifting_command))
    listings = []
    for platform, found in sorted(by_platform.items()):
        counts = Counter(audit.verdict for audit in found)
        total = ", ".join(f"{count:,} {verdict.value}" for verdict, count in counts.items())
        commands = (lift,) if lifting_command and any(audit.passed for audit in found) else ()
        listings.append(Listing(platform, total, tuple(map(_audit_card, found)), commands))
    return listings


def source_listings(audits: Mapping[Platform, Sequence[SkipAudit]]) -> list[Listing]:
    def card(audit: SkipAudit) -> Card:
        label, skip = (audit.verdict.value, _TONES.get(audit.verdict, "plain")), audit.skip
        facts = {"action": skip.action, "reason": skip.reason, "tests": _listed(audit.tests)}
        return Card((label,), audit.subject, audit.detail, skip.place, facts=facts)

    return [
        Listing(
            str(platform),
            totals(audit.verdict for audit in own) or "The source skips no test here",
            tuple(map(card, sorted(own, key=lambda audit: list(Verdict).index(audit.verdict)))),
        )
        for platform, own in audits.items()
    ]


def review_of_audit(listings: Sequence[Listing], verdicts: Iterable[Verdict], status: int) -> Review:
    """What the command writes after its last round, given its exit status."""
    reasons = tuple(filter(None, [totals(verdicts)]))
    if status:
        return Review(
            "rockskip audit", Banner("This audit calls for a change", "bad", reasons), audit=listings
        )
    return Review(
        "rockskip audit", Banner("This audit leaves nothing to do", "good", reasons), audit=listings
    )


def _audit_card(audit: PatternAudit) -> Card:
    rule, label = audit.rule, (audit.verdict.value, _TONES.get(audit.verdict, "plain"))
    facts = {"result": audit.detail, "action": rule.action, "reason": rule.reason} | _rule_facts(rule)
    # A pattern that is one test's id has said it all.
    passed = [] if audit.passed == (audit.pattern,) else [f"passed: {test}" for test in sorted(audit.passed)]
    return Card(
        (label,),
        audit.pattern,
        audit.detail,
        audit.place,
        rule.issue,
        facts,
        text=_listed(passed),
        is_open=bool(passed),
    )


def _rule_facts(rule: Rule) -> dict[str, str]:
    return {
        "issue": rule.issue or "",
        "when": "" if rule.when == ALWAYS else str(rule.when),
        "unless": "" if rule.unless == NEVER else str(rule.unless),
        "error": _listed(rule.errors),
        "at": _listed(rule.at),
        "subtests": _listed(rule.subtests),
        "within": "" if rule.within is None else f"{rule.within:g}",
        "expires": str(rule.expires or ""),
    }


def _listed(lines: Sequence[str]) -> str:
    more = [f"... and {len(lines) - MAX_LISTED:,} more"] if len(lines) > MAX_LISTED else []
    return "\n".join([*lines[:MAX_LISTED], *more])
