"""Checks the whole Llama 70B architecture on fake tensors: the memory, the file's size and the time."""

import json
import shutil
import tempfile
from pathlib import Path

from measure import INSTALLED, run_pytest

HERE = Path(__file__).parent


def main():
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(HERE / "graph_contenders.py", folder)
        shutil.copy(HERE.parent / "graphs" / "models.py", folder)
        Path(folder, "pytest.ini").write_text("[pytest]\n")
        plain = None
        for title, test, *options in (
            ("torch.compile", "test_compile_70b"),
            ("check, recording", "test_check_70b", "--snapshot-update"),
            ("check", "test_check_70b"),
        ):
            cost = run_pytest(
                folder, [*INSTALLED, "-p", "no:logging", f"graph_contenders.py::{test}", *options]
            )
            seconds = json.loads(Path(folder, "result.json").read_text())["seconds"]
            plain = plain or seconds
            print(f"{title:18}{seconds:6.1f} s of CPU, {seconds / plain:.2f}x, peak {cost.megabytes:,.0f} MB")
        (file,) = Path(folder).rglob("test_check_70b.timed.*.fx")
        print(f"the file has {file.stat().st_size / 1000:,.0f} kB")


if __name__ == "__main__":
    main()
