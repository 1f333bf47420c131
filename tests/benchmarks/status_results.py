"""The time and memory of `rockskip status RESULTS` on a fleet's logs, and on its JUnit files."""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import suite
from status import GPUS

from pytest_rockskip.runs.log import FINISHED, encoded, first_line, line_of
from pytest_rockskip.runs.result import PLATFORM, Excuse, Outcome, Result, Run

LIMITS = "at most 30 s and 500 MB"


def skips_on(gpu, ids):
    """A tenth of the tests, half of them on every platform, for 500 reasons."""
    chosen = [*suite.sample(ids, len(ids) // 20), *random.Random(gpu).sample(ids, len(ids) // 20)]
    return {
        test: Excuse(False, f"test_ops.py:{n % 500}", f"Cause {n % 500}") for n, test in enumerate(chosen)
    }


def log_lines(platform, ids, skips):
    yield first_line(Run(platform))
    classes = {}
    for test in ids:
        scope, _, name = test.rpartition("::")
        classes.setdefault(scope, []).append(name)
    yield from ({"end": scope, "tests": names} for scope, names in classes.items())
    for test in ids:
        outcome = Outcome.SKIPPED if test in skips else Outcome.PASSED
        yield {"start": test}
        yield line_of(Result(test, outcome, duration=0.0123, excuse=skips.get(test)))
    yield FINISHED


def junit_lines(platform, ids, skips):
    yield f'<testsuite><properties><property name="{PLATFORM}" value="{platform}"/></properties>'
    for test in ids:
        path, group, name = test.split("::")
        case = f'<testcase classname="{path.removesuffix(".py")}.{group}" name="{name}" time="0.012"'
        if skip := skips.get(test):
            yield f'{case}><skipped message="{skip.reason}">{skip.place}: {skip.reason}</skipped></testcase>'
        else:
            yield f"{case}/>"
    yield "</testsuite>"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=140_000)
    parser.add_argument("--kinds", nargs="+", default=["jsonl", "xml"])
    options = parser.parse_args()
    ids = suite.node_ids(options.tests)
    print(f"{len(GPUS)} platforms of {len(ids):,} tests; the limit is {LIMITS}")
    for kind in options.kinds:
        with tempfile.TemporaryDirectory() as folder:
            for gpu in GPUS:
                given = f"os=linux,gpu={gpu}", ids, skips_on(gpu, ids)
                lines = (
                    map(str.encode, junit_lines(*given)) if kind == "xml" else map(encoded, log_lines(*given))
                )
                with Path(folder, f"{gpu}.{kind}").open("wb") as file:
                    file.writelines(lines)
            command = [sys.executable, "-m", "pytest_rockskip", "status", ".", "--format=json"]
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as child:
                found = json.load(child.stdout)
                usage = os.wait4(child.pid, 0)[2]
        assert len(found["never_run"]) >= len(ids) // 20
        assert {sum(counts.values()) for counts in found["results"].values()} == {len(ids)}
        print(f"{kind}: {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
