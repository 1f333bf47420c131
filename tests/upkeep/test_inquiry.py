"""Finding culprits and victims. The processes are simulated, so that hundreds of suites take a second."""

import random
from collections import Counter

import pytest

from pytest_rockskip.runs.process import Process
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.upkeep.inquiry import Inquiry
from pytest_rockskip.upkeep.triage import rounds_of

BROKEN, MISSING = Raised("RuntimeError: the driver is wedged"), Raised("NotImplementedError: no kernel")

# A suite is a string with a letter for each test. The letter says what it does in a healthy process.
#   .  passes          f  fails             c  crashes     1  fails the first time only
#   R  fails, and ruins the process         S  passes, and ruins it          ?  fails at random
#   X  ruins it with an error of its own    -  passes even in a ruined process


class Machine:
    def __init__(self, suite, *, words_are_known=False, seed=0, chance=0.5):
        self.suite, self.words_are_known = suite, words_are_known
        self.tests, self.chance = [str(index) for index in range(len(suite))], chance
        self.calls, self.processes, self.random = Counter(), 0, random.Random(seed)

    def run(self, tests):
        processes, is_ruined = [], False
        for test in tests:
            if not processes or processes[-1].retried is not None:
                processes, is_ruined = [*processes, Process(0)], False
            attempt, is_ruined = self._attempt(test, is_ruined)
            processes[-1].results.append(attempt)
            if attempt.outcome in (Outcome.CRASHED, Outcome.RUINED):
                processes[-1].retried = ()
        self.processes += len(processes)
        return processes

    def _attempt(self, test, is_ruined):
        letter = self.suite[int(test.rpartition(":")[2])]
        self.calls[test] += 1
        if (is_ruined and letter != "-") or letter == "R":
            if self.words_are_known:
                return Result(test, Outcome.RUINED, (BROKEN,), is_proven=False), True
            return Result(test, Outcome.FAILED, (BROKEN,)), True
        if letter == "c":
            return Result(test, Outcome.CRASHED), False
        if letter == "X":
            return Result(test, Outcome.FAILED, (Raised("ValueError: bad index"),)), True
        fails = {"f": True, "1": self.calls[test] == 1, "?": self.random.random() < self.chance}.get(letter)
        attempt = Result(test, Outcome.FAILED, (MISSING,)) if fails else Result(test, Outcome.PASSED)
        return attempt, is_ruined or letter == "S"

    def triage(self, repeat=1):
        """A letter for each test: R for a culprit, ? for a flaky one, and ! for one with a victim's error."""
        inquiry = Inquiry(self.tests, self.run(self.tests))
        for one in rounds_of(inquiry, repeat):
            one.processes.extend(self.run(one.batch.tests))
        results, self.new_in_last_round = inquiry.results(), inquiry.new_in_last_round()
        return "".join(letter_for(results[test]) for test in self.tests)


def letter_for(attempts):
    outcomes = {attempt.outcome.name for attempt in attempts}
    if "RUINED" not in outcomes and any(BROKEN in attempt.errors for attempt in attempts):
        return "!"
    letters = {"PASSED": ".", "FAILED": "f", "CRASHED": "c", "RUINED": "R", "FAILED PASSED": "?"}
    return letters[" ".join(sorted(outcomes))]


def truth(suite):
    return suite.translate(str.maketrans("SX-1", "RR.?"))


@pytest.mark.parametrize("words_are_known", [False, True])
@pytest.mark.parametrize(
    "suite",
    [
        "..R.",
        "..R..f..c..",
        "..R...R..",
        "..R...R",
        "..RRR....R",
        "R.-.-.-",
        "..S..",
        "..X.",
        "ff.S---------------...f",
        "f..S" + "-" * 200 + ".....",
        "fffff.R",
        ".Sc...",
        "S-.-f.-",
        "..R.cfc...",
        ".-.S...R",
        "..f1f..1..",
        ".1111.",
        "ffff1fff",
    ],
)
def test_culprits_are_found_and_victims_cleared(suite, words_are_known):
    assert Machine(suite, words_are_known=words_are_known).triage() == truth(suite)


@pytest.mark.parametrize("words_are_known", [False, True])
def test_random_suites(words_are_known):
    for seed in range(150):
        chooser = random.Random(seed)
        parts = ("".join(chooser.choices(".-fcR", [12, 4, 5, 1, 1], k=12)) for _ in range(3))
        suite = f"{chooser.choice('S.X')}...".join(parts) + "..."
        assert Machine(suite, words_are_known=words_are_known).triage() == truth(suite), suite


def test_tests_that_fail_at_random_get_no_healthy_test_blamed():
    for seed in range(100):
        found = Machine("....????????....", seed=seed).triage()
        assert found[:4] + found[-4:] == "........"


def in_one_file(machine):
    machine.tests = [f"test_x.py::{test}" for test in machine.tests]
    return machine


def test_a_crowd_of_flaky_tests_is_found_whole_and_none_is_taken_for_a_steady_failure():
    suite = ".." + "?" * 40 + "f."
    for seed in range(4):
        machine = in_one_file(Machine(suite, seed=seed, chance=0.3))
        assert (machine.triage(repeat=10), machine.new_in_last_round) == (suite, [])
        assert machine.processes < 100


def test_a_steady_failure_runs_as_often_as_asked_and_a_pass_in_a_steady_file_once():
    machine = in_one_file(Machine(".ff."))
    assert machine.triage(repeat=7) == ".ff."
    assert list(machine.calls.values()) == [1, 7, 7, 1]


def test_a_last_round_that_finds_more_is_known():
    machine = in_one_file(Machine("?" * 300, chance=0.02))
    machine.triage(repeat=1)
    assert machine.new_in_last_round


def test_a_machine_on_which_all_fails_alike_is_not_tried_ten_times():
    machine = Machine("f" * 30)
    machine.triage(repeat=10)
    assert machine.processes == 3


def test_a_test_that_disturbs_one_other_has_not_ruined_the_process():
    assert Machine("..S.---").triage() == "...!..."


def test_real_failures_cost_two_more_processes_however_many_they_are():
    machine = Machine("f" * 500 + ".f" * 500)
    machine.triage()
    assert machine.processes == 3


def test_a_distant_culprit_costs_the_logarithm_of_the_distance():
    machine = Machine("S" + "-" * 4000 + "...")
    assert machine.triage()[0] == "R"
    assert machine.processes <= 22


def test_an_unfinished_inquiry_trusts_no_failure_that_it_has_reason_to_doubt():
    machine = Machine("f.R.....")
    first = machine.run(machine.tests)
    first[0].retried = ("3", "4", "5", "6", "7")
    results = Inquiry(machine.tests, [*first, *machine.run(["3", "4"])]).results()
    assert {test: letter_for(attempts) for test, attempts in results.items() if test != "2"} == {
        "0": "f",
        **dict.fromkeys("134", "."),
    }
