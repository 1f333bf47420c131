"""Running pytest in child processes, and printing ratios. Needs Linux or macOS."""

import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# Loads the plugin as its entry point does. Unlike `-p rockskip`, it does not turn the bundled table on.
INSTALLED = ["-p", "pytest_rockskip.plugin"]


@dataclass(frozen=True)
class Cost:
    seconds: float  # Of CPU, which other work on the machine disturbs less than it does the clock.
    megabytes: float


def run_pytest(folder, arguments, under=()):
    """The cost of one run with no plugins but those that the arguments name."""
    unwanted = ("PYTEST_", "ROCKSKIP_", "PYTHONDONTWRITEBYTECODE")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
    environment |= {"PYTHONHASHSEED": "0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    command = [*under, sys.executable, "-m", "pytest", *arguments]
    with tempfile.TemporaryFile() as output:
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode != 0:
            output.seek(0)
            sys.exit(f"pytest exited with {child.returncode}:\n{output.read().decode()[-2000:]}")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def instructions_of(folder, arguments):
    """Counted by valgrind. That takes some twenty times as long, but no other work disturbs it."""
    counts = Path(folder, "instructions.out")
    valgrind = ["valgrind", "--tool=cachegrind", "--cache-sim=no", f"--cachegrind-out-file={counts}"]
    run_pytest(folder, arguments, under=valgrind)
    return int(counts.read_text().rpartition("summary:")[2].split()[0])


def run_together(folder, contenders, rounds):
    """Each contender's costs, one a round. They share one core, so whatever slows it slows them alike."""

    def run(arguments):
        if hasattr(os, "sched_setaffinity"):  # It holds for this thread and its children. macOS lacks it.
            os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        return run_pytest(folder, arguments)

    with ThreadPoolExecutor(len(contenders)) as threads:
        costs = [list(threads.map(run, contenders.values())) for _ in range(rounds)]
    return dict(zip(contenders, zip(*costs, strict=True), strict=True))


def spread(ratios):
    """The median of the rounds' ratios, with the lowest and the highest."""
    return f"{statistics.median(ratios):.3f}x ({min(ratios):.2f} to {max(ratios):.2f})"
