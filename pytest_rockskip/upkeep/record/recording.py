"""Turns the evidence into rules that give each failing test what it needs, and no more."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import chain
from pathlib import Path, PurePosixPath

from pytest_rockskip.files import read_text
from pytest_rockskip.messages import RockskipError, counted, shortened
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.secrecy import MASK, masked
from pytest_rockskip.skips.index import Match, RuleIndex, winning_rule
from pytest_rockskip.skips.pattern import split_node_id
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.skips.rule import ACTIONS, Rule
from pytest_rockskip.upkeep.blame import broken_machine
from pytest_rockskip.upkeep.conditions import Region, conditions_for, lifted, region_for, this_platform
from pytest_rockskip.upkeep.record.evidence import Evidence, Trouble
from pytest_rockskip.upkeep.record.needs import EXEMPTION, INSIST, Need, Wording, need_of
from pytest_rockskip.upkeep.record.new_patterns import ExactPatterns, compacted
from pytest_rockskip.upkeep.table_editor import TableEditor
from pytest_rockskip.upkeep.table_writer import RuleDraft
from pytest_rockskip.upkeep.tightest import SharedCause, expectation_for, kind_of, tightest_rules

_METHOD = re.compile(r"^[ \t]+(?:async )?def (\w+)", re.MULTILINE)
_MAX_SOURCE_MEGABYTES = 16

# What tests still lack under one action and one condition.
_Lacking = dict[str, list[Raised | Wording]]


@dataclass(frozen=True)
class RuleOptions:
    """What the user asks of the new rules."""

    by: Collection[str]
    action: str | None = None
    compact: bool = False
    reason: str | None = None
    issue: str | None = None


def record(
    evidence: Evidence,
    editors: Sequence[TableEditor],
    bundled: Sequence[Rule],
    options: RuleOptions,
    warn: Callable[[str], None],
) -> list[str]:
    """New rules go to the first editor. Returns why any failure is left without a rule."""
    for editor in editors:
        _end_exemptions(evidence, editor)
    tables = [editor.edited() for editor in editors]
    tags = set().union(*(table.tags for table in tables), *(platform.tags for platform in evidence.platforms))
    # Also those that no condition names: an audit without a tag must know that the rule holds under it too.
    editors[0].declare(tag for platform in evidence.platforms for tag in platform.tags)
    index = RuleIndex([*(rule for table in tables for rule in table.rules), *bundled])
    drafter = _Drafter(evidence, index, options)
    for draft in drafter.drafts(tags, warn):
        editors[0].add(draft, keep_wording=bool(options.reason or options.issue) and draft.action != "run")
    return sorted(map(masked, drafter.problems()))


def _exemptions(index: RuleIndex, test: str, platform: Platform) -> list[Match]:
    """The `run` patterns that would defeat a rule for this test, or get this file imported."""
    matches = index.matches(test) if "::" in test else [*index.pointing_into([test]), *index.without_path()]
    return [match for match in matches if match.rule.action == "run" and match.rule.applies_on(platform)]


def _end_exemptions(evidence: Evidence, editor: TableEditor) -> None:
    """Lift the `run` patterns that name a single test, as an audit writes them, where that test fails."""
    rules = editor.table.rules
    index = RuleIndex(rule for rule in rules if rule.action == "run" and rule.audit)
    ended: dict[tuple[Rule, Platform], set[str]] = defaultdict(set)
    for test, failures in sorted(evidence.failures.items()):
        names = split_node_id(test)[1]
        for platform in failures:
            for rule, pattern in _exemptions(index, test, platform):
                if pattern.path and pattern.names and (not names or pattern.names[-1] == names[-1]):
                    ended[rule, platform].add(pattern.text)
    for (rule, platform), patterns in ended.items():
        editor.revise(rule, patterns, partial(lifted, where=this_platform(platform, rules)))


class _Drafter:
    def __init__(self, evidence: Evidence, index: RuleIndex, options: RuleOptions) -> None:
        self._evidence, self._index, self._options = evidence, index, options
        self._left_out: dict[tuple[Platform | None, str], set[str]] = defaultdict(set)
        self._needs: dict[str, dict[Platform, Need]] = defaultdict(dict)
        broken = {} if options.action else _broken_machines(evidence)
        for test, troubles in evidence.failures.items():
            for platform, trouble in troubles.items():
                need = self._need_of(test, platform, trouble)
                if platform in broken and isinstance(need, Need) and need.missing:
                    need = f"{broken[platform]}; {INSIST}"
                if isinstance(need, str):
                    self._leave_out(test, platform, need)
                elif need is not None:
                    self._needs[test][platform] = need

    def _need_of(self, test: str, platform: Platform, trouble: Trouble) -> Need | str | None:
        if exemptions := _exemptions(self._index, test, platform):
            return f"the `run` rule at {exemptions[0].rule.place} exempts it"
        if test.startswith("::"):
            return "the results do not say which file it is in"
        if not _can_have_rule(test, trouble.errors):
            return "rules can keep only a whole file from being collected"
        if trouble.is_flaky and MASK in test:
            return "a test that passed has the same id but for a secret; give the parameters ids"
        return need_of(test, trouble, self._rules(test, platform), self._options.action)

    def problems(self) -> Iterator[str]:
        """Why failures got no rule, with one line for all that have the same reason."""
        for (platform, why), tests in self._left_out.items():
            names = shortened(sorted(tests))
            where = f" on {platform}" if platform else ""
            yield f"{', '.join(names)}{where} {'are' if len(tests) > 1 else 'is'} not recorded: {why}"
        for (culprit, platform), victims in self._evidence.victims.items():
            yield (
                f"{counted(len(victims), 'test')} failed on {platform} after {culprit} had ruined "
                "the process, and got no rule; `rockskip triage` tries them in a fresh one"
            )

    def drafts(self, tags: Collection[str], warn: Callable[[str], None]) -> Iterator[RuleDraft]:
        options = self._options
        self._spare_bystanders(self._exact_patterns())
        patterns = self._exact_patterns().patterns
        lacking: dict[tuple[str, frozenset[Region]], _Lacking] = defaultdict(lambda: defaultdict(list))
        for test in self._wanting_rules():
            if test not in patterns:
                self._leave_out(test, None, "no pattern can name it")
                continue
            if "*" in patterns[test].replace(MASK, ""):
                warn(
                    f"the * in {patterns[test]} is a wildcard, "
                    "so it may cover tests that the results do not name"
                )
            for action, where, missing in self._regions(test, tags):
                lacking[action, where][test] += missing

        rules = [
            (action, where, cause)
            for (action, where), tests in lacking.items()
            for cause in _causes(tests, has_one_reason=action == "skip" and bool(options.reason))
        ]
        rules.sort(key=lambda rule: rule[2].tests[0])
        exact = [{test: patterns[test] for test in cause.tests} for _, _, cause in rules]
        spelled = {number: list(dict.fromkeys(some.values())) for number, some in enumerate(exact)}
        if wide := [number for number, rule in enumerate(rules) if options.compact and rule[0] == "xfail"]:
            spelled |= zip(wide, compacted([exact[one] for one in wide], self._evidence.passes), strict=True)
        conditions = cache(lambda where: list(conditions_for(where)))
        for number, (action, where, cause) in enumerate(rules):
            draft = RuleDraft(spelled[number], cause.reason, action=action, **vars(cause.expectation))
            if action != "run":
                draft = replace(draft, reason=options.reason or cause.reason, issue=options.issue)
            for when, unless in conditions(where):
                yield replace(draft, when=when, unless=unless)

    def _exact_patterns(self) -> ExactPatterns:
        tests = self._wanting_rules()
        skipped = (
            test for test in tests if any(need.action == "skip" for need in self._needs[test].values())
        )
        known = chain(self._evidence.passes, _namesakes_on_disk(skipped))
        return ExactPatterns(tests, self._evidence.guessed_paths, known if tests else ())

    def _wanting_rules(self) -> list[str]:
        return sorted(test for test, needs in self._needs.items() if any(n.missing for n in needs.values()))

    def _rules(self, test: str, platform: Platform) -> list[Rule]:
        return [match.rule for match in self._index.matches(test) if match.rule.applies_on(platform)]

    def _leave_out(self, test: str, platform: Platform | None, why: str) -> None:
        self._left_out[platform, why].add(test)

    def _spare_bystanders(self, exact: ExactPatterns) -> None:
        """Exempt the other tests that a failing test's pattern covers, or else do without its rule."""
        if not exact.patterns:
            return
        found = {
            test: others for test, others in exact.bystanders(self._evidence.passes).items() if "::" in test
        }
        candidates = ExactPatterns(
            {other for others in found.values() for other in others}, exact.unpinned_paths
        )
        unsafe = candidates.bystanders(self._evidence.failures)
        for test, others in sorted(found.items()):
            for platform, need in list(self._needs[test].items()):
                actions = {other: self._action_on(other, platform) for other in others if need.missing}
                harmed = [
                    other
                    for other, action in sorted(actions.items())
                    if (ACTIONS.index(action) > ACTIONS.index(need.action) if action else other in unsafe)
                ]
                if harmed:
                    self._leave_out(test, platform, f"its pattern would also cover {harmed[0]}")
                    del self._needs[test][platform]
                    continue
                for other in (other for other, action in actions.items() if action is None):
                    self._needs[other][platform] = EXEMPTION

    def _action_on(self, test: str, platform: Platform) -> str | None:
        outcome = self._needs[test].get(platform) or winning_rule(self._rules(test, platform))
        return outcome.action if outcome else None

    def _regions(
        self, test: str, tags: Collection[str]
    ) -> Iterator[tuple[str, frozenset[Region], list[Raised | Wording]]]:
        """For each kind of failure that the test lacks a rule for: the action, where, and its occurrences."""
        needs = self._needs[test]
        ran_on = self._evidence.passed_on(test) if "::" in test else self._evidence.imported_on(test)
        kinds: dict[tuple[str, Hashable], dict[Platform, list[Raised | Wording]]] = defaultdict(dict)
        # Fewest tags first, since the region of such a platform may take in the tagged ones.
        for platform in sorted(needs, key=lambda platform: (len(platform.tags), str(platform))):
            for kind, missing in _by_kind(needs[platform].missing).items():
                kinds[needs[platform].action, kind][platform] = missing
        for (action, _), seen in kinds.items():
            others = {other for other, need in needs.items() if need.action != action}
            others |= set() if action == "run" else ran_on.difference(needs)
            where: set[Region] = set()
            for platform in seen:
                if any(region.holds(platform) for region in where):
                    continue
                if region := region_for(platform, self._options.by, tags, set(seen), others):
                    where.add(region)
                else:
                    why = "it did otherwise on a platform that no condition can tell from this one"
                    self._leave_out(test, platform, why)
            if where:
                yield action, frozenset(where), list(chain(*seen.values()))


