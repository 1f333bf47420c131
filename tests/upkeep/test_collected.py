import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.upkeep import collected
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


NAMES = st.lists(st.sampled_from(["test_", "Test_", "a", "B", "_", "]", "-"]), min_size=1, max_size=4).map(
    "".join
)
TERMS = st.lists(st.lists(NAMES, min_size=1, max_size=2).map(tuple), max_size=12)


@given(st.lists(st.tuples(NAMES, NAMES, NAMES), unique=True), TERMS)
def test_terms_find_what_a_plain_search_finds(tests, terms):
    ids = {f"{folder}/{file}.py::{name}": (folder, f"{file}.py", name) for folder, file, name in tests}
    expected = {
        words: [
            node_id
            for node_id, names in ids.items()
            if all(any(word.lower() in name.lower() for name in names) for word in words)
        ]
        for words in terms
    }
    assert collected.tests_by_term(ids, terms) == expected
