"""Whether a run pays for the budgets of tests that it does not run. No test here compiles or needs torch."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measure import INSTALLED, run_pytest, run_together, spread

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.snapshot import Modules, Snapshot

SUITE = """
import pytest

@pytest.mark.parametrize("n", range({tests}))
def test_op(n):
    pass
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--tests", type=int, default=400)
    parser.add_argument("--budgets", type=int, default=40_000)
    options = parser.parse_args()
    budget = formats.write(Snapshot("budget", 0, 0, 0, modules=Modules()))
    with tempfile.TemporaryDirectory() as top:
        contenders = {}
        for count in (options.tests, options.budgets):
            project = Path(top, str(count))
            folder = project / "snapshots/test_suite"
            folder.mkdir(parents=True)
            (project / "pytest.ini").write_text("[pytest]\n")
            (project / "test_suite.py").write_text(SUITE.format(tests=options.tests))
            for n in range(count):
                (folder / f"test_op[{n}].torch2.13-cpu.fx").write_text(budget)
            contenders[count] = [
                "-q",
                *INSTALLED,
                "--rockskip-capture=budget",
                str(project / "test_suite.py"),
            ]
            run_pytest(top, contenders[count])
        few, many = (
            [cost.seconds for cost in runs] for runs in run_together(top, contenders, options.rounds).values()
        )
    ratios = [slow / fast for slow, fast in zip(many, few, strict=True)]
    print(
        f"{options.tests:,} tests beside {options.budgets:,} budgets, against beside {options.tests:,}: "
        f"{spread(ratios)}, {statistics.median(few):.2f} s to {statistics.median(many):.2f} s of CPU"
    )


if __name__ == "__main__":
    main()
