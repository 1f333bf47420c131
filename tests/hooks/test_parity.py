"""`--rockskip-parity` through real pytest and torch, with a backend that is wrong on purpose."""

import json
import re
import shutil
import subprocess
import sys
import xml.etree.ElementTree as ET

import pytest

from pytest_rockskip.cli.main import main
from pytest_rockskip.upkeep.error_entry import entries_for
from tests.command import rockskip, table

WRONG = """
import os, unittest, pytest, torch

def off_by(amount):
    return torch.compile(lambda x: x.sin(), backend=lambda graph, _: lambda x: [graph(x)[0] + amount])

def wrong(amount=1.0):
    torch.compiler.reset()
    return off_by(amount)(torch.zeros(2))
"""
SUITE = """
from wrong import *

at_import = off_by(3.0)
at_import(torch.zeros(2))

def test_compiled_at_import(): at_import(torch.zeros(2))
def test_sound(): wrong(0.0)

def test_catches():
    try:
        wrong(), wrong(5.0)
    except BaseException:
        pass

def test_skips():
    wrong()
    pytest.skip()

class TestCase(unittest.TestCase):
    def test_case_skips(self):
        wrong()
        self.skipTest("later")

def test_fails_by_itself(): assert not wrong().any()

@pytest.fixture
def warmed(): wrong()
def test_in_its_fixture(warmed): pass

@pytest.mark.rockskip_parity("off")
class TestOff:
    def test_off(self): wrong()
    @pytest.mark.rockskip_parity("on")
    def test_on_again(self): wrong()

@pytest.mark.rockskip_parity(atol=2)
def test_tolerant(): wrong()

@pytest.mark.rockskip_parity("of")
def test_misspelt(): pass

def test_capture(graph_snapshot):
    with graph_snapshot.capture(detail="budget"): wrong()

def test_capture_without(graph_snapshot):
    with graph_snapshot.capture(detail="budget", parity=False): wrong()

def test_check_without(graph_snapshot):
    graph_snapshot.check(lambda x: x + torch.compiler.is_compiling(), (torch.ones(1),), parity=False)
"""


def failures(pytester, *options):
    result = pytester.runpytest_subprocess("--junitxml=junit.xml", *options)
    found = {}
    for test in ET.parse(pytester.path / "junit.xml").iter("testcase"):
        texts = [f"{node.get('message')}\n{node.text}" for node in test if node.tag in ("failure", "error")]
        found |= {test.get("name"): texts[0]} if texts else {}
    return result, found


def test_a_difference_fails_the_test_whatever_it_does_and_nothing_is_recorded(pytester):
    pytester.makepyfile(wrong=WRONG, test_a=SUITE)
    options = "--rockskip-parity=on", "--rockskip-report=summary.md", "--snapshot-update"
    result, found = failures(
        pytester, *options, "-o", "rockskip_capture=off", "-W", "error:::pytest_rockskip"
    )
    result.assert_outcomes(failed=8, passed=5, errors=1)
    assert "test_a.py:" in found["test_misspelt"] and "'off'" in found.pop("test_misspelt")
    own = found.pop("test_fails_by_itself")
    assert own.startswith("assert not") and "compiled and eager results differ" in own
    for text in found.values():
        assert text.startswith("ParityError: compiled and eager results differ in output\n")
    assert (
        "Greatest absolute difference: 5.0\ncall: wrong.py:8, call 1 of <lambda> (1 more"
        in found["test_catches"]
    )
    examined = [name for name, text in found.items() if "\ncause: the backend <lambda>\n" in text]
    assert examined == ["test_compiled_at_import", "test_catches", "test_skips"]
    assert "There is no script: the backend is not one of torch's." in found["test_skips"]
    dump = re.search(r"^dump: (\.pytest_cache.*)$", found["test_skips"], re.M)[1]
    assert "sin()" in next((pytester.path / dump).glob("*Captured*")).read_text()
    assert sorted(path.name.partition(".")[0] for path in pytester.path.rglob("*.fx")) == [
        "test_capture_without",
        "test_check_without",
    ]
    result.stdout.fnmatch_lines(["*- parity -*", "compared with eager mode: 11 compiled calls"])
    assert "torch.__trace" not in result.stdout.str().partition("test_skips _")[2].partition("\n___")[0]
    assert "cause: the backend" in (pytester.path / "summary.md").read_text()


