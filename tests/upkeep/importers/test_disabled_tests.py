import json

import pytest

from pytest_rockskip.platform.value import Platform
from tests.command import collected, imported

URL = "https://example.org/issues/12"


def disabled(platforms, *options, key="test_a (__main__.TestA)"):
    return imported("disabled.json", json.dumps({key: [12, URL, platforms]}, indent=1), *options)


def test_no_platform_means_all():
    result = disabled([])
    [rule] = result.rules
    assert (result.patterns, rule.issue, result.warnings) == (["TestA::test_a"], URL, "")
    assert rule.applies_on(Platform())


def test_any_of_the_platforms_suffices():
    [rule] = disabled(["rocm", "Win", "mac", "dynamo_wrapped"]).rules
    for platform in ("os=linux,gpu=gfx942", "os=windows", "os=macos", "os=linux,tag=dynamo"):
        assert rule.applies_on(Platform.parse(platform))
    assert not rule.applies_on(Platform.parse("os=linux,gpu=sm_90,tag=asan"))


@pytest.mark.parametrize("word", ["rocmm", "a b", None, 3])
def test_an_unknown_platform_never_means_all(word):
    result = disabled([word])
    rules = result.rules if word in ("rocmm", 3) else ()
    assert result.status == (0 if rules else 2)
    assert not any(rule.applies_on(Platform.parse("os=linux,gpu=gfx942")) for rule in rules)
    assert "disabled.json:2:" in result.warnings


def test_repeated_keys_and_malformed_entries_are_reported_with_their_lines():
    result = imported(
        "disabled.json",
        """
        {"test_a (__main__.A)": [1, "u: {", ["linux"]],
         "test_a (__main__.A)": ["u", ["win"]],
         "test_b": [1, "u", []],
         "test_c (__main__.A)": {"platforms": []},
         "test_d (pkg.mod.B.test_d) ": [1, "u", []]}
        """,
    )
    assert result.patterns == ["A::test_a", "A::test_a", "B::test_d"]
    assert [line.split(":")[2] for line in result.warnings.splitlines()] == ["2", "3", "4", "5"]


def test_the_variants_that_pytorch_also_disables_can_be_kept():
    names = ["TestA::test_a", "TestACUDA::test_a_cuda_float32", "TestA::test_a_more", "TestB::test_a_int8"]
    names.append("TestAB::test_a")
    result = disabled([], collected(*(f"test_x.py::{name}" for name in names)), "--keep-hidden")
    kept = ["test_x.py::TestAB::test_a", "test_x.py::TestACUDA::test_a_cuda_float32"]
    assert result.patterns == ["TestA::test_a", *kept]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{\n"test_a (__main__.A)": [1, "u", []]\n"x": 1}', "disabled.json:3: not valid JSON"),
        ('// note\n{\n"test_a (__main__.A)": [1, "u", []]}', "disabled.json:1: not valid JSON"),
        ('[{\n"test_a (__main__.A)": [1, "u", []]}]', "none of its entries could be read"),
        ('{"a": ' + "[" * 100_000, "nested too deeply"),
        ('{"name": "a package"}', "names no test"),
    ],
    ids=["comma", "comment", "list", "deep", "other"],
)
def test_other_json_is_an_error(text, message):
    result = imported("disabled.json", text)
    assert (result.status, result.out) == (2, "")
    assert message in result.warnings


def test_an_empty_word_means_every_platform():
    result = imported("disabled.json", '{"test_a (main.TestA)": ["", [""]]}')
    assert (result.patterns, str(result.rules[0].when), result.warnings) == (["TestA::test_a"], "always", "")
