import json

import pytest
from markdown_it import MarkdownIt

from tests.command import collected, rockskip, write

FLEET = """
    version = 1
    [platforms]
    mi300 = "os=linux,gpu=gfx942"
    strix = "os=windows,gpu=gfx1151,torch=2.13"
    cpu = "backend=cpu"
"""
IDS = ("test_a.py::test_conv1", "test_a.py::test_conv2", "test_a.py::test_rnn", "test_a.py::test_fine")


@pytest.fixture(autouse=True)
def in_a_folder(pytester):
    pass


def fleet_table(*rules, name="rockskip.toml"):
    blocks = ("[[rule]]\n" + rule.replace("; ", "\n") + '\nreason = "why"\n' for rule in rules)
    return write(name, FLEET.replace("    ", "") + "".join(blocks))


def counts(*options):
    platforms = json.loads(rockskip("status", "--format=json", *options).out)["platforms"]
    return {name: (found["skip"], found["xfail"], found["flaky"]) for name, found in platforms.items()}


def test_each_test_counts_once_under_the_action_that_wins():
    fleet_table(
        'tests = ["test_conv*"]; when = { backend = "rocm" }; action = "xfail"',
        'tests = ["test_conv1", "test_rnn"]; when = { os = "windows", gpu = "gfx115X" }',
        'tests = ["test_rnn"]; action = "flaky"',
    )
    assert counts(collected(*IDS)) == {"mi300": (0, 2, 1), "strix": (2, 1, 0), "cpu": (0, 0, 1)}
    assert counts() == {"mi300": (0, 1, 1), "strix": (2, 1, 0), "cpu": (0, 0, 1)}
    assert counts("--platform=os=linux,gpu=sm_90") == {"here": (0, 0, 1)}


@pytest.mark.parametrize(
    ("condition", "counted_on"),
    [
        ('when = { torch = "2.12" }', {"mi300", "cpu"}),
        ('when = { torch = "==2.13.1" }', {"mi300", "strix", "cpu"}),
        ('unless = { torch = "==2.13.0" }', {"mi300", "strix", "cpu"}),
        ('unless = { torch = ">=2.13" }', {"mi300", "cpu"}),
        ('when = { rocm = "7", gpu_memory = "<24" }', {"mi300", "strix"}),
        ("when = { gpu_count = 0 }", {"cpu"}),
        ('when = { packages = { triton = "3" }, os = "macos" }', {"cpu"}),
        ('when = { gpu = "<sm_90" }', set()),
    ],
)
def test_a_rule_counts_where_it_could_apply(condition, counted_on):
    fleet_table(f'tests = ["test_a"]; {condition}')
    assert {name for name, found in counts().items() if found[0]} == counted_on
    assert ("unused: applies on none of the [platforms]" in rockskip("check").out) == (not counted_on)


def test_an_exemption_counts_only_where_it_is_sure():
    fleet_table('tests = ["test_conv*"]', 'tests = ["test_conv1"]; action = "run"; when = { torch = "2.13" }')
    assert counts(collected(*IDS)) == {"mi300": (2, 0, 0), "strix": (1, 0, 0), "cpu": (2, 0, 0)}


def test_against_lists_what_is_covered_changed_and_freed():
    fleet_table('tests = ["test_conv1", "test_rnn"]; action = "xfail"', name="old.toml")
    fleet_table('tests = ["test_conv*", "test_gone.py"]; when = { backend = "rocm" }; expires = 2020-01-01')
    result = rockskip("status", collected(*IDS), "--against=old.toml")
    assert result.status == 1
    assert (
        """
Newly covered: 2 tests
  test_a.py::test_conv2  skip on mi300, strix
  test_gone.py  skip on mi300, strix

Changed: 1 test
  test_a.py::test_conv1  skip, was xfail on mi300, strix

Freed: 2 tests
  test_a.py::test_conv1  was xfail on cpu
  test_a.py::test_rnn  was xfail on mi300, strix, cpu

Expired rules
  rockskip.toml:6  2020-01-01  why
"""
        in result.out
    )
    assert rockskip("status", collected(*IDS), "--against=rockskip.toml").status == 0


def test_users_text_stays_text_in_markdown():
    write("old.toml", "version = 1")
    write(
        "rockskip.toml",
        """
        version = 1
        platforms = { "a|<b>" = "os=linux" }
        rule = [{ tests = "test_a[`<img src=x>`]", reason = "@all\\n# <script>" }]
        """,
    )
    markdown = rockskip("status", "--format=markdown", "--against=old.toml").out
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    assert "<code>a|&lt;b&gt;</code></th>" in html
    assert "<code>test_a[`&lt;img src=x&gt;`]</code>" in html
    assert "<script>" not in html


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('a = "gpu=gfx94X"', "is a family"),
        ('a = "backend=mlu"', 'backends = ["mlu"]'),
        ('a = { os = "linux" }', "a platform is a string of keys"),
        ('torch2.13 = "os=linux"', "put a name with dots in quotes"),
        ('tags = ["asan"]', "belongs at the top of the table"),
    ],
)
def test_a_bad_entry_is_an_error_with_its_line(line, message):
    write("rockskip.toml", f"version = 1\n[platforms]\n{line}\n")
    result = rockskip("status")
    assert (result.status, result.err[:24]) == (2, "error: rockskip.toml:3: ")
    assert message in result.err


def test_a_cpu_has_no_gpus_and_no_gpu_memory():
    fleet_table(
        'tests = ["test_a"]; when = { gpu_count = "<2" }',
        'tests = ["test_b"]; when = { gpu_memory = "<24" }; action = "xfail"',
        'tests = ["test_c"]; unless = { gpu_count = "<4" }; action = "flaky"',
    )
    assert counts() == {"mi300": (1, 1, 1), "strix": (1, 1, 1), "cpu": (1, 0, 0)}
