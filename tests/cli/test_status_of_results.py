"""`rockskip status RESULTS`. The GPUs are simulated by overriding the platform."""

import json
from pathlib import Path

import pytest

from pytest_rockskip.runs.log import encoded, first_line, line_of
from pytest_rockskip.runs.result import Excuse, Outcome, Result, Run
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.upkeep.what_ran import short_names
from tests.command import collected, rockskip, table, write

pytestmark = pytest.mark.usefixtures("pytester")

SUITE = """
    import os, pytest
    on_942 = os.environ["GPU"] == "gfx942"
    @pytest.mark.skipif(on_942, reason="too little memory")
    def test_nowhere(): pass
    @pytest.mark.skipif(on_942, reason="too little memory")
    def test_on_one(): pass
    def test_known(): raise KeyError("layout")
    @pytest.mark.xfail(reason="in the source")
    def test_marked(): assert False
    @pytest.mark.xfail(run=False, reason="crashes")
    def test_held_back(): pass
    def test_wobbles(): assert not os.environ["WOBBLE"]
    def test_differs(): assert on_942
"""


def status(*arguments):
    result = rockskip("status", "--format=json", *arguments)
    assert result.status == 0, result.err
    return json.loads(result.out)


def by_gpu(by_platform):
    return {name.partition("gpu=")[2].partition(",")[0]: value for name, value in by_platform.items()}


def test_logs_and_junit_files_of_real_runs_say_the_same_and_count_once_together(pytester, monkeypatch):
    write("test_a.py", SUITE)
    write("test_b.py", "class TestB:\n    def test_in_a_skipped_file(self): pass")
    write("test_c.py", "import pytest\npytest.importorskip('not_installed')")
    table(
        'tests = ["test_nowhere", "test_b.py"]; when = { gpu = "gfx950" }',
        'tests = ["test_in_a_skipped_file"]; when = { gpu = "gfx942" }',
        'tests = ["test_known"]; action = "xfail"; error = ["KeyError"]',
    )
    for index, (gpu, wobble) in enumerate([("gfx942", ""), ("gfx942", "1"), ("gfx942", ""), ("gfx950", "")]):
        monkeypatch.setenv("GPU", gpu)
        monkeypatch.setenv("WOBBLE", wobble)
        options = [f"--junitxml=results/junit/{index}.xml", "--rockskip-log=results/logs"]
        pytester.inline_run(f"--rockskip-platform=os=linux,gpu={gpu}", *options)

    for source in ("results/logs", "results/junit", "results"):
        found = status(source)
        why = {one["test"]: by_gpu(one["why"]) for one in found["never_run"]}
        in_skipped_file = "test_b.py::TestB::test_in_a_skipped_file"
        assert list(why) == [
            "test_a.py::test_held_back",
            "test_a.py::test_nowhere",
            in_skipped_file,
            "test_c.py",
        ]
        assert why["test_a.py::test_nowhere"]["gfx950"] == "why (rule rockskip.toml:3)"
        assert why["test_a.py::test_nowhere"]["gfx942"].startswith("too little memory (source ")
        assert why[in_skipped_file] == {
            "gfx942": "why (rule rockskip.toml:7)",
            "gfx950": "why (rule rockskip.toml:3)",
        }
        [unsteady] = found["unsteady"]
        assert (unsteady["test"], unsteady["failed"], unsteady["runs"]) == ("test_a.py::test_wobbles", 1, 3)
        assert "gpu=gfx942" in unsteady["platform"]
        counts = {gpu: list(some.values()) for gpu, some in by_gpu(found["results"]).items()}
        assert counts == {"gfx942": [2, 1, 1, 1, 4, 0], "gfx950": [3, 1, 1, 2, 2, 0]}
    assert list(status("results")["platforms"]) == ["gfx942", "gfx950"]
    text = rockskip("status", "results").out
    assert (
        "\nPassed and failed on one commit: 1 test\n  test_a.py::test_wobbles  failed 1 of 3 on gfx942\n"
        in text
    )


