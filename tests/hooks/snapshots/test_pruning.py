import pytest

TWO_TESTS = """
    def test_a(graph_snapshot): graph_snapshot.check()
    def test_b(graph_snapshot): graph_snapshot.check()
"""
ROCM = "2.13-rocm-gfx942"


def put(project, *names):
    """Store `test_a.torch2.13-rocm` and the like, as recorded on the platform in the name."""
    for name in names:
        platform = name.rpartition(".torch")[2]
        project.put(f"snapshots/test_m/{name}.fx", on=ROCM if platform == "2.13-rocm" else platform)


def prune(project, *args, **options):
    """The files that went, and the output."""
    before = project.contents()
    result = project.run("--rockskip-prune", *args, **options)
    return sorted(before.keys() - project.contents().keys()), result.stdout


def test_a_deleted_test_loses_its_files_for_every_platform(project):
    put(project, "test_a.torch2.13-cpu", "test_a.torch2.9-cpu", "test_a.torch2.13-rocm")
    put(project, "test_gone.torch2.13-cpu", "test_gone.x.torch2.13-rocm", "TestGone.test_z.torch2.9-cpu")
    project.put("snapshots/old/test_file/test_a.torch2.13-rocm.fx")
    before = project.contents()
    project.update()
    assert project.contents() == before

    _, output = prune(project)
    output.fnmatch_lines(["deleted snapshots/test_m/test_gone.torch2.13-cpu.fx", "graph snapshots pruned: 4"])
    assert sorted(project.stored()) == [
        "test_a.torch2.13-cpu",
        "test_a.torch2.13-rocm",
        "test_a.torch2.9-cpu",
    ]
    assert not (project.snapshots / "old").exists()


@pytest.mark.parametrize(
    ("args", "ending", "why"),
    [
        (["-k", "test_a"], "", "test_m.py::test_b was deselected*"),
        (["-m", "not slow"], "@pytest.mark.slow\ndef test_c(): pass", "*test_c was deselected*"),
        (["--deselect=test_m.py::test_b"], "", "*test_b was deselected*"),
        (["test_m.py::test_a"], "", "the command line names single tests"),
        (["test_m.py"], "", "this one left out test_other.py"),
        (["--ignore=test_other.py"], "", "this one left out test_other.py"),
        (["--ignore-glob=*other*"], "", "this one left out test_other.py"),
        (["--lf"], "", "this one has --lf"),
        (["--collect-only"], "", "this one has --collect-only"),
        (["--setup-plan"], "", "this one has --setup-only*"),
        (["-x"], "def test_c(): assert False", "this one did not pass"),
        ([], "import no_such_module", "this one did not pass"),
        (["--continue-on-collection-errors"], "import no_such_module", "this one did not pass"),
        ([], "def test_c(): raise KeyboardInterrupt", "this one did not pass"),
        ([], "def test_c(): pytest.exit('enough', returncode=0)", "*test_c was deselected or did not run"),
    ],
)
def test_an_incomplete_run_loses_nothing_and_says_why(project, args, ending, why):
    project.write("pytest.ini", "[pytest]\nmarkers = slow")
    project.tests(TWO_TESTS.replace("\n    ", "\n") + ending)
    project.tests(TWO_TESTS, "test_other.py")
    put(project, "test_a.torch2.13-cpu", "test_b.torch2.13-cpu", "test_gone.torch2.13-cpu")
    for name in "ab":
        project.put(f"snapshots/test_other/test_{name}.torch2.13-cpu.fx")
    gone, output = prune(project, "--snapshot-update", *args)
    assert gone == []
    output.fnmatch_lines([f"nothing pruned: that needs a complete green run, and {why}"])


def test_a_sharding_plugin_makes_a_run_incomplete(project):
    project.tests(TWO_TESTS)
    project.hooks("def pytest_collection_modifyitems(items): del items[1:]")
    put(project, "test_a.torch2.13-cpu", "test_b.torch2.13-cpu", "test_gone.torch2.13-cpu")
    assert prune(project)[0] == []


def test_a_folder_that_holds_all_graph_tests_is_a_complete_run(project):
    project.tests(TWO_TESTS, "tests/test_n.py")
    project.put("snapshots/tests/test_gone/test_a.torch2.13-cpu.fx")
    assert prune(project, "tests", "--snapshot-update")[0] == ["tests/test_gone/test_a.torch2.13-cpu.fx"]


