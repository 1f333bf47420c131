import shlex
import shutil
import xml.etree.ElementTree as ET

import pytest

from pytest_rockskip.graphs.diff.describe import describe_change
from tests.graphs.store.stand_in import snapshot

FILE = "snapshots/test_m/test_a.torch2.13-cpu.fx"


def test_missing_then_recorded_then_changed(project):
    missing = project.run()
    missing.assert_outcomes(failed=1)
    missing.stdout.fnmatch_lines(
        [f"*missing: {FILE}*", "to record it: pytest test_m.py::test_a --snapshot-update"]
    )
    assert not project.snapshots.exists()

    project.update().stdout.fnmatch_lines([f"wrote {FILE} (torch 2.14 and later will read it too)"])
    project.run("-W", "error").stdout.fnmatch_lines(["1 snapshot passed.", "*1 passed*"])
    project.run(op="tanh").assert_outcomes(failed=1)
    assert project.stored() == {"test_a.torch2.13-cpu": "relu"}
    project.update("-W", "error", op="tanh").stdout.fnmatch_lines(["1 snapshot updated."])
    assert project.stored() == {"test_a.torch2.13-cpu": "tanh"}


def test_layout_follows_the_test_file_class_and_name(project):
    project.write("pytest.ini", "[pytest]\nrockskip_snapshot_dir = data/graphs")
    source = """
        class TestBlock:
            @pytest.mark.parametrize("size", ["a-1"])
            def test_forward(self, graph_snapshot, size, monkeypatch, tmp_path):
                monkeypatch.chdir(tmp_path)
                graph_snapshot.check()
                graph_snapshot.check(name="eval")
    """
    project.tests(source, "tests/unit/test_block.py")
    project.monkeypatch.chdir(project.root / "tests")
    project.update("--rockskip-platform=gpu=gfx950,torch=2.9")
    assert sorted(project.contents("data/graphs")) == [
        "tests/unit/test_block/TestBlock.test_forward[a-1].eval.torch2.13-cpu.fx",
        "tests/unit/test_block/TestBlock.test_forward[a-1].torch2.13-cpu.fx",
    ]


def test_a_failure_opens_with_the_summary_and_ends_with_the_file_and_command(project):
    project.update(on="2.12-cpu")
    result = project.run("--junitxml=out.xml", op="tanh", on="2.13-rocm-gfx942")
    summary = describe_change(snapshot("relu"), snapshot("tanh"))[0]
    failure = ET.parse(project.root / "out.xml").find(".//failure")
    assert failure.get("message").splitlines()[0] == f"SnapshotError: {summary}"
    assert failure.text.splitlines()[0] == summary
    assert failure.text.splitlines()[-4:] == [
        "snapshot: snapshots/test_m/test_a.torch2.12-cpu.fx",
        "recorded on: os=linux,backend=cpu,torch=2.12.0",
        "this run: os=linux,backend=rocm,gpu=gfx942,torch=2.13.0",
        "to accept the change: pytest test_m.py::test_a --snapshot-update",
    ]
    assert "comparing.py" not in result.stdout.str()
    assert "recorded on" not in project.run(op="tanh", on="2.12-cpu").stdout.str()


def test_vv_shows_the_whole_diff(project):
    project.tests("def test_a(graph_snapshot): graph_snapshot.check(length=200)")
    project.update()
    assert "tanh_199" not in project.run(op="tanh").stdout.str()
    assert "tanh_199" in project.run("-vv", op="tanh").stdout.str()


def test_the_printed_command_records_that_test_alone(project):
    source = """
        @pytest.mark.parametrize("text", ["it's $HOME; a::b & `c`", "other"])
        def test_a(graph_snapshot, text): graph_snapshot.check()
    """
    project.tests(source)
    project.monkeypatch.setattr("sys.platform", "linux")
    lines = project.run("-x", "-o", "rockskip_snapshot_dir=else where").outlines
    command = next(line for line in lines if line.startswith("to record it: ")).partition(": ")[2]
    project.run(*shlex.split(command)[1:]).assert_outcomes(passed=1)
    assert len(project.contents("else where")) == 1


