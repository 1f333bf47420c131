import pytest
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

from pytest_rockskip.upkeep.importers.node_ids import mentions_in
from tests.command import imported, rockskip, write


def test_ids_stay_exact_and_comments_explain_them():
    result = imported(
        "language.txt",
        """
        # https://example.org/issues/7
        unit/test_core.py::test_dot[1, 2-a # b; c|d]
        unit/test_core.py::TestA::test_b[x::y]

        # Too slow
        unit\\test_other.py::test_c[a\\b]  # on small cards
        my tests/test_file.py::test_d
        test_bare[1]
        tests/test_whole.py
        """,
    )
    assert result.patterns == [
        "unit/test_core.py::test_dot[1, 2-a # b; c|d]",
        "unit/test_core.py::TestA::test_b[x::y]",
        "unit/test_other.py::test_c[a\\b]",
        "my tests/test_file.py::test_d",
        "test_bare[1]",
        "tests/test_whole.py",
    ]
    assert [(rule.reason, rule.issue) for rule in result.rules] == [
        ("https://example.org/issues/7", "https://example.org/issues/7"),
        ("Too slow (on small cards)", None),
        ("Too slow", None),
    ]
    assert result.warnings.startswith("warning: language.txt:7: read 'my tests/test_file.py' as one path")
    assert result.warnings.count("\n") == 1


@pytest.mark.parametrize(
    ("regexp", "parameters"), [(".*-int8-.*$", "*-int8-*"), ("True-", "True-*"), (r"^1\.5$", "1.5")]
)
def test_a_simple_regexp_becomes_wildcards(regexp, parameters):
    result = imported("list.txt", f'test_a.py::test_b[r"{regexp}"]@regexp')
    assert result.patterns == [f"test_a.py::test_b[{parameters}]"]


@pytest.mark.parametrize(
    "line",
    [
        'test_a.py::test_b[r"(a|b)+-.*"]@regexp',
        'test_a.py::test_b[r"a.c"]@regexp',
        r'test_a.py::test_b[r"a\*"]@regexp',
        "Skipped tests",
        "06-fused-attention",
        "test_a.py -k slow",
        "--ignore=unit/slow",
        "Most of test_a.py is fine",
        "test_a.py has these failures",
        "test_a.py::test_b (fixed)",
        "test_a.py::test_b[1",
        "test_a.py::",
    ],
)
def test_other_lines_are_left_out_with_a_warning(line):
    result = imported("list.txt", f"test_a.py::test_ok\n{line}\n")
    assert result.patterns == ["test_a.py::test_ok"]
    assert "list.txt:2:" in result.warnings
    assert "left out" in result.warnings


@pytest.mark.parametrize(
    ("line", "pattern", "warning"),
    [
        ("test_a.py::test_b  ", "test_a.py::test_b", "trailing spaces"),
        ("unit\test_a.py::test_b", "unit/test_a.py::test_b", "Windows path"),
        ("test_dir\test_a.py::test_b", "test_dir/test_a.py::test_b", "Windows path"),
        ("test_a::test_b", "test_a.py::test_b", "mistyped"),
        ("/home/ci/test_a.py::test_b", "test_a.py::test_b", "absolute path"),
        ("test_a.py::test_b[2*3]", "test_a.py::test_b[2*3]", "is a wildcard in a table"),
    ],
)
def test_mistakes_are_named(line, pattern, warning):
    result = imported("list.txt", line)
    assert result.patterns == [pattern]
    assert warning in result.warnings


def test_a_list_of_expected_failures_is_not_skipped():
    assert imported("language.xfail.txt", "test_a.py::test_b").rules[0].action == "xfail"


def test_an_empty_list_is_an_error_only_without_others():
    empty, full = write("empty.txt", "\n"), write("full.txt", "test_a.py::test_b")
    assert rockskip("import", empty) == (2, "", "error: empty.txt: is empty\n")
    result = rockskip("import", empty, full)
    assert result.patterns == ["test_a.py::test_b"]
    assert "empty.txt:1: the list has no entries" in result.warnings


@pytest.mark.parametrize(
    "text",
    [
        'nn/test_a.py::test_b;\n;\n"nn/test_a.py::test_c[1;2,3]";',
        'nn/test_a.py::test_b,,\n"nn/test_a.py::test_c[1;2,3]"',
        'nn/test_a.py::test_b;"nn/test_a.py::test_c[1;2,3]"',
        "nn\\\\test_a.py::test_b\nnn//test_a.py::test_c[1;2,3]",
    ],
    ids=["semicolons", "commas", "one line", "doubled slashes"],
)
def test_a_list_that_went_through_a_spreadsheet_or_a_string(text):
    result = imported("list.csv", text)
    assert (result.patterns, result.warnings) == (["nn/test_a.py::test_b", "nn/test_a.py::test_c[1;2,3]"], "")


