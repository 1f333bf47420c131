from pathlib import Path

import pytest

from pytest_rockskip.platform.value import Platform
from tests.command import imported


def one_entry(name="test_a", module="cuda", section="common", file="generic.py"):
    return imported(file, f"skip_tests = {{{section!r}: {{{module!r}: [{name!r}]}}}}")


@pytest.mark.parametrize(
    ("section", "applies", "does_not"),
    [
        ("common", "os=linux,gpu=gfx942", "os=linux,gpu=sm_90"),
        ("windows", "os=windows,gpu=gfx1151", "os=windows,backend=cpu"),
        ("linux", "os=linux,gpu=gfx942", "os=windows,gpu=gfx942"),
        ("gfx950", "gpu=gfx950", "gpu=gfx942"),
        ("gfx94", "gpu=gfx942", "gpu=gfx950"),
        ("gfx120", "gpu=gfx1201", "gpu=gfx1250"),
        ("gfx110X-dgpu", "gpu=gfx1100", "gpu=gfx1103"),
        ("linux-gfx1201", "os=linux,gpu=gfx1201", "os=windows,gpu=gfx1201"),
        ("windows-gfx120X-all", "os=windows,gpu=gfx1200", "os=windows,gpu=gfx1151"),
    ],
)
def test_a_section_is_a_platform_on_rocm(section, applies, does_not):
    result = one_entry(section=section)
    [rule] = result.rules
    assert rule.applies_on(Platform.parse(applies))
    assert not rule.applies_on(Platform.parse(does_not))
    assert result.warnings == ""


@pytest.mark.parametrize("section", ["windwos", "gfx", "gfx94Y", "", "nvidia", "linux-", "gfx942,gfx950"])
def test_a_section_that_can_never_match_is_left_out(section):
    result = one_entry(section=section)
    assert (result.status, result.out) == (2, "")
    assert f"generic.py:1: the section {section!r} can never match" in result.warnings


@pytest.mark.parametrize(("section", "meant"), [("Windows", "windows"), ("gfx942 ", "gfx942")])
def test_a_section_in_the_wrong_case_or_with_spaces_is_mended(section, meant):
    result = one_entry(section=section)
    assert result.out == one_entry(section=meant).out
    assert f"read it as {meant!r}" in result.warnings


def test_a_release_file_applies_to_its_series():
    [rule] = one_entry(file="pytorch_2.10.py").rules
    series = {
        version: rule.applies_on(Platform(backend="rocm", torch=version))
        for version in ("2.1.0", "2.10.1a0", "2.11")
    }
    assert series == {"2.1.0": False, "2.10.1a0": True, "2.11": False}


@pytest.mark.parametrize(
    ("module", "name", "patterns"),
    [
        ("cuda", "test_a", ["test_cuda.py::test_a*"]),
        ("inductor", "test_a", ["inductor/::test_a*"]),
        ("test_nn", "test_a", ["test_nn.py::test_a*"]),
        ("nn/test_convolution", "test_a", ["nn/test_convolution.py::test_a*"]),
        ("nn/convolution", "test_a", ["nn/test_convolution.py::test_a*"]),
        ("nn.test_convolution", "test_a", ["nn/test_convolution.py::test_a*"]),
        ("nn", "TestConv.test_a", ["test_nn.py::TestConv::test_a*"]),
        ("nn", "TestConv::test_a[1.5]", ["test_nn.py::TestConv::test_a[1.5]"]),
        ("dynamo", "test_misc.py::MiscTests::test_a", ["test_misc.py::MiscTests::test_a*"]),
        ("nn", "_jiterator_", ["test_nn.py::*_jiterator_*"]),
        ("nn", "CTCLoss", ["test_nn.py::*CTCLoss*"]),
        ("nn", "TestConv", ["test_nn.py::TestConv*"]),
        ("nn", "(TestConv and test_a)", ["test_nn.py::TestConv*::test_a*"]),
        ("nn", "test_a and float16", ["test_nn.py::test_a*float16*"]),
        ("nn", "(Ops and (test_a or test_b))", ["test_nn.py::Ops*::test_a*", "test_nn.py::Ops*::test_b*"]),
        ("nn", "TestConv::test_a", ["test_nn.py::TestConv::test_a*"]),
        ("nn", "test_a ", ["test_nn.py::test_a*"]),
    ],
)
def test_entries_become_patterns(module, name, patterns):
    assert one_entry(name, module).patterns == patterns


