import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.skips.error_list import error_matches
from pytest_rockskip.upkeep.causes import error_pattern, is_small_mismatch, summary_of

# Each line holds occurrences of one cause.
CAUSES = [
    [
        "RuntimeError: aten.add.Tensor - no meta function",
        "RuntimeError: aten._svd.default - no meta function",
    ],
    [
        "NotImplementedError: Could not run 'aten::nonzero'",
        "NotImplementedError: Could not run 'aten::i0.out'",
    ],
    [
        "RuntimeError: \"addmm\" not implemented for 'Half'",
        "RuntimeError: \"dot_cuda\" not implemented for 'Half'",
    ],
    ["RuntimeError: \"addmm\" not implemented for 'Long'"],
    ["TypeError: pool1d(): argument 2 must be ints", "TypeError: max_pool(): argument 1 must be ints"],
    ["RuntimeError: torch.empty: no such layout", "RuntimeError: torch.linalg.svd: no such layout"],
    ["RuntimeError: torch.fft.fft needs MKL", "RuntimeError: torch.fft.irfft needs MKL"],
    ["RuntimeError: torch.compile needs MKL"],
    ["RuntimeError: torchvision::nms does not exist", "RuntimeError: torchvision::roi_align does not exist"],
    [f"RuntimeError: {op} does not have a deterministic version" for op in ("put_", "cumsum_cuda_kernel")],
    ["RuntimeError: no MIOpen kernel for op conv2d", "RuntimeError: no MIOpen kernel for op max_pool"],
    ["ValueError: The operator 'cat' is unsupported", "ValueError: The operator 'i0' is unsupported"],
    ["ValueError: The operator is unsupported"],
    ["RuntimeError: operator max_pool failed"],
    ["RuntimeError: operator lookup has failed"],
    ["RuntimeError: Cannot call sizes() on a symbolic tensor"],
    ["RuntimeError: Cannot call numel() on a symbolic tensor"],
    ["RuntimeError: page fault at 0x7f00ab on gfx942", "RuntimeError: page fault at 0x1 on gfx90a"],
    ["RuntimeError: shape [2, 3] is too small", "RuntimeError: shape [4, -1, 16] is too small"],
    [
        "OSError: cannot open /tmp/a/lib.so",
        r"OSError: cannot open C:\Users\b\x.dll",
        "OSError: cannot open out/x.so",
    ],
    ["OSError: no such file: '/a b/c'", r"OSError: no such file: 'D:\\Program Files\\c'"],
    ["torch.OutOfMemoryError: Tried to allocate 2.50 GiB", "OutOfMemoryError: Tried to allocate 16 GiB"],
    [
        "AssertionError: Tensor-likes are not close!\n\nMismatched: 3",
        "AssertionError: Tensor-likes are not close!",
    ],
    ["BackendCompilerFailed: backend='inductor' raised:\nTypeError: not a mapping\n\nSet TORCH_LOGS"],
    ["BackendCompilerFailed: backend='inductor' raised:\nCppCompileError: no compiler"],
    ["RuntimeError: Expected 3 but got 4"],
    ["RuntimeError: Expected all tensors on one device but got two"],
    ["RuntimeError: HIP error: 719"],
    ["RuntimeError: HIP error: out of memory"],
    ["assert 1 == 2\n +  where 1 = f()", "assert 1 == 2"],
    ["assert 'a' == 'b'"],
    ["assert 0.31234 < 0.1", "assert 0.5871 < 0.1"],
    ["FileNotFoundError: /tmp/pytest-1/a.txt", "FileNotFoundError: /tmp/pytest-22/a.txt"],
    ["FileNotFoundError: /tmp/pytest-1/b.txt"],
    ["KeyError: 3"],
    ["KeyError: 'weight'"],
    ["ValueError: \x1b[31mbroken pipe\x1b[0m", "ValueError: \x1b[1;33mbroken pipe\x1b[m"],
]


@pytest.mark.parametrize("own", CAUSES, ids=range(len(CAUSES)))
def test_a_pattern_matches_its_own_cause_and_no_other(own):
    [pattern] = set(map(error_pattern, own))
    assert [text for cause in CAUSES for text in cause if error_matches(pattern, text)] == own


def test_a_traceback_is_told_by_its_last_exception():
    start = 'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\n'
    text = f"{start}KeyError: 1\n\nDuring handling:\n\n{start}ValueError: no kernel 5"
    assert error_pattern(text) == "ValueError: no kernel *"


def test_junit_spells_escape_codes_out():
    pattern = error_pattern("ValueError: #x1B[31mbroken#x1B[0m pipe#x00")
    assert error_matches(pattern, "ValueError: \x1b[31mbroken\x1b[0m pipe\0")


@pytest.mark.parametrize("text", ["", " \n", "...", "\x1b[0m"])
def test_a_text_that_says_nothing_has_no_pattern(text):
    assert error_pattern(text) is None


@pytest.mark.parametrize("unit", ["a/", "1.", "a", "*, ", "'/", "a.", "x:\n", "0x"])
def test_patterns_and_summaries_of_huge_texts_are_short(unit):
    text = "RuntimeError: " + unit * 200_000
    assert len(error_pattern(text)) <= 300
    assert len(summary_of(text)) <= 303


FRAGMENTS = st.sampled_from(
    [
        *"/\\.:'\"*[](), \n\t-_",
        "Error",
        "a.B",
        "aten.x",
        "12",
        "0.12345",
        "0xff",
        "\x1b[1m",
        "assert ",
        "kernel",
    ]
)


@given(st.lists(FRAGMENTS | st.text(max_size=3), max_size=25).map("".join))
def test_a_pattern_matches_the_text_that_it_came_from(text):
    pattern = error_pattern(text)
    assert pattern is None or (error_matches(pattern, text) and pattern.strip("* "))
    assert summary_of(text).isprintable() or not text.isascii()


def test_a_torch_function_within_a_message_is_ignored_but_a_dtype_is_not():
    add, mul, half = (
        f"RuntimeError: no kernel image for torch.{name} here" for name in ("add", "mul", "float16")
    )
    assert error_pattern(add) == error_pattern(mul) != error_pattern(half)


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
    assert error_matches(error_pattern(text), text)


def test_a_bare_assert_is_told_by_its_function():
    allclose, isfile = (
        f"AssertionError: assert False\n +  where False = <{kind} at 0x7f>(1)\n +    where more"
        for kind in ("built-in method allclose of type object", "function isfile")
    )
    assert error_matches(error_pattern(allclose), allclose)
    assert not error_matches(error_pattern(allclose), isfile)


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
