import pytest

from tests.command import imported, rockskip, write

SUITE = """
    import warnings, pytest

    @pytest.mark.parametrize("size", ["a - b", "c"])
    def test_long(size):
        raise RuntimeError(f"no kernel for this layout at 0x7f3a9c0012 and then {'many words ' * 20}")

    def test_plain():
        assert 1 + 1 == 3

    @pytest.fixture
    def device():
        raise OSError("device is busy")

    def test_setup(device): ...

    def test_healthy():
        warnings.warn("listed by its id in the summary")
"""


@pytest.mark.parametrize("options", [["-q"], ["-v", "--color=yes"], ["-v", "-rN"], ["-v", "-n1"]])
@pytest.mark.parametrize("stamp", ["", "test\tRun pytest\t2026-01-02T03:04:05.1234567Z "])
def test_a_real_log_makes_the_next_run_green(pytester, monkeypatch, options, stamp):
    monkeypatch.delenv("CI", raising=False)  # There pytest cuts no message.
    pytester.makepyfile(test_m=SUITE)
    run = pytester.runpytest_subprocess if "-n1" in options else pytester.runpytest
    write("job.log", "".join(f"{stamp}{line}\n" for line in run("-Wdefault", *options).outlines))
    assert rockskip("import", "job.log", "-o", "rockskip.toml").out.endswith("4 entries read, 1 left out\n")
    pytester.runpytest().assert_outcomes(passed=1, xfailed=4)


@pytest.mark.parametrize(
    ("line", "pattern", "action", "error"),
    [
        (
            "FAILED [0.02s] a/test_m.py::T::test_a - KeyError: no layout",
            "a/test_m.py::T::test_a",
            "xfail",
            "KeyError: no layout",
        ),
        (
            "[31mFAILED[0m test_m.py::[1mtest_a[0m - OSError: disk is fu...",
            "test_m.py::test_a",
            "xfail",
            "OSError: disk is *",
        ),
        ("FAILED test_m.py::test_a[1m] - torch._dynamo.exc.Uns...", "test_m.py::test_a[1m]", "xfail", None),
        (
            "SUBFAILED(i=1) test_m.py::test_a - KeyError: no layout",
            "test_m.py::test_a",
            "xfail",
            "KeyError: no layout",
        ),
        ("FAILED test_m.py::test_a - worker 'gw0' crashed while running", "test_m.py::test_a", "skip", None),
        ("ERROR\xa0test_m.py - ImportError: no triton", "test_m.py", "skip", None),
    ],
)
def test_one_line(line, pattern, action, error):
    [rule] = imported("pasted.txt", line).rules
    assert ([str(one) for one in rule.patterns], rule.action, rule.error) == (
        [pattern],
        action,
        error and (error,),
    )


def test_outcomes_without_messages_are_no_list_of_ids():
    assert imported("job.log", "PASSED u/a.py::test_a[1]\nERROR u/a.py::test_b[1]").patterns == [
        "u/a.py::test_b[1]"
    ]


def test_a_green_log_is_no_list_of_ids():
    result = imported("job.log", "test_m.py::test_warns\n=== 1 passed, 1 warning in 0.1s ===")
    assert (result.status, result.out) == (2, "")
    assert "no line reads 'FAILED id - Error'" in result.err


@pytest.mark.parametrize(
    "test",
    [
        "d[1]/b.py::test_b",
        "my tests/a.py::test_b",
        "a.py::test_c[0-a[b]",
        "a.py::test_c[a] b]",
        "a.py::test_c[a]b]",
        "a.py::test_c[[1] - [2]]",
        "a.py::test_c[PASSED x.py::y]",
        "a.py::TestGrid(rows=2, cols=3)::test_c",
    ],
)
def test_odd_brackets_lose_no_line(test):
    [rule] = imported("job.log", f"FAILED {test} - KeyError: x[1] is absent").rules
    assert (str(rule.patterns[0]), rule.error) == (test, ("KeyError: x[1] is absent",))


def test_only_failures_count_and_all_else_is_counted():
    result = imported(
        "job.log",
        """
        a.py::test_passed PASSED [ 10%]
        a.py::test_skipped SKIPPED (no GPU) [ 20%]
        a.py::test_expected XFAIL (known) [ 30%]
        [gw0] [ 40%] PASSED a.py::test_on_a_worker
        a.py::test_failed FAILED [ 50%]
        ERROR    root:a.py:12 at::native::launch failed
        a.py::test_warned
        FAILED a.py::test_failed@gpu - KeyError: 'layout'
        # FAILED a.py::test_old - KeyError: 'layout'
        FAILED a.py::test_cut[0-a - KeyError: 'layout'
        """,
    )
    assert result.patterns == ["a.py::test_failed"]
    assert result.err.endswith("1 entry read, 7 left out\n")
