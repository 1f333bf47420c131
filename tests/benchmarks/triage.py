"""`rockskip triage` on a red suite, against a plain run of it and against a process for each test.

The plain run has the same failures, and none of the crashes or ruins, which would end it. One of the tests
that ruin their process gives a known GPU error, and the other an unknown one. No GPU is used.
"""

import argparse
import json
import os
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measure import INSTALLED

FILES, TESTS_A_FILE = 40, 200
FAILURES, CRASHES = 2500, 6
RUINS = ("HIP error: an illegal memory access was encountered", "the queue is stuck")
CAUSES = [f"no {thing} kernel" for thing in ("sparse", "complex", "strided", "batched", "fused", "nested")]

CONFTEST = """
import os
with open("processes", "a") as file:
    file.write(".")
"""
DEVICE = """
import json, os
FAILURES = dict(json.load(open("failures.json")))
ruined = []

def launch(failure):
    if failure.startswith(("crash", "ruin")) and "HARMLESS" in os.environ:
        return
    if failure == "crash":
        os._exit(139)
    if failure.startswith("ruin"):
        ruined.append(failure.removeprefix("ruin "))
    if ruined:
        raise RuntimeError(ruined[0])
    if failure:
        raise NotImplementedError(failure)
"""
TEST_FILE = """
import pytest
from device import FAILURES, launch

@pytest.mark.parametrize("n", range({count}))
def test_op(n):
    launch(FAILURES.get({first} + n, ""))
"""


def write_suite(folder):
    """Five files fail whole, and the other failures are scattered."""
    chooser, total = random.Random(0), FILES * TESTS_A_FILE
    whole = [test for test in range(total) if test // TESTS_A_FILE % 8 == 3]
    failures = {test: CAUSES[test // TESTS_A_FILE % len(CAUSES)] for test in whole}
    others = ["crash"] * CRASHES + [f"ruin {error}" for error in RUINS]
    others += chooser.choices(CAUSES, k=FAILURES - len(failures))
    failures |= zip(
        chooser.sample(sorted(set(range(total)) - set(failures)), len(others)), others, strict=True
    )
    (folder / "conftest.py").write_text(CONFTEST)
    # Not in the test files, whose source pytest would parse again for each traceback.
    (folder / "failures.json").write_text(json.dumps(list(failures.items())))
    (folder / "device.py").write_text(DEVICE)
    for file in range(FILES):
        (folder / f"test_{file:02}.py").write_text(
            TEST_FILE.format(first=file * TESTS_A_FILE, count=TESTS_A_FILE)
        )


def run(folder, *arguments, **variables):
    """Seconds of CPU in all its processes, seconds on the clock, and the last line."""
    unwanted = ("PYTEST_", "ROCKSKIP_", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    environment |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables}
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return seconds, time.monotonic() - start, (done.stdout or done.stderr).strip().rpartition("\n")[2]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sample", type=int, default=10, help="tests to run in a process of their own")
    sample = parser.parse_args().sample
    pytest = ["pytest", "-q", *INSTALLED]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_suite(folder)
        run(folder, *pytest, "test_00.py")  # Compiles the bytecode.
        run(folder, *pytest, "--collect-only", "-qq")
        start = run(folder, *pytest, "--collect-only", "-qq")[0]
        plain, plain_clock, red = run(folder, *pytest, HARMLESS="1")
        alone = [run(folder, *pytest, f"test_{n % FILES:02}.py::test_op[{n}]")[0] for n in range(sample)]
        (folder / "processes").unlink()
        triage, clock, _ = run(folder, "pytest_rockskip", "triage", "--write")
        processes = len((folder / "processes").read_text())
        green = run(folder, *pytest, "--tb=no")[2]

    each, allowed = sum(alone) / sample, 3 * plain + processes * start
    print(f"plain run: {plain:.1f} s of CPU, {plain_clock:.1f} s on the clock ({red})")
    print(f"one start, with collecting: {start:.2f} s of CPU")
    print(f"triage: {processes} processes, {triage:.1f} s of CPU, {clock:.1f} s on the clock")
    print(f"  {triage / plain:.2f}x a plain run in all; 3x and the starts: {allowed:.1f} s")
    print(f"a process for each test: {each * FILES * TESTS_A_FILE:,.0f} s of CPU, extrapolated from {sample}")
    print(f"the next plain run: {green}")


if __name__ == "__main__":
    main()