def log(*results, platform="backend=cpu", **fields):
    lines = [first_line(Run(platform, **fields)), *map(line_of, results)]
    with Path("all.jsonl").open("ab") as file:
        file.writelines(map(encoded, lines))


def test_only_a_test_that_differs_on_one_commit_and_platform_is_unsteady():
    def results(outcome, *names, **fields):
        return [Result(f"a.py::test_{name}", outcome, **fields) for name in names]

    log(*results(Outcome.PASSED, "reverted", "flaky", "victim", "marked", "crashy"), commit="1")
    log(*results(Outcome.FAILED, "reverted"), *results(Outcome.PASSED, "flaky"), commit="2")
    log(*results(Outcome.FAILED, "reverted"), commit="1", platform="backend=cpu,torch=2.14")
    log(
        *results(Outcome.XFAILED, "flaky", excuse=Excuse(True, "t.toml:3", "why")),
        *results(Outcome.FAILED, "victim", ruined_by="a.py::test_other"),
        *results(Outcome.FAILED, "marked", errors=(Raised("[XPASS(strict)] why"),)),
        *results(Outcome.CRASHED, "crashy"),
        commit="1",
    )
    found = [(one["test"], one["failed"], one["runs"]) for one in status("all.jsonl")["unsteady"]]
    assert found == [("a.py::test_crashy", 1, 2), ("a.py::test_flaky", 1, 2)]


def test_a_test_that_only_an_audit_ran_or_that_nobody_reached_ran_nowhere():
    log(Result("a.py::test_a", Outcome.PASSED), command="audit")
    log(
        Result("a.py::test_a", Outcome.SKIPPED, excuse=Excuse(True, "t.toml:3", "Hangs")),
        Result("a.py::test_b", Outcome.NOT_RUN),
        Result("a.py::test_in_another_shard", Outcome.NOT_RUN),
        Result("broken/", Outcome.NOT_COLLECTED),
    )
    log(Result("a.py::test_in_another_shard", Outcome.PASSED))
    found = status("all.jsonl", collected("broken/deep/b.py::B::test_c", "c.py::test_d"))
    assert {one["test"]: one["why"]["backend=cpu"] for one in found["never_run"]} == {
        "a.py::test_a": "Hangs (rule t.toml:3)",
        "a.py::test_b": "deselected, or never reached",
        "broken/deep/b.py::B::test_c": "its file could not be imported",
        "c.py::test_d": "not in this platform's results",
    }


def test_an_old_log_and_a_junit_file_without_the_plugin_give_what_they_have(monkeypatch):
    monkeypatch.setenv("HUB_TOKEN", "s3cr3t-value")
    write(
        "old.jsonl",
        '{"rockskip_log": 1, "platform": "backend=cpu"}\n{"end": "a.py::t", "outcome": "skipped"}',
    )
    write(
        "plain.xml",
        """
        <testsuite><testcase classname="a" name="t"><skipped message="no &lt;b&gt; s3cr3t-value"/></testcase>
        <testcase classname="a" name="u[s3cr3t-value]"><skipped/></testcase></testsuite>
        """,
    )
    why = status("old.jsonl", "plain.xml")["never_run"][0]["why"]
    assert why["unknown"] == "no <b> *** (source)"
    assert "a log of version 1 does not say" in why["backend=cpu"]
    assert list(status("plain.xml", "--platform=backend=cpu")["results"]) == ["backend=cpu"]
    summary = rockskip("status", "plain.xml", "--format=markdown")
    assert "- `a.py::t` `no <b> *** (source)`\n- `a.py::u[***]`" in summary.out
    assert "some results name no platform" in summary.err


def test_a_platform_is_shown_by_its_device_and_what_else_sets_it_apart():
    platforms = [f"os=linux,backend=rocm,gpu=gfx942,torch={series}" for series in ("2.12", "2.13")]
    names = short_names([*platforms, "os=macos,backend=cpu", "unknown"])
    assert list(names.values()) == ["gfx942,torch=2.12", "gfx942,torch=2.13", "cpu", "unknown"]
