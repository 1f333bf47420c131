import pytest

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
    assert result.warnings == ""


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
        "test_a.py::test_b test_a.py::test_c",
        "FAILED test_a.py::test_b",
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


def test_a_class_may_hold_its_parameters():
    node_id = "test_a.py::TestGrid_param_0_{axes=[0, 1], rate=0.5}::test_b"
    assert imported("list.txt", node_id).patterns == [node_id]