@pytest.mark.parametrize(
    "name", ["", " ", "*", "test_a test_b", "(test_a", "test_a and not cpu", "not test_a", "(" * 500, "a.py"]
)
def test_what_no_pattern_can_say_is_left_out_rather_than_widened(name):
    result = one_entry(name)
    assert (result.status, result.out) == (2, "")
    assert "; left out" in result.warnings


def test_comments_become_reasons_and_issues():
    result = imported(
        "generic.py",
        """
        # Copyright someone
        skip_tests = {
            "common": {
                "cuda": [
                    "test_unexplained",
                    # Hangs, see https://example.org/pull/1
                    # and https://example.org/issues/2.
                    "test_a",
                    "test_b",
                    # ------
                    # maybe failing
                    # "test_old",
                    # ------
                    # Says "no"
                    "test_c",  # only at night
                ],
                # The whole module is slow
                "nn": {"test_d"},
            },
        }
        """,
    )
    assert [(len(rule.patterns), rule.reason, rule.issue) for rule in result.rules] == [
        (1, "The imported list gives no reason", None),
        (
            2,
            "Hangs, see https://example.org/pull/1 and https://example.org/issues/2.",
            "https://example.org/issues/2",
        ),
        (1, 'Says "no" (only at night)', None),
        (1, "The whole module is slow", None),
    ]


def test_a_missing_comma_is_mended_and_each_name_keeps_its_comment():
    result = imported(
        "generic.py",
        """
        skip_tests = {"common": {"torch": [
            # größe
            "test_é" 'test_b'
            # second
            "test_c",
            "(TestA and "
            "test_d)",
            "test_e_"
            "cuda",
        ]}}
        """,
    )
    names = [pattern.removeprefix("test_torch.py::") for pattern in result.patterns]
    assert names == ["test_é*", "test_b*", "test_c*", "TestA*::test_d*", "test_e_cuda*"]
    assert [rule.reason for rule in result.rules] == ["größe", "second"]
    assert "generic.py:3: a missing comma fuses 'test_b' and 'test_c'" in result.warnings
    assert "generic.py:8: is a comma missing before 'cuda'?" in result.warnings
    assert "test_d" not in result.warnings


def test_a_repeated_key_loses_no_list():
    result = imported(
        "generic.py",
        """
        skip_tests = {
            "common": {"nn": ["test_a"],
                       "nn": ["test_b"]},
            "common": {"nn": ["test_c", "test_c"]},
        }
        """,
    )
    assert result.patterns == [f"test_nn.py::test_{letter}*" for letter in "abc"]
    assert "generic.py:3: the key 'nn' is repeated, which drops the one on line 2" in result.warnings
    assert "generic.py:4: the key 'common' is repeated" in result.warnings
    assert "generic.py:4: test_nn.py::test_c* repeats generic.py:4" in result.warnings


def test_nothing_is_executed_and_what_is_not_a_literal_is_reported():
    result = imported(
        "generic.py",
        """
        open("executed", "w")
        skip_tests: dict = {
            "common": {
                "nn": ["test_a", f"test_{x}",
                       *more],
                "ops": [name for name in names],
                **others,
            },
            "windows": ["test_b"],
        }
        if windows:
            skip_tests["common"]["nn"].append("test_c")
        """,
    )
    assert result.patterns == ["test_nn.py::test_a*"]
    assert [line.split(":")[2] for line in result.warnings.splitlines()] == ["4", "5", "6", "7", "9", "12"]
    assert not Path("executed").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nx = 1\nskip_tests = load()", "generic.py:2: skip_tests is not a literal dictionary"),
        ('skip_tests = {\n"a": {}\n"b": {}}', "generic.py:2: not valid Python"),
        ("skip_tests = " + "[" * 100_000, "generic.py:1: not valid Python: too many nested"),
        ("skip_tests = {'common': " + "-" * 100_000 + "1}", "generic.py: nested too deeply"),
        ("import os\ntest_names = 3", "generic.py: names no test"),
    ],
    ids=["call", "syntax", "brackets", "operators", "other"],
)
def test_unreadable_python_is_an_error(text, message):
    result = imported("generic.py", text)
    assert (result.status, result.out) == (2, "")
    assert message in result.warnings
