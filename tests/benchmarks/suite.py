"""Generated tests and skip patterns in the shape of PyTorch's."""

import itertools
import json
import random
from collections import defaultdict

CHECKS = (
    "reference_numerics",
    "contig_vs_transposed",
    "batch_vs_slicing",
    "non_contig_expand",
    "out_variant",
)
DTYPES = ("bool", "int8", "int32", "int64", "float16", "bfloat16", "float32")
TESTS_PER_FILE = 3500
PATTERNS_PER_RULE = 10


def node_ids(count):
    def endless():
        for operator in itertools.count():
            file = operator * len(CHECKS) * len(DTYPES) * 2 // TESTS_PER_FILE
            for check, device, dtype in itertools.product(CHECKS, ("cpu", "cuda"), DTYPES):
                name = f"test_{check}_op{operator}_{device}_{dtype}"
                yield f"test_ops{file}.py::TestOps{file}{device.upper()}::{name}"

    return list(itertools.islice(endless(), count))


def sample(ids, count):
    return random.Random(0).sample(ids, count)


def patterns(ids, count):
    """A tenth has a `*`: most at the end of the name, some at its start or inside it, some with no path."""
    found = sample(ids, count)
    for index in range(0, count, 10):
        path, _, name = found[index].split("::")
        stem, _, dtype = name.rpartition("_")
        operator = stem[stem.index("_op") :]
        kinds = (
            f"{path}::{stem}_*",
            f"{path}::{stem}_*",
            f"{stem}_*",
            f"{path}::*{operator}_{dtype}",
            f"{path}::test_*{operator}_*",
        )
        found[index] = kinds[index // 10 % len(kinds)]
    return found


def table_text(patterns):
    rules = []
    for start in range(0, len(patterns), PATTERNS_PER_RULE):
        tests = json.dumps(patterns[start : start + PATTERNS_PER_RULE], indent=2)
        rules.append(f'[[rule]]\ntests = {tests}\nwhen = {{ gpu = "gfx94X" }}\nreason = "Cause {start}"\n')
    return "\n".join(["version = 1\n", *rules])


def write_tests(ids, folder):
    """Test cases whose methods are added in a loop, as PyTorch adds them."""
    files = defaultdict(lambda: defaultdict(list))
    for node_id in ids:
        path, case, name = node_id.split("::")
        files[path][case].append(name)
    for path, cases in files.items():
        lines = ["import unittest"]
        for case, names in cases.items():
            lines += [
                f"class {case}(unittest.TestCase): pass",
                f"for name in {' '.join(names)!r}.split(): setattr({case}, name, lambda self: None)",
            ]
        (folder / path).write_text("\n".join(lines) + "\n")
    (folder / "pytest.ini").write_text("[pytest]\n")
