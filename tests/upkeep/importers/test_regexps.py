import re
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.skips.wildcard import wildcard_matches
from pytest_rockskip.upkeep.importers.regexps import InexpressibleError, as_wildcards
from tests.command import collected, imported

TEXTS = ["".join(letters) for size in range(5) for letters in product("ab1-", repeat=size)]


@pytest.mark.parametrize(
    ("regexp", "patterns"),
    [
        ("(?:half|bf16)-[0-1]$", ["half-0", "half-1", "bf16-0", "bf16-1"]),
        ("a|b$", ["a*", "b"]),
        (".*-[2|3]", ["*-2*", "*-3*", "*-|*"]),
        ("^b?float(16)?$", ["float", "float16", "bfloat", "bfloat16"]),
        (r"x{2}\[(1\.5|(a|b))\]$", ["xx[1.5]", "xx[a]", "xx[b]"]),
    ],
)
def test_finite_choices_are_written_out(regexp, patterns):
    assert as_wildcards(regexp) == patterns


@pytest.mark.parametrize(
    ("regexp", "cause"),
    [
        (r"\d+-a", r"cannot say \+"),
        ("a.c", "cannot say ."),
        (".+", "cannot say ."),
        ("[^a]", r"cannot say \[\^a\]"),
        ("(?!a)b", r"cannot say \?"),
        ("(?i)a", r"cannot say \?"),
        ("[a*]", "cannot say"),
        ("a$b", "in its middle"),
        (r"\d{4}", "more than 1,000 patterns"),
        ("(a|b)" * 40, "more than 1,000 patterns"),
        ("a{999999999}", "more than 2,000 characters"),
    ],
)
def test_what_no_pattern_can_say_is_refused(regexp, cause):
    with pytest.raises(InexpressibleError, match=cause):
        as_wildcards(regexp)


atoms = st.sampled_from(["a", "b", "1", "-", ".*", "[ab]", "[0-1]", r"\d", r"\-", "$", "^", ".", "[^a]"])
regexps = st.recursive(
    atoms,
    lambda inner: st.one_of(
        st.lists(inner, min_size=2, max_size=3).map("".join),
        st.lists(inner, min_size=2, max_size=3).map("|".join),
        st.builds("({}){}".format, inner, st.sampled_from(["", "?", "{2}", "{,2}", "{1,2}?", "+"])),
    ),
    max_leaves=6,
)


@given(regexps)
def test_patterns_match_exactly_what_the_regexp_does(regexp):
    try:
        patterns = as_wildcards(regexp)
    except InexpressibleError:
        return
    by_patterns = [text for text in TEXTS if any(wildcard_matches(pattern, text) for pattern in patterns)]
    assert by_patterns == [text for text in TEXTS if re.match(regexp, text)]


def test_with_the_collected_ids_any_regexp_is_written_out():
    text = r"""
        test_a.py::test_b[r"\d+-(?!fp8)"]@regexp
        test_a.py::test_b[r"z+"]@regexp
        test_a.py::test_b[r"(a"]@regexp
    """
    ids = [f"unit/test_a.py::test_b[{case}]" for case in ("16-half", "128-fp8", "x-16-half", "7-[int]")]
    result = imported(
        "list.txt", text, collected(*ids, "test_a.py::test_bb[16-half]", "test_c.py::test_b[1-]")
    )
    assert result.patterns == ["test_a.py::test_b[16-half]", "test_a.py::test_b[7-[int]]"]
    assert "list.txt:2: the regexp 'z+' matches no collected test" in result.warnings
    assert "list.txt:3: the regexp '(a' is not valid" in result.warnings
    assert result.err.endswith("1 entry read, 2 left out\n")
    assert "needs --collected=FILE" in imported("list.txt", text).err


@pytest.mark.parametrize("cases", ['[r".*-half]', '[".*-half"]', "[r'.*-half']", "[.*-half]", ""])
@pytest.mark.parametrize(("name", "form"), [("list.txt", "{}\n{}"), ("list.yaml", "- {}\n- {}")])
def test_a_mistyped_regexp_is_left_out(name, form, cases):
    result = imported(name, form.format("test_a.py::test_a", f"test_a.py::test_b{cases}@regexp"))
    assert (result.patterns, result.tally) == (["test_a.py::test_a"], "1 entry read, 1 left out")
    [warning] = result.warnings.splitlines()
    assert 'is not of the form test[r"..."]@regexp' in warning


def test_a_regexp_for_any_parameters_also_covers_a_test_without_them():
    assert imported("list.txt", 'test_a.py::test_b[r".*"]@regexp').patterns == ["test_a.py::test_b"]


@pytest.mark.parametrize(("regexp", "cases"), [(r"\d+$", "[1]"), ("1.*", "[1*]"), (".*", "")])
def test_a_regexp_does_not_reach_a_namesake_in_a_class(regexp, cases):
    ids = collected("test_a.py::test_b[1]", "test_a.py::TestC::test_b[1]", "test_a.py::TestC::test_b[12]")
    result = imported("list.txt", f'test_a.py::test_b[r"{regexp}"]@regexp', ids)
    assert (result.patterns, result.warnings) == ([f"test_a.py::/test_b{cases}"], "")