def test_awkward_ids_each_keep_their_own_graph(project):
    source = """
        IDS = ["cuda:0", "cuda0", "a/b", "../up", "größe", "A", "a", "x" * 300, "x" * 301, "a::b"]
        @pytest.mark.parametrize("text", IDS)
        def test_a(graph_snapshot, text): graph_snapshot.check(f"op{IDS.index(text)}", name=text)
    """
    project.tests(source)
    project.update("-W", "error")
    project.run("--rockskip-prune").assert_outcomes(passed=10)
    assert len({name.lower() for name in project.stored()}) == 10


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("check(); check()", "two checks would share a snapshot file: *without a name*"),
        ("check(name='x'); check(name='x')", "two checks would share a snapshot file: *named 'x'*"),
    ],
)
def test_two_checks_in_a_test_need_their_own_names(project, body, message):
    project.tests(f"def test_a(graph_snapshot): check = graph_snapshot.check; {body}")
    result = project.run("--snapshot-update")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([message])


def test_classes_that_differ_only_in_case_get_distinct_files(project):
    source = """
        class TestMLP:
            def test_a(self, graph_snapshot): graph_snapshot.check()
        class TestMlp(TestMLP): pass
    """
    project.tests(source)
    project.run("--snapshot-update", "test_m.py::TestMLP").assert_outcomes(passed=1)
    result = project.run()
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["to record it: pytest test_m.py::TestMlp::test_a --snapshot-update"])
    project.run("--snapshot-update", "--rockskip-prune").assert_outcomes(passed=2)
    assert len({name.lower() for name in project.stored()}) == 2


def test_two_tests_that_would_share_a_file_both_fail(project):
    source = """
        @pytest.mark.parametrize("y", ["c", "b-c"])
        @pytest.mark.parametrize("x", ["a-b", "a"])
        def test_b(graph_snapshot, x, y): graph_snapshot.check()
    """
    project.tests(source)
    result = project.run("--snapshot-update")
    ids = project.run("--collect-only", "-q").outlines
    if ids.count("test_m.py::test_b[a-b-c]") == 1:
        pytest.skip("this pytest makes stacked ids unique")
    result.assert_outcomes(passed=2, failed=2)
    result.stdout.fnmatch_lines(["two checks would share a snapshot file: *test_b*test_b*"])


def test_a_retried_test_does_not_clash_with_itself(project):
    pytest.importorskip("pytest_rerunfailures")
    project.monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:randomly -p no:cov")
    source = """
        attempts = []
        def test_a(graph_snapshot):
            attempts.append(1)
            graph_snapshot.check("tanh" if len(attempts) == 1 else "relu")
    """
    project.tests(source)
    project.put(FILE)
    result = project.run("--reruns=1", "--rockskip-received=out")
    assert result.parseoutcomes() == {"passed": 1, "rerun": 1}
    assert project.stored("out/test_m") == {}


def test_a_test_outside_the_root_directory_is_refused(project):
    (project.root / "elsewhere").mkdir()
    result = project.run("--snapshot-update", "--rootdir=elsewhere", "test_m.py")
    result.stdout.fnmatch_lines(["*test_m.py: lies outside the root directory*pass --rootdir=DIR"])
    assert not list(project.root.rglob("*.fx"))


def test_a_matrix_shares_a_file_until_it_diverges(project):
    project.update(on="2.12-cpu")
    before = project.contents()
    project.update(on="2.16-rocm-gfx942")
    assert project.contents() == before

    project.update(op="tanh", on="2.16-cpu")
    result = project.update(op="sin", on="2.13-cpu")
    result.stdout.fnmatch_lines(
        ["wrote *2.13-cpu.fx (torch 2.14 and later will read it too, until 2.16's own*"]
    )
    result = project.update(op="cos", on="2.11-cpu")
    result.stdout.fnmatch_lines(
        ["wrote *2.11-cpu.fx (no later series will read it*earlier series now read it*"]
    )
    project.run(op="sin", on="2.15-cpu").assert_outcomes(passed=1)
    assert len(project.stored()) == 4


def test_a_gpu_never_overwrites_what_another_recorded(project):
    project.update()
    project.update(op="a", on="2.13-rocm-gfx942")
    project.update(op="b", on="2.13-rocm-gfx950")
    project.update(op="c", on="2.13-rocm-gfx942")
    project.update(op="d", on="2.14-rocm-gfx950")
    project.update(op="e", on="2.14-rocm-gfx1151")
    assert project.stored() == {
        "test_a.torch2.13-cpu": "relu",
        "test_a.torch2.13-rocm": "c",
        "test_a.torch2.13-rocm-gfx950": "b",
        "test_a.torch2.14-rocm-gfx950": "d",
        "test_a.torch2.14-rocm-gfx1151": "e",
    }


