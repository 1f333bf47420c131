"""The cost of collecting a large suite under a skip table, against pytest with syrupy alone.

It counts instructions, which needs valgrind and takes some ten minutes a run at the default size;
`--sample` estimates the ratio sooner. With `--rounds` it measures CPU time and peak memory instead, also
of the alternatives.
"""

import argparse
import importlib.util
import statistics
import tempfile
from pathlib import Path

import suite
from measure import INSTALLED, instructions_of, run_pytest, run_together, spread

K_NAMES = 292
SMALLEST_SUITE = 70
TARGET = " (must reach 1.03x, aim 1.01x)"
BASELINE = "pytest with syrupy"


def contenders(folder, ids, patterns):
    (folder / "table.toml").write_text(suite.table_text(suite.patterns(ids, patterns)))
    ours = [*INSTALLED, "--rockskip-table=table.toml", "--rockskip-platform=gpu=gfx942"]
    names = (node_id.rpartition("::")[2] for node_id in suite.sample(ids, K_NAMES))
    found = {
        BASELINE: ["-p", "syrupy"],  # Ours loads it, and it keeps a record of every test.
        "rockskip": ours,
        # A plain run matches each test as it is about to run. A strict one matches all while collecting.
        "rockskip, strict": [*ours, "--rockskip-strict"],
        f"-k, {K_NAMES} names": ["-p", "syrupy", "-k", " and ".join(f"not {name}" for name in names)],
    }
    if importlib.util.find_spec("pytest_skip"):
        (folder / "skip.txt").write_text("\n".join(suite.sample(ids, patterns)))
        found["pytest-skip, exact ids"] = [
            "-p",
            "syrupy",
            "-p",
            "pytest_skip.plugin",
            "--skip-from-file=skip.txt",
        ]
    else:
        print("pytest-skip is not installed, and is left out")
    return {name: ["--collect-only", "-qq", *arguments] for name, arguments in found.items()}


def print_instructions(folder, commands):
    baseline = instructions_of(folder, commands[BASELINE])
    print(f"{BASELINE:24}{baseline:,} instructions", flush=True)
    for name, target in ("rockskip", TARGET), ("rockskip, strict", ""):
        print(f"{name:24}{instructions_of(folder, commands[name]) / baseline:.4f}x{target}", flush=True)


def print_estimate(folder, commands, ids, sample):
    """From two small suites under the whole table. The garbage collector's share grows a little faster."""
    counts = []
    for size in (SMALLEST_SUITE, sample):
        suite.write_tests(ids[:size], folder)
        run_pytest(folder, commands["rockskip"])  # Fills the bytecode caches.
        counts.append([instructions_of(folder, commands[name]) for name in (BASELINE, "rockskip")])
        print(
            f"{size:>9,} tests: {counts[-1][0]:,} instructions, and {counts[-1][1]:,} with rockskip",
            flush=True,
        )
    factor = (len(ids) - SMALLEST_SUITE) / (sample - SMALLEST_SUITE)
    baseline, ours = (small + factor * (large - small) for small, large in zip(*counts, strict=True))
    print(f"{len(ids):>9,} tests: {ours / baseline:.4f}x by linear extrapolation{TARGET}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=140_000)
    parser.add_argument("--patterns", type=int, default=5_000)
    parser.add_argument("--rounds", type=int, help="measure CPU time this often")
    parser.add_argument("--sample", type=int, help="collect only this many tests, and extrapolate")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder, ids = Path(name), suite.node_ids(options.tests)
        commands = contenders(folder, ids, options.patterns)
        print(f"collecting {options.tests:,} tests under {options.patterns:,} patterns", flush=True)
        if options.sample:
            return print_estimate(folder, commands, ids, options.sample)
        suite.write_tests(ids, folder)
        run_pytest(folder, commands["rockskip, strict"])  # Fills the bytecode caches.
        if options.rounds is None:
            return print_instructions(folder, commands)
        costs = run_together(folder, commands, options.rounds)
    bare = costs.pop(BASELINE)
    seconds = statistics.median(cost.seconds for cost in bare)
    print(f"{BASELINE:24}{seconds:.2f} s of CPU, {bare[0].megabytes:.0f} MB")
    for name, rounds in costs.items():
        pairs = list(zip(rounds, bare, strict=True))
        time = spread([cost.seconds / base.seconds for cost, base in pairs])
        memory = spread([cost.megabytes / base.megabytes for cost, base in pairs])
        print(f"{name:24}time {time}   peak memory {memory}")


if __name__ == "__main__":
    main()
