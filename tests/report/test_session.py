"""`--rockskip-report` through real pytest, with snapshots that need no compiling."""

import pytest

from pytest_rockskip.graphs.formats import write as render
from tests.graphs.diff.samples import mlp, snapshot

PLATFORM = "--rockskip-platform=os=linux,gpu=gfx942"

GRAPH_TESTS = """
from pathlib import Path

import pytest
from pytest_rockskip.graphs.formats import read
from pytest_rockskip.hooks.snapshots.comparing import SnapshotCheck

@pytest.mark.parametrize("n", range(3))
def test_block(request, n):
    snapshot = read(Path(__file__).with_name("model.txt"))
    SnapshotCheck(request.node, "main", snapshot.stages, "full").compare(snapshot)
"""

TABLE = """version = 1
[[rule]]
tests = ["test_ops.py::test_mended"]
reason = "Elsewhere"
when = { gpu = "gfx950" }

[[rule]]
tests = ["test_ops.py::test_broken", "test_ops.py::test_gone"]
reason = "No kernel"
issue = "https://example.org/12"

[[rule]]
tests = ["test_ops.py::test_mended"]
reason = "Overdue"
expires = 2020-01-01
"""


@pytest.fixture
def with_rules(pytester):
    pytester.makepyfile(test_ops="def test_broken(): assert 0\ndef test_mended(): pass")
    (pytester.path / "rockskip.toml").write_text(TABLE)


def report(pytester, *arguments, name="out/report.md"):
    result = pytester.runpytest(f"--rockskip-report={name}", *arguments)
    result.stdout.fnmatch_lines(["rockskip report: *report.*"])
    return (pytester.path / name).read_text(encoding="utf-8")


def test_updates_and_failures_are_reported_the_same_under_xdist(pytester, with_rules):
    pytester.makepyfile(test_model=GRAPH_TESTS)
    model = pytester.path / "model.txt"
    model.write_text(render(snapshot(mlp())))
    recorded = report(pytester, "--snapshot-update")
    assert "`new snapshot: 1 graph`\n\n- updated: `test_model.py::test_block[0] (main)`" in recorded
    assert "No graph snapshot changed." in report(pytester)

    model.write_text(render(snapshot(mlp("gelu"))))
    page = report(pytester, name="report.html")
    assert "1 change in 3 snapshots" in page
    assert "+2 aten.gelu.default, -2 aten.silu.default" in page
    assert "test_ops.py::test_broken" in page
    assert report(pytester, "-n2", name="report.html") == page


def test_rules_are_reported_with_what_they_covered(pytester, with_rules):
    text = report(pytester, PLATFORM)
    assert "#### `os=linux,backend=rocm,gpu=gfx942" in text
    assert text.endswith(
        "2 of 3 rules in force, covering 2 tests.\n\n"
        "- skip, **1 dead pattern**: `No kernel` &middot; `1 test; dead: test_ops.py::test_gone`"
        " &middot; `rockskip.toml:7` &middot; [issue](https://example.org/12)\n\n"
        "- skip, **expired 2020-01-01**: `Overdue` &middot; `1 test` &middot; `rockskip.toml:12`\n"
    )


def test_an_audits_verdicts_are_reported(pytester, with_rules):
    text = report(pytester, PLATFORM, "--rockskip-mode=audit")
    assert "### Audit\n\n#### `os=linux,backend=rocm,gpu=gfx942" in text
    assert "- **fixed**: `test_ops.py::test_mended`" in text
    assert "- **dead**: `test_ops.py::test_gone`" in text
    assert "- still needed: `test_ops.py::test_broken`" in text


def test_each_workers_platform_is_reported(pytester, with_rules):
    workers = [f"--tx=popen//env:ROCKSKIP_PLATFORM=gpu={gpu}" for gpu in ("gfx950", "gfx942")]
    text = report(pytester, "--dist=each", "--rockskip-mode=audit", *workers)
    for part in text.split("### Skips"):
        first, second = part.split("gpu=gfx950")
        assert "gpu=gfx942" in first
        assert "rockskip.toml:2" not in first and "rockskip.toml:3" not in first
        assert "rockskip.toml:2" in second or "rockskip.toml:3" in second


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("report.txt", "must end in .html"),
        ("folder.html", "is a folder"),
        ("test_a.py/report.md", "is not a folder"),
        (f"{'x' * 300}.md", "cannot write"),
    ],
    ids=["suffix", "folder", "below a file", "too long"],
)
def test_a_bad_name_is_refused_before_any_test(pytester, name, cause):
    pytester.makepyfile(test_a="open('ran', 'w').close()")
    pytester.mkdir("folder.html")
    result = pytester.runpytest(f"--rockskip-report={name}")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"ERROR: --rockskip-report: *{cause}*"])
    assert not (pytester.path / "ran").exists()


def test_a_report_that_cannot_be_written_fails_the_run(pytester):
    pytester.makepyfile("import os\ndef test_a(): os.remove('report.md'); os.mkdir('report.md')")
    result = pytester.runpytest("--rockskip-report=report.md")
    assert result.ret == pytest.ExitCode.TESTS_FAILED
    result.stdout.fnmatch_lines(["error: --rockskip-report: *report.md: cannot write it*"])


@pytest.mark.parametrize("body", ["raise KeyboardInterrupt", "assert 0"])
def test_a_run_that_stops_early_says_so_wherever_it_went(pytester, body):
    pytester.makepyfile(f"import os\ndef test_a(): os.chdir('..'); {body}\ndef test_b(): pass")
    pytester.runpytest("--rockskip-report=report.md", "-x", no_reraise_ctrlc=True)
    assert "stopped early" in (pytester.path / "report.md").read_text()
