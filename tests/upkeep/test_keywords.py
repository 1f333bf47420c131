from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.upkeep.keywords import KeywordIndex

NAMES = st.lists(st.sampled_from(["test_", "Test_", "a", "B", "_"]), min_size=1, max_size=4).map("".join)


@given(st.lists(st.tuples(NAMES, NAMES, NAMES), unique=True), st.lists(NAMES, min_size=1, max_size=2))
def test_the_index_finds_what_a_plain_search_finds(tests, words):
    ids = {f"{folder}/{file}.py::{name}": (folder, f"{file}.py", name) for folder, file, name in tests}
    expected = [
        node_id
        for node_id, names in ids.items()
        if all(any(word.lower() in name.lower() for name in names) for word in words)
    ]
    assert KeywordIndex(list(ids)).having(words) == expected
