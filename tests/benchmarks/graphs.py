"""What `check` adds to `torch.compile` on a 12-layer Llama, and how that grows with the layers."""

import argparse
import json
import shutil
import statistics
import tempfile
from pathlib import Path

from measure import INSTALLED, run_pytest, spread

HERE = Path(__file__).parent


def measured(folder, test, *arguments):
    # pytest's log capture switches on torch's structured tracing, which would slow only the others.
    run_pytest(folder, [*INSTALLED, "-p", "no:logging", f"graph_contenders.py::{test}", *arguments])
    return json.loads(Path(folder, "result.json").read_text())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / "graph_contenders.py", folder)
        shutil.copy(HERE.parent / "graphs" / "models.py", folder)
        Path(folder, "pytest.ini").write_text("[pytest]\n")
        measured(folder, "test_check", "--snapshot-update")

        names = ["compile", "check", "depyf"]
        seconds = {name: [] for name in names}
        for number in range(rounds):
            for name in names[number % 3 :] + names[: number % 3]:
                seconds[name].append(measured(folder, f"test_{name}")["seconds"])
        print(f"12-layer Llama, {rounds} rounds")
        print(f"{'torch.compile':26}{statistics.median(seconds['compile']):.1f} s of CPU")
        for name, title in (("check", "check, default settings"), ("depyf", "stock depyf")):
            ratios = [ours / plain for ours, plain in zip(seconds[name], seconds["compile"], strict=True)]
            print(f"{title:26}{spread(ratios)}")

        for test, unit in (("test_own_time", "seconds"), ("test_own_memory", "megabytes")):
            measured(folder, test, "--snapshot-update")
            small, large = measured(folder, test)[unit]
            print(f"own {unit}, 2 and 20 layers: {small:.2f} and {large:.2f}, {large / small:.1f}x")


if __name__ == "__main__":
    main()