def test_any_accelerator_has_files_of_its_own(project):
    project.update()
    devices = ["rocm-gfx1250", "rocm-gfx1250-strict", "xpu-pvc", "xpu-bmg", "npu-ascend910b1", "My_Chip"]
    for number, device in enumerate(devices):
        project.update(op=f"op{number}", on=f"2.13-{device}")
    for number, device in enumerate(devices):
        assert project.run("--rockskip-prune", op=f"op{number}", on=f"2.13-{device}").ret == 0
    endings = {"cpu", "rocm", "rocm-gfx1250-strict", "xpu", "xpu-bmg", "npu", "my_chip"}
    assert set(project.stored()) == {f"test_a.torch2.13-{ending}" for ending in endings}

    project.run("--rockskip-received=out", op="new", on="2.13-npu-ascend-950_pr")
    assert project.accept("out") == 0
    assert project.stored()["test_a.torch2.13-npu-ascend-950_pr"] == "new"


LONG = """
    @pytest.mark.parametrize("text", ["x" * 80 + "1", "x" * 80 + "2"])
    def test_a(graph_snapshot, text):
        graph_snapshot.check()
        graph_snapshot.check(name="n" * 45)
        if os.environ["STAND_IN_OP"] == "relu":
            graph_snapshot.check(name="some checks are made on one platform only")
"""


def test_new_paths_are_short_enough_for_windows_and_old_ones_stay(project):
    folder = "tests/" + "deep/" * 12 + "test_n"
    project.tests(LONG, f"{folder}.py")
    old = project.put(f"snapshots/{folder}/test_a[{'x' * 80}1].{'n' * 45}.torch2.13-cpu.fx", "old")
    project.update().stdout.fnmatch_lines([f"warning: 1 snapshot path may exceed *.{'n' * 45}.torch*"])
    stored = project.stored(f"snapshots/{folder}")
    assert len(stored) == 6 and stored[old.stem] == "relu"
    assert max(len(f"snapshots/{folder}/{stem}.fx") for stem in stored if stem != old.stem) < 180

    project.update("--rockskip-prune", op="tanh")
    assert project.stored(f"snapshots/{folder}").keys() == stored.keys()
    project.tests("def test_b(): pass", f"{folder}.py")
    project.update("--rockskip-prune")
    assert project.stored(f"snapshots/{folder}") == {}


def test_a_path_that_stays_too_long_comes_with_advice(project, capsys):
    project.tests(LONG, "deep/" * 34 + "test_n.py")
    project.run("--rockskip-received=out")
    project.update().stdout.fnmatch_lines(["warning: 6 snapshot paths *260*core.longpaths*"])
    shutil.rmtree(project.snapshots)
    assert project.accept("out") == 0
    assert "core.longpaths" in capsys.readouterr().err


def test_other_torch_warn_excuses_only_another_series(project):
    project.update()
    result = project.run("--rockskip-other-torch=warn", "-W", "error", op="tanh", on="2.14-cpu")
    result.assert_outcomes(passed=1, warnings=1)
    result.stdout.fnmatch_lines([f"*snapshot: {FILE}"])
    assert "snapshot failed" not in result.stdout.str()

    project.write("pytest.ini", "[pytest]\nrockskip_other_torch = warn")
    project.run(op="tanh", on="2.12-cpu").assert_outcomes(passed=1, warnings=1)
    project.run("--rockskip-other-torch=fail", op="tanh", on="2.14-cpu").assert_outcomes(failed=1)
    project.run(op="tanh", on="2.13-rocm-gfx942").assert_outcomes(failed=1)
    project.update(op="tanh", on="2.14-cpu")
    assert project.stored()["test_a.torch2.14-cpu"] == "tanh"
    project.write(FILE, "")
    project.run(on="2.12-cpu").assert_outcomes(failed=1)


def test_a_bad_other_torch_setting_is_an_error(project):
    project.write("pytest.ini", "[pytest]\nrockskip_other_torch = wran")
    message = ["*pytest.ini: rockskip_other_torch must be fail or warn, not 'wran'"]
    project.run().stdout.fnmatch_lines(message)
    project.run("--snapshot-update").stderr.fnmatch_lines(message)


