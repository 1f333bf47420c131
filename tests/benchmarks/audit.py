"""How the judging and editing of `audit --from` grow with the number of tests. No test is run."""

import argparse
import contextlib
import io
import os
import tempfile
from pathlib import Path

from record import names

from pytest_rockskip.cli.main import main as rockskip
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.runs.process import Suite
from pytest_rockskip.runs.result import Outcome, Result
from pytest_rockskip.skips.index import RuleIndex
from pytest_rockskip.skips.raised import Raised
from pytest_rockskip.skips.table import load_table
from pytest_rockskip.upkeep.audit.observations import NEIGHBOURS, inventory_of
from pytest_rockskip.upkeep.kept_log import KeptLog

ONE_CAUSE = "NotImplementedError: Could not run 'aten::{}' on the 'NPU' backend"
# What the rule says, and how a test fails. Every third test passes.
CASES = {
    "a skip that becomes a rule for each cause": ("", "RuntimeError: the {} kernel is broken"),
    "a loose rule that gets a list of errors": ('action = "xfail"\nerror = "aten::*"', ONE_CAUSE),
    "a list that loses the errors of what passes": ('action = "xfail"\nerror = {errors}', ONE_CAUSE),
}


def prepare(folder, fields, form, count):
    errors = {f"test_ops.py::test_op[{name}]": form.format(name) for name in names(count)}
    table = Path(folder, "rockskip.toml")
    table.write_text(
        "version = 1\n[[rule]]\ntests = [\n"
        + "".join(f'  "/{test}",\n' for test in errors)
        + ']\nwhen = { os = "linux", gpu = ["gfx942", "gfx950"] }\nreason = "r"\n'
        + fields.format(errors=list(errors.values()))
    )
    index = RuleIndex(load_table(table).rules)
    covered = {match: [test] for test in errors for match in index.matches(test)}
    for offset, gpu in enumerate(("gfx942", "gfx950")):
        results = [
            Result(
                test,
                *((Outcome.FAILED, (Raised(error),)) if (number + offset) % 3 else (Outcome.PASSED,)),
                round=turn,
                kind_of_round=NEIGHBOURS * (turn == 11),
            )
            for number, (test, error) in enumerate(errors.items())
            for turn in range(1, 12)
        ]
        platform = Platform.parse(f"os=linux,gpu={gpu}")
        suite = Suite(platform, False, audit=inventory_of(covered, covered).to_json())
        KeptLog(Path(folder, "results"), "audit").write([(suite, results)])


def seconds_to_merge(fields, form, count):
    """In a child of its own, so that no cache is warm."""
    with tempfile.TemporaryDirectory() as folder:
        prepare(folder, fields, form, count)
        if not (child := os.fork()):
            os.chdir(folder)
            with contextlib.redirect_stdout(io.StringIO()):
                os._exit(rockskip(["audit", "--from=results", "--write"]))
        _, status, usage = os.wait4(child, 0)
        assert status == 0
    return usage.ru_utime + usage.ru_stime


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", type=int, default=400, help="the smaller number (default: %(default)s)")
    count = parser.parse_args().tests
    for name, case in CASES.items():
        few, many = (seconds_to_merge(*case, size) for size in (count, 10 * count))
        print(f"{name}: {few:.2f} s for {count:,} tests, {many:.2f} s for ten times that: {many / few:.1f}x")


if __name__ == "__main__":
    main()
