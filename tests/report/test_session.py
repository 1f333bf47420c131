"""`--rockskip-report` through real pytest, with snapshots that need no compiling."""

import html
import re
import shlex
import sys

import pytest
from markdown_it import MarkdownIt

from pytest_rockskip.graphs.formats import write as render
from tests.graphs.diff.samples import mlp, note, noted, snapshot

PLATFORM = "--rockskip-platform=os=linux,gpu=gfx942"

GRAPH_TESTS = """
from pathlib import Path

import pytest
from pytest_rockskip.graphs.formats import read
from tests.graphs.store.stand_in import compare_ready_made

@pytest.mark.parametrize("n", range(3))
def test_block(request, n):
    snapshot = read(Path(__file__).with_name("model.txt"))
    compare_ready_made(request.node, "main", snapshot)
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
    for part in text.split("### Audit")[1].split("### Skips"):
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


def accounts(pytester, *arguments):
    """What the terminal, the job summary and the page say of one run."""
    texts = []
    for name in ("report.md", "report.html"):
        result = pytester.runpytest(f"--rockskip-report={name}", *arguments)
        texts.append(html.unescape((pytester.path / name).read_text(encoding="utf-8")))
    return result.ret, [result.stdout.str(), *texts]


def xfail(test, more=""):
    return f'[[rule]]\ntests = ["test_a.py::{test}"]\naction = "xfail"\nreason = "Known"\n{more}\n'


PASSING = "def test_a(): pass"
NOTIFYING = """
from pytest_rockskip.hooks.account import Notice, notify
def test_a(pytestconfig): notify(pytestconfig, Notice("a topic", "any" + "thing", fails=True))
"""
FIXTURE = "import pytest\n@pytest.fixture\ndef f():\n {}\ndef test_a(f): pass"
WAYS_TO_FAIL = {
    "assertion": ("def test_a(): assert 1 == 2", "", [], ["test_a.py::test_a", "assert 1 == 2"]),
    "set-up": (FIXTURE.format("1 / 0"), "", [], ["test_a.py::test_a", "division by zero"]),
    "teardown": (FIXTURE.format("yield; 1 / 0"), "", [], ["test_a.py::test_a", "division by zero"]),
    "import": ("import absent", "", [], ["test_a.py", "No module named 'absent'"]),
    "crash": ("import os\ndef test_a(): os._exit(1)", "", ["-n1"], ["test_a.py::test_a", "crashed"]),
    "strict": (
        PASSING,
        xfail("test_gone"),
        ["--rockskip-strict"],
        ["--rockskip-strict fails", "matches no test"],
    ),
    "xpass": (PASSING, xfail("test_a"), [], ["test_a.py::test_a", "XPASS(strict)"]),
    "other error": (
        "def test_a(): 1 / 0",
        xfail("test_a", 'error = "KeyError"'),
        [],
        ["division by zero", "expected 'KeyError'"],
    ),
    "snapshot": (GRAPH_TESTS, "", [], ["test_a.py::test_block[2]", "is missing"]),
    "notice": (NOTIFYING, "", [], ["a topic", "anything"]),
    "no tests": ("", "", [], ["no tests ran"]),
}


@pytest.mark.parametrize(("source", "rules", "options", "said"), WAYS_TO_FAIL.values(), ids=WAYS_TO_FAIL)
def test_whatever_fails_a_run_is_in_the_terminal_the_summary_and_the_page(
    pytester, source, rules, options, said
):
    pytester.makepyfile(test_a=source)
    (pytester.path / "rockskip.toml").write_text(f"version = 1\n{rules}")
    (pytester.path / "model.txt").write_text(render(snapshot(mlp())))
    status, texts = accounts(pytester, *options)
    assert status != 0
    for text in texts:
        assert [words for words in said if words not in text] == []
    for text in texts[1:]:
        assert re.search("This run (failed|stopped early)", text)
        assert "No graph snapshot changed" not in text
        assert "another plugin" not in text


def test_a_run_that_another_plugin_fails_at_the_last_moment_is_not_called_green(pytester):
    pytester.makepyfile(test_a=PASSING)
    assert "**This run passed**" in report(pytester)
    pytester.makeconftest("""
        import pytest
        @pytest.hookimpl(hookwrapper=True)
        def pytest_sessionfinish(session):
            yield
            session.exitstatus = 1
    """)
    assert "**This run failed** (`pytest: 1 test, 0 failures`)\n- `another plugin failed it" in report(
        pytester
    )


def test_a_run_that_cannot_start_leaves_no_earlier_report_behind(pytester):
    pytester.makepyfile(test_a=PASSING)
    report(pytester, name="report.md")
    (pytester.path / "rockskip.toml").write_text("not a table")
    assert pytester.runpytest("--rockskip-report=report.md").ret == pytest.ExitCode.USAGE_ERROR
    assert re.search("This run (did not finish|stopped early)", (pytester.path / "report.md").read_text())


def test_a_parity_failure_comes_first(pytester):
    pytester.makepyfile(
        test_a="""
        import torch
        def test_plain(): assert 0
        def test_wrong(graph_snapshot):
            graph_snapshot.check(lambda x: x + torch.compiler.is_compiling(), (torch.zeros(1),))
        """
    )
    pytest.importorskip("torch")
    pytester.runpytest_subprocess("--rockskip-report=report.md")
    text = (pytester.path / "report.md").read_text()
    assert "- `1 parity failure`\n- `1 failing test`" in text
    assert (
        text.index("**parity**: `test_a.py::test_wrong`")
        < text.index("compiled 1")
        < text.index("test_plain")
    )


def commands(text):
    return [token.content.strip() for token in MarkdownIt().parse(text) if token.info == "sh"]


@pytest.mark.skipif(sys.platform == "win32", reason="the command is split as a POSIX shell would")
def test_a_groups_command_accepts_that_group_alone(pytester):
    ids = ["it's", "$(touch x) `y` ```", "a b;c"]
    pytester.makepyfile(test_model=GRAPH_TESTS.replace("range(3)", repr(ids)))
    pytester.makepyfile(test_other=GRAPH_TESTS.replace("model.txt", "other.txt"))
    for ops, options in ((("silu", "silu"), ["--snapshot-update"]), (("gelu", "relu"), [])):
        for name, op in zip(("model.txt", "other.txt"), ops, strict=True):
            (pytester.path / name).write_text(render(snapshot(mlp(op))))
        text = report(pytester, *options, "--rockskip-received=new ones")
        assert bool(commands(text)) == (not options)
    everything, first, _ = commands(text)
    assert everything == "rockskip accept 'new ones'"
    pytester.runpytest(*shlex.split(first)[1:]).assert_outcomes(passed=3)
    result = pytester.runpytest()
    result.assert_outcomes(passed=3, failed=3)
    result.stdout.no_fnmatch_line("FAILED test_model.py*")


def test_a_missing_and_a_damaged_file_each_give_their_cause_and_next_step(pytester):
    pytester.makepyfile(test_model=GRAPH_TESTS)
    (pytester.path / "model.txt").write_text(render(snapshot(mlp())))
    pytester.runpytest("--snapshot-update")
    missing, damaged, _ = sorted(pytester.path.rglob("*.fx"))
    missing.unlink()
    damaged.write_text(damaged.read_text().replace("detail", "<<<<<<< HEAD\ndetail"))
    _, first, second = report(pytester).split("### Run")[0].split("#### ")
    assert first.startswith("`the snapshot file is missing") and "To record it:" in first
    assert ".fx:4: the snapshot has merge conflict markers`" in second
    assert "Restore it from version control, or record it again:" in second


@pytest.mark.parametrize("options", [[], ["-n1", "--dist=loadgroup"]], ids=["plain", "grouped"])
def test_a_rule_whose_test_surprised_it_comes_first(pytester, options):
    pytester.makepyfile(
        test_a="""
        import pytest
        pytestmark = pytest.mark.xdist_group("g")
        def test_fails(): assert 0
        def test_known(): assert 0
        def test_other(): 1 / 0
        def test_passes(): pass
        """
    )
    rules = xfail("test_known") + xfail("test_other", 'error = "KeyError"') + xfail("test_passes")
    (pytester.path / "rockskip.toml").write_text(f"version = 1\n{rules}")
    run, skips = report(pytester, *options).split("### Skips")
    assert re.findall(r"- \*\*(.*?)\*\*: `test_a.py::(\w+)", run) == [
        ("failed differently", "test_other"),
        ("passed under xfail", "test_passes"),
        ("failed", "test_fails"),
    ]
    assert re.findall(r"- xfail(.*?): ", skips) == [
        ", **1 failed differently**",
        ", **1 passed under xfail**",
        "",
    ]


def test_a_whole_file_is_not_one_test_and_rules_that_are_off_are_not_absent(pytester):
    pytester.makepyfile(test_a="def test_a(): pass\ndef test_b(): pass", test_b=PASSING)
    (pytester.path / "rockskip.toml").write_text(
        'version = 1\n[[rule]]\ntests = ["test_a.py"]\nreason = "Slow"'
    )
    assert "covering 1 whole file.\n\n- skip: `Slow` &middot; `1 whole file`" in report(pytester)
    off = report(pytester, "--rockskip-mode=off")
    assert "Rules are off" in off and "No skip rules" not in off


def test_an_audit_names_the_tests_that_passed_and_calls_a_deleted_file_dead_in_both_views(pytester):
    pytester.makepyfile(test_a="def test_mended(): pass\ndef test_broken(): assert 0")
    rule = '[[rule]]\ntests = ["test_a.py::test_*", "test_deleted.py::test_a"]\nreason = "Slow"'
    (pytester.path / "rockskip.toml").write_text(f"version = 1\n{rule}")
    audit, skips = report(pytester, "--rockskip-mode=audit").split("### Audit")[1].split("### Skips")
    assert "- **dead**: `test_deleted.py::test_a`" in audit
    assert "dead: test_deleted.py::test_a" in skips
    assert "passed: test_a.py::test_mended" in audit and "passed: test_a.py::test_broken" not in audit
    assert commands(audit)[0].startswith("rockskip audit --write")


def test_a_budget_is_reported_whichever_way_it_went(pytester):
    def run(causes, *options):
        (pytester.path / "model.txt").write_text(render(noted(*map(note, causes), detail="budget")))
        return report(pytester, *options)

    pytester.makepyfile(test_model=GRAPH_TESTS)
    run(["item"], "--snapshot-update")
    assert "#### `over budget: breaks 1 -> 2 (model.py, in forward: print)`" in run(["item", "print"])
    better = run([])
    assert "This run passed" in better and "#### `under budget: breaks 1 -> 0`" in better
    assert "To tighten the budget in 3 tests:" in better
    assert "**fails the run**" in run([], "--rockskip-strict")


@pytest.fixture
def edited(pytester):
    """Three tests whose snapshots have changed."""
    pytester.makepyfile(test_model=GRAPH_TESTS)
    (pytester.path / "model.txt").write_text(render(snapshot(mlp())))
    pytester.runpytest("--snapshot-update")
    (pytester.path / "model.txt").write_text(render(snapshot(mlp("gelu"))))


def test_a_received_folder_is_offered_only_if_it_holds_what_this_run_showed(pytester, edited):
    assert "rockskip accept" not in report(pytester)
    assert commands(report(pytester, "--rockskip-received=new", "-k0"))[0] == "rockskip accept new"
    assert commands(report(pytester, "--rockskip-received=new", "-k1"))[0] == "rockskip diff snapshots new"


def test_a_test_that_may_have_stopped_before_a_check_is_in_no_command(pytester, edited):
    pytester.makepyfile(test_model=f"{GRAPH_TESTS}    assert n != 1\n")
    text = report(pytester, "--rockskip-received=new")
    assert re.findall(r"test_block\[(\d)\]", commands(text)[1]) == ["0", "2"]
    assert re.search(r"test_block\[1\].*also fails in another way", text)


def test_diffs_have_colour_in_the_terminal_alone(pytester, edited):
    files = {"--junitxml": "junit.xml", "--rockskip-report": "report.html", "--rockskip-log": "logs"}
    out = pytester.runpytest(
        "--color=yes", *(f"{option}={name}" for option, name in files.items())
    ).stdout.str()
    assert "\n\x1b[32m+    layers.0.act/gelu_0" in out and "\n\x1b[31m-    layers.0.act/silu_0" in out
    assert "\n+2 aten.gelu.default" in out
    for path in (pytester.path / "junit.xml", pytester.path / "report.html", *pytester.path.glob("logs/*")):
        text = path.read_text(encoding="utf-8")
        assert "gelu" in text and "[32m" not in text
    assert "\x1b" not in pytester.runpytest("--color=no").stdout.str()
