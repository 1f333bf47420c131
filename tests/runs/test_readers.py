"""JUnit files and logs as other tools write them, and as people save them."""

import json
import os
import sys
from pathlib import Path
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.runs import junit as junit_reader
from pytest_rockskip.runs import log as log_reader
from pytest_rockskip.runs import sources
from tests.command import rockskip, write
from tests.upkeep.record.results import GFX942, GFX950, action, case, junit, properties, rules

A, B = "test_x.py::test_a", "test_x.py::test_b"
ERROR = "RuntimeError: café kernel is missing"

# A log of format version 1, which every later release has to read.
LOG = """\
{"rockskip_log": 1, "platform": "os=linux,backend=rocm,gpu=gfx942"}
{"start": "test_x.py"}
{"end": "test_x.py"}
{"start": "test_x.py::test_a"}
{"end": "test_x.py::test_a", "outcome": "failed", "errors": ["RuntimeError: caf\\u00e9 kernel is missing"]}
{"start": "test_x.py::test_ok"}
{"end": "test_x.py::test_ok", "outcome": "passed"}
{"start": "test_x.py::test_b"}
"""


def recorded(*arguments):
    result = rockskip("record", "--write", *arguments)
    assert result.status == 0, result.err
    return result


def refused(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    result = rockskip("record", name)
    assert result.status == 2
    assert result.err.startswith(f"error: {name}")
    return result.err


@pytest.mark.parametrize("newline", ["\n", "\r\n", " \n\n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_encodings_and_line_endings_give_the_same_rules(encoding, newline):
    for name in (junit("a.xml", GFX942, (A, ERROR)), write("a.jsonl", LOG)):
        plain = rockskip("record", name)
        text = Path(name).read_text(encoding="utf-8")
        Path(name).write_bytes(("\n" + text).replace("\n", newline).encode(encoding))
        assert ERROR in plain.out
        assert rockskip("record", name) == plain


@pytest.mark.parametrize("attributes", ["", 'classname="TestC"'])
def test_a_failure_in_an_unknown_file_is_reported_instead_of_getting_a_dead_rule(attributes):
    failure = f'<testcase {attributes} name="test_a"><failure message="{ERROR}"/></testcase>'
    result = rockskip("record", junit("a.xml", GFX942, failure), "--write")
    assert "do not say which file" in result.err
    assert (result.status, Path("rockskip.toml").exists()) == (1, False)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path for a pipe")
def test_a_pipe_is_refused():
    reading, writing = os.pipe()
    with open(reading), open(writing, "w"):
        assert "a pipe cannot be read" in rockskip("record", f"/dev/fd/{reading}").err


def test_pytorchs_dialect():
    def pytorch_case(name, body=""):
        return f'<testcase classname="TestOps" name="{name}" file="dynamo/test_ops.py">{body}</testcase>'

    rerun, failure = f'<rerun message="{ERROR}"/>', f'<failure message="{ERROR}"/>'
    cases = [
        pytorch_case("test_always", rerun + rerun + failure),
        pytorch_case("test_split", rerun),
        pytorch_case("test_split", failure),
        pytorch_case("test_at_times", rerun),
        pytorch_case("test_skipped", '<skipped message="slow"/>'),
    ]
    recorded(junit("a.xml", GFX942, *cases))
    names = ("test_always", "test_split", "test_at_times", "test_skipped")
    actions = [action(f"test/dynamo/test_ops.py::TestOps::{name}", GFX942) for name in names]
    assert actions == ["xfail", "xfail", "flaky", None]


def test_a_pass_in_pytorchs_dialect_is_joined_with_the_real_id_of_a_failure():
    test = "test/test_ops.py::TestOps::test_a"
    passed = '<testcase classname="TestOps" name="test_a" file="test_ops.py"/>'
    recorded(junit("a.xml", GFX942, (test, ERROR)), junit("b.xml", GFX942, passed))
    assert action(test, GFX942) == "flaky"


@pytest.mark.parametrize(
    "traceback",
    [
        f"Traceback (most recent call last):\n  File 'x', line 1\n    op()\n{ERROR}\n",
        f"    def test():\n&gt;       op()\nE       {ERROR}\n\nx.py:1: RuntimeError\n",
    ],
)
def test_the_cause_inside_an_opinfo_failure_is_the_error(traceback):
    chained = "\nThe above exception was the direct cause of the following exception:\n\nE  Exception: Caused"
    failure = (
        f'<failure message="Exception: Caused by sample input at index 3">{traceback}{chained}</failure>'
    )
    recorded(junit("a.xml", GFX942, f'<testcase classname="test_x" name="test_a">{failure}</testcase>'))
    assert rules()[0].error == (ERROR,)


@pytest.mark.parametrize(
    ("attributes", "on_disk", "test"),
    [
        ('classname="a.test_x.TestC.Inner"', None, "a/test_x.py::TestC::Inner::t"),
        ('classname="Suite.checks.Case"', "Suite/checks.py", "Suite/checks.py::Case::t"),
        ('classname="a.test_x.TestC" file="a/base.py" line="3"', None, "a/test_x.py::TestC::t"),
        ('classname="TestC" file="a\\test_x.py"', None, "a/test_x.py::TestC::t"),
        ('classname="__main__.TestC" file="test_x.py"', None, "test_x.py::TestC::t"),
        ('file="a/test_x.py"', None, "a/test_x.py::t"),
        ('classname="test_x" file="dynamo.py"', "test/dynamo/test_x.py", "test/dynamo/test_x.py::t"),
    ],
)
def test_ids_are_recovered_from_files_that_lack_them(attributes, on_disk, test):
    if on_disk:
        write(on_disk, "")
    recorded(junit("a.xml", GFX942, f'<testcase {attributes} name="t"><error message="{ERROR}"/></testcase>'))
    assert action(test, GFX942) == "xfail"


def test_a_junit_prefix_is_seen_through():
    cases = [one.replace('classname="', 'classname="linux.') for one in (case(A, ERROR), case(A))]
    recorded(junit("a.xml", GFX942, cases[0]), junit("b.xml", GFX942, cases[1]))
    assert action(A, GFX942) == "flaky"


def test_a_cases_own_platform_wins_over_the_suites():
    failure = f'{properties(platform=GFX950, nodeid=A)}<failure message="{ERROR}"/>'
    recorded(junit("a.xml", GFX942, f'<testcase classname="test_x" name="test_a">{failure}</testcase>', A))
    assert (action(A, GFX950), action(A, GFX942)) == ("xfail", None)


def test_the_test_that_is_open_when_a_log_ends_killed_the_run():
    recorded(write("a.jsonl", LOG + "\0\0\0"))
    assert [action(test, GFX942) for test in (A, B, "test_x.py::test_ok")] == ["xfail", "skip", None]


def test_logs_may_be_joined():
    recorded(write("a.jsonl", LOG + LOG.replace("gfx942", "gfx950")))
    assert action(B, GFX942) == action(B, GFX950) == "skip"


@pytest.mark.parametrize(
    ("ending", "warning"), [('{"finished": true}\n', "interrupted"), ('{"end": "te', "cut off")]
)
def test_a_test_that_did_not_kill_the_run_is_not_blamed(ending, warning):
    assert warning in recorded(write("a.jsonl", LOG + ending)).err
    assert (action(A, GFX942), action(B, GFX942)) == ("xfail", None)


@given(st.integers(LOG.index("\n"), len(LOG)))
def test_a_log_may_be_cut_anywhere(length):
    assert rockskip("record", write("a.jsonl", LOG[:length])).status in (0, 1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (LOG.replace('log": 1', 'log": 3'), ":1: the log has format version 3"),
        (LOG.replace('{"end": "test_x.py"}', "<<<<<<< HEAD"), ":3: not a line of a log"),
        (LOG.replace('"passed"', '"fine"'), ":7: unknown outcome 'fine'"),
        (LOG.replace('"outcome": "failed", ', ""), ":5: unknown outcome None"),
        (LOG.replace("os=linux", "os=beos"), "bad platform"),
        (LOG + "[" * 100_000 + "\n" + LOG, ":9: not a line of a log"),
        (json.dumps({"pytest_version": "9"}), "not a log"),
        ('<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><testsuite>&b;</testsuite>', "entities"),
        ("<testsuite>" * 5000, "deeper than the limit of 100"),
        ("<testsuites>\n<testsuite><testcase", ":2: the XML is cut off"),
        ("<testsuites>\n</testsuite>", ":2: not valid XML"),
        ("<coverage/>", "not JUnit XML"),
        ("", "empty"),
        ("<testsuite name='é'/>".encode("cp1252"), "not valid UTF-8"),
    ],
    ids=lambda value: "" if len(value) > 40 else None,
)
def test_bad_input_is_refused_with_its_cause(text, cause):
    assert cause in refused("results", text)


def test_the_size_limits(monkeypatch):
    monkeypatch.setattr(junit_reader, "MAX_PIECE_MEGABYTES", 1)
    monkeypatch.setattr(log_reader, "MAX_PIECE_MEGABYTES", 1)
    assert "a tag is longer" in refused("a.xml", f'<testsuite name="{"x" * 3_000_000}"/>')
    assert "a line is longer" in refused("a.jsonl", LOG + "x" * 2_000_000)
    monkeypatch.setattr(sources, "MAX_FILE_MEGABYTES", 1)
    assert "larger than the limit" in refused("a.xml", " " * 2_000_000)


def test_output_and_tracebacks_may_be_longer_than_a_tag(monkeypatch):
    monkeypatch.setattr(junit_reader, "MAX_PIECE_MEGABYTES", 1)
    long = f"<failure message='{ERROR}'>{'é' * 3_000_000}</failure>"
    recorded(junit("a.xml", GFX942, f'<testcase classname="test_x" name="test_a">{long}</testcase>'))
    assert action(A, GFX942) == "xfail"


def test_a_folder_may_hold_other_files_but_not_only_those():
    write("out/coverage.xml", "<coverage/>")
    assert "holds no JUnit files" in rockskip("record", "out").err
    junit("out/a.xml", GFX942, (A, ERROR))
    assert "coverage.xml" in recorded("out").err
    assert "cannot read it" in rockskip("record", "missing.xml").err


def test_an_empty_folder_beside_results_is_passed_over():
    Path("empty").mkdir()
    assert "empty: the folder holds no" in recorded("empty", junit("a.xml", GFX942, (A, ERROR))).err
    assert action(A, GFX942) == "xfail"


def test_a_test_that_timed_out_and_was_killed_on_its_rerun_times_out():
    timeout = {"end": B, "outcome": "timed out", "errors": ["Failed: Timeout >3.0s"]}
    recorded(write("a.jsonl", f"{LOG}{json.dumps(timeout)}\n{json.dumps({'start': B})}\n"))
    assert [rule.reason for rule in rules() if rule.action == "skip"] == ["Times out"]


@pytest.mark.parametrize("margin", ["", "E       "])
def test_a_shortened_message_is_completed_from_the_traceback(margin):
    lines = ["SpawnError: ", "", "Traceback (most recent call last):", '  File "a.py", line 1, in f', ERROR]
    message = quoteattr("\n".join([*lines[:-1], "[+1 more line; full report in element text]"]))
    failure = f"<failure message={message}>" + "".join(f"\n{margin}{line}" for line in lines) + "</failure>"
    recorded(junit("a.xml", GFX942, f'<testcase classname="test_x" name="test_a">{failure}</testcase>'))
    assert [rule.error for rule in rules()] == [(ERROR,)]