def test_a_regexp_with_choices_is_one_entry_of_several_patterns():
    result = imported("list.txt", 'test_a.py::test_b[r"[0-1]|x{1,2}$"]@regexp')
    assert result.patterns == [f"test_a.py::test_b[{choice}]" for choice in ("0*", "1*", "x", "xx")]
    assert result.err == "1 entry read, 0 left out\n"


@pytest.mark.parametrize(
    ("name", "options", "action"),
    [
        ("cupy-xfails.txt", [], "xfail"),
        ("expected_failures.txt", ["--action=skip"], "xfail"),
        ("cupy-skips.txt", [], "skip"),
        ("unstable.txt", ["--action=flaky"], "flaky"),
    ],
)
def test_the_name_gives_the_action_and_else_the_option(name, options, action):
    assert imported(name, "test_a.py::test_b[add(x, s)]", *options).rules[0].action == action


def test_a_bare_name_or_a_folder_may_have_a_comment():
    result = imported("list.txt", "test_a[x] # Slow\ntest_b[~1]  # Slow\nnightly/ # Slow")
    assert (result.patterns, result.rules[0].reason) == (["test_a[x]", "test_b[~1]", "nightly/"], "Slow")


def test_a_class_may_hold_its_parameters():
    node_id = "test_a.py::TestGrid_param_0_{axes=[0, 1], rate=0.5}::test_b"
    assert imported("list.txt", node_id).patterns == [node_id]


WRAPPINGS = {
    "- {}": None,
    "  * [ ] `{}`": None,
    "12) **{}**: No kernel": "No kernel",
    "> - {} \u2014 No kernel, fails on ROCm": "No kernel, fails on ROCm",
    "- [{}](https://example.org/7)": "https://example.org/7",
    "--deselect={} \\": None,
    "pytest unit/test_run.py::test_it -q --deselect '{}' -x": None,
    '"{}",  # No kernel': "No kernel",
    "{} SKIP (No kernel)": "No kernel",
    "{} SKIP # No kernel": "No kernel",
    "| {} | No kernel |": "No kernel",
    "Still broken: {}, see #12": "see #12",
    "We skip {} for lack of a kernel.": "for lack of a kernel.",
    "- {} ~~Slow~~ Wrong": "~~Slow~~ Wrong",
    "{} flaky": "flaky",
    "{} Only passes in isolation": "Only passes in isolation",
    "{} like unit/test_run.py::test_it": "like unit/test_run.py::test_it",
}


@pytest.mark.parametrize("test", ["unit/test_a.py::TestB::test_c", "unit/test_a.py::test_c[a[1], b-c]"])
@pytest.mark.parametrize("line", WRAPPINGS)
def test_an_id_is_found_anywhere_and_the_words_after_it_are_its_reason(line, test):
    result = imported("list.md", line.format(test))
    [rule] = result.rules
    reason = WRAPPINGS[line] or "The imported list gives no reason"
    assert (result.patterns, rule.action, rule.reason) == ([test], "skip", reason)
    assert result.err == "1 entry read, 0 left out\n"


@given(
    st.sampled_from(list(WRAPPINGS)),
    st.from_regex(r"([a-z]{1,3}/){0,2}test_[a-z]\.py::(TestA::)?test_[a-z]", fullmatch=True),
    st.recursive(
        st.text("ab1 -,.:=()#'|", max_size=4), lambda inner: st.builds("{}[{}]".format, inner, inner)
    ),
)
def test_no_wrapping_changes_an_id_whose_brackets_are_balanced(line, function, parameters):
    test = f"{function}[{parameters}]"
    assert [mention.test for mention in mentions_in(line.format(test))] == [test]


def test_each_line_that_names_a_test_is_imported_or_counted():
    result = imported(
        "known.md",
        """
        # Known failures

        Tick a test off when it passes.

        - [ ] a.py::test_kept a.py::test_kept_too
        - [x] a.py::test_ticked
        - a.py::test_marked \u2705
        - ~~a.py::test_struck~~ fixed
        - <del>a.py::test_deleted</del>
        # a.py::test_commented
        //a.py::test_after_slashes
        ; a.py::test_after_a_semicolon
        <!--
        - a.py::test_hidden
        -->
        - test_heading.py
          - b.py::test_nested
        - a.py::test_unclosed[1

        ## Fixed
        - a.py::test_fixed

        ## On Windows
        - a.py::test_narrow

        ## Others
        - a.py::test_last
        """,
    )
    assert result.patterns == [
        "a.py::test_kept",
        "a.py::test_kept_too",
        "b.py::test_nested",
        "a.py::test_last",
    ]
    assert result.err.endswith("4 entries read, 12 left out\n")


