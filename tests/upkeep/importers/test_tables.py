import pytest

from tests.command import imported, rockskip, write

ROWS = [("test_a[1,2]", 'ValueError: say "hi", twice; or | not'), ("test_b", "KeyError: 'key'")]


@pytest.mark.parametrize(
    "text",
    [
        "# Failures\n\n| test | error | ||\n|---|:-:|---|---|\n"
        "| test_a[1,2] | ValueError: say \"hi\", twice; or | not | ||\n| test_b | KeyError: 'key' | 1 ||",
        "**Test name** | **Error message**\n--- | ---\n"
        '`test_a[1,2]` | `ValueError: say "hi", twice; or \\| not`\n'
        "[test\\_b](https://example.org) | KeyError:&nbsp;&#39;key&#39;",
        'test,error\n"test_a[1,2]","ValueError: say ""hi"", twice; or | not"\ntest_b,KeyError: \'key\'',
        "test,error\ntest_a[1,2],ValueError: say \"hi\", twice; or | not\ntest_b,KeyError: 'key'",
        "sep=;\nNightly;;\n;;\n#;Error;Test\n"
        '1;"ValueError: say ""hi"", twice; or | not";test_a[1,2]\n;;\n2;KeyError: \'key\';test_b;',
        "test\terror\ntest_a[1,2]\tValueError: say \"hi\", twice; or | not\ntest_b\tKeyError: 'key'",
        "| # | Failing test name | Failure reason |\n|-|-|-|\n"
        '| 1 | FAILED test_a[1,2] | E   ValueError: say "hi", twice; or \\| not |\n'
        "| 2 | test_b | `KeyError`: 'key' |",
    ],
    ids=["gist", "formatted", "csv", "pasted", "spreadsheet", "tabs", "from a log"],
)
def test_every_spelling_gives_the_same_rules(text):
    result = imported("failures", text)
    assert [(rule.patterns[0].text, *rule.error) for rule in result.rules] == ROWS
    assert {rule.action for rule in result.rules} == {"xfail"}
    assert result.warnings == ""


def test_a_table_without_a_header_loses_no_row():
    result = imported("f.csv", "test_a,\ntest_b,KeyError: 'b'\ntest_c,KeyError: 'c'")
    assert result.patterns == ["test_a", "test_b", "test_c"]
    assert [rule.errors for rule in result.rules] == [(), ("KeyError: 'b'",), ("KeyError: 'c'",)]


def test_further_columns_narrow_the_rule_or_are_named():
    result = imported(
        "f.csv",
        """
        file,class,test,gpu,owner,error,issue
        test_x.py,pkg.TestX,test_a,gfx942,ann,KeyError: 'a',https://example.org/1
        ,,test_b (__main__.TestY),,,KeyError: 'b'
        test_x.py,TestX,test_c,MI300,bob,KeyError: 'c',
        """,
    )
    assert result.patterns == ["test_x.py::TestX::test_a", "TestY::test_b"]
    assert (str(result.rules[0].when), result.rules[0].issue) == ("gpu is gfx942", "https://example.org/1")
    assert "f.csv:1: the column 'owner' is not read" in result.warnings
    assert "f.csv:4: unknown gpu 'MI300'" in result.warnings


@pytest.mark.parametrize(
    "error",
    ["Fatal Python error: Aborted", "timeout", "Hangs", "Memory access fault by GPU", "Exited with SIGSEGV"],
)
def test_a_crash_or_hang_is_skipped(error):
    [rule] = imported("f.csv", f"test,error\ntest_a,{error}").rules
    assert (rule.action, rule.error, rule.reason) == ("skip", None, error)


def test_only_failures_become_rules_and_a_dash_is_no_error():
    result = imported(
        "f.csv",
        """
        test,status,error
        test_passed,PASSED,
        test_ok,,passed
        test_dash,FAILED,-
        test_na,FAILED,N/A
        test_hang,TIMEOUT,
        test_child,FAILED,RuntimeError: a worker died of SIGKILL
        """,
    )
    assert [(len(rule.patterns), rule.action, rule.error) for rule in result.rules] == [
        (2, "xfail", None),
        (1, "skip", None),
        (1, "xfail", ("RuntimeError: a worker died of SIGKILL",)),
    ]
    assert "f.csv:2: test_passed did not fail; left out" in result.warnings
    assert "f.csv:4: test_dash has no error" in result.warnings