def test_skipped_and_xfailed_tests_keep_their_files(project):
    source = """
        @pytest.mark.parametrize("device", ["cuda:0", "a/b"])
        def test_param(graph_snapshot, device):
            graph_snapshot.check(name=str(1))
            if os.environ["STAND_IN_OP"] == "later": pytest.skip()
            graph_snapshot.check(name=str(2))
        @pytest.mark.xfail(os.environ["STAND_IN_OP"] == "later", reason="broken")
        def test_xfail(graph_snapshot):
            graph_snapshot.check()
            graph_snapshot.check(name=str(2))
    """
    project.tests(source.replace("name=str(1)", "'relu', name=str(1)"))
    for name in ("test_import.py", "test_ignored.py", "test_ruled.py"):
        project.tests(TWO_TESTS, name)
    project.update()

    project.tests("pytest.importorskip('no_such_module')", "test_import.py")
    project.hooks("collect_ignore = ['test_ignored.py']")
    project.write("rockskip.toml", 'version = 1\n[[rule]]\ntests = ["test_ruled.py"]\nreason = "not here"')
    gone, output = prune(project, op="later")
    assert gone == []
    output.fnmatch_lines(
        [f"kept *: test_{name}.py was not collected whole" for name in ("ignored", "import")]
    )
    output.fnmatch_lines(["graph snapshots pruned: 0"])


def test_what_may_exist_on_another_platform_stays(project):
    source = """
        ON_GPU = False
        @pytest.mark.parametrize("device", ["cpu"] + ["cuda"] * ON_GPU)
        def test_a(graph_snapshot, device):
            graph_snapshot.check()
            if ON_GPU:
                graph_snapshot.check(name="Fused")
                graph_snapshot.check(name=f"on_{device}")
        def test_sometimes(graph_snapshot):
            if ON_GPU: graph_snapshot.check()
        if ON_GPU:
            def test_gpu(graph_snapshot): graph_snapshot.check()
            class TestGpu:
                def test_a(self, graph_snapshot): graph_snapshot.check()
    """
    project.tests(source.replace("False", "True"))
    project.update("-k", "gpu or sometimes")
    project.update(on=ROCM)
    next(project.snapshots.rglob("*cpu].Fused*")).unlink()
    put(
        project,
        "test_a[cpu].torch2.13-cpu",
        "test_a[cuda].torch2.13-cpu",
        "TestFooCUDA.test_a_cuda.torch2.13-rocm",
    )
    project.tests(source.replace('name=f"on_{device}"', 'name="later"').replace("False", "True"))
    project.update("-k", "test_a and cpu")

    project.tests(source)
    gone, output = prune(project)
    assert gone == ["test_m/test_a[cpu].later.torch2.13-cpu.fx"]
    for line in (
        "kept *Fused*-cpu.fx: its test did not make this check here, but still holds it",
        "kept *on_cpu*: its test lives on, and another platform recorded it",
        "kept *cuda].torch*: its parameter 'cuda' still stands in the test file*",
        "kept *test_a_cuda*: its test may be generated on the platform that recorded it",
        "kept *test_sometimes*: its test did not make this check here*",
        "kept *TestGpu*: TestGpu is still defined, but was not collected here",
    ):
        output.fnmatch_lines([line])


def test_inherited_tests_and_empty_parameter_lists_are_no_proof(project):
    source = """
        class TestUnit(unittest.IsolatedAsyncioTestCase):
            def test_a(self): pass
        class TestPlain:
            def test_a(self, graph_snapshot): graph_snapshot.check()
        @pytest.mark.parametrize("n", [])
        def test_empty(graph_snapshot, n): pass
    """
    project.tests(source)
    put(
        project,
        "TestUnit.test_b.torch2.13-rocm",
        "TestPlain.test_b.torch2.13-rocm",
        "test_empty[1].torch2.13-cpu",
    )
    assert prune(project, "--snapshot-update")[0] == ["test_m/TestPlain.test_b.torch2.13-rocm.fx"]


def test_a_dropped_parameter_or_renamed_check_goes(project):
    source = """
        @pytest.mark.parametrize("n", [1])
        def test_a(graph_snapshot, n): graph_snapshot.check(name="new")
    """
    project.tests(source)
    put(project, "test_a[1].new.torch2.13-cpu", "test_a[1].old.torch2.13-cpu", "test_a[1].old.torch2.13-rocm")
    put(project, "test_a[1].torch2.13-cpu", "test_a[1.5].new.torch2.13-cpu", "test_a[1.5].new.torch2.13-rocm")
    prune(project)
    assert sorted(project.stored()) == ["test_a[1].new.torch2.13-cpu", "test_a[1].old.torch2.13-rocm"]


def test_words_that_stand_in_the_source_by_chance_keep_nothing(project):
    source = """
        SIZES = {"small": 1, "large": 2}
        KINDS = ["dense"]
        def forward(): pass
        @pytest.mark.parametrize("size", ["small"])
        @pytest.mark.parametrize("kind", KINDS)
        def test_a(graph_snapshot, size, kind): graph_snapshot.check("sparse")
        @pytest.mark.parametrize("size", ["sma" + "l" * 2])
        def test_b(graph_snapshot, size): graph_snapshot.check("forward", name="new")
        class TestUnit(unittest.TestCase):
            def test_a(self): pass
    """
    project.tests(source)
    project.update()
    live = project.contents()
    here = ("test_a[dense-large]", "test_a[sparse-small]", "test_b[small].forward", "test_gone.forward")
    put(project, *(f"{stem}.torch2.13-cpu" for stem in here))
    put(project, *(f"{stem}.torch2.9-cpu" for stem in ("test_b[large]", "test_a_old", "TestUnit.test_gone")))
    prune(project)
    assert project.contents() == live


