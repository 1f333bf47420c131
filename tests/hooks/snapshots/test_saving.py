import errno
import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from pytest_rockskip.files import remove_drafts

FILE = "snapshots/test_m/test_a.torch2.13-cpu.fx"

EXPECTED_TO_FAIL = """
    @pytest.mark.xfail(strict=True, raises=AssertionError)
    def test_a(graph_snapshot): graph_snapshot.check()

    def test_marked_while_running(graph_snapshot, request):
        request.applymarker(pytest.mark.xfail)
        graph_snapshot.check()

    class TestUnit(unittest.TestCase):
        @pytest.fixture(autouse=True)
        def bind(self, graph_snapshot): self.graph_snapshot = graph_snapshot

        @unittest.expectedFailure
        def test_b(self): self.graph_snapshot.check()
"""

DUMP_CHANGES = """
    import json
    from pytest_rockskip.hooks.snapshots.delivery import results_of

    def pytest_sessionfinish(session):
        if not hasattr(session.config, "workerinput"):
            rows = [
                [c.nodeid, c.file, c.status, c.old and list(c.old.ops["forward"])]
                + [str(c.new.origin), c.breaks[0].line]
                for c in results_of(session.config) if c.new
            ]
            (session.config.rootpath / "changes.json").write_text(json.dumps(rows))
"""


def changes(project):
    return json.loads((project.root / "changes.json").read_text())


def test_nothing_is_recorded_or_received_under_xfail(project):
    project.tests(EXPECTED_TO_FAIL)
    project.put(FILE, "tanh")
    before = project.contents()
    project.update("--rockskip-received=out").assert_outcomes(xfailed=3)
    assert project.contents() == before
    assert project.stored("out/test_m") == {}


def test_an_xfail_after_the_check_takes_the_recording_back(project):
    project.tests("def test_a(graph_snapshot): graph_snapshot.check(); pytest.xfail('wrong result')")
    project.update().assert_outcomes(xfailed=1)
    assert not project.snapshots.exists()


@pytest.mark.parametrize("action", ["xfail", "flaky"])
def test_nothing_is_recorded_under_a_rule(project, action):
    source = f"""
        def test_a(graph_snapshot): graph_snapshot.check()
        @pytest.mark.rockskip(action="{action}", reason="wrong here")
        def test_b(graph_snapshot): graph_snapshot.check()
    """
    project.tests(source)
    rule = f'version = 1\n[[rule]]\ntests = ["test_a"]\naction = "{action}"\nreason = "wrong here"'
    project.write("rockskip.toml", rule)
    project.update("--rockskip-received=out").assert_outcomes(xfailed=2)
    project.run("--snapshot-update", "--rockskip-mode=off", "-k", "test_a").assert_outcomes(passed=1)
    assert project.stored() == {"test_a.torch2.13-cpu": "relu"}
    assert project.stored("out/test_m") == {}


def test_an_xfail_that_does_not_apply_records(project):
    source = """
        @pytest.mark.xfail(False, reason="elsewhere")
        def test_a(graph_snapshot): graph_snapshot.check()
    """
    project.tests(source)
    project.update()
    assert len(project.stored()) == 1


def test_new_only_records_what_is_missing_and_changes_nothing(project, pytestconfig):
    if not hasattr(pytestconfig.option, "update_new_snapshots_only"):
        pytest.skip("this syrupy has no --snapshot-update-new-only")
    project.run("--snapshot-update-new-only").assert_outcomes(passed=1)
    for platform in ("2.13-cpu", "2.14-cpu"):
        project.run("--snapshot-update-new-only", op="tanh", on=platform).assert_outcomes(failed=1)
    assert project.stored() == {"test_a.torch2.13-cpu": "relu"}


def test_a_full_disk_fails_the_test_and_keeps_the_old_file(project, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    project.update()
    project.put("snapshots/test_gone/test_a.torch2.13-cpu.fx")
    before = project.contents()
    monkeypatch.setattr(os, "fsync", no_space)
    result = project.run("--snapshot-update", "--rockskip-prune", op="tanh")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["*test_a.torch2.13-cpu.fx: cannot write it: No space left*", "nothing pruned*"]
    )
    result.stdout.no_fnmatch_line("*snapshot updated*")
    assert result.ret == 1
    assert project.contents() == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
