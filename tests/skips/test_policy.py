"""What rules make of an outcome, without pytest's hooks."""

import textwrap
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.error_list import matching_entries
from pytest_rockskip.skips.policy import (
    accepting_errors,
    accepts,
    accepts_all_of,
    judge_failure,
    judge_pass,
    rules_in_force,
)
from pytest_rockskip.skips.raised import Raised, greatest_difference, reports_non_finite, storable
from pytest_rockskip.skips.rule import Expectation, Rule
from pytest_rockskip.skips.table import parse_table
from pytest_rockskip.skips.unwrapping import raised_by
from pytest_rockskip.upkeep.table_writer import RuleDraft, render_table

XFAIL = Rule(patterns=(), reason="r", file="t.toml", line=1, action="xfail", error=("no kernel",))


@pytest.mark.parametrize(
    ("entry", "text", "in_a_list"),
    [
        ("aten::add", "E: no aten::add.", True),
        ("aten::add", "E: no aten::addmm, nor 'aten::add'", True),
        ("aten::add", "E: no aten::addmm", False),
        ("aten::add", "E: no aten::add.out", False),
        ("aten::add*", "E: no aten::addmm", True),
        ("status 1", "E: status 1.5", False),
        ("61002", "E: code 161002", False),
        ("no*add", "E: no addmm or add", True),
        ("no*add", "E: no addmm", False),
    ],
)
def test_a_lists_entry_matches_whole_words_and_a_string_any_part(entry, text, in_a_list):
    assert accepts(Expectation(error=("other", entry)), Raised(text)) == in_a_list
    assert accepts(Expectation(error=entry), Raised(text))


TEXTS = st.text("ab .*\n", max_size=7)


@given(st.lists(TEXTS.filter(str.strip), max_size=6).map(tuple), TEXTS)
def test_the_index_of_a_list_loses_no_entry(entries, text):
    # An entry within stars has no whole word at its edges, and is otherwise the same.
    assert set(matching_entries(entries, text)) == {one for one in entries if matching_entries((one,), text)}
    assert matching_entries((*entries, text or "*"), text)


def test_which_errors_accept_a_failure():
    expected = Expectation(error=("no kernel", "gone", "KeyError"))
    assert set(accepting_errors(expected, Raised("KeyError: no kernel"))) == {"no kernel", "KeyError"}
    assert accepting_errors(expected, Raised("OSError: new")) is None
    assert accepting_errors(Expectation(), Raised("OSError: new")) == ()


def test_a_list_does_not_excuse_a_fallback_that_fails():
    raised = Raised("ValueError: a new bug", caught=(("", "OSError: no kernel"),))
    assert not accepts(XFAIL, raised)
    assert accepts(replace(XFAIL, error="no kernel"), raised)


@pytest.mark.parametrize(
    ("text", "is_accepted"),
    [
        ("Greatest absolute difference: 0.008 at index (0,)", True),
        ("Greatest absolute difference: 0.0081 at index (0,)", False),
        ("Greatest absolute difference: 1e-05\nGreatest absolute difference: 2.5e+01", False),
        ("Greatest absolute difference: 1e-05\nand the gradient has NaN", False),
        ("Max absolute difference: 1.e-04", True),
        ("the shapes differ", False),
    ],
)
def test_within(text, is_accepted):
    assert accepts(Expectation(within=0.008), Raised(f"AssertionError: {text}")) == is_accepted


SOURCE = """
    import json, pytest
    def helper(ok, fine=True):
        assert fine
        assert ok
    def test_helper(): helper(True); helper(
        False,  # a "comment"
        fine="#1",
    )
    def test_block():
        with pytest.raises(KeyError):
            len("a")
            len("b")
    def test_library():
        json.loads("")
"""


@pytest.fixture
def failure_of(tmp_path):
    path = tmp_path / "test_source.py"
    path.write_text(textwrap.dedent(SOURCE))
    names = {}
    exec(compile(path.read_text(), str(path), "exec"), names)

    def failure_of(name):
        with pytest.raises(BaseException) as caught:
            names[name]()
        return raised_by(caught.value.with_traceback(caught.tb.tb_next))[0]

    return failure_of


def test_the_statements_of_a_failure(failure_of):
    assert failure_of("test_helper").stored().statements == (
        'helper(True); helper( False, fine="#1", )',
        "assert ok",
    )
    assert failure_of("test_block").stored().statements == ('with pytest.raises(KeyError): len("a")',)
    assert failure_of("test_library").stored().statements == ('json.loads("")',)


@pytest.mark.parametrize(
    ("at", "is_accepted"),
    [
        ("helper(False, fine='#1')", True),
        ("assert  ok", True),
        ("helper(False -> assert ok", True),
        ("helper(False -> assert fine", False),
        ("assert o", False),
        ("elper(", False),
        ("comment", False),
    ],
)
def test_at_is_the_same_for_a_live_failure_and_a_stored_one(failure_of, at, is_accepted):
    raised, expected = failure_of("test_helper"), Expectation(at=("absent", at))
    assert accepts(expected, raised) == accepts(expected, raised.stored()) == is_accepted