@pytest.mark.parametrize(
    "source",
    [
        "if os.name == 'gpu': test_gpu = make_test()",
        "for word in []: globals()[f'test_{word}'] = make_test()",
    ],
)
def test_a_test_that_another_platform_makes_without_def_keeps_its_files(project, source):
    project.tests(f"def test_a(): pass\n{source}")
    put(project, "test_gpu.torch2.13-rocm")
    assert prune(project)[0] == []


def test_parameters_are_followed_to_where_they_are_listed(project):
    source = """
        KINDS = ["plain"]
        if os.name == "gpu": KINDS.append("fused")
        def kinds(): return KINDS
        @pytest.mark.parametrize("kind", kinds())
        def test_a(graph_snapshot, kind): graph_snapshot.check()
        def test_b(graph_snapshot): id(graph_snapshot)
    """
    project.tests(source)
    put(project, "test_a[fused].torch2.13-cpu", "test_a[7].torch2.13-rocm", "test_b.torch2.13-cpu")
    assert prune(project, "--snapshot-update")[0] == []


@pytest.mark.parametrize("argument", ["", "graph_snapshot"])
def test_the_last_check_of_a_project_can_be_pruned(project, argument):
    from pytest_rockskip.platform.detect import detect_platform

    here = detect_platform([{"backend": ("cpu",)}])
    project.monkeypatch.setenv("STAND_IN_OS", here.os)
    project.update(on=".".join(here.torch.split(".")[:2]) + "-cpu")
    project.tests(f"def test_a({argument}): pass")
    assert len(prune(project)[0]) == 1


def test_a_dormant_test_whose_name_was_cut_short_keeps_its_files(project):
    name = "test_" + "long_" * 20
    project.tests(f"""
        def test_a(graph_snapshot): graph_snapshot.check("same")
        if os.environ["STAND_IN_OP"] == "relu":
            def {name}(graph_snapshot): graph_snapshot.check()
        """)
    project.update()
    assert prune(project, op="elsewhere")[0] == []


def test_files_that_are_not_ours_stay(project):
    project.update()
    for name in (
        "README.md",
        "test_m/notes.fx",
        "test_gone/picture.png",
        "test_gone/test_a.torch2.13-cpu.fx",
    ):
        project.write(f"snapshots/{name}", "mine")
    project.write("snapshots/test_gone/test_b.torch2.13-cpu.fx", "# rockskip graph snapshot, format 99")
    outside = project.put("outside/test_c.torch2.13-cpu.fx")
    (project.snapshots / "linked").symlink_to(outside.parent)
    gone, output = prune(project)
    assert gone == [] and outside.exists()
    output.fnmatch_lines(["kept *test_a*: not a graph snapshot*", "kept *test_b*: *newer format*"])


def test_a_folder_shared_with_other_projects_keeps_their_files(project, tmp_path):
    other = project.put(tmp_path / "test_theirs/test_a.torch2.13-cpu.fx")
    result = project.update("--rockskip-prune", "-o", f"rockskip_snapshot_dir={tmp_path}")
    result.stdout.fnmatch_lines(["kept *another project's"])
    assert other.exists()


ON_A_LAPTOP = """
HAS_GPU = False
@pytest.mark.parametrize("size", [1, 2])
def test_block(graph_snapshot, size):
    graph_snapshot.check(name="train")
    if HAS_GPU:
        graph_snapshot.check(name="fused")

@pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")
def test_skipped(graph_snapshot):
    graph_snapshot.check()

if HAS_GPU:
    def test_kernel(graph_snapshot):
        graph_snapshot.check()
"""


def test_a_file_goes_only_on_proof(project):
    project.tests(ON_A_LAPTOP)
    project.update()
    rows = [
        ("test_block[1].train", "2.13-rocm", "kept"),  # the check ran, so all its files stay
        ("test_skipped", "2.13-rocm", "kept"),  # a skipped or xfailed test proves nothing
        ("test_kernel", "2.13-rocm", "kept"),  # the test still stands in the source
        ("test_block[1].fused", "2.13-rocm", "kept"),  # so does the check's name
        ("test_old", "2.13-rocm", "deleted"),  # no platform can have this test
        (
            "test_block[3].train",
            "2.13-rocm",
            "deleted",
        ),  # the parameters are a literal list, the same everywhere
        (
            "test_block[1].eval",
            "2.13-cpu",
            "deleted",
        ),  # this platform recorded the check, and no longer makes it
        ("test_block[1].eval", "2.13-rocm", "kept"),  # only the platform that recorded it can tell
    ]
    paths = [project.put(f"snapshots/test_m/{stem}.torch{on}.fx", on=on) for stem, on, _ in rows]
    project.run("--rockskip-prune")
    assert ["kept" if path.exists() else "deleted" for path in paths] == [row[2] for row in rows]