@pytest.mark.parametrize("mode", [0o555, 0o444, None])
def test_a_folder_that_cannot_be_written_gives_a_message(project, mode):
    # Root ignores permissions, so the run becomes another user's, in a folder that this one may enter.
    project.hooks("def pytest_runtest_setup(): os.seteuid(os.getuid() or 65534)")
    with tempfile.TemporaryDirectory() as place, pytest.MonkeyPatch.context() as patch:
        shutil.copytree(project.root, place, dirs_exist_ok=True)
        Path(place).chmod(0o755)
        patch.chdir(place)
        folder = Path(place, "snapshots/test_m")
        if mode is None:
            project.write(folder, "a file")
        else:
            project.put(folder / "test_a.torch2.13-cpu.fx")
            project.write(folder / ".syrupy-0.tmp", "")
            folder.chmod(mode)
        try:
            result = project.run("--snapshot-update", "-p", "no:cacheprovider", op="tanh")
        finally:
            os.seteuid(os.getuid())
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*test_a.torch2.13-cpu.fx: cannot write it: *"])
    result.stdout.no_fnmatch_line("*snapshot updated*")
    assert result.ret == 1 and "Traceback" not in result.stderr.str()


def test_a_run_removes_the_drafts_of_a_killed_one(project):
    project.update()
    mine = project.write("snapshots/test_m/.rockskip-notes.tmp", "mine")
    for options in ([], ["--rockskip-received=out"]):
        folders = ["snapshots/test_gone", *(["out/test_m"] if options else [])]
        drafts = [project.write(f"{folder}/.rockskip-0123456789ab.tmp", "half") for folder in folders]
        project.run(*options).assert_outcomes(passed=1)
        assert not any(draft.exists() for draft in drafts)
    assert mine.exists()


def test_a_live_run_survives_the_removal_of_its_draft(project, monkeypatch):
    sweeps = [lambda: remove_drafts(project.snapshots)] * 2
    monkeypatch.setattr(os, "fsync", lambda _: sweeps and sweeps.pop()())
    project.update()
    assert not sweeps and list(project.contents()) == ["test_m/test_a.torch2.13-cpu.fx"]


def test_a_budget_fails_only_when_it_gets_worse(project):
    def run(breaks, *args, op="relu"):
        project.tests(f"def test_a(graph_snapshot): graph_snapshot.check(detail='budget', breaks={breaks})")
        return project.run(*args, op=op)

    run(0).assert_outcomes(failed=1)
    run(2, "--snapshot-update")
    recorded = project.contents()
    run(2, "--snapshot-update", "--rockskip-strict", op="tanh").stdout.no_fnmatch_line("*improved*")
    run(3).assert_outcomes(failed=1)

    better = run(1)
    better.stdout.fnmatch_lines(
        ["1 budget improved:", "to tighten*: pytest test_m.py::test_a --snapshot-update"]
    )
    strict = run(1, "--rockskip-strict", "--rockskip-received=out")
    strict.stdout.fnmatch_lines(["error: 1 budget improved, and --rockskip-strict wants*"])
    assert (better.ret, strict.ret) == (0, 1) and project.contents() == recorded
    assert project.accept("out") == 0
    run(2).assert_outcomes(failed=1)
    assert run(0, "--rockskip-strict", "--snapshot-update").ret == 0
    run(1).assert_outcomes(failed=1)


def test_ordinary_syrupy_snapshots_behave_as_before(project):
    source = """
        def test_a(graph_snapshot, snapshot):
            assert snapshot == "first"
            graph_snapshot.check()
            assert snapshot == "second"
        def test_old(snapshot): assert snapshot == 1
    """
    project.tests(source)
    project.put("snapshots/test_m/test_a.torch2.13-rocm.fx", "tanh", "2.13-rocm-gfx942")
    project.update().stdout.fnmatch_lines(["*generated*"])
    amber = project.root / "__snapshots__/test_m.ambr"
    assert "# name: test_a.1\n  'second'" in amber.read_text()
    graphs = project.contents()

    project.tests(source.replace("def test_old", "def old"))
    unused = project.run("--rockskip-prune")
    unused.stdout.fnmatch_lines(["*1 snapshot unused*"])
    assert unused.ret == 1 and "test_old" in amber.read_text()
    project.update().stdout.fnmatch_lines(["*1 unused snapshot deleted*"])
    assert "test_old" not in amber.read_text()
    assert project.contents() == graphs


def test_graph_checks_do_not_change_how_syrupy_finds_orphans(project):
    def orphan_survives(body):
        project.tests("def test_a(snapshot): assert snapshot == 1")
        project.update()
        project.tests(f"def test_a(graph_snapshot): {body}")
        project.update()
        return (project.root / "__snapshots__/test_m.ambr").exists()

    assert orphan_survives("graph_snapshot.check()") == orphan_survives("pass")


@pytest.mark.parametrize(
    "option",
    ["--snapshot-dirname=snapshots", "--snapshot-dirname={root}", "--snapshot-dirname=./snapshots/test_m"],
)
def test_syrupy_may_not_share_the_folder(project, option):
    option = option.format(root=project.root)
    project.run(option).stdout.fnmatch_lines(["syrupy's folder * overlaps the graph snapshots*"])
    project.update()
    result = project.run("--snapshot-update", option, "-k", "nothing")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert len(project.stored()) == 1


