import pytest

from tests.command import imported

ONE, TWO = "unit/test_a.py::test_one", "unit/test_a.py::TestB::test_two[a/b]"
SPELLINGS = {
    "comments.yaml": f"# Copyright\ndeselected_tests:\n  # No kernel\n  - {ONE}\n  - '{TWO}'\n",
    "groups.yml": "- reason: No kernel\n  marker: bugs\n  tests:\n"
    '  - "unit.test_a::test_one"\n  - unit.test_a.TestB::test_two[a/b]\n',
    "records.yaml": f"version: 1\nskips:\n- id: {ONE}\n  why: No kernel\n"
    "- {file: unit/test_a.py, class: TestB, name: 'test_two[a/b]', reason: No kernel, owner: TestTeam}\n",
    "aliases.yaml": f"base: &base\n  - {ONE}  # No kernel\n  - {TWO}: No kernel\nskip: *base\n",
    "unnamed": f"skip:\n  No kernel:\n    - unit.test_a.test_one\n    - {TWO}\n",
    "keys.json": f'{{\n\t"{ONE}": "No kernel",\n\t"{TWO}": {{"reason": "No kernel"}}\n}}'.replace("/", "\\/"),
    "files.json": '{"reason": "No kernel", "unit/test_a.py": ["test_one", {"TestB": ["test_two[a/b]"]}]}',
    "dictionary.py": f'import os\nWHY = "No kernel"\nGPU = os.name\n'
    f'KNOWN = {{"{ONE}": WHY, "{TWO}": "No " "kernel"}}',
    "pairs.py": f'SKIPS = frozenset([("{ONE}", "No kernel"), ("{TWO}", "No kernel")])',
    "common_name.py": f'skip_tests = {{"{ONE}": "No kernel", "{TWO}": "No kernel"}}',
    "dated.yaml": f"version: '1.0'\nupdated_on: 2026-01-02\nskip:\n  {ONE}: No kernel\n  {TWO}: No kernel",
    "notes.txt": f"broken:\n- `{ONE}` No kernel\n- `{TWO}` No kernel",
    "fused.py": f'SKIPS = [\n  # No kernel\n  "{ONE}"\n  "{TWO}",\n]',
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_ids_are_found_anywhere_with_the_reason_beside_them(name):
    result = imported(name, SPELLINGS[name])
    [rule] = result.rules
    assert (result.patterns, rule.reason, rule.action) == ([ONE, TWO], "No kernel", "skip")
    assert str(rule.when) == "always"


SECTIONS = """
    deselected_tests:
      - a.py::test_skipped
      - a.py::test_versioned <1.3
      # - a.py::test_commented
      - just words
    known_failures:
      kernels: [a.py::test_failing]
      fixed: [a.py::test_fixed]
    may_fail: [a.py::test_flaky]
    smoke_tests: [a.py::test_smoke, slow/]
    gpu: {tests: [a.py::test_on_a_gpu]}
    skip_on_windows: [a.py::test_on_windows]
    xfails:
      - {tests: [a.py::test_loose], strict: false, issue: "https://example.org/issues/7"}
      - {tests: [a.py::test_new], condition: numpy>=2.0}
      - {tests: [a.py::test_off], enabled: false}
"""


def test_only_sections_for_skipping_or_failing_are_read_and_the_rest_is_counted():
    result = imported("list.yaml", SECTIONS)
    assert [(rule.patterns[0].names[0], rule.action, rule.issue) for rule in result.rules] == [
        ("test_skipped", "skip", None),
        ("test_failing", "xfail", None),
        ("test_flaky", "flaky", None),
        ("test_loose", "flaky", "https://example.org/issues/7"),
    ]
    assert result.err.endswith("4 entries read, 10 left out\n")
    assert "list.yaml:10: the section 'smoke_tests' is not named for skipping or failing" in result.err


@pytest.mark.parametrize(
    ("platform", "more"),
    [
        ("os=linux,gpu=bmg", {"test_on_a_gpu"}),
        ("os=windows,backend=cpu", {"test_on_windows"}),
        ("package.numpy=2.1", {"test_new"}),
        ("package.scikit-learn=1.2", {"test_versioned"}),
    ],
)
def test_a_platform_lets_in_the_conditions_that_it_satisfies(platform, more):
    rules = imported("list.yaml", SECTIONS, f"--platform={platform}").rules
    names = {pattern.names[0] for rule in rules for pattern in rule.patterns}
    assert names - {"test_skipped", "test_failing", "test_flaky", "test_loose"} == more
    assert "always" not in {str(rule.when) for rule in rules}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "gpu: [a.py::test_a]"),
        ("a.yaml", "skip: {mi300: [a.py::test_a]}"),
        ("a.yaml", "platforms: {strix: {skip: [a.py::test_a]}}"),
        ("a.yaml", "- {test: a.py::test_a, platforms: [strix]}"),
        ("a.yaml", "- {name: rocm, tests: [a.py::test_a]}"),
        ("a.yaml", "test_a.py: [conv, pool]"),
        ("a.yaml", "skip: [conv, pool]"),
        ("a.json", '{"a.py::test_a": ["rocm"]}'),
        ("a.json", '{"a.py::test_a": ">=2.13"}'),
        ("a.py", 'SKIP_WHEN_SHARDED = {"a.py::test_a": "Order"}'),
        ("a.py", 'SKIP = []\nif ON_ROCM:\n    SKIP += ["a.py::test_a"]'),
        ("a.py", 'SKIP = {"a.py::test_a": sys.platform == "win32"}'),
    ],
)
def test_nothing_is_widened(name, text):
    result = imported(name, text)
    assert (result.status, result.out) == (2, "")
    assert "none of its entries could be read" in result.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("skip:\n  - a.py::test_a\n\t- a.py::test_b", "a.yaml:3: not valid YAML"),
        ("name: a package", "a.yaml: names no test"),
        ("skip: &loop [*loop]", "nested too deeply"),
        ("skip: [\x01]", "a.yaml: cannot be read: unacceptable character"),
    ],
)
def test_other_yaml_is_an_error(text, message):
    result = imported("a.yaml", text)
    assert (result.status, result.out) == (2, "")
    assert message in result.err


def test_aliases_cannot_make_a_short_file_huge(monkeypatch):
    monkeypatch.setattr("pytest_rockskip.upkeep.importers.literals._MAX_ALIASED", 100)
    text = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    assert "its aliases stand for more than 100 values" in imported("a.yaml", text).err


@pytest.mark.parametrize("entry", ["test_a.py::test_b[c: d]", "{test: test_a.py::test_b, dtype: float16}"])
def test_an_entry_that_is_cut_in_two_or_is_for_some_cases_is_counted(entry):
    result = imported("known.yaml", f"skip:\n- {ONE}\n- {entry}\n")
    assert (result.patterns, result.tally) == ([ONE], "1 entry read, 1 left out")


def test_an_expected_failure_that_must_not_run_is_skipped():
    result = imported("xfails.yaml", f"- run: false\n  strict: true\n  tests: [{ONE}]\n")
    assert [rule.action for rule in result.rules] == ["skip"]