@pytest.mark.parametrize(
    "line",
    [
        "full:H100/unit/test_a.py::test_b SKIP (too little memory)",
        "unit/test_a.py::test_b >=1.5,<1.7 win32",
        'unit/test_a.py::test_b ; python_version < "3.11"',
        "- unit/test_a.py::test_b (H100 only): too slow",
        "[h100] unit/test_a.py::test_b",
        "h100 unit/test_a.py::test_b",
        "gpu:\n  unit/test_a.py::test_b",
    ],
)
def test_an_entry_under_a_condition_needs_a_platform(line):
    result = imported("list.txt", f"test_a.py::test_anywhere\n{line}")
    assert result.patterns == ["test_a.py::test_anywhere"]
    assert "which needs --platform to say where; left out" in result.warnings
    [rule] = imported("list.txt", line, "--platform=gpu=sm_90").rules
    assert (str(rule.patterns[0]), str(rule.when)) == ("unit/test_a.py::test_b", "gpu is sm_90")


@pytest.mark.parametrize(
    ("platform", "names"),
    [
        ("gpu=sm_90", ""),
        ("gpu=sm_90,tag=h100_pcie", "a"),
        ("gpu=sm_90,tag=h100", ""),
        ("gpu=sm_100,tag=b200", "b"),
        ("os=windows,package.scikit-learn=1.6.1", "cd"),
        ("os=linux,package.scikit-learn=1.6.1", "c"),
        ("package.scikit-learn=1.2", ""),
    ],
)
def test_of_several_conditions_a_platform_lets_in_only_those_that_it_satisfies(platform, names):
    text = "test_z\nfull:H100_PCIe/test_a\nfull:B200/test_b\ntest_c >=1.5\ntest_d >= 1.4 win32"
    assert imported("list.txt", text, f"--platform={platform}").patterns == [f"test_{x}" for x in f"z{names}"]


def test_a_folder_of_empty_files_is_a_list_of_their_names():
    for name in ("TestB.test_one", "TestA.test_two_cpu"):
        write(f"dynamo_expected_failures/{name}", "")
    result = rockskip("import", "dynamo_expected_failures")
    assert (result.patterns, result.rules[0].action) == (["TestA::test_two_cpu", "TestB::test_one"], "xfail")
    write("tests/test_a.py", "")
    assert "is a folder" in rockskip("import", "tests").err


@given(
    st.lists(st.sampled_from([*"[]{}'\",|~ a", "::", "--deselect ", "FAILED", "<!--", "test\\_"]), max_size=6)
)
@example(["|", "<!--"])
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_list_of_nothing_but_ids_keeps_any_parameters(pieces):
    test = f"unit/test_a.py::test_b[{''.join(pieces)}]"
    assume("] " not in test)
    assert imported("list.txt", f"{test}\ntest_c").patterns == [test, "test_c"]


@pytest.mark.parametrize(
    "text",
    [
        "## ROCm\n### Crashes\n- {other}\n## Everywhere\n- {wanted}",
        "## Fixed\n### In March\n- {other}\n## Open\n- {wanted}",
        "# Failing\n- {wanted}\n# Fixed\n- {other}",
        "# Failures on ROCm\nFixed\n-----\n- {other}\n\nOpen\n----\n- {wanted}",
        "- Fixed: {other}\n- {wanted}",
        "[rocm]\n{other}\n[all]\n{wanted}",
        "!{other}\n{wanted}",
    ],
)
def test_what_stands_above_or_before_an_id_can_keep_it_out(text):
    result = imported("known.md", text.format(wanted="test_a.py::test_b", other="test_a.py::test_c"))
    assert (result.patterns, result.tally) == (["test_a.py::test_b"], "1 entry read, 1 left out")


def test_two_ids_that_share_a_sentence():
    result = imported("known.md", "- `test_a.py::test_b` and `test_a.py::test_c` hang")
    assert result.patterns == ["test_a.py::test_b", "test_a.py::test_c"]


@pytest.mark.parametrize(
    "script",
    [
        "pytest {other}\npytest --deselect {wanted}",
        'if [ -n "$OLD" ]; then\n  A="--deselect {other}"\nfi\npytest $A --deselect {wanted}',
        'if grep -q a b; then A="--deselect {other}"; fi\npytest $A --deselect {wanted}',
        'case $GPU in\n  gfx90a) A="--deselect {other}";;\nesac\npytest $A --deselect {wanted}',
    ],
)
def test_a_script_gives_only_what_it_always_deselects(script):
    result = imported("run.sh", script.format(wanted="test_a.py::test_b", other="test_a.py::test_c"))
    assert (result.patterns, result.tally) == (["test_a.py::test_b"], "1 entry read, 1 left out")


def test_a_word_before_the_path_of_a_file_that_is_there_is_no_part_of_it():
    write("unit/test_a.py", "")
    assert imported("list.txt", "hangs unit/test_a.py::test_b").patterns == ["unit/test_a.py::test_b"]
