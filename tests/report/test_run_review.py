"""From a run's values to its review, without pytest."""

import pytest

from pytest_rockskip.report.job_summary import render_job_summary
from pytest_rockskip.report.run_review import FailedPhase, FinishedRun, review_of_run

MISMATCH = """compiled and eager results differ in output
Greatest absolute difference: 2
call: model.py:12
cause: Inductor's lowering of amin
repro: dumps/repro.py"""


@pytest.mark.parametrize(
    ("message", "text"),
    [
        (f"ParityError: {MISMATCH}", "a long traceback"),
        ("assert 1 == 2", f"E   assert 1 == 2\n---- parity ----\n{MISMATCH}"),
    ],
    ids=["alone", "beside the test's own failure"],
)
def test_a_parity_failure_is_first_with_its_cause(message, text):
    source = """>   assert "compiled and eager results differ" in text"""
    failures = [
        FailedPhase("test_a", "call", "assert False", source),
        FailedPhase("test_b", "call", message, text),
    ]
    review = review_of_run(FinishedRun("failed", 2, 2, failures), list)
    assert review.banner.reasons == ("1 parity failure", "1 failing test")
    (card,) = review.run[0].cards
    assert (card.subject, card.remark) == ("test_b", "cause: Inductor's lowering of amin")
    assert card.body.startswith(MISMATCH) and ("assert 1 == 2" in card.body) == ("assert" in message)
    assert MISMATCH in render_job_summary(review)
