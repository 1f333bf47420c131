import re
import shlex

import pytest

from tests.command import collected, rockskip, table, write
from tests.docs_examples import ROOT

pytestmark = pytest.mark.usefixtures("pytester")


def kinds(*options):
    """The findings, and then the warnings with a `?`."""
    result = rockskip("check", *options)
    faults, doubts = (re.findall(r"toml:\d+: (\w+):", text) for text in (result.out, result.err))
    assert result.status == (1 if faults else 0), result
    return faults + [f"{kind}?" for kind in doubts]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("expires = 2020-01-01", ["expired"]),
        ("expires = 2999-01-01", []),
        ('action = "xfial"', ["invalid"]),
        ('when = { gpu = "gfx942", backend = "cuda" }', ["contradictory"]),
        ('when = { gpu = "sm_90", rocm = ">=7" }', ["contradictory"]),
        ('when = { torch = ">=2.14,<2.12" }', ["contradictory"]),
        ('when = { gpu = "gfx1100" }; unless = { gpu = "gfx110X" }', ["contradictory"]),
        ('when = { torch = "2.13" }; unless = { torch = ">=2.12" }', ["contradictory"]),
        ('when = { torch = "2.13" }; unless = { torch = ">=2.13.1" }', []),
        ('when = { torch = ">2.13,<2.13.1" }', []),
        ('when = { gpu = "gfx13*" }; unless = { tag = "asan" }', []),
        ('when = { gpu = "gfx110*" }; unless = { gpu = "gfx110X" }', []),
        ('when = { backend = "rocm" }; unless = { gpu = "gfx942" }', []),
        ('action = "xfail"; error = "*"', ["broad"]),
    ],
)
def test_one_rule(fields, expected):
    table(f'tests = ["test_a.py::test_b"]; {fields}')
    assert kinds() == expected


@pytest.mark.parametrize("pattern", ["*", "test_*", "*.py", "test_*.py::Test*::*", "/", "*_*"])
def test_a_pattern_for_nearly_everything_is_broad(pattern):
    table(f'tests = ["{pattern}"]')
    assert kinds() == ["broad"]


@pytest.mark.parametrize(
    "pattern", ["test_a.py::*", "inductor/", "test_a", "*_cuda_*", "TestConv::*", "*_xpu.py"]
)
def test_a_deliberate_pattern_is_not_broad(pattern):
    table(f'tests = ["{pattern}"]')
    assert kinds() == []


@pytest.mark.parametrize(
    ("one", "other", "expected"),
    [
        ("", "", ["duplicate"]),
        ('when = { gpu = "gfx120X" }', 'when = { gpu = ["gfx1201", "gfx1200"] }', ["duplicate"]),
        ('when = { gpu = "gfx942" }', 'when = { gpu = "gfx950" }', []),
        ('when = { gpu = "gfx942" }', 'when = { backend = "rocm" }', ["redundant?"]),
        ('action = "xfail"; error = "A"', 'action = "xfail"; error = "B"', []),
        ('action = "xfail"; error = "A"', 'action = "xfail"; error = "A"', ["duplicate"]),
        ('action = "xfail"', "", ["contradictory"]),
        ('action = "run"', 'when = { os = "linux" }', ["contradictory"]),
        ('action = "run"; when = { os = "linux" }', "", []),
        ('action = "xfail"', 'when = { os = "linux" }', []),
        ('action = "xfail"; when = { torch = "<2.13" }', 'when = { torch = ">=2.13" }', []),
        ('action = "xfail"; when = { os = "linux" }', 'when = { gpu = "gfx942" }', ["overlap?"]),
    ],
)
def test_two_rules_for_one_pattern(one, other, expected):
    table(f'tests = ["test_a.py::test_b"]; {one}', f'tests = ["test_a.py::test_b"]; {other}')
    assert kinds() == expected


@pytest.mark.parametrize(
    ("wide", "narrow", "covers"),
    [
        ("test_a.py", "test_a.py::test_b", True),
        ("nn/", "nn/test_a.py", True),
        ("test_b*", "test_a.py::A::test_bc*", True),
        ("test_b", "test_b[1]", True),
        ("test_a.py::test_b", "test_b", False),
        ("/test_a.py", "test_a.py::test_b", False),
        ("test_bc*", "test_b*", False),
    ],
)
def test_a_wider_skip_overrules_an_xfail(wide, narrow, covers):
    table(f'tests = ["{wide}"]', f'tests = ["{narrow}"]; action = "xfail"')
    assert kinds() == ["contradictory"] * covers


def test_findings_name_both_lines_also_across_tables():
    table('tests = ["test_a",\n"test_a"]', name="one.toml")
    table('tests = ["test_a"]', name="two.toml")
    write("bad.toml", "version = 1\n[[rule]\n")
    lines = rockskip("check", "bad.toml", "one.toml", "./one.toml", "two.toml").out.splitlines()
    assert lines[0].startswith("bad.toml:2: invalid: not valid TOML")
    assert lines[1:] == [
        "one.toml:5: duplicate: test_a is also at one.toml:4",
        "two.toml:4: duplicate: test_a is also at one.toml:4",
        "2 rules checked, 3 findings",
    ]


def test_dead_patterns():
    write("test_skipped.py", "")
    table(
        'tests = ["test_conv.py::test_b", "test_conv.py::test_gone", "test_cnov.py", "test_skipped.py"]',
        'tests = ["test_conv.py::test_on_windows"]; when = { os = "windows" }',
    )
    ids = collected("nn/test_conv.py::A::test_b[1]")
    assert kinds(ids) == ["dead", "dead", "dead", "unchecked?"]
    assert kinds(ids, "--platform=os=linux,backend=cpu") == ["dead", "dead", "unchecked?"]
    assert (
        "test_cnov.py matches no collected file; did you mean 'test_conv.py'?" in rockskip("check", ids).out
    )


def test_a_wildcard_that_reaches_far_is_broad():
    table('tests = ["test_a.py::test_conv*", "test_print*", "test_a.py::test_param*"]')
    ids = collected(
        *(f"test_a.py::test_conv{number}" for number in range(100)),
        *(f"test_a.py::test_param[{number}]" for number in range(100)),
        *(f"test_{letter}.py::test_print" for letter in "abc"),
    )
    assert rockskip("check", ids).out.splitlines()[:-1] == [
        "rockskip.toml:4: broad: test_a.py::test_conv* covers 100 tests in 1 file",
        "rockskip.toml:4: broad: test_print* covers 3 tests in 3 files",
    ]


def test_the_bundled_table_is_clean_and_may_be_overruled():
    table('tests = ["test_torch.py::test_print*"]; action = "run"')
    assert kinds("--bundled") == []


def test_the_pre_commit_hook_checks_the_files_that_it_is_given():
    hook = dict(re.findall(r"^  (\w+): (.*)$", (ROOT / ".pre-commit-hooks.yaml").read_text(), re.MULTILINE))
    name = table('tests = ["test_a"]; expires = 2020-01-01', name="ci/rockskip-rocm.toml")
    assert re.search(hook["files"], name)
    assert not re.search(hook["files"], "rockskip/pyproject.toml")
    assert rockskip(*shlex.split(hook["entry"])[1:], name).status == 1
