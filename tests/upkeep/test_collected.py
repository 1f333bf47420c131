import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.upkeep.collected import read_collected


def test_only_the_ids_of_a_real_collection_are_read(pytester):
    pytester.makeconftest(
        "def pytest_report_collectionfinish(items):\n    return f'Running 2 items: {items[0].nodeid}'"
    )
    pytester.makepyfile(
        test_a="""
        import pytest, warnings
        warnings.warn("first\\nold.py::test_gone")
        @pytest.mark.parametrize("x", ["a b: c", "d::e"])
        def test_b(x): pass
        """
    )
    path = pytester.path / "ids.txt"
    path.write_text(str(pytester.runpytest("--collect-only", "-q", "--color=yes").stdout), encoding="utf-16")
    assert read_collected(path) == ["test_a.py::test_b[a b: c]", "test_a.py::test_b[d::e]"]


def test_windows_paths_spaces_and_repeats(tmp_path):
    path = tmp_path / "ids.txt"
    path.write_bytes(
        b"My tests\r\n\r\n .\\a b\\test_c.py::test_d[\\] \r\na b/test_c.py::test_d[\\]\r\nc10::Error"
    )
    assert read_collected(path) == ["a b/test_c.py::test_d[\\]"]


@pytest.mark.parametrize("text", ["", "test_a.py: 3\n", "<Module test_a.py>\n  <Function test_b>\n"])
def test_other_verbosities_are_an_error(tmp_path, text):
    (tmp_path / "ids.txt").write_text(text)
    with pytest.raises(RockskipError, match=r"ids\.txt: holds no node id .* --collect-only -q"):
        read_collected(tmp_path / "ids.txt")