@pytest.mark.slow
def test_workers_share_the_counts_and_the_first_places_and_a_rule_gets_a_bound(pytester, capsys):
    marked = """
        from wrong import *
        @pytest.mark.rockskip_parity("on")
        @pytest.mark.rockskip_capture("budget")
        @pytest.mark.parametrize("number", range(5))
        def test_it(number): wrong(float(os.environ.get("AMOUNT", 0.01)) * (1 + number))
        def test_unmarked(): wrong()
    """
    pytester.makepyfile(wrong=WRONG, test_a=marked)
    result, found = failures(
        pytester, "-n2", "--rockskip-log=results", "--snapshot-update", "-pno:cacheprovider"
    )
    result.assert_outcomes(failed=5, passed=1)
    result.stdout.fnmatch_lines(["compared with eager mode: 5 compiled calls"])
    dumps = [each[1] for text in found.values() if (each := re.search(r"^dump: (.*)$", text, re.M))]
    assert sum("\ncause: " in text for text in found.values()) == 3 <= len(dumps)
    shutil.rmtree((pytester.path / dumps[0]).parents[1])
    assert not list(pytester.path.rglob("*.fx"))

    assert main(["record", "results", "--write"]) == 0
    table = (pytester.path / "rockskip.toml").read_text()
    assert "ParityError: compiled and eager results differ in output" in table and "within = 0.5" in table
    pytester.makepyfile(test_a=marked.replace("0.01", "0.12"))
    pytester.runpytest_subprocess().assert_outcomes(xfailed=4, failed=1, passed=1)


@pytest.mark.parametrize(
    ("error", "options", "outcome"),
    [
        ("differ in output", [], "passed"),
        ("differ in output", ["--rockskip-parity=on"], "failed"),
        ("differ in output", ["--rockskip-parity=inductor"], "failed"),
        ("differ with Inductor on the side, in output", ["--rockskip-parity=on"], "passed"),
        ("differ with Inductor on the side, in output", ["--rockskip-parity=inductor"], "failed"),
    ],
)
def test_a_rule_for_a_miscompile_is_strict_only_where_parity_looks_for_it(pytester, error, options, outcome):
    pytester.makepyfile(test_a="def test_it(): pass")
    table(f'tests = ["test_a.py"]; action = "xfail"; error = ["compiled and eager results {error}"]')
    pytester.runpytest(*options).assert_outcomes(**{outcome: 1})


@pytest.mark.parametrize("output", ["--rockskip-log=results", "--junitxml=results/{}.xml"])
@pytest.mark.parametrize(
    ("failing", "passing", "error", "is_flaky"),
    [
        ("on", "off", "compiled and eager results differ in output", False),
        ("inductor", "on", "compiled and eager results differ with Inductor on the side, in output", False),
        ("on", "on", "compiled and eager results differ in output", True),
        ("on", "inductor", "compiled and eager results differ in output", True),
        ("on", "off", "the loss is too high", True),
    ],
)
def test_a_pass_speaks_of_a_miscompile_only_if_parity_looked(
    pytester, monkeypatch, output, failing, passing, error, is_flaky
):
    """The test raises parity's error by itself."""
    suite = "import os\ndef test_other(): pass\ndef test_it(): assert not os.environ['E'], os.environ['E']"
    pytester.makepyfile(test_a=suite)

    def run_both():
        shutil.rmtree("results", ignore_errors=True)
        for name, mode, text in ("a", failing, error), ("b", passing, ""):
            monkeypatch.setenv("E", text)
            pytester.runpytest("--rockskip-mode=apply", f"--rockskip-parity={mode}", output.format(name))
        return json.loads(rockskip("status", "results", "--format=json").out)["unsteady"]

    assert bool(run_both()) == is_flaky
    assert rockskip("record", "results", "--write").status == 0
    assert f'action = "{"flaky" if is_flaky else "xfail"}"' in (pytester.path / "rockskip.toml").read_text()
    assert is_flaky or not run_both()


