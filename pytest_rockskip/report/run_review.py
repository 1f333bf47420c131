"""The review of a pytest run, from the values that the run left."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pytest_rockskip.graphs.store.folder import shown
from pytest_rockskip.graphs.store.results import CheckResult, is_unsaved, read_received
from pytest_rockskip.messages import PARITY_FAILURE, Notice, RockskipError, counted
from pytest_rockskip.report.changes import (
    ChangeGroup,
    Command,
    SnapshotChange,
    accept_command,
    count_changes,
)
from pytest_rockskip.report.grouping import group_changes
from pytest_rockskip.report.review import MAX_LISTED, Banner, Card, Listing, Review, Tone
from pytest_rockskip.report.rule_listings import Surprise

UNFINISHED = Review(
    "pytest",
    Banner(
        "This run did not finish", "bad", ("it is still running, could not start or crashed: see its output",)
    ),
)
MAX_TEXTS = 500
_REMARK_LENGTH = 200

Ending = Literal["passed", "failed", "no tests", "stopped early"]

_SHOWN = ("failed", "warned", "updated", "improved")
_ERROR_PHASES = ("collect", "setup", "teardown")
# From these words to the end of the text. pytest puts an `E` before each line.
_MISMATCH = re.compile(rf"^(?:E +)?(?:[\w.]+: )?({PARITY_FAILURE}.*)", re.MULTILINE | re.DOTALL)
_CAUSE = re.compile(r"^(?:E)? *(cause: .*)", re.MULTILINE)
# How pytest fails a test whose own body passed.
_SUBTESTS = re.compile(r"contains \d+ failed subtest")
# The headings of failing tests in their order, each with what the banner counts them as.
_PARITY, _UNEXPECTED, _OTHER, _SNAPSHOT = _HEADINGS = (
    ("Compiled and eager disagree", "parity failure"),
    ("Tests that did not fail as their xfail rules say", "unexpected xfail result"),
    ("Failing tests", "failing test"),
    ("Tests that fail on their snapshots, as shown under Graphs", "snapshot failure"),
)


@dataclass(frozen=True)
class FailedPhase:
    """A test's set-up, call or teardown that failed, or a file that could not be collected."""

    test: str
    phase: str
    message: str
    text: str  # with the traceback


@dataclass(frozen=True)
class FinishedRun:
    ending: Ending
    tests: int
    failed: int
    failures: Sequence[FailedPhase] = ()
    results: Sequence[CheckResult] = ()
    notices: Sequence[Notice] = ()
    surprises: Sequence[Surprise] = ()


def review_of_run(run: FinishedRun, update_words: Callable[[Iterable[str]], Sequence[str]]) -> Review:
    """`update_words` gives the command that records some tests."""
    checks = defaultdict(list)
    for result in run.results:
        if result.status == "failed":
            checks[result.nodeid].append(result)
    # Such a test may have stopped before some of its checks, and recording it would accept those unseen.
    cut_short = {
        failure.test
        for failure in run.failures
        if not (_is_only_a_snapshots(failure, checks[failure.test]) or _SUBTESTS.match(failure.message))
    }
    groups = group_changes(
        _change(result, result.nodeid in cut_short)
        for result in run.results
        if result.status in _SHOWN and result.new
    )
    first, rest = _failure_listings(run, checks)
    failing = _notice_listings(notice for notice in run.notices if notice.fails)
    others = _notice_listings(notice for notice in run.notices if not notice.fails)
    reasons = [listing.reason for listing in (*first, *failing, *rest) if listing.reason]
    return Review(
        f"pytest: {counted(run.tests, 'test')}, {counted(run.failed, 'failure')}",
        _banner(run.ending, reasons, groups),
        _with_commands(groups, update_words),
        [*first, *failing, *rest, *others],
    )


def received_command(
    results: Sequence[CheckResult], received: Path, snapshots: Path, here: Path
) -> Command | None:
    """The next step for the received folder of a run with these results."""
    if not any(result.status in ("failed", "warned") and result.new for result in results):
        return None
    own = {received / one.check.path(one.platform) for one in results if one.check and is_unsaved(one)}
    try:
        holds_more = any(not one.passed and one.source not in own for one in read_received(received))
    except RockskipError:
        return None
    if holds_more:
        purpose = "The received folder also holds changes from other runs. To review all that it holds"
        return Command(purpose, ("rockskip", "diff", shown(snapshots, here), shown(received, here)))
    return accept_command("To accept all from this run's received folder", shown(received, here))


def _banner(ending: Ending, reasons: list[str], groups: Sequence[ChangeGroup]) -> Banner:
    changes = [count_changes(groups)] if groups else []
    if ending == "stopped early":
        return Banner("This run stopped early, so this report may be incomplete", "bad", (*reasons, *changes))
    if ending == "passed":
        return Banner("This run passed", "good", tuple(changes))
    if ending == "no tests":
        reasons = ["no tests ran"]
    unexplained = [] if reasons else ["another plugin failed it: see pytest's output"]
    return Banner("This run failed", "bad", (*reasons, *unexplained, *changes))


