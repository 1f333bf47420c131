import pytest

from tests.command import collected, imported, rockskip, write

IDS = (
    "test_cuda.py::TestCuda::test_memory",
    "test_cuda.py::TestCuda::test_moved",
    "test_torch.py::TestTorch::test_print",
    "test_torch.py::TestTorch::test_print_cpu",
    "test_fx.py::TestFX::test_Print_graph",
    "onnx/test_export.py::TestExport::test_opset",
)


def compared(sections, *options):
    return imported("generic.py", f"skip_tests = {sections}", collected(*IDS), *options)


def test_dead_and_misfiled_entries_are_reported_and_kept():
    result = compared({"common": {"torch": ["test_gone", "test_moved"], "absent": ["test_a"]}})
    assert result.patterns == [
        "test_torch.py::test_gone*",
        "test_torch.py::test_moved*",
        "test_absent.py::test_a*",
    ]
    assert "test_torch.py::test_gone* is dead: it matches no collected test" in result.warnings
    assert "test_moved* is filed under the wrong module: it matches only in test_cuda.py" in result.warnings
    assert "is dead: no collected file matches test_absent.py" in result.warnings


@pytest.mark.parametrize(
    ("module", "name", "pattern"),
    [
        ("cuad", "test_memory", "test_cuda.py::test_memory*"),
        ("onnx", "test_opset", "onnx/::test_opset*"),
        ("cuad", "test_print", "test_cuad.py::test_print*"),
        ("nn", "test_Print", "test_nn.py::test_Print*"),
    ],
)
def test_a_file_name_is_mended_only_if_a_file_much_like_it_holds_the_test(module, name, pattern):
    assert compared({"common": {module: [name]}}).patterns == [pattern]


def test_hidden_tests_are_reported_and_kept_once_for_the_widest_platform():
    sections = {"windows": {"torch": ["test_print"]}, "common": {"torch": ["test_print"]}}
    result = compared(sections)
    assert "test_print was hiding 1 further test, which will now run" in result.warnings
    assert "    test_fx.py::TestFX::test_Print_graph\n" in result.warnings
    *listed, hidden = compared(sections, "--keep-hidden").rules
    assert [rule.patterns[0].text for rule in listed] == result.patterns
    assert (hidden.patterns[0].text, str(hidden.when)) == (IDS[4], "backend is rocm")


def test_an_exact_id_that_becomes_wider_is_reported():
    wider = ("test_a.py::A::test_b", "nn/test_a.py::test_b")
    result = imported("list.txt", "test_a.py::test_b", collected("test_a.py::test_b[1]", *wider))
    assert result.warnings.splitlines() == [
        "warning: list.txt:1: as a pattern, test_a.py::test_b also covers 2 other tests:",
        *(f"    {test}" for test in wider),
    ]


def test_a_name_that_a_mistake_kept_from_k_hid_nothing():
    text = 'skip_tests = {"common": {"torch": ["test_print" "test_other"]}}'
    assert "was hiding" not in imported("generic.py", text, collected(*IDS)).warnings


def test_with_keep_hidden_the_table_skips_just_what_k_deselects(pytester):
    pytester.makepyfile(
        test_nn="""
        import pytest
        class TestNN:
            def test_Conv2d(self): pass
            def test_convert(self): pass
            def test_loss_cpu(self): pass
            def test_loss_cuda(self): pass
        class TestNNMore:
            def test_pool(self): pass
        def test_pool(): pass
        @pytest.mark.parametrize("x", ["test_conv", "other"])
        def test_param(x): pass
        """,
        test_convolution="def test_anything(): pass",
        test_ops="def test_conv3d(): pass\ndef test_add(): pass",
    )
    names = ["test_Conv", "(test_loss and not cpu)", "(TestNN and test_pool)"]
    write("generic.py", f"skip_tests = {{'common': {{'nn': {names}}}}}")
    write("ids.txt", str(pytester.runpytest("--collect-only", "-q").stdout))

    def passing(*options):
        return {report.nodeid for report in pytester.inline_run(*options).listoutcomes()[0]}

    before = passing("-k", " and ".join(f"not {name}" for name in names))
    assert (
        rockskip("import", "generic.py", "--collected=ids.txt", "--keep-hidden", "-o", "rockskip.toml").status
        == 0
    )
    assert passing("--rockskip-platform=gpu=gfx942") == before
    assert len(before) == 4


def test_a_function_outside_any_class_is_found_in_its_real_file():
    text = 'skip_tests = {"common": {"torch": ["test_moved"], "cuad": ["test_memory"]}}'
    ids = collected("test_torch.py::test_a", "test_cuda.py::test_moved", "test_cuda.py::test_memory")
    result = imported("generic.py", text, ids)
    assert "test_moved* is filed under the wrong module: it matches only in test_cuda.py" in result.warnings
    assert result.patterns[1] == "test_cuda.py::test_memory*"
