"""What `--rockskip-capture=budget` adds to suites that were written without it."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measure import INSTALLED, instructions_of, run_pytest, run_together, spread

MODEL = """
import pytest, torch
from torch import nn

def build(width):
    blocks = [nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU()) for _ in range(2)]
    model = nn.Sequential(*blocks)
    scope = {{"model": model}}
    # Dynamo knows code by its file and line, and would make the width dynamic if it met this twice.
    exec(compile("def step(x): return model(x).sum()", f"model{{width}}.py", "exec"), scope)
    return torch.compile(scope["step"], backend="aot_eager")
"""
SUITES = {
    "each test compiles its own model": MODEL
    + """
@pytest.mark.parametrize("n", range({compiling}))
def test_model(n):
    build(8 + n)(torch.ones(2, 8 + n)).backward()
""",
    "all tests share a compiled model": MODEL
    + """
shared = build(8)

@pytest.mark.parametrize("n", range({compiling}))
def test_model(n):
    shared(torch.ones(2, 8)).backward()
""",
    "Dynamo is loaded, no test compiles": """
import pytest, torch, torch._dynamo

@pytest.mark.parametrize("n", range({plain}))
def test_eager(n):
    assert torch.ones(n + 1).sum() == n + 1
""",
    "no test imports torch": """
import sys, pytest

@pytest.mark.parametrize("n", range({plain}))
def test_plain(n):
    assert sum(range({work})) >= 0 and "torch" not in sys.modules
""",
}
PLAIN = ["-q", *INSTALLED]
CAPTURED = [*PLAIN, "--rockskip-capture=budget"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--compiling", type=int, default=20, help="tests in a suite that compiles")
    parser.add_argument("--plain", type=int, default=2000, help="tests in a suite that does not")
    parser.add_argument("--work", type=int, default=100_000, help="additions in each test without torch")
    parser.add_argument("--only", default="", help="a word of the suite's title")
    parser.add_argument("--instructions", action="store_true", help="count with valgrind, once")
    options = parser.parse_args()
    for title, source in SUITES.items():
        if options.only in title:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "pytest.ini").write_text("[pytest]\n")
                Path(folder, "test_suite.py").write_text(source.format(**vars(options)))
                run_pytest(folder, [*CAPTURED, "--snapshot-update"])
                print(f"{title:38}{compared(folder, options)}")


def compared(folder, options):
    if options.instructions:
        return f"{instructions_of(folder, CAPTURED) / instructions_of(folder, PLAIN):.3f}x the instructions"
    costs = run_together(folder, {"plain": PLAIN, "captured": CAPTURED}, options.rounds)
    plain, captured = ([cost.seconds for cost in runs] for runs in costs.values())
    ratios = [ours / theirs for ours, theirs in zip(captured, plain, strict=True)]
    return f"{spread(ratios)}, {statistics.median(plain):.1f} s to {statistics.median(captured):.1f} s of CPU"


if __name__ == "__main__":
    main()