def test_a_code_span_may_hold_backticks():
    [rule] = imported("f.md", "test|error\ntest_a|`` ValueError: set `dim` first ``").rules
    assert rule.error == ("ValueError: set `dim` first",)


def test_a_quote_that_is_never_closed_is_an_error():
    result = imported("f.csv", 'test,error\ntest_a,"x\ny"\ntest_b,"open\ntest_c,KeyError')
    assert result.status == 2
    assert "f.csv:4: not valid CSV" in result.warnings


def test_the_rules_accept_their_own_failures_and_no_other(pytester):
    missing = "RuntimeError: aten.{}.default - no kernel for this layout"
    write(
        "failures.md",
        f"""
        | test | error |
        |---|---|
        | test_add | {missing.format("add")} |
        | test_mul | {missing.format("mul")} |
        | test_changed | {missing.format("div")} |
        | test_size | IndexError: index 7 is out of range |
        """,
    )
    assert (
        rockskip("import", "failures.md", "-o", "rockskip.toml").out
        == "rockskip.toml: 4 patterns in 2 rules\n4 entries read, 0 left out\n"
    )
    pytester.makepyfile(
        """
        def test_add(): raise RuntimeError("aten.add.default - no kernel for this layout")
        def test_mul(): raise RuntimeError("aten.mul.default - no kernel for this layout")
        def test_changed(): raise RuntimeError("aten.empty.default - no kernel for this layout")
        def test_size(): raise IndexError("index 12 is out of range")
        """
    )
    pytester.runpytest("--rockskip-platform=backend=cpu").assert_outcomes(xfailed=2, failed=2)


def test_rows_that_are_struck_out_or_in_a_comment_are_left_out():
    result = imported(
        "failures.md",
        """
        <!-- | test | note | -->
        | test | error |
        |--|--|
        | test_kept <!-- again --> | `ValueError: expected <!-- in the template` |
        | ~~a/test_m.py::test_one~~ | KeyError: layout |
        | <del>test_two</del> | KeyError: layout |
        ~~| test_three | KeyError: layout |~~
        <!-- | test_four | KeyError: layout | -->
        <!--
        | test_five | KeyError: layout |
        -->
        | test_also_kept | KeyError: layout |
        === 2 failed in 3s ===
        """,
    )
    assert result.patterns == ["test_kept", "test_also_kept"]
    assert result.rules[0].error == ("ValueError: expected <!-- in the template",)


def test_a_table_without_errors_is_a_list_and_its_columns_are_never_widened():
    text = """
        Left over: test_m.py::test_above
        | test | platform | reason |
        |-|-|-|
        | test_a | | No kernel |
        | test_b | Navi | Hangs |
        | test_c | all | KeyError: 'layout' |
        | ✅ test_d | | Was slow |
        - test_m.py::test_below
    """
    result = imported("failures.md", text)
    assert [(str(rule.patterns[0]), rule.action, rule.reason) for rule in result.rules[:2]] == [
        ("test_a", "skip", "No kernel"),
        ("test_c", "xfail", "KeyError: 'layout'"),
    ]
    assert result.patterns[2:] == ["test_m.py::test_above", "test_m.py::test_below"]
    assert "failures.md:5: test_b is only for 'platform: Navi'" in result.warnings
    assert result.err.endswith("4 entries read, 2 left out\n")


def test_a_mismatch_gets_a_bound_and_a_changed_snapshot_no_rule():
    text = """
        test,error
        test_a,AssertionError: Tensor-likes are not close! Greatest absolute difference: 0.0002 at index (3)
        test_b,SnapshotError: breaks 0 -> 1
    """
    result = imported("f.csv", text)
    assert [(str(rule.patterns[0]), rule.within) for rule in result.rules] == [("test_a", 0.002)]
    assert "f.csv:3: test_b: a snapshot is missing or has changed" in result.warnings
    assert imported("f.csv", text, "--action=skip").patterns == ["test_a", "test_b"]
