"""Audits whose results are given, so that no pytest runs."""

from dataclasses import replace
from pathlib import Path

import pytest

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.skips.index import RuleIndex
from pytest_rockskip.skips.policy import accepting_rule, rules_in_force
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.skips.table import load_table
from pytest_rockskip.upkeep.audit.edits import edit_tables, opened_tables
from pytest_rockskip.upkeep.audit.observations import NEIGHBOURS, Observations, inventory_of
from pytest_rockskip.upkeep.audit.survey import Survey
from pytest_rockskip.upkeep.audit.verdicts import judge
from tests.command import table, write

TESTS = A, B, C = [f"test_x.py::test_{letter}" for letter in "abc"]
PATH = Path("rockskip.toml")
PASSES, CRASHES, SKIPS = Outcome.PASSED, Outcome.CRASHED, Outcome.SKIPPED


def result_of(test, how):
    """`how` is an outcome, an error, its text, or a tuple of errors."""
    if isinstance(how, Outcome | Result):
        return Result(test, how) if isinstance(how, Outcome) else replace(how, test=test)
    errors = how if isinstance(how, tuple) else (how,)
    return Result(test, Outcome.FAILED, tuple(Raised(one) if isinstance(one, str) else one for one in errors))


def observed(platform, outcomes, *, complete=True, markers=None):
    """Each test goes the same way in eleven rounds, or as a list says. With None it is not run."""
    platform = Platform.parse(platform)
    index = RuleIndex(rule for rule in load_table(PATH).rules if rule.applies_on(platform))
    covered = {match: [] for match in index.all()}
    results = {}
    for test, how in outcomes.items():
        for match in index.matches(test):
            covered[match].append(test)
        rounds = how if isinstance(how, list) else [how] * 11 if how else []
        results[test] = [
            replace(result_of(test, one), round=number, kind_of_round=NEIGHBOURS * (number == 11))
            for number, one in enumerate(rounds, 1)
        ]
    inventory = replace(inventory_of(covered, covered if complete else ()), markers=markers or {})
    return Observations(platform, inventory, results)


def save(*observations, warn=pytest.fail):
    """Returns the verdicts in the table's order."""
    with opened_tables({PATH.name: PATH}, lock=False) as editors:
        surveys = [Survey(seen, [editors[PATH.name].table], 10) for seen in observations]
        edit_tables(surveys, editors, warn)
        editors[PATH.name].save()
    return [audit.verdict.value for audit in judge(surveys)]


def is_green(test, platform, how):
    """Whether an ordinary run would accept that."""
    matches = RuleIndex(load_table(PATH).rules).matches(test)
    rules = rules_in_force([rule for rule, _ in matches if rule.applies_on(Platform.parse(platform))])
    result, action = result_of(test, how), rules[0].action if rules else None
    if action == "skip" or not result.failed:
        return action != "xfail" or how is SKIPS
    return accepting_rule(rules, result.errors) is not None


def untagged(*fields):
    table(*fields)
    write(PATH, PATH.read_text().replace('tags = ["asan"]\n', ""))


def with_fleet(entries, *rules, tags="[]"):
    table(*rules)
    lines = "".join(f'entry{number} = "{entry}"\n' for number, entry in enumerate(entries))
    write(PATH, PATH.read_text().replace('tags = ["asan"]\n', f"tags = {tags}\n[platforms]\n{lines}"))