@pytest.mark.slow
def test_an_audit_without_parity_does_not_lift_a_rule_for_a_miscompile(pytester):
    suite = """
        from wrong import *
        def test_wrong(): wrong()
        def test_mended(): wrong(0.0)
        def test_block(graph_snapshot):
            with graph_snapshot.capture(parity=True): wrong(0.0)
    """
    pytester.makepyfile(wrong=WRONG, test_a=suite)
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=3)
    names = [f"test_a.py::test_{name}" for name in ("wrong", "mended", "block")]
    table(f'tests = {names}; action = "xfail"; error = ["ParityError: compiled and eager results differ"]')

    def verdicts_in(text):
        return {name: verdict for verdict, name in re.findall(r"  (\w[\w ]+?) +\S+::test_(\w+)  \(", text)}

    def audit(*options):
        return rockskip("audit", "--repeat=1", "--", *options).out

    assert "test_wrong  (1 needs --rockskip-parity=on)" in (blind := audit())
    assert verdicts_in(blind) == {"wrong": "no evidence", "mended": "no evidence", "block": "fixed"}
    assert verdicts_in(audit("--rockskip-parity=on")) == {
        "wrong": "still needed",
        "mended": "fixed",
        "block": "fixed",
    }


@pytest.mark.slow
def test_a_marked_test_compares_a_graph_that_an_earlier_test_compiled(pytester):
    pytester.makepyfile(
        wrong=WRONG,
        test_a="""
        from wrong import *
        shared = off_by(1.0)
        def test_first(): shared(torch.zeros(()))
        @pytest.mark.rockskip_parity("on")
        def test_second(): shared(torch.zeros(()))
        """,
    )
    _, found = failures(pytester, "-pno:randomly")
    assert list(found) == ["test_second"]
    # A rule leaves the values to its bound, since other inputs give others.
    assert (
        next(entries_for(found["test_second"])) == "ParityError: compiled and eager results differ in output"
    )


def test_a_suite_without_torch_never_loads_it_and_is_told_that_nothing_was_compared(pytester):
    pytester.makeini("[pytest]\nrockskip_parity = on")
    pytester.makepyfile("import sys\ndef test_it(): assert 'torch' not in sys.modules")
    result = pytester.runpytest_subprocess()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["compared with eager mode: 0 compiled calls"])
    assert "compared with" not in pytester.runpytest("--rockskip-parity=off").stdout.str()
    result = pytester.runpytest("-o", "rockskip_parity=yes")
    assert result.ret == pytest.ExitCode.USAGE_ERROR and "rockskip_parity" in result.stderr.str()


def test_the_first_three_failing_checks_leave_a_dump(pytester, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "correct-horse-battery")
    pytester.makepyfile(
        test_a="""
        import pytest, torch
        def fn(x):
            return x.sin()  # correct-horse-battery
        @pytest.mark.parametrize("number", range(4))
        def test_it(graph_snapshot, number):
            graph_snapshot.check(fn, (torch.ones(2, requires_grad=True),))
        """
    )
    (earlier := pytester.path / ".pytest_cache/d/rockskip/earlier").mkdir(parents=True)
    _, found = failures(pytester)
    dumps = [each[1] for text in found.values() if (each := re.search(r"^dump: (.*)$", text, re.M))]
    assert len(dumps) == 3 and not earlier.exists()
    joint = next((pytester.path / dumps[0]).glob("*Joint_graph*")).read_text()
    assert "aten.cos" in joint and "x.sin()  # ***" in joint


@pytest.mark.slow
@pytest.mark.skipif(not any(map(shutil.which, ("g++", "clang++", "cl"))), reason="needs a C++ compiler")
def test_a_fault_of_inductors_is_traced_from_beside_a_quick_backend(pytester, monkeypatch):
    """The fault is planted in every process, by a module that Python imports as it starts."""
    pytester.makepyfile(
        sitecustomize="""
        import torch
        from torch._inductor import lowering
        lowering.lowerings[torch.ops.aten.sin.default] = lowering.lowerings[torch.ops.aten.cos.default]
        """,
        test_a="""
        import torch
        def fn(x):
            y = x + 1
            return y.sin()
        def test_call(): torch.compile(fn, backend="eager")(torch.ones(2))
        def test_check(graph_snapshot): graph_snapshot.check(fn, (torch.ones(2),))
        """,
    )
    _, found = failures(pytester, "--rockskip-parity=inductor", "--snapshot-update")
    for text in found["test_call"], found["test_check"]:
        assert "compiled and eager results differ with Inductor on the side, in output[0]\n" in text
        assert "\ncause: Inductor, in the lowering of sin\nop: sin at test_a.py:4\n" in text
    script = re.search(r"^repro: (.*)$", found["test_call"], re.M)[1]
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert subprocess.run([sys.executable, script], check=False).returncode == 0