def _change(result: CheckResult, is_cut_short: bool) -> SnapshotChange:
    is_recorded = result.status == "updated"
    return SnapshotChange(
        result.nodeid if result.name is None else f"{result.nodeid} ({result.name})",
        result.status,
        result.old,
        result.new,
        result.file,
        result.breaks,
        result.recompiles,
        fault="" if result.old or is_recorded else result.cause or "",
        damage=result.message,
        target="" if is_recorded or is_cut_short else result.target,
        remark="it also fails in another way, so no command here records it"
        if is_cut_short and not is_recorded
        else "",
    )


def _with_commands(
    groups: Sequence[ChangeGroup], update_words: Callable[[Iterable[str]], Sequence[str]]
) -> list[ChangeGroup]:
    targets = [dict.fromkeys(one.target for one in group.members if one.target) for group in groups]
    changes_by_test = Counter(test for tests in targets for test in tests)
    completed = []
    for group, tests in zip(groups, targets, strict=True):
        purpose = _purpose(group.members[0])
        if len(tests) > 1:
            purpose += f" in {len(tests):,} tests"
        if any(changes_by_test[test] > 1 for test in tests):
            purpose += f", with {'their' if len(tests) > 1 else 'its'} other changes in this report"
        commands = (Command(purpose, tuple(update_words(tests))),) if tests else ()
        completed.append(replace(group, commands=commands))
    return completed


def _purpose(change: SnapshotChange) -> str:
    if change.fault == "damaged":
        return "Restore it from version control, or record it again"
    if change.fault == "missing":
        return "To record it"
    return "To tighten the budget" if change.status == "improved" else "To accept it"


def _is_only_a_snapshots(failure: FailedPhase, checks: Iterable[CheckResult]) -> bool:
    is_a_checks = any(check.command and check.command in failure.message for check in checks)
    return is_a_checks and not _MISMATCH.search(failure.text)


def _failure_listings(
    run: FinishedRun, checks: dict[str, list[CheckResult]]
) -> tuple[list[Listing], list[Listing]]:
    """The failures that only this plugin can explain, and the rest."""
    surprises = {surprise.test: surprise for surprise in run.surprises}
    cards: dict[tuple[str, str], list[Card]] = {heading: [] for heading in _HEADINGS}
    for failure in sorted(run.failures, key=lambda failure: (failure.test, failure.phase)):
        message, text, place = failure.message, failure.text, ""
        if surprise := surprises.get(failure.test):
            heading, label, place = _UNEXPECTED, surprise.label, surprise.place
        elif mismatch := _MISMATCH.search(message):
            heading, label, text = _PARITY, "parity", mismatch[1]
        elif mismatch := _MISMATCH.search(text):
            heading, label, text = _PARITY, "parity", f"{mismatch[1]}\n\n{text[: mismatch.start()]}".rstrip()
        elif _is_only_a_snapshots(failure, checks[failure.test]):
            heading, label, message, text = _SNAPSHOT, "snapshot", "", ""
        else:
            heading = _OTHER
            label = f"error in {failure.phase}" if failure.phase in _ERROR_PHASES else "failed"
        if heading == _PARITY:
            message = cause[1] if (cause := _CAUSE.search(text)) else text
        remark = message.strip().partition("\n")[0]
        is_told = text == remark and len(text) <= _REMARK_LENGTH
        cards[heading].append(
            Card(
                ((label, "bad"),),
                failure.test,
                remark,
                place,
                text=text if len(cards[heading]) < MAX_TEXTS and not is_told else "",
                urgent=heading in (_PARITY, _UNEXPECTED),
                is_open=True,
            )
        )
    listings = {heading: _failure_listing(*heading, found) for heading, found in cards.items() if found}
    first = [listings.pop(heading) for heading in (_PARITY, _UNEXPECTED) if heading in listings]
    return first, list(listings.values())


def _failure_listing(title: str, noun: str, cards: list[Card]) -> Listing:
    total = f"The first {MAX_LISTED:,} of {len(cards):,}" if len(cards) > MAX_LISTED else ""
    reason = counted(len({card.subject for card in cards}), noun)
    return Listing(title, total, tuple(cards[:MAX_LISTED]), reason=reason)


def _notice_listings(notices: Iterable[Notice]) -> list[Listing]:
    """Under the terminal's headings. The notices must all fail the run, or none of them."""
    by_topic = defaultdict(list)
    for notice in notices:
        by_topic[notice.topic].append(notice)
    listings = []
    for topic, found in by_topic.items():
        fails = found[0].fails
        labels: tuple[tuple[str, Tone], ...] = (("fails the run", "bad"),) if fails else ()
        cards = tuple(Card(labels, notice.text, urgent=fails, is_open=True) for notice in found)
        reason = f"{topic}: {cards[0].title}" if topic else cards[0].title
        reason += f", and {len(cards) - 1:,} more" if len(cards) > 1 else ""
        listings.append(Listing(topic or "Notices", "", cards, reason=reason if fails else ""))
    return listings
