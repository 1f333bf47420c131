"""Which collected tests each pattern covers, and whether those are all that it can cover."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from itertools import takewhile

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.hooks.collection import files_on_disk
from pytest_rockskip.hooks.node_ids import node_id_of
from pytest_rockskip.hooks.skipping.loaded_rules import Skips
from pytest_rockskip.skips.index import Match
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.upkeep.audit.verdicts import Claim


def covering_rules(skips: Skips, item: pytest.Item) -> list[Rule]:
    try:
        return skips.rules_for(item)
    except RockskipError as error:  # A bad marker.
        raise pytest.UsageError(str(error)) from None


def claims_of(
    config: pytest.Config,
    skips: Skips,
    covered: Iterable[tuple[pytest.Item, Sequence[Rule]]],
    whole_files: Collection[str],
    broken_files: Collection[str],
) -> tuple[Claim, ...]:
    """`whole_files` were collected whole; `broken_files` were skipped or could not be imported."""
    tests: dict[Match, list[str]] = defaultdict(list)
    exempt: Counter[Match] = Counter()
    marked: dict[Rule, list[str]] = defaultdict(list)
    for item, rules in covered:
        if any(rule.action == "run" for rule in rules):
            exempt.update(skips.matches(item))
            continue
        test = node_id_of(item)
        for match in skips.matches(item):
            tests[match].append(test)
        for rule in rules:
            if not rule.patterns:
                marked[rule].append(test)
    for file in sorted(broken_files):
        for match in skips.index.whole_file_matches(file):
            tests[match].append(file)

    unseen = {*files_on_disk(config), *broken_files}.difference(whole_files)
    unsure = {*skips.index.pointing_into(unseen), *(skips.index.without_path() if unseen else ())}
    in_reach = set(skips.index.pointing_into(whole_files))

    def is_complete(match: Match) -> bool:
        path = match.pattern.path
        if match in unsure or match in in_reach or path is None:
            return match not in unsure
        # Its file is gone, unless it lies outside `testpaths` or is one of PyTorch's, which need not be here.
        return not match.rule.bundled and not config.rootpath.joinpath(*path.components).exists()

    applying = (rule for rule in skips.rules if rule.action != "run" and rule.applies_on(skips.platform))
    matches = (Match(rule, pattern) for rule in applying for pattern in rule.patterns)
    return (
        *(
            Claim(m.rule, m.pattern.text, m.pattern.line, tuple(tests[m]), is_complete(m), exempt[m])
            for m in matches
        ),
        *(Claim(rule, _common_start(ids), rule.line, tuple(ids), True) for rule, ids in marked.items()),
    )


def _common_start(tests: Sequence[str]) -> str:
    """The file, class or function that a marker is on."""
    if len(tests) == 1:
        return tests[0]
    levels = zip(*(test.partition("[")[0].split("::") for test in tests), strict=False)
    return "::".join(names[0] for names in takewhile(lambda names: len(set(names)) == 1, levels))
