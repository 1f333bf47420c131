"""An audit's verdicts as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from pytest_rockskip.upkeep.audit.verdicts import Finding, Survey, judge
from pytest_rockskip.wording import printable

_WIDTH = max(len(finding.value) for finding in Finding)


def summary_lines(surveys: Iterable[Survey]) -> Iterator[str]:
    """By platform, with what calls for an edit last, where it stays on the screen."""
    order = list(Finding)[::-1]
    for survey in sorted(surveys, key=lambda survey: str(survey.platform)):
        verdicts = sorted(judge([survey]), key=lambda verdict: order.index(verdict.finding))
        yield f"On {survey.platform}:"
        for verdict in verdicts:
            finding = verdict.finding.value.ljust(_WIDTH)
            yield printable(f"  {finding}  {verdict.pattern}  ({verdict.detail}) - {verdict.place}")
        counts = Counter(verdict.finding for verdict in verdicts)
        totals = ", ".join(f"{counts[finding]} {finding.value}" for finding in Finding if counts[finding])
        yield f"  {totals or 'No rule applies here'}."
