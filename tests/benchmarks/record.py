"""How `record` grows with the number of distinct errors, and what a rule with very many errors costs a run.

`record` is timed for a second GPU, so that it edits the table that the first one left. The errors either
have a cause each, and so a rule each, or share one.
"""

import argparse
import contextlib
import io
import json
import os
import string
import tempfile
import time
from itertools import islice, product
from pathlib import Path

from measure import INSTALLED, run_together, spread

from pytest_rockskip.cli.main import main as rockskip

FORMS = {
    "a cause each": "RuntimeError: the {} kernel is broken",
    "one cause": "NotImplementedError: Could not run 'aten::{}' on the 'NPU' backend",
}


def names(count, salt=""):
    return [salt + "".join(letters) for letters in islice(product(string.ascii_lowercase, repeat=4), count)]


def write_log(path, gpu, errors):
    lines = [{"rockskip_log": 2, "platform": f"os=linux,gpu={gpu}"}]
    lines += [{"end": "test_ops.py::test_fine", "outcome": "passed"}]
    lines += [
        {"end": f"test_ops.py::test_op[{number}]", "outcome": "failed", "errors": [error]}
        for number, error in enumerate(errors)
    ]
    Path(path).write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def seconds_to_record(form, count):
    """In a child of its own, so that no cache is warm."""
    errors = [form.format(name) for name in names(count)]
    with tempfile.TemporaryDirectory() as folder:
        for gpu in ("gfx942", "gfx950"):
            write_log(log := Path(folder, f"{gpu}.jsonl"), gpu, errors)
            if not (child := os.fork()):
                with contextlib.redirect_stdout(io.StringIO()):
                    os._exit(rockskip(["record", str(log), "--write", f"--table={folder}/rockskip.toml"]))
            _, status, usage = os.wait4(child, 0)
            assert status == 0
    return usage.ru_utime + usage.ru_stime


def cost_of_many_errors(tests, errors, rounds):
    form = FORMS["one cause"]
    entries = [form.format(name) for name in names(errors)]
    with tempfile.TemporaryDirectory() as folder:
        message = entries[-1].partition(": ")[2]
        Path(folder, "test_ops.py").write_text(
            f"import pytest\n@pytest.mark.parametrize('n', range({tests}))\n"
            f"def test_op(n): raise NotImplementedError({message!r})\n"
        )
        contenders = {}
        for name, listed in (("one", entries[-1:]), ("many", entries)):
            rule = (
                f'tests = ["test_op"]\naction = "xfail"\nreason = "r"\nerror = {json.dumps(listed, indent=2)}'
            )
            Path(folder, f"{name}.toml").write_text(f"version = 1\n[[rule]]\n{rule}\n")
            options = [f"--rockskip-table={name}.toml", "--rockskip-platform=backend=cpu"]
            contenders[name] = [*INSTALLED, "-q", "-p", "no:cacheprovider", *options]
        costs = run_together(folder, contenders, rounds)
    pairs = list(zip(costs["many"], costs["one"], strict=True))
    return [many.seconds / one.seconds for many, one in pairs], min(one.seconds for _, one in pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--errors", type=int, nargs="+", default=[200, 400, 2000, 4000])
    parser.add_argument("--tests", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        rockskip(["record", "--help"])  # Imports the command, which the children then inherit.
    print(f"Seconds of CPU, best of {options.rounds}, without {time.process_time() - start:.2f} s of imports")
    for name, form in FORMS.items():
        seconds = {
            count: min(seconds_to_record(form, count) for _ in range(options.rounds))
            for count in options.errors
        }
        for count, taken in seconds.items():
            growth = f"{taken / seconds[count // 10]:5.1f}x a tenth as many" if count // 10 in seconds else ""
            print(f"{name:14}{count:6,} errors {taken:6.2f} s {growth}")
    ratios, base = cost_of_many_errors(options.tests, 5000, options.rounds)
    print(f"{options.tests:,} xfailed tests ({base:.1f} s) under 5,000 errors, against one: {spread(ratios)}")


if __name__ == "__main__":
    main()
