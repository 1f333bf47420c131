"""What `check` adds to `torch.compile` on a 12-layer Llama, and how that grows with the layers."""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path

from measure import INSTALLED, run_together, spread

HERE = Path(__file__).parent


def measured(folder, tests, *options):
    """Each test's figures, from running them at the same time."""
    # pytest's log capture switches on torch's structured tracing, which would slow only the others.
    common = [*INSTALLED, "-p", "no:logging", *options]
    run_together(folder, {test: [*common, f"graph_contenders.py::test_{test}"] for test in tests}, 1)
    return [json.loads(Path(folder, f"test_{test}.json").read_text()) for test in tests]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / "graph_contenders.py", folder)
        shutil.copy(HERE.parent / "graphs" / "models.py", folder)
        Path(folder, "pytest.ini").write_text("[pytest]\n")
        measured(folder, ["check"], "--snapshot-update")

        names = ["compile", "check", "depyf"]
        seconds = {name: [] for name in names}
        for _ in range(rounds):
            for name, figures in zip(names, measured(folder, names), strict=True):
                seconds[name].append(figures["seconds"])
        print(f"12-layer Llama, {rounds} rounds")
        print(f"{'torch.compile':26}{statistics.median(seconds['compile']):.1f} s of CPU")
        for name, title in (("check", "check, default settings"), ("depyf", "stock depyf")):
            ratios = [ours / plain for ours, plain in zip(seconds[name], seconds["compile"], strict=True)]
            print(f"{title:26}{spread(ratios)}")

        for test, unit in (("own_time", "seconds"), ("own_memory", "megabytes")):
            measured(folder, [test], "--snapshot-update")
            small, large = measured(folder, [test])[0][unit]
            print(f"own {unit}, 2 and 20 layers: {small:.2f} and {large:.2f}, {large / small:.1f}x")


if __name__ == "__main__":
    main()
