"""`rockskip explain`: which rules match a test, which applies here, and why the others do not."""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.cli import common
from pytest_rockskip.files import read_text
from pytest_rockskip.messages import RockskipError, printable, shortened
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.condition import Clause, Condition
from pytest_rockskip.skips.index import Match, RuleIndex, winning_rule
from pytest_rockskip.skips.pattern import Pattern, split_node_id
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.table import DEFAULT_NAME
from pytest_rockskip.upkeep.audit.definitions import PossibleSkip, possible_skips

_MAX_SOURCE_MEGABYTES = 16
_RESULTS = {
    "run": "runs, exempt from other rules",
    "skip": "skipped",
    "flaky": "runs as flaky, and either outcome is accepted",
    "xfail": "runs as xfail, and must fail",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("test_id", metavar="TEST_ID", help="a node id, such as test_a.py::TestA::test_b")
    common.add_table_options(parser)
    common.add_platform_option(parser)


def run(args: argparse.Namespace) -> int:
    node_id = _below_current_folder(args.test_id.strip())
    if not node_id:
        raise RockskipError("TEST_ID is empty")
    rules = []
    if args.bundled or common.found_table_paths(args):
        rules = common.rules_from(args)
    else:
        common.warn(
            f"there is no {DEFAULT_NAME} here, so only the source is read; --table=PATH names a table"
        )
    for line in explanation(node_id, rules, common.platform_from(args, rules)):
        print(printable(line))
    return 0


def _below_current_folder(node_id: str) -> str:
    """As pytest reports an id, however the shell completed its path."""
    head, separator, names = node_id.partition("::")
    if Path(head).is_relative_to(Path.cwd()):
        head = Path(head).relative_to(Path.cwd()).as_posix()
    return head.removeprefix("./").removeprefix(".\\") + separator + names


def explanation(node_id: str, rules: Sequence[Rule], platform: Platform) -> Iterator[str]:
    # Only a name or a class was given, so only patterns without a path can be sure to match.
    has_path = re.match(r"[^\[{:]*[./]", node_id) is not None
    full_id = node_id if has_path else f"\0::{node_id}"
    patterns: dict[Rule, Pattern] = {}
    for rule, pattern in RuleIndex(rules).matches(full_id):
        patterns.setdefault(rule, pattern)
    winner = winning_rule(rule for rule in patterns if rule.applies_on(platform))

    yield f"test:     {node_id}"
    yield f"platform: {platform}"
    path, names = split_node_id(full_id)
    skips = _skips_in(path, names)
    if certain := next((skip for skip in skips if skip.is_certain), None):
        yield f"result:   skipped on every platform by its source ({path}:{certain.line})"
        yield "source:   `rockskip audit --source` finds out whether that is still needed"
    else:
        if winner is not None:
            yield f"result:   {_RESULTS[winner.action]} ({winner.place})"
        else:
            yield f"result:   no rule {'applies here' if patterns else 'matches it'}"
        if skips or winner is None or winner.action != "skip":
            yield "source:   may still skip it; `rockskip audit --source` finds out"
    yield from (f"  {path}:{skip.line}: {skip.text}" for skip in skips)
    for rule, pattern in patterns.items():
        yield ""
        yield f"{rule.place}: {rule.action}, {_verdict(rule, winner, platform)}"
        yield from _details(rule, pattern)
    if not patterns and (elsewhere := _in_other_files(full_id, rules)):
        yield ""
        yield "Patterns for this name in other files:" if has_path else "With its file, the id may match:"
        found = [f"{match.rule.file}:{match.pattern.line}: {match.pattern}" for match in elsewhere]
        yield from (f"  {line}" for line in shortened(found))


def _skips_in(path: str, names: Sequence[str]) -> list[PossibleSkip]:
    """The decorators that may skip the test. A conftest.py or the test's own body may do so too."""
    try:
        source = read_text(Path(path), max_megabytes=_MAX_SOURCE_MEGABYTES) if os.path.isfile(path) else ""
    except RockskipError:
        source = ""
    return list(possible_skips(source, names))


def _verdict(rule: Rule, winner: Rule | None, platform: Platform) -> str:
    if not rule.when.holds(platform):
        needs = (
            " and ".join(_unmet(clause, platform) for clause in clauses if not clause.holds(platform))
            for clauses in rule.when.alternatives
        )
        return f"does not apply: it needs {'; or '.join(needs)}"
    if rule.unless.holds(platform):
        holding = (clauses for clauses in rule.unless.alternatives if Condition((clauses,)).holds(platform))
        return f"does not apply: its unless lifts it, as {Condition((next(holding),))}"
    assert winner is not None
    if rule is winner:
        return "applies"
    if rule.action == winner.action == "xfail":
        return "applies too: either rule's error is accepted"
    if rule.action == winner.action:
        return f"would apply, but {winner.place} comes first"
    return f"would apply, but {winner.action} at {winner.place} wins over {rule.action}"


def _unmet(clause: Clause, platform: Platform) -> str:
    actual = ", ".join(platform.exact_values(clause.key)) or "none"
    return f"{clause.key} {' or '.join(clause.values)} (here: {actual})"


def _details(rule: Rule, pattern: Pattern) -> Iterator[str]:
    fields = {
        "pattern": f"{pattern} (line {pattern.line})",
        "when": any(rule.when.alternatives) and rule.when,
        "unless": rule.unless.alternatives and rule.unless,
        "error": shortened(rule.errors),
        "at": shortened(rule.at),
        "subtests": shortened(rule.subtests),
        "within": rule.within is not None and f"a greatest absolute difference of {rule.within:g}",
        "finite": rule.finite and "NaN and infinity are not accepted",
        "reason": rule.reason,
        "issue": rule.issue,
        "expires": f"{rule.expires} (expired, and still applies)" if rule.is_expired() else rule.expires,
    }
    for name, value in fields.items():
        for number, line in enumerate(value if isinstance(value, list) else [value] if value else []):
            yield f"  {'' if number else name + ':':<8} {line}"


def _in_other_files(node_id: str, rules: Sequence[Rule]) -> list[Match]:
    """The patterns whose names match, so that only their path stands in the way."""
    if not split_node_id(node_id)[1]:
        return []
    pathless = (
        replace(rule, patterns=tuple(replace(one, path=None) for one in rule.patterns if one.names))
        for rule in rules
    )
    return RuleIndex(pathless).matches(node_id)
