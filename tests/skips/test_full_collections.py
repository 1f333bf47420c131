import gc

import pytest

MODULE = """
import gc

while_collecting = gc.get_threshold()
{at_import}

def test_threshold():
    assert (while_collecting[2] > 1000) == {held_back}
    assert gc.get_threshold()[2] == {afterwards}
"""


@pytest.fixture(autouse=True)
def known_threshold():
    before = gc.get_threshold()
    gc.set_threshold(700, 10, 11)
    if gc.get_threshold()[2] != 11:
        pytest.skip("this Python's collector is incremental")
    yield
    gc.set_threshold(*before)


@pytest.mark.parametrize(
    ("options", "at_import", "afterwards"),
    [([], "", 11), (["--rockskip-strict"], "", 11), (["--rockskip-strict"], "gc.set_threshold(9, 9, 9)", 9)],
)
def test_only_an_active_plugin_holds_them_back_and_only_while_collecting(
    pytester, monkeypatch, options, at_import, afterwards
):
    if options:
        monkeypatch.setenv("ROCKSKIP_PLATFORM", "backend=cpu")
    pytester.makepyfile(MODULE.format(at_import=at_import, held_back=bool(options), afterwards=afterwards))
    pytester.runpytest(*options).assert_outcomes(passed=1)