def test_a_project_without_graph_snapshots_may_give_syrupy_that_folder(project):
    project.tests("def test_a(snapshot): assert snapshot == 1")
    result = project.update("--snapshot-dirname=snapshots")
    assert "graph snapshots" not in result.stdout.str()
    assert list(project.contents()) == ["test_m.ambr"]


def test_xdist_gives_the_same_files_and_changes_as_one_process(project):
    source = """
        @pytest.mark.xdist_group("g")
        @pytest.mark.parametrize("n", range(4))
        def test_a(graph_snapshot, n): graph_snapshot.check()
        def test_b(graph_snapshot): graph_snapshot.check("same")
        @pytest.mark.skip
        def test_skipped(graph_snapshot): pass
    """
    project.tests(source)
    project.hooks(DUMP_CHANGES)
    results = []
    for options in ([], ["-n2", "--dist=loadgroup"]):
        for path in project.snapshots.rglob("*.fx"):
            path.unlink()
        for stem, op in {"test_a[0]": "old", "test_b": "same", "test_skipped": "x", "test_gone": "x"}.items():
            project.put(f"snapshots/test_m/{stem}.torch2.12-cpu.fx", op, "2.12-cpu")
        project.update("--rockskip-prune", *options)
        results.append((project.contents(), changes(project)))
    assert results[0] == results[1]
    assert len(project.stored()) == 7 and "test_gone.torch2.12-cpu" not in project.stored()
    file = "snapshots/test_m/test_a[0].torch2.13-cpu.fx"
    platform = "os=linux,backend=cpu,torch=2.13.0"
    assert changes(project)[0] == ["test_m.py::test_a[0]", file, "updated", ["aten.old.default"], platform, 7]


def test_changes_say_what_failed_and_what_was_warned_of(project):
    project.tests("\n".join(f"def test_{name}(graph_snapshot): graph_snapshot.check()" for name in "abcd"))
    project.hooks(DUMP_CHANGES)
    project.put(FILE, "old")
    project.put("snapshots/test_m/test_b.torch2.12-cpu.fx", "old", "2.12-cpu")
    project.put("snapshots/test_m/test_d.torch2.13-cpu.fx")
    project.run("--rockskip-other-torch=warn")
    assert [row[1:4] for row in changes(project)] == [
        [FILE, "failed", ["aten.old.default"]],
        ["snapshots/test_m/test_b.torch2.12-cpu.fx", "warned", ["aten.old.default"]],
        ["snapshots/test_m/test_c.torch2.13-cpu.fx", "failed", None],
    ]


def test_workers_on_different_gpus_update_at_once(project):
    source = """
        def test_a(graph_snapshot): graph_snapshot.check(graph_snapshot.platform.split("-")[-1])
        def test_b(graph_snapshot): graph_snapshot.check("new" if "942" in graph_snapshot.platform else "old")
        def test_c(graph_snapshot): graph_snapshot.check("same")
    """
    project.tests(source)
    project.put("snapshots/test_m/test_b.torch2.13-rocm.fx", "old", "2.13-rocm-gfx942")
    project.update("-n2", "--dist=each", on="2.13-rocm-gfx950 2.13-rocm-gfx942")
    assert project.stored() == {
        "test_a.torch2.13-rocm": "gfx942",
        "test_a.torch2.13-rocm-gfx950": "gfx950",
        "test_b.torch2.13-rocm": "new",
        "test_b.torch2.13-rocm-gfx950": "old",
        "test_c.torch2.13-rocm": "same",
    }


def test_like_workers_that_disagree_record_nothing(project):
    project.tests("def test_a(graph_snapshot, worker_id): graph_snapshot.check(worker_id)")
    result = project.run("--snapshot-update", "-n2", "--dist=each")
    result.stdout.fnmatch_lines(["error: *found different graphs*"])
    assert result.ret == 1 and not project.snapshots.exists()


@pytest.mark.usefixtures("forked")
def test_a_forked_test_records_too(project):
    project.update("--forked")
    assert project.stored() == {"test_a.torch2.13-cpu": "relu"}


def test_a_crashed_worker_costs_only_its_test(project):
    source = """
        def test_a(graph_snapshot): graph_snapshot.check()
        def test_crash(graph_snapshot): os._exit(1)
    """
    project.tests(source)
    project.put("snapshots/test_m/test_crash.torch2.13-cpu.fx")
    project.put("snapshots/test_m/test_gone.torch2.13-cpu.fx")
    result = project.run("--snapshot-update", "--rockskip-prune", "-n1", "--max-worker-restart=0")
    result.stdout.fnmatch_lines(["nothing pruned*"])
    assert len(project.stored()) == 3
