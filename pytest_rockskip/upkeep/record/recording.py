"""From the evidence to edits of the tables: what each failing test needs, and rules that give no more."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from itertools import chain
from pathlib import Path, PurePosixPath

from pytest_rockskip.files import read_text
from pytest_rockskip.messages import RockskipError, counted
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.result import Outcome
from pytest_rockskip.skips.index import Match, RuleIndex, winning_rule
from pytest_rockskip.skips.pattern import split_node_id
from pytest_rockskip.skips.policy import accepting_rule, accepts
from pytest_rockskip.skips.raised import NO_MESSAGE, has_no_message
from pytest_rockskip.skips.rule import ACTIONS, Expectation, Rule
from pytest_rockskip.skips.unwrapping import TRACEBACK, raised_in_text
from pytest_rockskip.upkeep.causes import error_pattern, is_small_mismatch, summary_of
from pytest_rockskip.upkeep.conditions import Region, conditions_for, lifted, region_for, this_platform
from pytest_rockskip.upkeep.device_errors import is_fatal
from pytest_rockskip.upkeep.record.evidence import Evidence, Failure
from pytest_rockskip.upkeep.record.new_patterns import ExactPatterns, compacted
from pytest_rockskip.upkeep.table_editor import TableEditor
from pytest_rockskip.upkeep.table_writer import RuleDraft

# How a test fails that passed under one of our own `xfail` rules.
_UNEXPECTED_PASS = re.compile(r"(\[XPASS\(strict\)\]) .* - (.+):\d+")
# The first that a test has met is its reason: one that timed out may be killed on its rerun.
_FATAL = {
    Outcome.RUINED: "Ruins the test process",
    Outcome.TIMED_OUT: "Times out",
    Outcome.CRASHED: "Crashes the test process",
    Outcome.NOT_COLLECTED: "Cannot be imported",
}
_NO_ERROR = "Fails, and the results do not say why"
_PASSED_UNDER_XFAIL = "Passed although a rule expects it to fail; an audit can lift both"

_pattern_of = lru_cache(maxsize=4096)(error_pattern)

_METHOD = re.compile(r"^[ \t]+(?:async )?def (\w+)", re.MULTILINE)
_MAX_SOURCE_MEGABYTES = 16


@dataclass(frozen=True)
class Cause:
    """What one rule says. Failures with the same `action` and `kind` share a rule."""

    action: str
    kind: str
    error: str | tuple[str, ...] | None
    reason: str
    finite: bool = False


_EXEMPTION = Cause("run", "", None, "Does not fail, but the pattern of a test that does matches it too")


@dataclass(frozen=True)
class Need:
    action: str
    missing: tuple[Cause, ...]  # Empty where the rules provide for it already.
    # No `error` can be written for it, and a rule without one would hide any bug.
    is_unexplained: bool = False


def need_of(failure: Failure, passed: bool, rules: Sequence[Rule], forced: str | None) -> Need | None:
    """`rules` are those that cover the test here. None if it needs no rule after all."""
    winner = winning_rule(rules)
    in_force = winner.action if winner else None
    if in_force == "skip":
        return Need("skip", ())
    for outcome, reason in _FATAL.items():
        if outcome in failure.outcomes:
            # Anything but `skip` would run it again.
            error = _fatal_error(failure, outcome)
            reason = f"{reason}: {summary_of(error)}" if error else reason
            return Need("skip", (Cause("skip", f"{outcome} {_pattern_of(error)}", None, reason),))

    passes = [found for error in sorted(failure.errors) if (found := _UNEXPECTED_PASS.fullmatch(error))]
    # One file may lack the error of an attempt that another has.
    errors = sorted(failure.errors.difference(["", *(found[0] for found in passes)]))
    if not errors and not passes:
        errors = [""]
    # After a failure in its teardown alone, an `xfail` rule would count the test as passed.
    can_pass = passed or passes or failure.outcomes == {Outcome.FAILED_IN_TEARDOWN}
    action = forced or ("flaky" if can_pass or in_force == "flaky" else "xfail")
    if action == "skip" and errors:
        return Need(action, tuple(_cause(action, error) for error in errors))

    is_enough = in_force in (action, "flaky")
    missing = [_cause(action, error) for error in errors if not (is_enough and _is_accepted(error, rules))]
    if passes and not errors and in_force != "flaky":
        # It accepts the pass, and no failure that was not accepted before.
        accepted = [(rule.error, rule.finite) for rule in rules if rule.action == "xfail"]
        of_markers = [(found[1], False) for found in passes if found[2].endswith(".py")]
        accepted = accepted or list(of_markers)
        if not accepted:
            return None
        action = "flaky"
        expected, finite = accepted[0]
        return Need(action, (Cause(action, f"pass {accepted[0]}", expected, _PASSED_UNDER_XFAIL, finite),))
    # One file may have cut off an error that another has whole.
    explained = tuple(cause for cause in missing if cause.error is not None)
    return Need(action, explained, is_unexplained=not explained and len(missing) == len(errors) > 0)


def _fatal_error(failure: Failure, outcome: Outcome) -> str:
    if outcome is Outcome.RUINED:
        return min(filter(is_fatal, failure.errors), default="") or min(failure.errors, default="")
    return min(failure.errors, default="") if outcome is Outcome.NOT_COLLECTED else ""


def _is_accepted(error: str, rules: Sequence[Rule]) -> bool:
    # With no error to go by, any rule may be the right one.
    expecting = [rule for rule in rules if rule.action != "run"]
    return accepting_rule(expecting, raised_in_text(error)) is not None if error else bool(expecting)


@lru_cache(maxsize=4096)
def _cause(action: str, error: str) -> Cause:
    pattern, reason = _pattern_of(error), summary_of(error) or _NO_ERROR
    if action == "skip":
        return Cause(action, pattern or "", None, reason)
    if pattern and has_no_message(error):
        pattern = f"{pattern.removesuffix(':')}: {NO_MESSAGE}"
    finite = is_small_mismatch(error)
    # A child's traceback that was cut off before its exception says only that something was raised.
    is_specific = pattern is not None and TRACEBACK not in pattern
    is_sound = is_specific and all(
        accepts(Expectation(error=pattern, finite=finite), one) for one in raised_in_text(error)
    )
    return Cause(action, f"{finite} {pattern}", pattern if is_sound else None, reason, finite)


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
    return sorted(drafter.left_out)


def _exemptions(index: RuleIndex, test: str, platform: Platform) -> list[Match]:
    """The `run` patterns that would defeat a rule for this test, or get this file imported."""
    matches = index.matches(test) if "::" in test else [*index.pointing_into([test]), *index.without_path()]
    return [match for match in matches if match.rule.action == "run" and match.rule.applies_on(platform)]


def _end_exemptions(evidence: Evidence, editor: TableEditor) -> None:
    """Where a test fails that a `run` rule names by itself, as an audit writes them."""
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
        self.left_out: set[str] = set()
        self._needs: dict[str, dict[Platform, Need]] = defaultdict(dict)
        for test, failures in evidence.failures.items():
            passed_on = evidence.passed_on(test)
            for platform, failure in failures.items():
                need = need_of(failure, platform in passed_on, self._rules(test, platform), options.action)
                if exemptions := _exemptions(index, test, platform):
                    self._leave_out(
                        test, platform, f"the `run` rule at {exemptions[0].rule.place} exempts it"
                    )
                elif test.startswith("::"):
                    self._leave_out(test, platform, "the results do not say which file it is in")
                elif not _can_have_rule(test, failure.outcomes):
                    self._leave_out(test, platform, "rules can keep only a whole file from being collected")
                elif need is not None and need.is_unexplained:
                    why = (
                        "the results do not say how it failed, and a rule without an error would hide any bug"
                    )
                    self._leave_out(test, platform, f"{why}; record a run with --rockskip-log=DIR")
                elif need is not None:
                    self._needs[test][platform] = need
        for test in evidence.cancelled:
            self.left_out.add(f"{test} is not recorded: it was running when SIGTERM cancelled the job")
        for (culprit, platform), victims in evidence.victims.items():
            self.left_out.add(
                f"{counted(len(victims), 'test')} failed on {platform} after {culprit} had ruined "
                "the process, and got no rule; `rockskip triage` tries them in a fresh one"
            )

    def drafts(self, tags: Collection[str], warn: Callable[[str], None]) -> Iterator[RuleDraft]:
        options = self._options
        self._spare_bystanders(self._exact_patterns())
        patterns = self._exact_patterns().patterns
        groups: dict[tuple[str, str, frozenset[Region]], tuple[Cause, dict[str, str]]] = {}
        for test in self._wanting_rules():
            if test not in patterns:
                self.left_out.add(f"{test} is not recorded: no pattern can name it")
                continue
            if "*" in patterns[test]:
                warn(
                    f"the * in {patterns[test]} is a wildcard, "
                    "so it may cover tests that the results do not name"
                )
            for (action, kind), (cause, where) in self._regions(test, options.by, tags).items():
                # Skips differ only in their reasons.
                key = action, "" if action == "skip" and options.reason else kind, frozenset(where)
                groups.setdefault(key, (cause, {}))[1][test] = patterns[test]

        spelled = {key: list(exact.values()) for key, (_, exact) in groups.items()}
        if wide := [key for key in groups if options.compact and key[0] == "xfail"]:
            spelled |= zip(
                wide, compacted([groups[key][1] for key in wide], self._evidence.passes), strict=True
            )
        for key, (cause, _) in groups.items():
            draft = RuleDraft(
                spelled[key], cause.reason, action=cause.action, error=cause.error, finite=cause.finite
            )
            if cause is not _EXEMPTION:
                draft = replace(draft, reason=options.reason or cause.reason, issue=options.issue)
            for when, unless in conditions_for(key[2]):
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

    def _leave_out(self, test: str, platform: Platform, why: str) -> None:
        self.left_out.add(f"{test} on {platform} is not recorded: {why}")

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
                    self._needs[other][platform] = Need("run", (_EXEMPTION,))

    def _action_on(self, test: str, platform: Platform) -> str | None:
        outcome = self._needs[test].get(platform) or winning_rule(self._rules(test, platform))
        return outcome.action if outcome else None

    def _regions(
        self, test: str, by: Collection[str], tags: Collection[str]
    ) -> dict[tuple[str, str], tuple[Cause, set[Region]]]:
        needs = self._needs[test]
        ran_on = self._evidence.passed_on(test) if "::" in test else self._evidence.imported_on(test)
        regions: dict[tuple[str, str], tuple[Cause, set[Region]]] = {}
        # Fewest tags first, since the region of such a platform may take in the tagged ones.
        for platform in sorted(needs, key=lambda platform: (len(platform.tags), str(platform))):
            action = needs[platform].action
            others = {other for other, need in needs.items() if need.action != action}
            others |= set() if action == "run" else ran_on.difference(needs)
            for cause in needs[platform].missing:
                where = regions.setdefault((action, cause.kind), (cause, set()))[1]
                if any(region.holds(platform) for region in where):
                    continue
                alike = [
                    one for one, need in needs.items() if any(c.kind == cause.kind for c in need.missing)
                ]
                if region := region_for(platform, by, tags, set(alike) - others, others):
                    where.add(region)
                else:
                    why = "it did otherwise on a platform that no condition can tell from this one"
                    self._leave_out(test, platform, why)
        return regions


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
    """Not a class or a folder that could not be collected."""
    if "::" in name:
        return Outcome.NOT_COLLECTED not in outcomes
    return bool(PurePosixPath(name).suffix) and not name.endswith("/")
