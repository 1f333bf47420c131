import contextlib
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.skips.error_list import error_matches
from pytest_rockskip.skips.index import RuleIndex
from pytest_rockskip.skips.pattern import parse_pattern
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.skips.wildcard import wildcard_matches
from tests.docs_examples import ROOT

PAGE = (ROOT / "docs/skip-tables.md").read_text(encoding="utf-8")
DOCUMENTED = re.findall(r"^\| `(\S+)` \| `(\S+::\S+)` \| `(\S+::\S+)` \|$", PAGE, re.MULTILINE)


def rule_of(*patterns, **fields):
    return Rule(patterns=tuple(map(parse_pattern, patterns)), reason="r", file="t.toml", line=1, **fields)


def matching(patterns, node_id):
    return [match.pattern.text for match in RuleIndex([rule_of(*patterns)]).matches(node_id)]


@pytest.mark.parametrize(
    ("pattern", "match", "other"),
    [
        *DOCUMENTED,
        ("test_a[x::y]", "t.py::test_a[x::y]", "t.py::test_a[x::z]"),
        ("test_a[*]", "t.py::T::test_a[x::y]", "t.py::T::test_a"),
        ("test_a[***]", "t.py::test_a[hf_" + "a1" * 17 + "]", "t.py::test_a[public]"),
        ("test_a[***/x]", "t.py::test_a[/home/ann/x]", "t.py::test_a[/data/x]"),
        ("y]", "t.py::y]", "t.py::test_a[x::y]"),
        ("test_a[d/f.py]", "t.py::test_a[d/f.py]", "t.py::test_a[d\\f.py]"),
        ("test_a[f.py::g]", "t.py::test_a[f.py::g]", "f.py::g"),
        ("test_a[a\\b]", "t.py::test_a[a\\b]", "t.py::test_a[a/b]"),
        ("test_a[x[0]]", "t.py::test_a[x[0]]", "t.py::test_a[x0]"),
        ("test_a[[]", "t.py::test_a[[]", "t.py::test_a[]"),
        ("test_a[1, 2]", "t.py::test_a[1, 2]", "t.py::test_a[1]"),
        ("test_a[?]", "t.py::test_a[?]", "t.py::test_a[x]"),
        ("test_a[cuda*", "t.py::test_a[cuda-1]", "t.py::test_a[cpu]"),
        ("*_cuda", "t.py::test_cuda[1]", "t.py::test_cuda_1"),
        ("Test*test_a", "t.py::Test_test_a", "t.py::TestA::test_a"),
        ("t.py::*::test_a", "t.py::T::test_a", "t.py::test_a"),
        ("t[1].py::test_a", "t[1].py::test_a", "t1.py::test_a"),
        ("a\\b\\t.py::test_a", "a/b/t.py::test_a", "b/t.py::test_a"),
        ("./a/t.py", "a\\t.py::test_a", "aa/t.py::test_a"),
        ("/a/", "a/b/t.py::test_a", "b/a/t.py::test_a"),
        ("t*/", "t/u.py::test_a", "t.py::test_a"),
        ("a/*", "a/t.py::test_a", "a/b/t.py::test_a"),
        ("/*/t.py", "a/t.py::test_a", "../t.py::test_a"),
        ("/../a/t.py", "../a/t.py::test_a", "a/t.py::test_a"),
        ("m.py::m.function", "m.py::m.function", "m.py::m_function"),
        ("cases.yaml::with a space", "cases.yaml::with a space", "cases.yaml::with"),
    ],
)
def test_what_a_pattern_matches(pattern, match, other):
    assert matching([pattern], match) == [pattern]
    assert matching([pattern], other) == []


def test_the_manual_has_its_table_of_patterns():
    assert len(DOCUMENTED) == 10


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (" ", "empty"),
        ("t.py::", "a name is missing"),
        ("::test_a", "a name is missing"),
        ("t.py:::test_a", "a name is missing"),
        ("t.py:test_a", "did you mean 't.py::test_a'"),
        ("t.py :: test_a", "space"),
        ("tests/unit", "did you mean 'tests/unit/'"),
        ("TestA.test_a", "did you mean 'TestA::test_a'"),
        ("test_a or test_b", "its own string"),
        ("test_a[cuda", "never closed"),
        ("tests\test_a.py", "single quotes"),
        ("C:\\src\\t.py", "without the drive"),
    ],
)
def test_a_pattern_that_could_never_match_is_refused(pattern, message):
    with pytest.raises(RockskipError, match=message):
        parse_pattern(pattern)


