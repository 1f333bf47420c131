from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.upkeep import keywords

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
    assert keywords.tests_by_term(ids, terms) == expected
