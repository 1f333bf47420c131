"""`audit --source`. Lines that end in a comment such as `# fixed` must get that verdict."""

import functools
import re
import sys
import textwrap
import unittest
from pathlib import Path

import pytest

from pytest_rockskip.upkeep.audit.definitions import watching_for_work
from tests.command import rockskip, table, write
from tests.supervised import pytest_in_this_process, quick_workers  # noqa: F401

VERDICTS = "fixed|partly fixed|still needed|no evidence|not audited"

HELPERS = """
    import functools, unittest, pytest
    def skip_if(condition, reason="not here"):
        def decorate(test):
            @functools.wraps(test)
            def wrapper(*args, **kwargs):
                if condition:
                    raise unittest.SkipTest(reason)
                return test(*args, **kwargs)
            return wrapper
        return decorate
    def skip_on_error(test):
        @functools.wraps(test)
        def wrapper():
            try:
                test()
            except OSError:
                pytest.skip("no network")  # not audited
        return wrapper
    def skip_by_flag(test):
        test.__unittest_skip__, test.__unittest_skip_why__ = True, "flagged"
        return test
    needs_gpu = pytest.mark.skipif(True, reason="no GPU")
"""

MARKERS = """
    import os, pytest
    from helpers import *
    state = []
    @pytest.mark.skip  # fixed
    @pytest.mark.skipif("os.sep", reason="see https://bot:hunter2secret@example.org/1")  # fixed
    @pytest.mark.skipif(False, reason="elsewhere")
    def test_stacked(): assert len("a") == 1
    @needs_gpu  # fixed
    def test_named_marker(): assert len("a") == 1
    @needs_gpu  # still needed
    def test_named_marker_too(): assert len("a") == 2
    @pytest.mark.parametrize("n", [
        pytest.param(1, marks=pytest.mark.xfail(run=False)),  # fixed
        pytest.param(2, marks=pytest.mark.xfail),  # still needed
    ])
    def test_parameters(n): assert n == 1
    @pytest.mark.parametrize("n", [])  # not audited
    def test_no_parameters(n): assert n
    @pytest.mark.skip("class")  # partly fixed
    class TestMany:
        def test_real(self): assert len("a") == 1
        def test_empty(self): pass
        def test_delegating(self): self.test_empty()
    @pytest.mark.skip("selection")  # partly fixed
    @pytest.mark.parametrize("n", ["selected", "unwanted"])
    def test_selection(n): assert n
    @pytest.mark.skip("twice")  # no evidence
    def test_skips_itself():
        pytest.importorskip("no_such_module")  # not audited
    def test_slow_one(): assert len("a") == 1
    @pytest.mark.skip("costly")  # not audited
    def test_costly(): open("ran", "w").close()
    @pytest.mark.skip("also in the table")  # fixed
    def test_in_table(): assert len("a") == 1
    def test_only_in_table(): open("ran", "w").close()
    @skip_on_error
    def test_converted(): raise OSError
    def test_neighbour(): state.append(1)
    @pytest.mark.skip("order")  # still needed
    def test_sensitive(): assert not state
    @pytest.mark.skip("order")  # still needed
    def test_reliant(): assert state
"""

CASES = """
    import unittest
    from unittest import mock
    from helpers import *
    @unittest.skipIf(True, "first")  # fixed
    @unittest.skip("second")  # fixed
    class TestSkipped(unittest.TestCase):
        @classmethod
        def setUpClass(cls): cls.ready = True
        def test_a(self): self.assertTrue(self.ready)
    class TestHeir(TestSkipped): pass
    @mock.patch.dict("os.environ")
    @skip_by_flag  # still needed
    class TestFlagged(unittest.TestCase):
        def test_a(self): self.assertTrue(False)
    class TestMethods(unittest.TestCase):
        @mock.patch("os.getlogin")
        @skip_if(True)  # fixed
        @skip_if(False)
        @unittest.skipUnless(False, "inner")  # fixed
        @skip_if(True)  # fixed
        def test_stacked(self, getlogin): self.assertFalse(getlogin.called)
        @mock.patch.dict("os.environ")
        @unittest.expectedFailure  # fixed
        def test_expected(self): self.assertEqual(abs(-1), 1)
        @unittest.expectedFailure  # still needed
        def test_expected_too(self): self.assertEqual(abs(-1), 2)
        @skip_by_flag  # fixed
        def test_flagged(self): self.assertEqual(abs(-1), 1)
        @skip_if(True, "Insufficient cpu memory")  # not audited
        def test_huge(self): open("ran", "w").close()
    class TestAwaited(unittest.IsolatedAsyncioTestCase):
        @unittest.skip("once")  # fixed
        async def test_a(self): self.assertEqual(abs(-1), 1)
"""