def _broken_machines(evidence: Evidence) -> dict[Platform, str]:
    whys = {
        platform: broken_machine(
            [troubles[platform].all_errors for troubles in evidence.failures.values() if platform in troubles]
        )
        for platform in evidence.platforms
        if platform not in evidence.working
    }
    return {platform: why for platform, why in whys.items() if why}


def _by_kind(missing: Iterable[Raised | Wording]) -> dict[Hashable, list[Raised | Wording]]:
    """By kind and its bound's power of ten, so that one platform's large error excuses none on another."""
    kinds: dict[Hashable, list[Raised | Wording]] = defaultdict(list)
    for one in missing:
        kinds[kind_of(one) if isinstance(one, Raised) else replace(one, reason="")].append(one)

    def magnitude(some: Iterable[Raised | Wording]) -> int | None:
        expectations = filter(None, (expectation_for(one) for one in some if isinstance(one, Raised)))
        bound = max((expected.within or 0 for expected in expectations), default=0)
        return math.floor(math.log10(bound)) if bound else None

    return {(kind, magnitude(some)): some for kind, some in kinds.items()}


def _causes(
    tests: Mapping[str, list[Raised | Wording]], *, has_one_reason: bool
) -> Iterator[SharedCause[str]]:
    yield from tightest_rules(
        {test: [one for one in some if isinstance(one, Raised)] for test, some in tests.items()}
    )
    worded: dict[Wording, dict[str, Wording]] = defaultdict(dict)
    for test, some in tests.items():
        for one in some:
            if isinstance(one, Wording):
                worded[replace(one, cause="" if has_one_reason else one.cause, reason="")].setdefault(
                    test, one
                )
    for wordings in worded.values():
        first = next(iter(wordings.values()))
        yield SharedCause(tuple(wordings), first.expectation, first.reason)


def _namesakes_on_disk(tests: Iterable[str]) -> Iterator[str]:
    """Made-up ids for the methods that share a function's name. Its crash may have kept them from running."""

    @cache
    def methods_in(path: str) -> set[str]:
        try:
            return set(_METHOD.findall(read_text(Path(path), max_megabytes=_MAX_SOURCE_MEGABYTES)))
        except RockskipError:
            return set()

    for path, names in map(split_node_id, tests):
        if len(names) == 1 and names[0].partition("[")[0] in methods_in(path):
            yield f"{path}::Class::{names[0]}"


def _can_have_rule(name: str, outcomes: Collection[Outcome]) -> bool:
    """False for a class or a folder that could not be collected."""
    if "::" in name:
        return Outcome.NOT_COLLECTED not in outcomes
    return bool(PurePosixPath(name).suffix) and not name.endswith("/")