def as_regex(pattern):
    return "[^/:]*".join(map(re.escape, pattern.split("*")))


@given(st.text("ab*", max_size=8), st.text("ab", max_size=10))
def test_wildcards_agree_with_regular_expressions(pattern, text):
    assert wildcard_matches(pattern, text) == bool(re.fullmatch(as_regex(pattern), text))


@given(st.lists(st.text("ab*", min_size=1, max_size=9), min_size=30, max_size=60, unique=True), st.data())
def test_the_index_finds_what_a_scan_finds_among_crowded_patterns(patterns, data):
    index = RuleIndex([rule_of(*patterns)])
    for name in data.draw(st.lists(st.text("ab", min_size=1, max_size=12), min_size=5, max_size=5)):
        found = [match.pattern.text for match in index.matches(f"t.py::{name}")]
        assert found == [pattern for pattern in patterns if wildcard_matches(pattern, name)]


def joined(words, separator, **sizes):
    return st.lists(st.sampled_from(words), max_size=3, **sizes).map(
        lambda some: "".join(w + separator for w in some)
    )


@given(
    st.sampled_from(["", "/"]),
    joined(["a", "b", "*"], "/", min_size=1),
    st.sampled_from(["", "t.py", "*.py"]),
    joined(["A", "B", "*"], "::"),
    joined(["a", "b"], "/"),
    joined(["A", "B"], "::", min_size=1),
)
def test_paths_and_classes_agree_with_a_regular_expression(
    pin, folders, file, names, test_folders, test_names
):
    pattern = f"{pin}{folders}{file}::{names}".removesuffix("::")
    path = ("" if pin else "(.*/)?") + as_regex(folders) + (as_regex(file) or "[^:]*")
    expected = re.fullmatch(f"{path}::(.*::)?{as_regex(names)}.*", f"{test_folders}t.py::{test_names}")
    assert bool(matching([pattern], f"{test_folders}t.py::{test_names[:-2]}")) == bool(expected)


@given(st.text(":/\\[]*. \tab", max_size=12), st.text(":/\\[]*. ab", max_size=12))
def test_any_text_is_a_pattern_or_a_clear_error(text, node_id):
    try:
        assert matching([text], node_id) in ([], [text.strip()])
    except RockskipError as error:
        assert "pattern" in str(error)


def test_stars_that_make_a_regular_expression_run_for_ever():
    stars, text = "*a" * 5000 + "*b*", "a" * 100_000
    assert matching([stars, f"{stars}.py", f"{stars}/"], f"{text}/{text}.py::{text}::{text}") == []
    assert not error_matches(stars, text)


@pytest.mark.parametrize(
    ("pattern", "match", "other"),
    [
        ("a.py::/test_add", "a.py::test_add[1]", "a.py::TestOther::test_add[1]"),
        ("a.py::/TestA::test_add", "a.py::TestA::test_add", "a.py::TestOuter::TestA::test_add"),
        ("a.yaml::/api/users", "a.yaml::group::/api/users", "a.yaml::/api"),
        (
            "a.py::TestG_{axes=[0, 1]}",
            "a.py::TestG_{axes=[0, 1]}::test_a[x]",
            "a.py::TestG_{axes=[0]}::test_a",
        ),
        ("TestG_{rate=0.5}::test_a", "a.py::TestG_{rate=0.5}::test_a", "a.py::TestG_{rate=0.5}::test_b"),
        ("TestG_{rows=2, cols=3}", "a.py::TestG_{rows=2, cols=3}::test_a", "a.py::TestG::test_a"),
        ("TestG_*rate=0.5}", "a.py::TestG_1_{rate=0.5}::test_a", "a.py::TestG_1_{rate=0.7}::test_a"),
        ("test_a", "a.py::TestG_{axes=[0, 1]}::test_a[x::y]", "a.py::TestG_{axes=[0, 1]}::test_b"),
        ("test_a[*]", "a.py::test_a[x]::y]", "a.py::test_b[x]::y]"),
    ],
)
def test_anchors_and_classes_that_spell_out_their_parameters(pattern, match, other):
    assert (matching([pattern], match), matching([pattern], other)) == ([pattern], [])


NAMES = st.text("aT[]{}:., =", min_size=1, max_size=8).map("T{}x".format)


@given(st.lists(NAMES, max_size=2).map(tuple), NAMES)
def test_any_id_that_is_a_pattern_matches_its_own_test(classes, name):
    with contextlib.suppress(RockskipError):
        index = RuleIndex([rule_of("::".join(["a.py", *classes, name]))])
        assert index.matches_test("a.py", classes, name)