def test_an_edited_file_is_read_again(failure_of, tmp_path):
    raised = failure_of("test_library")
    assert raised.stored().statements == ('json.loads("")',)
    (tmp_path / "test_source.py").write_text(textwrap.dedent(SOURCE).replace("loads", "load"))
    assert raised.stored().statements == ('json.load("")',)


def test_at_may_name_a_librarys_statement(failure_of):
    assert accepts(Expectation(at=("raise JSONDecodeError",)), failure_of("test_library"))


def test_subtests():
    expected = Expectation(subtests=("op='sin', dtype=*", "n=1"))
    names = ["op='sin', dtype='f16'", "n=1", "n=10", "op='sinh', dtype='f16'", None]
    assert [name for name in names if accepts(expected, Raised("E: x", subtest=name))] == names[:2]


def test_the_rules_in_force():
    flaky, skip, run = (replace(XFAIL, action=action) for action in ("flaky", "skip", "run"))
    assert rules_in_force([XFAIL, flaky]) == (flaky, XFAIL)
    assert rules_in_force([XFAIL, skip], run_xfail=True) == (skip,)
    assert rules_in_force([skip, run]) == rules_in_force([XFAIL], run_xfail=True) == ()


def test_an_expected_failure_shows_todays_error_without_secrets():
    raised = Raised("OSError: no kernel\nat https://ci:correct-horse@hub.example.org/a")
    text = judge_failure([XFAIL], [raised]).text
    assert text == "OSError: no kernel at https://***@hub.example.org/a; known as: r - t.toml:1"


def test_an_error_that_is_the_reason_is_shown_once():
    rule = replace(XFAIL, reason="OSError: no kernel")
    assert judge_failure([rule], [Raised("OSError: no kernel")]).text == "OSError: no kernel - t.toml:1"


@pytest.mark.parametrize("before", [0, 4000, 9000])
def test_a_long_error_keeps_both_its_nan_and_its_difference(before):
    text = f"AssertionError: {'a ' * before}got nan {'b ' * 4000}\nGreatest absolute difference: 0.5 at 3"
    stored = storable(text)
    assert reports_non_finite(stored) and greatest_difference(stored) == 0.5 and storable(stored) == stored


def test_one_unexpected_subtest_keeps_the_test_red():
    known, new = (judge_failure([XFAIL], [Raised(text)]) for text in ("E: no kernel", "E: a new bug"))
    assert (known.effect, new.effect) == ("xfailed", "failed differently")
    assert "expected 'no kernel'" in new.text and "raised E: a new bug" in new.text
    assert judge_pass([XFAIL], [known]) == known
    assert judge_pass([XFAIL], [known, new]) is None
    assert judge_pass([XFAIL]).effect == "passed"


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ({"error": "aten::add"}, {"error": ("aten::add",)}),
        ({"error": ("a", "b")}, {"error": ("a",)}),
        ({"at": ("check(a)",)}, {"at": ("check(a) -> assert ok",)}),
        ({"subtests": ("n=*",)}, {"subtests": ("n=1",)}),
        ({"within": 1.0}, {"within": 0.0}),
        ({"finite": True}, {"within": 1.0}),
    ],
)
def test_one_rule_may_accept_all_that_another_does(wide, narrow):
    wide, narrow = Expectation(**wide), Expectation(**narrow)
    assert accepts_all_of(wide, narrow) and accepts_all_of(Expectation(), wide)
    assert not accepts_all_of(narrow, wide) and not accepts_all_of(wide, Expectation())


def test_the_fields_are_read_as_they_are_written():
    expected = Expectation(error=('a "b"',), at=("f('\\n')", "g()"), subtests=("n=1",), within=1e-07)
    [rule] = parse_table(render_table([RuleDraft(["test_a"], "r", **vars(expected))])).rules
    assert rule.expectation == expected


@pytest.mark.parametrize(
    "field",
    [
        *("error = []", 'error = ["a", 1]', 'error = [" "]', "at = 3", 'subtests = { op = "sin" }'),
        *("within = -1", 'within = "0.1"', "within = nan", "within = inf", "within = true"),
    ],
)
def test_a_bad_field_is_refused_with_its_line(field):
    with pytest.raises(RockskipError, match=rf"rockskip\.toml:5: {field.split()[0]} must"):
        parse_table(f'version = 1\n[[rule]]\ntests = ["test_a"]\nreason = "r"\n{field}')


@pytest.mark.parametrize(
    "given", [3, {}, {"text": "a", "statements": "b"}, {"text": "a", "wrappers": [["b"]]}]
)
def test_a_damaged_stored_error_is_refused(given):
    with pytest.raises(RockskipError, match="an error must be"):
        Raised.from_json(given)
