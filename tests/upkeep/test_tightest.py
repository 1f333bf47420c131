"""A rule made from a failure accepts that failure again, and no other."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.skips.policy import accepts
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.upkeep.blame import broken_machine, no_platforms_fault
from pytest_rockskip.upkeep.tightest import expectation_for, foreseen, tightest_rules


def mismatch(difference, **fields):
    text = (
        "AssertionError: Tensor-likes are not close!\n\nMismatched elements: 3 / 9 (33.3%)\n"
        f"Greatest absolute difference: {difference} at index (4,) (up to 1e-05 allowed)\n"
        "Greatest relative difference: inf at index (0,) (up to 1.3e-06 allowed)"
    )
    return Raised(text, **fields)


def accepted(seen, later):
    return accepts(expectation_for(Raised(seen).stored()), Raised(later))


NUMPY = "AssertionError: \nNot equal to tolerance rtol=1e-07, atol=0\n\nMismatched elements: 1 / 2 (50%)\nMax absolute difference among violations: {}\n ACTUAL: array([1., 2.])"  # noqa: E501
PARITY = "ParityError: compiled and eager results differ in output\n{}\nGreatest absolute difference: 0.1"
# A message, what stood in it when it was recorded, and what stands there for another bug.
OTHER_BUGS = [
    ("NotImplementedError: Could not run 'aten::{}' on 'NPU'", "fft_c2c", "empty_strided"),
    ("NotImplementedError: no kernel for aten::{}", "add", "addmm"),
    ("NotImplementedError: no kernel for aten::{}", "add", "add.out"),
    ("NotImplementedError: no kernel for aten::{}", "add", "add_"),
    ("RuntimeError: \"addmm\" not implemented for '{}'", "Half", "Float"),
    ("RuntimeError: no kernel for torch.{}", "float16", "float32"),
    ("RuntimeError: the child ended with status {}", "1", "139"),
    ("RuntimeError: the child ended with status {}", "11", "-11"),
    ("RuntimeError: exit code {}", "3221225477", "3221226505"),
    ("RuntimeError: the launch failed, error code is {}", "161002", "507035"),
    ("OSError: the driver returned {}", "0x80004005", "0xC0000005"),
    ("OSError: the driver gave status {}", "c0000005", "c0000409"),
    ("RuntimeError: tensors of rank {} are not supported", "5", "6"),
    ("OSError: cannot open /opt/rocm/lib/{}", "libz.so", "libblas.so"),
    ("OSError: cannot open /opt/rocm/lib/{}", "z.so", "libz.so"),
    ("{}: out of luck", "MemoryError", "OutOfMemoryError"),
    ("RuntimeError: the build failed\nerror: unknown intrinsic {}", "fma", "dot"),
    ("RuntimeError: the build failed.\n\nIts code is {}", "7", "8"),
    ("BackendCompilerFailed: backend='inductor' raised:\n{}\n\nSet TORCH_LOGS", "KeyError: 1", "KeyError: 2"),
    ("AssertionError: assert {} < 0.001", "0.00213", "812.5312"),
    ("AssertionError: assert {} < 0.001", "0.00213", "0.2113"),
    ("AssertionError: assert {} < 1e-07", "2.131e-06", "2.131e-02"),
    ("AssertionError: outputs differ\nmax abs diff: {}", "0.0021", "nan"),
    ("AssertionError: assert False\n +  where False = <function {} at 0x7f>(1)", "allclose", "isfile"),
    ("AssertionError: the child failed\nassert {} == 0\n +  where 1 = run()", "1", "139"),
    (NUMPY.format(0.1).replace("atol=0\n", "atol=0\n{}"), "the output", "the gradient"),
    ("AssertionError: assert {} < 0.001", "0.0021312345678912345", "0.9"),
    ("AssertionError{}", "", ": a new bug"),
    (mismatch("{}").text, "0.0002", "812.5"),
    (mismatch("{}").text, "0.0002", "0.0021"),
    (mismatch("{}").text, "0.0002", "nan"),
    (mismatch("{}").text, "0.0002", "inf"),
    (mismatch("{}").text, "nan", "0.5"),
    (mismatch("{}").text, "inf", "nan"),
    (NUMPY, "0.001", "3."),
    (
        "AssertionError: Scalars are not close!\n\nExpected 1.0 but got 1.1.\nAbsolute difference: {}",
        "0.1",
        "2",
    ),
    (
        "AssertionError: compiled and eager results differ\n"
        + "x\n" * 3000
        + "Greatest absolute difference: {}",
        "1",
        "11",
    ),
]
SCRIPT = "CalledProcessError: Command '['python', '-c', '%s']' returned non-zero exit status {}."
COMPILER = (
    "CppCompileError: C++ compile error\n\nCommand:\ng++ /tmp/a/k.cpp" + " -D OPTION" * 90 + "\n\nOutput:\n"
    "/tmp/a/k.cpp: In function 'kernel':\n/tmp/a/k.cpp:12:3: error: {}\n   12 | f(x);\n      | ^"
)
OTHER_BUGS += [
    *((SCRIPT % ("import a; " * count), "1", "139") for count in (60, 150, 900, 20_000)),
    (COMPILER, "'erfinv' was not declared", "no match for 'operator+'"),
    ("CompilationError: at 9:4:\n" + "x = f(x)\n" * 9 + "^\n{}", "no fp8 here", "the dtypes differ"),
    ("RuntimeError: TorchScript failed.\nTraceback of TorchScript:\n  f(x)\nRuntimeError: {}", "a", "b"),
    ("RuntimeError: the build failed:\n- {}", "no hipcc", "no such architecture"),
    ("OSError: the child ended with {}", "0xffffffffc0000005", "0xffffffffc0000409"),
    ("OSError: the child ended with {}", "c0000005", "c0000409"),
    ("RuntimeError: error code: {}", "0x100000001", "0x100000002"),
    ("RuntimeError: exit code {}", "18446744072635809797", "18446744072635810825"),
    ("RuntimeError: the driver returned {}", "1879048193", "1879048195"),
    ("RuntimeError: no kernel gemm_{}", "bf16bf16", "f16f16f32"),
    ("RuntimeError: elements of {} bytes are not supported", "2", "4"),
    ("RuntimeError: no weights for llama-{}", "7B", "70B"),
    ("AssertionError: assert {} > 0.9999", "0.99912", "0.10123"),
    ("AssertionError: assert {} == 1.0", "1.00012", "1.92345"),
    ("AssertionError: 1.001 != 1.0 within 7 places ({} difference)", "0.001", "0.9"),
    ("AssertionError: 1.001 != 1.0 within 7 places ({} difference)", "nan", "0.9"),
]
# The same, for how another run words one bug.
SAME_BUGS = [
    ("MemoryError: Tried to allocate 2.00 GiB; {} is free", "1.20 GiB", "980.00 MiB"),
    ("MemoryError: Tried to allocate 2.00 GiB; {} is free", "1.20 GiB", "0 bytes"),
    ("torch.OutOfMemoryError: Tried to allocate 2 GiB. GPU {}", "0 has a total capacity. Process 5 has", "3"),
    ("OSError: process {} cannot map it", "412", "99120"),
    ("RuntimeError: [ERROR] (PID:{}, Device:0) ERR01100", "412", "99120"),
    ("RuntimeError: page fault at {} in gemm", "0x7f00ab", "0x7f3a5c00d000"),
    ("TypeError: <Kernel {}> is not callable", "0x7f3a5c00d000", "0x55d0c0ffee00"),
    ("OSError: cannot map {}/lib.so", "/tmp/pytest-of-ann/pytest-3/a0", "/var/folders/x y/T/tmpq1w2e3r4"),
    ("OSError: cannot map '/tmp/{}.so'", "kernel_abcdefgh", "kernel_x_9yz0kq"),
    ("OSError: cannot map /work/{}", "tmpabcdefgh", "tmpz_1x2c3v"),
    ("OSError: cannot load {}\\x.dll", "C:\\Users\\Ann B\\build", "D:\\a"),
    ("OSError: no such file: '{}/weights.bin'", "/home/ann", "/root"),
    ("OSError: no such folder: {}", "/home/ann", "/Users/bob"),
    ("OSError: bad cache /c/{}.py", "c" + "q3k7" * 13, "c" + "zz2a" * 13),
    ("TimeoutError: no answer after {} from the queue", "3.2 s", "900ms"),
    ("RuntimeError: {} the watchdog fired", "2026-12-01 12:00:03.123", "2027-01-09 03:14:59.000"),
    ("ConnectionError: cannot reach localhost:{}", "29500", "41233"),
    ('RuntimeError: INTERNAL ASSERT FAILED at "/src/Blas.cpp":{}, please report', "120", "131"),
    ("RuntimeError: found cpu and {}", "cuda:0", "cuda:3"),
    ("ConnectionError: 403 for https://ci:{}@hub.example.org/model", "old-password", "new-password"),
    ("RuntimeError: HIP error: invalid device function{}", "\nFor debugging consider passing X=3", ""),
    ("ValueError: {}broken pipe", "\x1b[31m", ""),
    ("ValueError: {} pipe", "#x1B[31mbroken#x1B[0m#x00", "\x1b[1mbroken\0"),
    ("AssertionError: assert {} < 0.001", "0.00213", "0.00871"),
    ("AssertionError: assert [1, 2, {}] == []", "...", "3, 4"),
    (
        "AssertionError: Regex pattern did not match.\n {}: 'b'",
        "Regex: 'a'\n Input",
        "Expected regex: 'a'\n Actual message",
    ),
    (mismatch("{}").text, "0.0002", "0.0019"),
    (mismatch("{}").text, "0.0002", "1e-05"),
    (NUMPY, "0.001", "0.004"),
    ("AssertionError: assert {} < 1e-07", "2.312345678912345e-05", "7.112345678912345e-05"),
    ("AssertionError: assert {} == approx([1.0])\n  Max absolute difference: 0.5", "[0...34]", "[1.5]"),
    (PARITY, "3 of 3 elements differ; at [0]: compiled 0.5", "2 of 3 elements differ; at [1]: compiled 7"),
    ("AssertionError: assert [{}] == approx([1.0])\n  Max absolute difference: 0.5", "0.51234", "-1.41234"),
    ("GradcheckError: Jacobian mismatch for output 0,\nnumerical:tensor([[{}]])", "0.5", "-3.25"),
]
SAME_BUGS += [
    (COMPILER.format("no match").replace("/a/", "/{0}/"), "tmpabcdefgh", "tmp01234567"),
    (SCRIPT.format(1) % ("open(/tmp/{0}/a.so); " * 900), "tmpabcdefgh", "pytest-of-ann"),
    ("OSError: cannot map /cache/{}.so", "0a1b23456c7d8e9f", "ffe0123a4b5c6d7e"),
    ("OSError: cannot map /tmp/job/out/kernel_{}.so", "abcdefgh", "x_9yz0kq"),
    ("OSError: /tmp/pytest-of-ann/pytest-3/test_save_a{} is empty", "0", "12"),
    ("OSError: no shared memory </torch_{}>", "412_678901234_0", "99120_1234567890_1"),
    ("OSError: no job {}", "123E4567-E89B-12D3-A456-426614174ABC", "00000000-1111-2222-3333-444444444444"),
    ("OSError: error {}", "123e4567e89b12d3a456426614174abc", "a23e4567e89b12d3a456426614174000"),
    ("RuntimeError: DataLoader worker (pid(s) {}) exited unexpectedly", "412", "99120, 99121"),
    ("RuntimeError: worker_pid={0}, process with id {0}, =={0}==, ForkProcess-{0}", "412", "99120"),
    ("RuntimeError: [Rank {0}] a fault on GPU node-{0} (Device:{0}, NPU {0})", "0", "3"),
    ("OSError: tcp://node1.cluster:{0}, (localhost, {0}), MASTER_PORT={0}", "29500", "41233"),
    ("OSError: closed by peer [{}]:4123", "10.0.0.1", "10.0.3.77"),
    ("OSError: lost on {} for good", "Tue Dec 29 18:06:51 2026", "Wed, 06 Jan 2027 08:00:00 GMT"),
    ("OSError: lost on {} for good", "2026-12-29T18:06:51+00:00", "2027-01-01T01:00:00+01:00"),
    ("OSError: no file run_{}.log", "20261229_180651", "20270101_000001"),
    ("OSError: lost at {} for good", "1767031611.123456", "1767031699"),
    ("TimeoutError: no answer after {} from the queue", "1m30s", "2m1s"),
    ("MemoryError: only {} free", "1.2G", "980M"),
    ("MemoryError: only {} free", "256 bytes", "2 GiB"),
    ("AssertionError: assert {} < 1e-05", "0.00099456", "0.00100456"),
    (
        "AssertionError: {} difference)",
        "1.001 != 1.0 within 7 places (0.001",
        "0.99 != 1 within 7 places (0.01",
    ),
]


@pytest.mark.parametrize(("message", "seen", "later"), OTHER_BUGS, ids=range(len(OTHER_BUGS)))
def test_another_bug_is_refused(message, seen, later):
    assert accepted(message.format(seen), message.format(seen))
    assert not accepted(message.format(seen), message.format(later))


@pytest.mark.parametrize(("message", "seen", "later"), SAME_BUGS, ids=range(len(SAME_BUGS)))
def test_the_same_bug_is_accepted(message, seen, later):
    assert accepted(message.format(seen), message.format(later))
    assert not accepted(message.format(seen), message.partition(":")[0] + ": something else")


# Each line holds errors of one cause.
CAUSES = [
    [
        "RuntimeError: aten.add.Tensor - no meta function",
        "RuntimeError: aten._svd.default - no meta function",
    ],
    [
        "NotImplementedError: Could not run 'aten::nonzero'",
        "NotImplementedError: Could not run 'aten::i0.out'",
    ],
    [f"RuntimeError: \"{op}\" not implemented for 'Half'" for op in ("addmm", "dot_cuda")],
    ["RuntimeError: \"addmm\" not implemented for 'Long'"],
    ["TypeError: pool1d(): argument 2 must be ints", "TypeError: max_pool(): argument 1 must be ints"],
    ["RuntimeError: torch.empty: no such layout", "RuntimeError: torch.linalg.svd: no such layout"],
    ["RuntimeError: torch.fft.fft needs MKL", "RuntimeError: torch.fft.irfft needs MKL"],
    ["RuntimeError: torch.compile needs MKL"],
    [f"RuntimeError: no kernel image for torch.{op} here" for op in ("add", "mul")],
    ["RuntimeError: no kernel image for torch.float16 here"],
    [f"RuntimeError: torchvision::{op} does not exist" for op in ("nms", "roi_align")],
    [f"RuntimeError: {op} does not have a deterministic version" for op in ("put_", "cumsum_cuda_kernel")],
    [f"RuntimeError: no MIOpen kernel for op {op}" for op in ("conv2d", "max_pool")],
    [f"ValueError: The operator '{op}' is unsupported" for op in ("cat", "i0")],
    ["ValueError: The operator is unsupported"],
    ["RuntimeError: operator max_pool failed"],
    ["RuntimeError: operator lookup has failed"],
    ["RuntimeError: page fault at 0x7f00ab on gfx942", "RuntimeError: page fault at 0x1 on gfx90a"],
    ["RuntimeError: shape [2, 3] is too small", "RuntimeError: shape [4, -1, 16] is too small"],
    ["OSError: cannot open /tmp/a/lib.so", r"OSError: cannot open C:\Users\b\x.dll"],
    ["RuntimeError: HIP error: 719"],
    ["RuntimeError: HIP error: 720"],
    ["AssertionError: assert 1 == 2\n +  where 1 = f()", "AssertionError: assert 1 == 2"],
    ["AssertionError: assert 1 == 3"],
    ["KeyError: 'weight'"],
    ["KeyError: 'bias'"],
]


def test_one_cause_is_one_rule_that_accepts_only_its_own_errors():
    errors = [error for cause in CAUSES for error in cause]
    rules = tightest_rules({error: [Raised(error).stored()] for error in errors})
    assert [list(rule.tests) for rule in rules] == CAUSES
    assert [[one for one in errors if accepts(rule.expectation, Raised(one))] for rule in rules] == CAUSES
    assert rules[1].reason == "NotImplementedError: Could not run 'aten::*'"


def test_tests_share_a_rule_only_with_equal_statements_and_subtests_and_like_bounds():
    here = ("check(x)",)
    rules = tightest_rules(
        {
            "a": [mismatch(0.0009, statements=here)],
            "b": [mismatch(0.0011, statements=here), mismatch(0.00001, statements=here)],
            "large": [mismatch(0.01, statements=here)],
            "elsewhere": [mismatch(0.001, statements=("check(y)", "assert_close(a, b)"))],
            "c": [mismatch(0.001, statements=here, subtest=f"n={n}") for n in (1, 2)],
            "d": [mismatch(size, statements=here, subtest=f"n={n}") for n, size in ((1, 0.001), (2, 5))],
        }
    )
    fields = [
        (rule.tests, rule.expectation.at, rule.expectation.subtests, rule.expectation.within)
        for rule in rules
    ]
    assert fields == [
        (("a", "b"), here, (), 0.011),
        (("large",), here, (), 0.1),
        (("elsewhere",), ("check(y) -> assert_close(a, b)",), (), 0.01),
        (("c",), here, ("n=1", "n=2"), 0.01),
        (("d",), here, ("n=1",), 0.01),
        (("d",), here, ("n=2",), 50),
    ]


def test_an_error_that_a_log_places_is_not_loosened_by_a_junit_file_that_does_not():
    [rule] = tightest_rules({"a": [mismatch(1), mismatch(1, statements=("check(x)",), subtest="n=1")]})
    assert (rule.expectation.at, rule.expectation.subtests) == (("check(x)",), ("n=1",))


def test_a_number_is_masked_once_runs_show_that_it_changes():
    def errors(*seeds, **fields):
        failures = [Raised(f"RuntimeError: code 7 under seed {seed}", **fields) for seed in seeds]
        return [rule.expectation.error for rule in tightest_rules({"a": failures})]

    assert errors(11, 22, 33) == [("RuntimeError: code 7 under seed *",)]
    assert [len(listed) for listed in errors(11, 22)] == [2]
    assert [len(listed) for listed in errors(11, 22, 33, wrappers=(("", "ExceptionGroup: ranks"),))] == [3]


def test_a_changing_number_is_foreseen_and_a_larger_mismatch_is_not():
    seeds = [Raised(f"RuntimeError: under seed {seed}") for seed in (11, 22, 33, 44)]
    assert foreseen(seeds[:3], seeds[3:]) and not foreseen(seeds[:2], seeds[3:])
    assert foreseen([mismatch(1)], [mismatch(9)]) and not foreseen([mismatch(1)], [mismatch(11)])


def test_a_message_that_is_masked_whole_is_tied_to_its_statement():
    assert expectation_for(Raised("KeyError: '***'", ("log_in()",))).at == ("log_in()",)


def test_a_subtest_with_a_home_folder_is_accepted():
    live = Raised("KeyError: 1", subtest="cache='/home/ann'")
    assert accepts(expectation_for(live.stored()), live)


@pytest.mark.parametrize("words_before", [10, 1700, 1790, 1850, 1960, 9000])
def test_a_nan_counts_wherever_it_stands_in_a_long_error(words_before):
    text = "AssertionError: max abs diff: 0.5\n" + "a " * words_before + "nan " + "b " * 2000
    live, finite = Raised(text), Raised(text.replace("nan", "0.1"))
    assert accepts(expectation_for(live.stored()), live)
    assert not accepts(expectation_for(finite.stored()), live)


def test_a_subtest_keeps_its_parameters_but_for_addresses_and_temporary_folders():
    name = "size='1 GB', on='cuda:0', f=<function f at 0x7f3a>, data='/data/a/x', out='/tmp/pytest-3/a/x'"
    assert expectation_for(Raised("KeyError: 1", subtest=name)).subtests == (
        "size='1 GB', on='cuda:0', f=<function f at 0x*>, data='/data/a/x', out='*/x'",
    )


def test_a_traceback_is_told_by_its_last_exception():
    start = 'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\n'
    text = f"{start}KeyError: 1\n\nDuring handling:\n\n{start}ValueError: no kernel 5"
    assert expectation_for(Raised(text)).error == ("ValueError: no kernel 5",)


@pytest.mark.parametrize("text", ["", " \n", "...", "\x1b[0m"])
def test_a_text_that_says_nothing_gives_no_rule(text):
    assert expectation_for(Raised(text)) is None


@pytest.mark.parametrize("unit", ["a/", "1.", "a", "*, ", "'/", "a.", "x:\n", "0x", "1,", "/a "])
def test_the_entry_for_a_huge_text_is_short(unit):
    text = "RuntimeError: " + unit * 20_000
    expected = expectation_for(Raised(text).stored())
    assert len(expected.error[0]) <= 500 and accepts(expected, Raised(text))


FRAGMENTS = st.sampled_from(
    [
        *"/\\.:'\"*[](), \n\t-_~",
        *(
            "Error",
            "a.B",
            "aten.x",
            "12",
            "0.12345",
            "0xff",
            "\x1b[1m",
            "assert ",
            "kernel",
            "/tmp/",
            "3 GiB",
        ),
        *("/home/ann", "pid ", "absolute difference: ", "nan", "Regex: ", "hf_" + "a1" * 17),
    ]
)


@given(st.lists(FRAGMENTS | st.text(max_size=3), max_size=25).map("".join))
def test_the_rule_for_a_stored_error_accepts_the_live_one(message):
    raised = Raised(f"RuntimeError: x {message}")
    stored = raised.stored()
    assert Raised.from_json(stored.to_json()) == stored
    assert accepts(expectation_for(stored), raised)


@pytest.mark.parametrize(
    ("error", "test", "why"),
    [
        ("SnapshotError: the budget is broken: breaks 0 -> 1", "t.py::test", "budget"),
        ("AssertionError: assert [+ received] == [- snapshot]", "t.py::test", "snapshot"),
        ("OSError: [Errno 28] No space left on device", "t.py::test", "disk"),
        ("RuntimeError: cannot compile:\nfatal error: No space left on device", "t.py", "disk"),
        ("IndentationError: unexpected indent", "t.py", "syntax"),
        ("SyntaxError: invalid syntax (generated.py)", "t.py::test", None),
        ("ImportError: no module named triton", "t.py", None),
        ("AssertionError: compiled and eager results differ", "t.py::test", None),
    ],
)
def test_what_is_no_platforms_fault(error, test, why):
    found = no_platforms_fault(error, test)
    assert why in found if why else found is None


def test_a_machine_is_broken_if_many_tests_all_have_one_error():
    same = [[Raised(f"RuntimeError: no driver in process {n}")] for n in range(20)]
    assert "no driver" in broken_machine(same)
    assert broken_machine(same[:19]) is None
    assert broken_machine([*same, [Raised("KeyError: 1")]]) is None
