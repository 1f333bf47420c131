"""What `--rockskip-parity=on` adds to suites that were written without it, in CPU time and in memory."""

import argparse
import statistics
import tempfile
from pathlib import Path

from measure import INSTALLED, run_pytest, run_together, spread

MODEL = """
import pytest, torch
from torch import nn

def build(width, depth=2):
    blocks = [nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU()) for _ in range(depth)]
    return nn.Sequential(*blocks)
"""
TIMED = {
    "tests that each compile a model": MODEL
    + """
@pytest.mark.parametrize("n", range({compiling}))
def test_model(n):
    torch.compiler.reset()
    model = torch.compile(build(8 + n), backend={backend!r})
    for _ in range(3):
        assert model(torch.randn(2, 8 + n)).isfinite().all()
""",
    "one training step, many times": MODEL
    + """
def test_training():
    model = build(32)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    @torch.compile(backend={backend!r})
    def loss_of(x):
        return model(x).square().mean()

    for _ in range({steps}):
        loss_of(torch.randn(16, 32)).backward()
        optimizer.step()
        optimizer.zero_grad()
""",
    "no test imports torch": """
import sys, pytest

@pytest.mark.parametrize("n", range({plain}))
def test_plain(n):
    assert sum(range({work})) >= 0 and "torch" not in sys.modules
""",
}
WIDTH, DEPTH, ROWS = 2048, 8, 256
LARGE = MODEL + f"model, x = build({WIDTH}, {DEPTH}), torch.randn({ROWS}, {WIDTH})\n"
# With what the call reaches, in copies of the weights.
MEASURED = {
    "memory: forward and backward": (
        1,
        """
def test_training():
    fn = torch.compile(model, backend={backend!r})
    for _ in range(2):
        model.zero_grad()
        fn(x).square().mean().backward()
""",
    ),
    "memory: an optimizer's step": (
        3,
        """
def test_step():
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    model(x).square().mean().backward()
    optimizer.step()
    for _ in range(2):
        torch.compile(optimizer.step, backend={backend!r})()
""",
    ),
}
PLAIN = ["-q", *INSTALLED]
COMPARED = [*PLAIN, "--rockskip-parity=on"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--backend", default="inductor")
    parser.add_argument("--compiling", type=int, default=20, help="tests in the suite that compiles")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--plain", type=int, default=2000, help="tests in the suite that does not compile")
    parser.add_argument("--work", type=int, default=100_000, help="additions in each of those")
    parser.add_argument("--only", default="", help="a word of the suite's title")
    options = parser.parse_args()
    suites = TIMED | {title: LARGE + source for title, (_, source) in MEASURED.items()}
    for title, source in suites.items():
        if options.only in title:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "pytest.ini").write_text("[pytest]\n")
                Path(folder, "test_suite.py").write_text(source.format(**vars(options)))
                # Fills torch's caches, which leaves parity the least to hide behind.
                run_pytest(folder, PLAIN)
                result = (
                    time_of(folder, options.rounds)
                    if title in TIMED
                    else memory_of(folder, MEASURED[title][0])
                )
                print(f"{title:34}{result}", flush=True)


def time_of(folder, rounds):
    costs = run_together(folder, {"plain": PLAIN, "compared": COMPARED}, rounds)
    plain, compared = ([cost.seconds for cost in runs] for runs in costs.values())
    ratios = [ours / theirs for ours, theirs in zip(compared, plain, strict=True)]
    return f"{spread(ratios)}, {statistics.median(plain):.1f} s to {statistics.median(compared):.1f} s of CPU"


def memory_of(folder, copies):
    more = run_pytest(folder, COMPARED).megabytes - run_pytest(folder, PLAIN).megabytes
    reached = copies * DEPTH * WIDTH**2 * 4 / 2**20
    activations = 3 * DEPTH * ROWS * WIDTH * 4 / 2**20 if copies == 1 else 0
    return f"{more:.0f} MB more, for {reached:.0f} MB reached and {activations:.0f} MB of activations"


if __name__ == "__main__":
    main()
