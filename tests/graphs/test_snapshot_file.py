from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs import snapshot_file

FILES = sorted(Path(__file__).with_name("format1").rglob("*.fx"))
texts = st.sampled_from(FILES).map(lambda path: path.read_text(encoding="utf-8"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_file_of_format_1_is_read_whole(path):
    assert snapshot_file.render(snapshot_file.read(path)) == path.read_text(encoding="utf-8")


@given(texts, st.sampled_from(["\r\n", "  \n", "\n\n"]), st.sampled_from(["", "\ufeff"]))
def test_what_editors_do_makes_no_difference(text, ending, mark):
    assert snapshot_file.parse(mark + text.replace("\n", ending), "f") == snapshot_file.parse(text, "f")


@given(texts, st.data())
def test_any_truncation_is_noticed(text, data):
    with pytest.raises(RockskipError, match="truncated"):
        snapshot_file.parse(text[: data.draw(st.integers(0, len(text) - 2))], "f")


@given(texts, st.data())
def test_losing_any_line_of_content_is_an_error_or_a_difference(text, data):
    lines = [line for line in text.splitlines() if line]
    del lines[data.draw(st.integers(2, len(lines) - 1))]
    try:
        damaged = snapshot_file.parse("\n".join(lines), "f")
    except RockskipError as error:
        assert error.line
    else:
        assert damaged != snapshot_file.parse(text, "f")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format 1", "format 3", "f:1: the snapshot has the newer format 3"),
        ("graphs:", "<<<<<<< HEAD\ngraphs:", "f:4: the snapshot has merge conflict markers"),
        ("graphs:", "grafs:", "f:4: the snapshot is damaged: expected 'graphs: ...'"),
        ("# rockskip", "rockskip", "f:1: not a graph snapshot"),
    ],
)
def test_damage_is_named(old, new, message):
    with pytest.raises(RockskipError) as raised:
        snapshot_file.parse(FILES[0].read_text(encoding="utf-8").replace(old, new), "f")
    assert str(raised.value).startswith(message)
