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
    common = [*INSTALLED, *options]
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

        # Log capture switches on torch's structured tracing, which `check` keeps off. So it slows only the
        # plain compile, and "compile_without_trace_log" shows the plugin's own share.
        names = ["compile", "compile_without_trace_log", "check", "depyf"]
        seconds = {name: [] for name in names}
        for _ in range(rounds):
            for name, figures in zip(names, measured(folder, names), strict=True):
                seconds[name].append(figures["seconds"])
        print(f"12-layer Llama, {rounds} rounds")
        print(f"{'torch.compile':26}{statistics.median(seconds['compile']):.1f} s of CPU")
        for title, name, against in (
            ("check, default settings", "check", "compile"),
            ("check, no log capture", "check", "compile_without_trace_log"),
            ("stock depyf", "depyf", "compile"),
        ):
            ratios = [ours / plain for ours, plain in zip(seconds[name], seconds[against], strict=True)]
            print(f"{title:26}{spread(ratios)}")

        for test, unit in (("own_time", "seconds"), ("own_memory", "megabytes")):
            measured(folder, [test], "--snapshot-update")
            small, large = measured(folder, [test])[0][unit]
            print(f"own {unit}, 2 and 20 layers: {small:.2f} and {large:.2f}, {large / small:.1f}x")


if __name__ == "__main__":
    main()
