from pathlib import Path

import pytest

from tests.command import rockskip, table, write

pytestmark = pytest.mark.usefixtures("pytester")


def explain(node_id):
    result = rockskip("explain", node_id, "--platform=os=linux,gpu=gfx942,torch=2.13")
    assert result.status == 0
    return result.out


def test_each_matching_rule_has_a_verdict():
    table(
        'tests = ["test_b"]; action = "xfail"',
        'tests = ["test_a.py"]; when = [{ os = "windows", torch = "2.13" }, { tag = "asan" }]',
        'tests = ["test_b*"]; unless = [{ os = "macos" }, { torch = ">=2.12" }]',
        'tests = ["test_a.py::A", "test_b"]',
        'tests = ["test_b[1]"]',
        'tests = ["test_other"]',
    )
    assert [line for line in explain("test_a.py::A::test_b[1]").splitlines() if line[:2] in ("ro", "re")] == [
        "result:   skipped (rockskip.toml:15)",
        "rockskip.toml:3: xfail, would apply, but skip at rockskip.toml:15 wins over xfail",
        "rockskip.toml:7: skip, does not apply: it needs os windows (here: linux); or tag asan (here: none)",
        "rockskip.toml:11: skip, does not apply: its unless lifts it, as torch is >=2.12",
        "rockskip.toml:15: skip, applies",
        "rockskip.toml:18: skip, would apply, but rockskip.toml:15 comes first",
    ]


def test_overlapping_xfail_rules_both_apply():
    table(
        'tests = ["test_b"]; action = "xfail"; error = "A"',
        'tests = ["test_b"]; action = "xfail"; error = "B"',
    )
    assert "applies too: either rule's error is accepted" in explain("test_a.py::test_b")


def test_the_path_may_be_as_a_shell_completes_it():
    table('tests = ["/nn/test_a.py::test_b"]')
    for path in ("./nn/test_a.py", ".\\nn\\test_a.py", Path.cwd() / "nn/test_a.py"):
        assert "result:   skipped" in explain(f"{path}::test_b")


@pytest.mark.parametrize("node_id", ["test_other.py::test_b", "test_b"])
def test_a_pattern_for_the_name_in_another_file_is_mentioned(node_id):
    table('tests = ["test_a.py::test_b"]')
    text = explain(node_id)
    assert "result:   no rule matches it\nsource:   may still skip it" in text
    assert "  rockskip.toml:4: test_a.py::test_b" in text


def test_escape_codes_do_not_reach_the_terminal():
    table('tests = ["test_b"]; action = "xfail"; error = "\\u001b[2J"')
    assert "error:   \\x1b[2J" in explain("test_a.py::test_b")


SOURCE = """
    import pytest, unittest
    @pytest.mark.skip(reason="later")
    def test_always(n): ...
    @pytest.mark.skipif(WINDOWS, reason="paths")
    def test_at_times(): ...
    @pytest.mark.skip
    def test_redefined(): ...
    def test_redefined(): ...
    @unittest.skip("hangs")
    class TestAll(Base): ...
    class TestMarked(Base):
        pytestmark = pytest.mark.skip
"""


@pytest.mark.parametrize(
    ("name", "is_certain"),
    [
        ("test_always[1]", True),
        ("TestAll::test_inherited", True),
        ("TestMarked::test_inherited", True),
        ("test_always_generated", False),
        ("test_at_times", False),
        ("test_redefined", False),
    ],
)
def test_what_the_source_always_skips_is_not_said_to_run(name, is_certain):
    write("test_a.py", SOURCE)
    table('tests = ["test_a.py"]; action = "xfail"')
    text = explain(f"test_a.py::{name}")
    assert ("result:   skipped on every platform by its source (test_a.py:" in text) is is_certain
    assert ("result:   runs as xfail" in text) is not is_certain


def test_the_source_is_explained_without_a_table():
    write("test_a.py", SOURCE)
    result = rockskip("explain", "test_a.py::test_always", "--platform=backend=cpu")
    assert result.status == 0 and "there is no rockskip.toml here" in result.err
    assert "  test_a.py:2: @pytest.mark.skip(reason='later')" in result.out
    assert rockskip("explain", "test_a.py::test_always", "--table=absent.toml").status == 2
