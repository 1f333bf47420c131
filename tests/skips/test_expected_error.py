import contextlib
import doctest
import sys
import traceback
import unittest
from importlib import import_module

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.skips import policy
from pytest_rockskip.skips.raised import reports_non_finite
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.unwrapping import raised_by, raised_in_text

Group = import_module("builtins" if sys.version_info >= (3, 11) else "exceptiongroup").ExceptionGroup
CASE = unittest.TestCase()
KNOWN, BUG = "OSError: no kernel", "ValueError: a new bug"


def accepting_rule(rules, failure):
    return policy.accepting_rule(rules, raised_by(failure) if isinstance(failure, BaseException) else failure)


def rule_of(**fields):
    return Rule(patterns=(), reason="r", file="t.toml", line=1, **fields)


def chained(statement):
    try:
        try:
            raise ValueError("first\nline two")
        except ValueError as first:
            exec(statement, {"first": first})
    except Exception as error:
        return error


@pytest.mark.parametrize(
    ("error", "statement", "accepted"),
    [
        ("ValueError: first", "raise Exception('wrapped') from first", True),
        ("first*two", "raise Exception(f'wrapped: {first}')", True),
        ("first", "raise Exception('wrapped') from None", False),
        ("wrapped*first", "raise Exception('wrapped') from first", False),
        ("FIRST", "raise first", False),
        ("f.rst", "raise first", False),
        ("json.decoder.JSONDecodeError: Expecting", "import json; json.loads('')", True),
        ("absent", "first.__cause__ = first; raise first", False),
        ("Odd", "raise type('Odd', (Exception,), {'__str__': lambda self: 1 / 0})()", True),
    ],
)
def test_which_exceptions_an_error_accepts(error, statement, accepted):
    assert bool(accepting_rule([rule_of(error=error)], chained(statement))) == accepted


def test_a_group_is_accepted_only_if_each_member_is():
    group = import_module("builtins" if sys.version_info >= (3, 11) else "exceptiongroup").ExceptionGroup
    both = group("two", [ValueError("known"), KeyError("other")])
    assert not accepting_rule([rule_of(error="known")], both)
    assert accepting_rule([rule_of(error="known"), rule_of(error="other")], both)


def test_an_error_may_reach_into_the_notes():
    error = RuntimeError("failed")
    error.__notes__ = ["while compiling a kernel"]
    assert accepting_rule([rule_of(error="RuntimeError: failed*compiling a kernel")], error)


def known():
    raise OSError("no kernel")


def bug():
    raise ValueError("a new bug")


def caught(function):
    try:
        function()
    except BaseException as error:
        return error


def wrapped():
    try:
        known()
    except OSError:
        raise LookupError("the launch failed")  # noqa: B904


def wrapped_by_a_context_manager():
    @contextlib.contextmanager
    def translating():
        try:
            yield
        except OSError:
            raise LookupError("the launch failed")  # noqa: B904

    with translating():
        known()


def passed_on_to_fail():
    try:
        known()
    except OSError as error:
        pytest.fail(f"unexpected: {error}")


def handled_before_an_assertion():
    try:
        known()
    except OSError:
        raise AssertionError("wrong sum")  # noqa: B904


def handled_before_a_fail():
    try:
        known()
    except OSError:
        pytest.fail("wrong sum")


def falls_back_on_a_bug():
    try:
        known()
    except OSError:
        bug()


def handled_by_the_test_itself():
    def test_it():
        try:
            known()
        except OSError:
            bug()

    test_it()


def cleanup_in_finally():
    try:
        known()
    finally:
        raise ValueError("a new bug")


def cleanup_in_exit():
    with contextlib.ExitStack() as stack:
        stack.callback(bug)
        known()


def known_cleanup_after_a_bug():
    try:
        bug()
    finally:
        known()


def group_in_a_wrapper():
    raise LookupError("tasks") from Group("outer", [caught(wrapped), Group("inner", [caught(bug)])])


def other_error_under_raises():
    with pytest.raises(ValueError, match="no kernel"):
        bug()


def other_error_under_exact_raises():
    with pytest.raises(ValueError, match=r"^no kernel$"):
        bug()


def other_error_under_unittest():
    with CASE.assertRaisesRegex(ValueError, "no kernel"):
        bug()


def known_error_under_raises():
    with pytest.raises(OSError, match="bad shape"):
        known()


def known_error_under_unittest():
    CASE.assertRaisesRegex(OSError, "bad shape", known)


def in_a_doctest():
    test = doctest.DocTestParser().get_doctest(">>> known()", {"known": known}, "name", None, None)
    doctest.DebugRunner(verbose=False).run(test)


FAILURES = [
    (wrapped, [KNOWN]),
    (wrapped_by_a_context_manager, [KNOWN]),
    (passed_on_to_fail, [KNOWN]),
    (handled_before_an_assertion, ["AssertionError: wrong sum"]),
    (handled_before_a_fail, ["Failed: wrong sum"]),
    (handled_by_the_test_itself, [BUG]),
    (cleanup_in_finally, [KNOWN, BUG]),
    (cleanup_in_exit, [KNOWN, BUG]),
    (known_cleanup_after_a_bug, [BUG, KNOWN]),
    (group_in_a_wrapper, [KNOWN, BUG]),
    (other_error_under_raises, [BUG]),
    (other_error_under_exact_raises, [BUG]),
    (other_error_under_unittest, [BUG]),
    (known_error_under_raises, [KNOWN]),
    (known_error_under_unittest, [KNOWN]),
    (in_a_doctest, [KNOWN]),
]


