import json

import pytest

from tests.command import collected, rockskip, table, write

pytestmark = pytest.mark.usefixtures("pytester")

IDS = (
    "test_a.py::test_b[1]",
    "test_a.py::test_b[2]",
    "test_a.py::test_bc",
    "test_a.py::test_xfail",
    "nn/test_conv.py::A::test_d",
    "nn/test_pool.py::A::test_e",
    "nn/test_pool.py::A::test_f",
)
RULES = (
    'tests = ["test_a.py::test_b", "nn/", "test_uncollected.py"]; when = { backend = "rocm" }',
    'tests = ["test_a.py::test_b[2]", "test_pool.py::test_f"]; action = "run"',
    'tests = ["test_a.py::test_xfail"]; action = "xfail"',
)


def export(kind, *options, platform="gpu=gfx942"):
    result = rockskip("export", f"--format={kind}", f"--platform={platform}", *options)
    assert result.status == 0
    return result


def test_with_collected_each_format_respects_actions_and_exemptions():
    table(*RULES)
    ids, skipped = collected(*IDS), [IDS[0], IDS[4], IDS[5]]
    assert export("ids", ids).out.splitlines() == skipped
    assert "test_uncollected.py" in export("ids", ids).err
    assert export("files", ids).out.splitlines() == ["nn/test_conv.py", "test_uncollected.py"]
    document = json.loads(export("json", ids).out)
    assert document["ids"] == skipped
    assert [(rule["line"], len(rule["tests"])) for rule in document["skip"] + document["run"]] == [
        (3, 3),
        (7, 2),
    ]
    assert "gpu=gfx942" in document["platform"]


def test_another_platform_skips_nothing():
    table(*RULES)
    outputs = [export(kind, collected(*IDS), platform="gpu=sm_90") for kind in ("ids", "files", "k")]
    assert outputs == [(0, "", ""), (0, "", ""), (0, "\n", "")]


def test_without_collected_nothing_that_may_hold_an_exempt_test_is_listed():
    table(
        *RULES,
        'tests = ["test_c.py::test_d*", "test_c.py::A::test_e", "test_pool.py::test_f", "test_pool.py"]',
    )
    result = export("ids")
    assert result.out.splitlines() == ["test_uncollected.py", "test_c.py::A::test_e"]
    assert "left out 4 patterns whose tests only --collected=FILE can tell" in result.err
    assert export("files").out.splitlines() == ["test_uncollected.py"]


def test_k_warns_of_what_it_would_hide_too():
    table(*RULES)
    assert "may hide more than the table does" in export("k").err
    warning = "warning: -k would hide 1 test more than the table does:\n    test_a.py::test_bc\n"
    assert export("k", collected(*IDS)).err == warning
    table('tests = ["nn/"]')
    assert export("k", collected(*IDS)).err == ""


def test_pytest_takes_the_expression_however_long_or_odd_the_patterns_are(pytester):
    write(
        "nn/test_odd.py",
        """
        import pytest
        @pytest.mark.parametrize("x", ["a and (b), 'c'", "exempt", "kept"])
        def test_param(x): pass
        def test_last(): pass
        def test_kept(): pass
        """,
    )
    filler = "".join(f'"test_filler_{number}", ' for number in range(1500))
    table(
        f"""tests = [{filler}"nn/test_odd.py::test_param[a and (b), 'c']", "test_param[ex*]"]""",
        'tests = ["nn/::*_last"]',
        'tests = ["test_param[exempt]"]; action = "run"',
    )
    passed = pytester.inline_run("--rockskip-mode=off", "-k", export("k").out.strip()).listoutcomes()[0]
    assert [report.head_line for report in passed] == ["test_param[exempt]", "test_param[kept]", "test_kept"]
