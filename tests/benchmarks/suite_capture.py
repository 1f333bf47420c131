"""What `--rockskip-capture=budget` and `cost` add to suites that were written without it."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measure import INSTALLED, instructions_of, run_together, spread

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
    # The least favourable for `cost`: there is code to read, and no C++ compile to wait for.
    "its own model, from Inductor's cache": MODEL.replace("aot_eager", "inductor")
    + """
@pytest.mark.parametrize("n", range({compiling}))
def test_model(n):
    torch.compiler.reset()
    build(8)(torch.ones(2, 8)).backward()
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
CAPTURED = {
    detail: [*PLAIN, f"--rockskip-capture={detail}", "-o", f"rockskip_snapshot_dir={detail}"]
    for detail in ("budget", "cost")
}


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
                details = list(CAPTURED) if "own model" in title else ["budget"]
                recording = {detail: [*CAPTURED[detail], "--snapshot-update"] for detail in details}
                run_together(folder, recording, 1)  # On one core too, since Inductor's cache goes by that.
                for detail, figures in compared(folder, details, options):
                    print(f"{title:38}{detail:8}{figures}")


def compared(folder, details, options):
    if options.instructions:
        plain = instructions_of(folder, PLAIN)
        for detail in details:
            yield detail, f"{instructions_of(folder, CAPTURED[detail]) / plain:.3f}x the instructions"
        return
    costs = run_together(
        folder, {"plain": PLAIN} | {each: CAPTURED[each] for each in details}, options.rounds
    )
    plain, *others = ([cost.seconds for cost in runs] for runs in costs.values())
    for detail, captured in zip(details, others, strict=True):
        ratios = [ours / theirs for ours, theirs in zip(captured, plain, strict=True)]
        seconds = f"{statistics.median(plain):.1f} s to {statistics.median(captured):.1f} s of CPU"
        yield detail, f"{spread(ratios)}, {seconds}"


if __name__ == "__main__":
    main()
