"""The time and memory of `rockskip status` on a large suite and fleet."""

import argparse
import itertools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import suite

GPUS = ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201", "sm_90", "bmg")


def table_text(patterns):
    lines = ["version = 1", "[platforms]", *(f'{gpu} = "os=linux,gpu={gpu}"' for gpu in GPUS)]
    conditions = itertools.cycle(itertools.product(GPUS, ("2.12", "2.13"), ("skip", "xfail", "flaky")))
    for start, (gpu, series, action) in zip(range(0, len(patterns), 10), conditions, strict=False):
        lines += [
            f"[[rule]]\ntests = {json.dumps(patterns[start : start + 10], indent=2)}",
            f'when = {{ gpu = "{gpu}", torch = "{series}" }}\naction = "{action}"\nreason = "Cause {start}"',
        ]
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=142_731)
    parser.add_argument("--patterns", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ids = suite.node_ids(options.tests)
    patterns = suite.patterns(ids, options.patterns)
    print(f"{len(ids):,} ids, {len(patterns):,} patterns, {len(GPUS)} platforms")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ids.txt").write_text("\n".join(ids))
        Path(folder, "rockskip.toml").write_text(table_text(patterns))
        Path(folder, "old.toml").write_text(table_text(patterns[:-100]))
        for extra in ([], ["--against=old.toml"]):
            command = [sys.executable, "-m", "pytest_rockskip", "status", "--collected=ids.txt", *extra]
            usages = []
            for _ in range(options.rounds):
                child = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
                _, status, usage = os.wait4(child.pid, 0)
                assert os.waitstatus_to_exitcode(status) == len(extra)
                usages.append(usage)
            seconds = statistics.median(usage.ru_utime + usage.ru_stime for usage in usages)
            print(f"{' '.join(command[3:])}: {seconds:.1f} s of CPU, {usages[-1].ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
