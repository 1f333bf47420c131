import json
import math

import pytest

from pytest_rockskip.skips.policy import accepts
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.skips.unwrapping import raised_by
from pytest_rockskip.upkeep.tightest import expectation_for

SOURCE = """
import math, unittest, numpy as np, torch
calls = []
def model(x): calls.append(x); return x
def test(error, self=unittest.TestCase()):
    want = torch.tensor([0.0, 1.0, -math.inf])
    got = want + torch.tensor([0.0, error, 0.0])
    {}
"""


def failure(folder, statement, error):
    path = folder / "test_a.py"
    path.write_text(SOURCE.format(statement))
    exec(compile(path.read_text(), str(path), "exec"), names := {})
    with pytest.raises(AssertionError) as caught:
        names["test"](error)
    (raised,) = raised_by(caught.value)
    return raised, names["calls"]


@pytest.mark.parametrize(
    "statement",
    [
        "assert torch.allclose(got, want, atol=1e-5)",
        "assert got.allclose(want), 'the results differ'",
        "assert torch.equal(got[1:].cpu(), want[1:])",
        "assert torch.isclose(got, want).all()",
        "self.assertTrue(np.allclose(got.detach().numpy(), want.numpy()))",
        "assert math.isclose(got[1].item(), 1)",
    ],
)
def test_a_comparison_that_gives_no_difference_gets_a_bound(tmp_path, statement):
    seen, alike, gross, lost = (failure(tmp_path, statement, one)[0] for one in (2e-4, 4e-4, 812.5, math.nan))
    rule = expectation_for(Raised.from_json(json.loads(json.dumps(seen.stored().to_json()))))
    assert rule.within == 0.002
    assert [accepts(rule, one) for one in (seen, alike, gross, lost)] == [True, True, False, False]
    assert accepts(expectation_for(Raised.from_json(lost.stored().to_json())), lost)


@pytest.mark.parametrize(
    ("statement", "call_count"),
    [
        ("assert torch.allclose(model(got), want)", 1),
        ("assert not torch.allclose(got, want, atol=1)", 0),
        ("assert torch.equal(got, want[:2])", 0),
        ("assert torch.equal(got, got) and torch.equal(got, want)", 0),
    ],
)
def test_the_tests_own_code_is_not_run_again_and_nothing_is_guessed(tmp_path, statement, call_count):
    raised, calls = failure(tmp_path, statement, 0.5)
    assert (raised.difference, len(calls)) == (None, call_count)
