import os
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_rockskip.cli.main import main
from pytest_rockskip.graphs.formats import FIRST_PARTS
from pytest_rockskip.graphs.formats import write as render
from pytest_rockskip.graphs.snapshot import Fact, Origin
from pytest_rockskip.graphs.store.results import write_passed
from tests.graphs.diff.samples import LINUX, chain, snapshot


@pytest.fixture
def diff(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)
    return lambda *arguments: (main(["diff", *arguments]), *capsys.readouterr())


def write(name, *ops, origin=LINUX):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(render(snapshot(chain(*ops), origin=origin)), encoding="utf-8")


def listed(out):
    return sorted(line for line in out.splitlines() if line.startswith(("changed:", "added:", "removed:")))


def test_two_files(diff):
    write("a.fx", "sin")
    write("b.fx", "sin", origin=Origin("windows", "2.14.1", "rocm", "gfx1151"))
    write("c.fx", "cos")
    assert diff("a.fx", "b.fx") == (0, "no differences (1 comparison)\n", "")
    status, out, _ = diff("a.fx", "c.fx", "--report=review.md")
    assert status == 1
    assert out.startswith("changed: c.fx (compared with a.fx)\n+1 aten.cos.default, -1 aten.sin.default\n")
    assert '\n+    cos_0: "f32[4]" = aten.cos.default(arg0)\n' in out
    assert "+1 aten.cos.default, -1 aten.sin.default" in Path("review.md").read_text()


def test_the_null_device_stands_for_an_added_or_deleted_file(diff):
    write("a.fx", "sin")
    assert diff("/dev/null", "a.fx")[1].startswith("added: a.fx\nnew snapshot: 1 graph\n")
    assert diff("a.fx", os.devnull)[1].startswith("removed: a.fx\nremoved snapshot: 1 graph\n")


def test_two_revisions_of_a_folder(diff):
    for name in ("a", "b", "same", "gone"):
        write(f"old/t/test_{name}.torch2.13-cpu.fx", "sin")
    for name, op in {"a": "cos", "b": "cos", "same": "sin", "extra": "tan"}.items():
        write(f"new/t/test_{name}.torch2.13-cpu.fx", op)
    Path("new/README.md").write_text("not a snapshot")
    status, out, _ = diff("old", "new")
    assert status == 1
    assert [line.split(".")[0] for line in listed(out)] == [
        "added: new/t/test_extra",
        "changed: new/t/test_a",
        "changed: new/t/test_b",
        "removed: old/t/test_gone",
    ]
    assert out.count("## graph 1: forward") == 1
    assert out.endswith("3 changes in 4 snapshots (5 comparisons)\n")


@pytest.mark.parametrize("variant", ["torch2.16-cpu", "torch2.9-cpu", "torch2.13-rocm-gfx942"])
def test_folders_of_other_platforms_pair_by_test(diff, variant):
    for name, op in {"same": "sin", "other": "cos"}.items():
        write(f"old/test_{name}.torch2.13-cpu.fx", "sin")
        write(f"new/test_{name}.{variant}.fx", op)
    assert listed(diff("old", "new")[1]) == [
        f"changed: new/test_other.{variant}.fx (compared with old/test_other.torch2.13-cpu.fx)"
    ]


def test_an_added_or_deleted_variant_is_compared_with_what_its_platform_reads_instead(diff):
    for folder in ("old", "new"):
        write(f"{folder}/t/test_a.torch2.13-cpu.fx", "sin")
        write(f"{folder}/t/test_a.torch2.13-cuda.fx", "tan")
    write("new/t/test_a.torch2.14-cuda.fx", "cos")
    added, kept = "new/t/test_a.torch2.14-cuda.fx", "old/t/test_a.torch2.13-cuda.fx"
    assert listed(diff("old", "new")[1]) == [f"changed: {added} (compared with {kept})"]
    assert listed(diff("new", "old")[1]) == [f"changed: {kept} (compared with {added})"]


def test_what_a_received_folder_lacks_is_unchanged(diff):
    for name in ("test_a.torch2.13-cpu", "test_a.torch2.13-rocm", "test_b.torch2.13-cpu"):
        write(f"snapshots/t/{name}.fx", "sin")
    for job in ("linux", "windows", "green"):
        write_passed(Path("jobs", job), [])
    write("jobs/linux/t/test_a.torch2.13-rocm-gfx942.fx", "cos")
    write("jobs/windows/t/test_new.torch2.13-cpu.fx", "cos")
    assert listed(diff("snapshots", "jobs")[1]) == [
        "added: jobs/windows/t/test_new.torch2.13-cpu.fx",
        "changed: jobs/linux/t/test_a.torch2.13-rocm-gfx942.fx"
        " (compared with snapshots/t/test_a.torch2.13-rocm.fx)",
    ]
    assert len(listed(diff("jobs", "snapshots")[1])) == 2
    assert diff("snapshots", "jobs/green")[0] == 0
    assert diff("jobs/linux", "jobs/green")[0] == 1


