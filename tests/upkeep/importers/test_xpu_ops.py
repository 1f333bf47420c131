import pytest

from tests.command import collected, imported


def test_names_are_prefixes_and_fragments_on_xpu():
    result = imported(
        "skip_list_common.py",
        """
        skip_dict = {
            "../../nn/test_a.py": (
                # Not implemented
                "test_one_xpu",
                "_jiterator_",
            ),
            "test_runs_whole.py": None,
            ROOT + "/test_too.py": None,
        }
        """,
    )
    [rule] = result.rules
    assert result.patterns == ["nn/test_a.py::test_one_xpu*", "nn/test_a.py::*_jiterator_*"]
    assert (str(rule.when), rule.reason, result.warnings) == ("backend is xpu", "Not implemented", "")


def test_a_tag_for_the_card_takes_its_place():
    result = imported("skip_list_win_mtl.py", 'skip_dict = {"test_a.py": ("test_b",)}', "--platform=tag=mtl")
    assert str(result.rules[0].when) == "backend is xpu and os is windows and tag is mtl"


def test_a_tuple_without_its_comma_is_one_name():
    result = imported("list.py", 'skip_dict = {"test_a.py": ("test_b")}')
    assert result.patterns == ["test_a.py::test_b*"]
    assert "a missing comma makes 'test_a.py' a string" in result.warnings


@pytest.mark.parametrize(
    ("key", "path", "warning"),
    [
        (r'"nn\test_a.py"', "nn/test_a.py", r"the backslash of \t in the Windows path nn\test_a.py"),
        (r'"x\functorch\nn\test_a.py"', "x/functorch/nn/test_a.py", "Windows path"),
        (r'r"nn\test_a.py"', "nn/test_a.py", ""),
        (r'"x\\ops\\test_a.py"', "x/ops/test_a.py", ""),
        (r'"x\ops_test.py"', "x/ops_test.py", ""),
        (r'r"C:\src\test_a.py"', "test_a.py", "is an absolute path"),
        ('"test_a.py "', "test_a.py", "has spaces around it"),
        ('"test_a"', "test_a.py", "is mistyped"),
        ('"test_a.py.py"', "test_a.py", "is mistyped"),
        ('"test_a,py"', "test_a.py", "is mistyped"),
        ('"tset_a.py"', "tset_a.py", "is the file name 'tset_a.py' mistyped?"),
        ('"test_a.pu"', "test_a.pu", "is the file name 'test_a.pu' mistyped?"),
    ],
)
def test_paths_are_mended(key, path, warning):
    result = imported("list.py", f'skip_dict = {{{key}: ("test_b",)}}')
    assert result.patterns == [f"{path}::test_b*"]
    assert warning in result.warnings
    assert bool(warning) == bool(result.warnings)


def test_its_k_hid_tests_of_the_same_file_only():
    ids = collected("test_a.py::A::test_b", "test_a.py::A::test_B_too", "test_other.py::A::test_b")
    result = imported("list.py", 'skip_dict = {"test_a.py": ("test_b",)}', ids, "--keep-hidden")
    assert result.patterns == ["test_a.py::test_b*", "test_a.py::A::test_B_too"]


@pytest.mark.parametrize(
    ("name", "when"),
    [
        ("windows_skip_dict.py", "backend is xpu and os is windows"),
        ("skip_list_win_bmg.py", "backend is xpu and os is windows and gpu is bmg"),
        ("skip_list_arc.py", "backend is xpu and gpu is dg2"),
        ("skip_list_dist.py", "backend is xpu"),
    ],
)
def test_the_name_of_the_file_gives_the_system_and_the_card(name, when):
    result = imported(name, 'skip_dict = {"test_a.py": ("test_b",)}')
    assert str(result.rules[0].when) == when
    assert ("which is no known card" in result.warnings) == ("dist" in name)


@pytest.mark.parametrize(
    ("key", "paths"),
    [
        ('f"{HERE}/test_a.py"', ["tests/test_a.py"]),
        ('f"{ELSEWHERE}/nn/test_a.py"', ["nn/test_a.py"]),
        ('ELSEWHERE + "/test_a.py"', ["test_a.py"]),
        ('os.path.join(ELSEWHERE, "nn", "test_a.py")', ["nn/test_a.py"]),
        ('f"test_{ELSEWHERE}.py"', []),
        ('f"{ELSEWHERE}_xpu.py"', []),
    ],
)
def test_a_key_may_start_with_a_folder(key, paths):
    text = f'HERE = "../tests"\nskip_dict = {{"test_z.py": ["test_z.py::"], {key}: ("test_b", "test_c")}}'
    result = imported("list.py", text)
    assert result.patterns == ["test_z.py", *(f"{path}::test_{name}*" for path in paths for name in "bc")]
    assert result.err.endswith("3 entries read, 0 left out\n" if paths else "1 entry read, 2 left out\n")
