"""CPU time that the plugin adds to a run of one test when it is installed and unused, beyond syrupy's."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measure import INSTALLED, run_in_turn, spread

CONTENDERS = {"bare": ["-q"], "syrupy": ["-q", "-p", "syrupy"], "ours": ["-q", *INSTALLED]}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_one.py").write_text("def test_one():\n    pass\n")
        run_in_turn(folder, CONTENDERS, 1)  # Fills the bytecode caches.
        costs = run_in_turn(folder, CONTENDERS, options.rounds)
    rounds = [[cost.seconds for cost in one] for one in zip(*costs.values(), strict=True)]
    print(f"start-up, {options.rounds} rounds")
    print(f"{'bare pytest':26}{statistics.median(bare for bare, _, _ in rounds) * 1000:.0f} ms of CPU")
    print(f"{'syrupy alone':26}{spread([syrupy / bare for bare, syrupy, _ in rounds])}")
    beyond = [1 + (ours - syrupy) / bare for bare, syrupy, ours in rounds]
    print(f"{'rockskip beyond syrupy':26}{spread(beyond)}")


if __name__ == "__main__":
    main()