def expected_in(*files):
    lines = (
        (file, n, line) for file in files for n, line in enumerate(Path(file).read_text().splitlines(), 1)
    )
    return {
        f"{file}:{n}": found[1] for file, n, line in lines if (found := re.search(f"# ({VERDICTS})$", line))
    }


def verdicts_in(text):
    return {place: verdict for verdict, place in re.findall(rf"(?m)^  ({VERDICTS})  .* - (\S+)$", text)}


@pytest.mark.skipif(sys.version_info < (3, 11), reason="a decorator is applied on the line of its `def`")
@pytest.mark.usefixtures("pytest_in_this_process")
def test_each_kind_of_skip_is_tried_and_named(pytester):
    pytester.syspathinsert()
    files = [write("helpers.py", HELPERS), write("test_markers.py", MARKERS), write("test_cases.py", CASES)]
    conftest = """
        import pytest
        def pytest_collection_modifyitems(items):
            slow = pytest.mark.skip(reason="slow")  # fixed
            for item in items:
                if "slow" in item.name: item.add_marker(slow)
    """
    module = 'import pytest\npytestmark = pytest.mark.skip("all")  # fixed\ndef test_a(): len("a")'
    absent = 'import pytest\npytest.importorskip("no_such_module")  # not audited'
    files += [
        write("conftest.py", conftest),
        write("test_module.py", module),
        write("test_absent.py", absent),
    ]
    write("test_broken.py", "import no_such_module")
    table('tests = ["test_costly"]; audit = false', 'tests = ["test_in_table", "test_only_in_table"]')
    before = functools.update_wrapper, unittest.skip, pytest.Mark.__init__, [*sys.meta_path], sys.gettrace()

    result = rockskip("audit", "--source", "--repeat=2", "--", "-k", "not unwanted", "--rockskip-report=a.md")
    assert verdicts_in(result.out) == expected_in(*files)
    assert "3 tests  (1 passed, 2 passed without doing anything; skip: class)" in result.out
    assert (result.status, Path("ran").exists()) == (1, False)
    assert "test_broken.py: ModuleNotFoundError: No module named" in result.err
    page = Path("a.md").read_text(encoding="utf-8")
    assert "**fixed**: `test_markers.py::test_stacked`" in page and "hunter2" not in page + result.out
    assert before == (
        functools.update_wrapper,
        unittest.skip,
        pytest.Mark.__init__,
        sys.meta_path,
        sys.gettrace(),
    )


@pytest.mark.usefixtures("quick_workers")
def test_a_wrapper_is_named_although_its_test_crashes(pytester):
    write("test_a.py", HELPERS + "\n    import os\n    @skip_if(True)\n    def test_a(): os._exit(1)")
    result = rockskip("audit", "--source", "--platform=backend=cpu")
    assert "still needed         test_a.py::test_a  (1 crashed; skip: not here)" in result.out
    assert result.status == 0


@pytest.mark.usefixtures("pytest_in_this_process")
def test_bad_usage():
    assert "takes no --write" in rockskip("audit", "--source", "--write").err
    assert "pytest found no test" in rockskip("audit", "--source").err


