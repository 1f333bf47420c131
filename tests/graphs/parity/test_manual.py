"""Parity through the real fixture, on the manual's example."""

from tests.docs_examples import blocks


def test_the_example_prints_what_the_manual_shows_and_records_nothing(pytester):
    pytester.makepyfile(blocks("docs/parity.md", "python")[0])
    result = pytester.runpytest_subprocess("-s", "-W", "error", "--snapshot-update")
    result.assert_outcomes(passed=1)
    assert blocks("docs/parity.md", "text")[0] in result.stdout.str()
    assert not list(pytester.path.rglob("*.fx"))