def test_crlf_and_a_bom_still_match_and_are_left_alone(project):
    path = project.put(FILE)
    path.write_bytes(b"\xef\xbb\xbf" + path.read_text().replace("\n", "\r\n").encode())
    before = project.contents()
    project.run().assert_outcomes(passed=1)
    project.update()
    assert project.contents() == before


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-40], "truncated"),
        (lambda data: b"", "truncated"),
        (lambda data: data.replace(b"graphs: 1", b"<<<<<<< HEAD\ngraphs: 1"), "merge conflict markers"),
        (lambda data: data + b"\xff", "not valid UTF-8"),
    ],
)
def test_a_damaged_file_says_so_and_can_be_recorded_again(project, damage, cause):
    path = project.put(FILE)
    path.write_bytes(damage(path.read_bytes()))
    result = project.run()
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines([f"{FILE}*{cause}*", "*record it again: pytest *--snapshot-update"])
    project.update()
    assert project.stored() == {"test_a.torch2.13-cpu": "relu"}


@pytest.mark.parametrize("platform", ["2.13-cpu", "2.14-cpu"])
def test_a_newer_format_is_neither_overwritten_nor_hidden(project, platform):
    project.write(FILE, "# rockskip graph snapshot, format 99\nwho knows")
    before = project.contents()
    result = project.run("--snapshot-update", on=platform)
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*newer format 99*upgrade pytest-rockskip"])
    assert project.contents() == before


def test_a_part_from_a_later_release_is_neither_passed_nor_overwritten_nor_pruned(project):
    for path in (project.put(FILE), project.put("snapshots/test_gone/test_a.torch2.13-cpu.fx")):
        path.write_text(path.read_text().replace("breaks 1", "breaks 1, energy 1"))
    project.put("out/test_m/test_a.torch2.13-cpu.fx", "tanh")
    before = project.contents()
    result = project.run("--snapshot-update", "--rockskip-upgrade")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*.fx:3: *the part 'energy'*upgrade pytest-rockskip"])
    assert project.accept("out") == 2
    project.tests("def test_b(): pass")
    project.run("--rockskip-prune").assert_outcomes(passed=1)
    assert project.contents() == before


def test_the_printed_command_keeps_the_options_that_select_the_test(project):
    project.write("pytest.ini", "[pytest]\naddopts = -m 'not large'\nmarkers = large")
    project.hooks(
        """
        def pytest_addoption(parser): parser.addoption("--size", default="1")
        def pytest_generate_tests(metafunc): metafunc.parametrize("size", [metafunc.config.option.size])
        """
    )
    project.tests("@pytest.mark.large\ndef test_a(graph_snapshot, size): graph_snapshot.check()")
    project.monkeypatch.setattr("sys.platform", "linux")
    lines = project.run("-n1", "-m", "large", "--size", "8", "test_m.py").outlines
    command = next(line for line in lines if line.startswith("to record it: ")).partition(": ")[2]
    assert command == "pytest 'test_m.py::test_a[8]' --snapshot-update -m large --size 8"
    project.run(*shlex.split(command)[1:]).assert_outcomes(passed=1)


def test_a_check_works_without_syrupy_and_says_how_to_record(project):
    project.write("pytest.ini", "[pytest]\naddopts = -p no:syrupy")
    project.run().stdout.fnmatch_lines(["to record it: pytest test_m.py::test_a --snapshot-update -p syrupy"])
    project.update("-p", "syrupy")
    project.run().assert_outcomes(passed=1)
    project.run(op="tanh").assert_outcomes(failed=1)


def test_with_a_report_a_test_goes_on_and_fails_as_a_snapshot(project):
    project.tests("def test_a(graph_snapshot): graph_snapshot.check(); graph_snapshot.check(name='later')")
    project.hooks(
        """
        def pytest_runtest_makereport(call):
            if call.excinfo: print("raised", call.excinfo.typename)
        """
    )
    result = project.run("--rockskip-report=summary.md", "-s")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(
        ["*raised SnapshotError", "*missing: *test_a.torch*", "*missing: *test_a.later.*"]
    )
    assert "test_a.later" not in project.run().stdout.str()


def test_a_captured_run_in_which_nothing_compiled_says_so(project):
    said = "--rockskip-capture: nothing compiled in any test that passed*"
    project.update("--rockskip-capture=budget").stdout.no_fnmatch_line(said)
    project.tests("def test_b(): pass")
    project.run("--rockskip-capture=budget", "-n1").stdout.fnmatch_lines([said])
    for options in (["--rockskip-capture=off"], ["--rockskip-capture=budget", "--collect-only"]):
        project.run(*options).stdout.no_fnmatch_line(said)