@pytest.mark.parametrize(("function", "real"), FAILURES, ids=[function.__name__ for function, _ in FAILURES])
def test_a_failure_is_accepted_only_for_what_it_really_raised(function, real):
    failure = caught(function)
    assert [raised.text for raised in raised_by(failure)] == real
    assert bool(accepting_rule([rule_of(error="no kernel")], failure)) == (real == [KNOWN])
    assert accepting_rule([rule_of(error=error) for error in real], failure)


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (other_error_under_raises, "AssertionError: Regex pattern did not match."),
        (other_error_under_unittest, 'AssertionError: "no kernel" does not match "a new bug"'),
        (group_in_a_wrapper, "ExceptionGroup: outer (* sub-exceptions)"),
        (wrapped, "LookupError: the launch failed"),
    ],
)
def test_the_errors_that_the_first_release_recorded_still_match(function, error):
    assert accepting_rule([rule_of(error=error)], caught(function))


@pytest.mark.parametrize("in_child", [False, True])
def test_what_a_library_raises_through_a_helper_matches_either_error_and_is_recorded_as_itself(in_child):
    failure = RuntimeError(printed(falls_back_on_a_bug)) if in_child else caught(falls_back_on_a_bug)
    assert [raised.text for raised in raised_by(failure)] == [BUG]
    assert accepting_rule([rule_of(error="no kernel")], failure)
    assert accepting_rule([rule_of(error="a new bug")], failure)


def test_an_exception_that_was_expected_in_vain_excuses_nothing():
    for function in (pytest.raises, CASE.assertRaises):
        failure = caught(lambda: function(NotImplementedError, int))  # noqa: B023
        assert not accepting_rule([rule_of(error="NotImplementedError")], failure)
        assert accepting_rule([rule_of(error=raised_by(failure)[0].text)], failure)


def printed(function):
    return "".join(traceback.format_exception(caught(function)))


def hides_the_known_error_in_its_source():
    raise ValueError("a new bug") if CASE else OSError("no kernel")


# As torch.multiprocessing, MultiProcessTestCase and a DataLoader word them.
SPAWN = "ProcessRaisedException: \n\n-- Process 0 terminated with the following error:\n{}"
RANKS = "RuntimeError: " + "Process 1 exited with error code 10 and exception:\n{}\n" * 2
LOADER = "OSError: Caught OSError in DataLoader worker process 0.\nOriginal {}"


@pytest.mark.parametrize(
    ("wrapper", "children", "real"),
    [
        (SPAWN, [known], [KNOWN]),
        (SPAWN, [wrapped], [KNOWN]),
        (SPAWN, [hides_the_known_error_in_its_source], [BUG]),
        (SPAWN, [handled_by_the_test_itself], [BUG]),
        (SPAWN, [handled_before_an_assertion], ["AssertionError: wrong sum"]),
        (SPAWN, [cleanup_in_finally], [KNOWN, BUG]),
        (SPAWN, [known_cleanup_after_a_bug], [BUG, KNOWN]),
        (RANKS, [known, wrapped], [KNOWN, KNOWN]),
        (RANKS, [known, bug], [KNOWN, BUG]),
        (LOADER, [known], [KNOWN]),
    ],
)
def test_each_child_process_is_judged_by_its_own_exception(wrapper, children, real):
    raised = raised_in_text(wrapper.format(*map(printed, children)))
    assert [one.text for one in raised] == real
    assert bool(accepting_rule([rule_of(error="no kernel")], raised)) == (set(real) == {KNOWN})
    assert accepting_rule([rule_of(error=f"{wrapper[:7]}*Traceback (most recent call last):")], raised)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="Python prints no groups")
def test_a_childs_group():
    raised = raised_in_text(SPAWN.format(printed(group_in_a_wrapper)))
    assert [one.text.partition("\n")[0] for one in raised] == [KNOWN, BUG]


@given(
    st.lists(
        st.sampled_from(printed(wrapped).splitlines(True) + printed(group_in_a_wrapper).splitlines(True))
    )
)
def test_any_text_has_a_real_exception(lines):
    assert raised_in_text("".join(lines))


@pytest.mark.parametrize(
    ("text", "reports"),
    [
        ("Greatest absolute difference: nan at index (0,)", True),
        ("Expected 1.0 but got -inf.", True),
        ("x and y nan location mismatch", True),
        ("the result has NaNs", True),
        ("absolute difference: 2e-05\nGreatest relative difference: inf at index (3,)", False),
        ("equal_nan=True in /tmp/inf/info.py, inference", False),
        ("not close\nTo execute this test, run: python test.py -k inf", False),
    ],
)
def test_finite(text, reports):
    assert reports_non_finite(text) == reports
    assert bool(accepting_rule([rule_of(finite=True)], AssertionError(text))) != reports
    assert accepting_rule([rule_of()], AssertionError(text))
