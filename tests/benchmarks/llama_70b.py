"""Checks the whole Llama 70B architecture on fake tensors: the memory, the file's size and the time."""

import json
import shutil
import tempfile
from pathlib import Path

from measure import INSTALLED, run_pytest, run_together

HERE = Path(__file__).parent


def main():
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / "graph_contenders.py", folder)
        shutil.copy(HERE.parent / "graphs" / "models.py", folder)
        Path(folder, "pytest.ini").write_text("[pytest]\n")
        runs = {
            test: [*INSTALLED, "-p", "no:logging", f"graph_contenders.py::test_{test}_70b"]
            for test in ("compile", "check")
        }
        recording = run_pytest(folder, [*runs["check"], "--snapshot-update"])
        print(f"{'recording':11}peak {recording.megabytes:,.0f} MB")
        plain = None
        for test, (cost,) in run_together(folder, runs, 1).items():
            seconds = json.loads(Path(folder, f"test_{test}_70b.json").read_text())["seconds"]
            plain = plain or seconds
            print(f"{test:11}peak {cost.megabytes:,.0f} MB, {seconds:.1f} s of CPU, {seconds / plain:.2f}x")
        (file,) = Path(folder).rglob("test_check_70b.timed.*.fx")
        print(f"the file has {file.stat().st_size / 1000:,.0f} kB")


if __name__ == "__main__":
    main()