@pytest.mark.slow
@pytest.mark.usefixtures("quick_workers")
def test_the_skips_of_an_opinfo_are_named_by_their_own_lines(pytester):
    source = """
        import copy, unittest, torch
        from torch.testing._internal.common_device_type import instantiate_device_type_tests, ops, skipCPUIf
        from torch.testing._internal.common_dtype import floating_types
        from torch.testing._internal.common_utils import TestCase
        from torch.testing._internal.opinfo.core import DecorateInfo, OpInfo
        single, double = {"dtypes": [torch.float32]}, {"dtypes": [torch.float64]}
        op_db = [OpInfo("abs", dtypes=floating_types(), skips=[
            DecorateInfo(unittest.skip("Skipped!"), "TestOps", "test_a", **single),  # fixed
            DecorateInfo(skipCPUIf(True, "wrong"), "TestOps", "test_a", **double),  # still needed
            DecorateInfo(unittest.expectedFailure, "TestOps", "test_b"),  # fixed
        ])]
        copy.deepcopy(op_db[0].skips)
        class TestOps(TestCase):
            @ops(op_db)
            def test_a(self, device, dtype, op): self.assertEqual(dtype, torch.float32)
            @ops(op_db)
            def test_b(self, device, dtype, op):
                self.assertEqual(torch.compile(op.op, backend="eager")(-torch.ones(1)), torch.ones(1))
            @skipCPUIf(True, "once")  # fixed
            def test_c(self, device): self.assertEqual(device, "cpu")
        instantiate_device_type_tests(TestOps, globals(), only_for="cpu")
    """
    write("test_ops.py", source)
    assert verdicts_in(rockskip("audit", "--source", "--repeat=1").out) == expected_in("test_ops.py")


@pytest.mark.parametrize(
    ("body", "has_worked"),
    [
        ("pass", False),
        ('"""To be written."""\n...', False),
        ("assert True\nprint('todo')", False),
        ("x = len('a')\nif x: return\nassert x == 2", False),
        ("x = len('a')\nif x: return\nsorted([x])", False),
        ("for x in range(0):\n    assert x", False),
        ("def later():\n    assert len('a')", False),
        ("for x in range(1):\n    assert (\n        x == 0\n    )", True),
        ("sorted([2, 1])", True),
        ("import os", True),
        ("x = len('a')\nif x != 1:\n    raise AssertionError(x)", True),
        ("with pytest.raises(KeyError):\n    {}[1]", True),
        ("try:\n    {}[1]\nexcept KeyError:\n    assert len('a')", True),
    ],
)
def test_a_pass_counts_only_if_the_test_did_something(tmp_path, body, has_worked):
    path = tmp_path / "test_a.py"
    path.write_text(f"import pytest\ndef test():\n{textwrap.indent(body, '    ')}\n")
    exec(compile(path.read_text(), str(path), "exec"), names := {})
    calls = []
    with watching_for_work(names["test"].__code__, lambda: calls.append(1)):
        names["test"]()
    assert len(calls) == has_worked


DELEGATES = """
    import logging, unittest
    def add(a, b):
        return a + b
    class Base(unittest.TestCase):
        def check(self, *values):
            "Left to subclasses."
        def note(self):
            logging.debug("to be written")
            return
        def forward(self):
            return self.check()
        async def later(self):
            pass
        def real(self):
            self.note()
            assert len("a")
    class Case(Base):
        async def test(self):
"""


@pytest.mark.parametrize(
    ("body", "has_worked"),
    [
        ("self.check()", False),
        ("super().check()", False),
        ("self.note()\nself.forward()", False),
        ("x = sorted([1])\nself.check(\n    x,\n    len(x),\n)", False),
        ("for x in range(2):\n    self.forward()", False),
        ("await self.later()", False),
        ("self.note()\nself.real()", True),
        ("self.note()\nsorted([1])", True),
        ("self.check()\nself.assertIn(1, [1])", True),
        ("self.assertIsNone(self.note())", True),
        ("assert self.note() is None", True),
        ("add(1, 2)", True),
        ("(lambda: 1 / 2)()", True),
    ],
)
def test_a_call_counts_only_if_its_function_did_something(tmp_path, body, has_worked):
    path = tmp_path / "test_a.py"
    path.write_text(textwrap.dedent(DELEGATES) + textwrap.indent(body, " " * 8))
    exec(compile(path.read_text(), str(path), "exec"), names := {})
    calls, test = [], names["Case"]().test
    with watching_for_work(test.__code__, lambda: calls.append(1)):
        list(test().__await__())
    assert len(calls) == has_worked


def test_explain_points_at_what_may_skip_a_test_in_the_source(pytester):
    write("test_cases.py", CASES)
    table('tests = ["test_other"]')
    text = rockskip("explain", "test_cases.py::TestMethodsCPU::test_stacked_cpu").out
    assert "runs" not in text and "  test_cases.py:19: @unittest.skipUnless(False, 'inner')" in text
    assert "mock" not in text and "expectedFailure" not in text
