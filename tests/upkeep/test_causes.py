import pytest

from pytest_rockskip.upkeep.causes import is_small_mismatch, summary_of


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("OSError: cannot open /home/ann/build/lib.so: gone", "OSError: cannot open .../lib.so: gone"),
        ("OSError: no such folder: '/srv/ann b'", "OSError: no such folder: '...'"),
        ("OSError: no such folder: '/home/ann'", "OSError: no such folder: '~'"),
        (r"OSError: cannot load C:\Users\Ann B\x.dll today", "OSError: cannot load .../x.dll today"),
        ("OSError: hipcc -I/opt/rocm/include --out=/tmp/a.o", "OSError: hipcc -I... --out=.../a.o"),
        ("OSError: searched /opt/a:/opt/b and file:///srv/c", "OSError: searched ...:... and ..."),
        ("OSError: see https://example.org/a/b and src/a.cpp, 1/2", None),
    ],
)
def test_a_reason_holds_no_path_of_the_machine(text, reason):
    assert summary_of(text) == (reason or text)


def test_a_reason_is_short_and_printable():
    summary = summary_of("RuntimeError: \x1b[31mbad\0" + "a/" * 200_000)
    assert summary.isprintable() and len(summary) <= 303


@pytest.mark.parametrize(
    ("failure", "is_small"),
    [
        ("RuntimeError: results differ from the reference: max error 0.02", True),
        ("AssertionError: outputs mismatch\nmax abs diff: 2e-03", True),
        ("AssertionError: outputs mismatch\nmax abs diff: nan, allowed 0.1", False),
        ("RuntimeError: no kernel before ROCm 7.14", False),
    ],
)
def test_a_mismatch_in_a_tests_own_words(failure, is_small):
    assert is_small_mismatch(failure) == is_small