def test_a_damaged_file_does_not_hide_the_others(diff):
    for folder, op in (("old", "sin"), ("new", "cos")):
        write(f"{folder}/a.fx", op)
        write(f"{folder}/b.fx", op)
    Path("new/a.fx").write_text(Path("new/a.fx").read_text()[:200])
    status, out, err = diff("old", "new", "--report=review.html")
    assert status == 2
    assert listed(out) == ["changed: new/b.fx (compared with old/b.fx)"]
    assert "a.fx:" in err and "truncated" in err
    assert "truncated" in Path("review.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.fx missing", "missing: no such file or folder"),
        ("a.fx empty", "compare two files or two folders"),
        ("empty empty", "neither empty nor empty holds"),
        ("dump .", "holds no graphs dumped by depyf"),
        ("a.fx notes.txt", "notes.txt:1: not a graph snapshot"),
        ("a.fx a.fx --report=review.pdf", "must end in .html"),
    ],
)
def test_bad_input(diff, arguments, cause):
    write("a.fx", "sin")
    write("dump/__compiled_fn_1.Forward_graph.0.py")
    Path("empty").mkdir()
    Path("notes.txt").write_text("notes")
    status, out, err = diff(*arguments.split())
    assert (status, out) == (2, "")
    assert cause in err


def test_a_file_cannot_act_on_the_terminal(diff):
    write("a.fx", "sin")
    write("b.fx", "sin\x1b[2J")
    assert "\x1b" not in diff("a.fx", "b.fx")[1]


def test_it_starts_neither_torch_nor_pytest(diff):
    write("a.fx", "sin")
    write("b.fx", "cos")
    script = (
        "import sys; from pytest_rockskip.cli.main import main;"
        "assert main(['diff', 'a.fx', 'b.fx', '--report=r.html']) == 1;"
        "assert not {'torch', 'pytest'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


@pytest.mark.parametrize("other", ["missing", "notes.txt"])
def test_an_error_replaces_the_earlier_report(diff, other):
    write("a.fx", "sin")
    Path("notes.txt").write_text("notes")
    diff("a.fx", "a.fx", "--report=r.md")
    assert "No differences" in Path("r.md").read_text()
    assert diff("a.fx", other, "--report=r.md")[0] == 2
    text = Path("r.md").read_text()
    assert "ended in an error" in text and f"`{other}:" in text
    assert "No differences" not in text and "No graph snapshot changed" not in text


def test_folders_of_mixed_formats_are_compared_on_what_both_hold(diff):
    def put(name, op, format, eps):
        facts, older = ((Fact("number", "eps", eps),), {}) if format > 1 else ((), FIRST_PARTS)
        Path(name).parent.mkdir(exist_ok=True)
        Path(f"{name}.torch2.13-cpu.fx").write_text(
            render(snapshot(chain(op), older_parts=older, facts=facts))
        )

    for name, format, op, eps in (
        ("upgraded", 1, "sin", "2"),
        ("edited", 1, "cos", "1"),
        ("number", 2, "sin", "2"),
    ):
        put(f"old/{name}", "sin", format, "1")
        put(f"new/{name}", op, 2, eps)
    status, out, _ = diff("old", "new")
    assert status == 1
    assert [line.split(".")[0] for line in listed(out)] == ["changed: new/edited", "changed: new/number"]
    assert out.count("eps") == 2  # the summary line and its detail, for the one file that can tell


def test_the_report_of_a_received_folder_has_the_command_that_accepts_it(diff):
    write("snapshots/t/test_a.torch2.13-cpu.fx", "sin")
    write("job/t/test_a.torch2.13-cpu.fx", "cos")
    write_passed(Path("job"), [])
    diff("snapshots", "job", "--report=r.md")
    assert "```sh\nrockskip accept job\n```" in Path("r.md").read_text()


@pytest.mark.parametrize(("other", "said"), [("tan", "Jobs that conflict"), (None, "ended in an error")])
def test_nothing_is_offered_for_jobs_that_conflict_or_cannot_be_read(diff, other, said):
    write("snapshots/t/test_a.torch2.13-cpu.fx", "sin")
    for job, op in (("a", "cos"), ("b", other)):
        write(f"jobs/{job}/t/test_a.torch2.13-cpu.fx", op)
        write_passed(Path("jobs", job), [])
    if other is None:
        Path("jobs/b/t/test_a.torch2.13-cpu.fx").write_text("cut short")
    diff("snapshots", "jobs", "--report=r.md")
    text = Path("r.md").read_text()
    assert said in text and "jobs/b/t/test_a" in text
    assert "rockskip accept" not in text


def test_the_diff_has_colour_only_where_it_is_asked_for_and_never_in_the_report(diff, monkeypatch):
    write("a.fx", "sin")
    write("b.fx", "cos")
    monkeypatch.setenv("FORCE_COLOR", "1")
    out = diff("a.fx", "b.fx", "--report=r.md")[1]
    assert "\n+1 aten.cos" in out and "\n\x1b[32m+    cos_0" in out and "\n\x1b[31m-    sin_0" in out
    assert "x1b" not in ascii(Path("r.md").read_text())
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in diff("a.fx", "b.fx")[1]
