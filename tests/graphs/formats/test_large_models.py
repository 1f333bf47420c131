"""A real model's file hardly grows with its layers."""

import difflib

import pytest
import torch
from torch import nn

from pytest_rockskip.graphs.formats import write
from tests.docs_examples import blocks
from tests.graphs.models import llama, tokens
from tests.graphs.rendering import compiled

STAGES = ("dynamo", "joint", "forward", "backward")


class Block(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.up, self.down, self.scale = nn.Linear(4, 8), nn.Linear(8, 4), scale

    def forward(self, x):
        return x + self.down(self.up(x).tanh()) * self.scale


def sections_of(scales):
    model = nn.Sequential(*map(Block, scales))
    text = write(compiled(model, torch.randn(2, 4), stages=STAGES))
    return dict(section.split("\n", 1) for section in text.split("## graph 1: ")[1:])


def test_every_stage_is_folded_and_an_odd_layer_stands_out():
    sections = sections_of([0.25 if n == 6 else 0.5 for n in range(12)])
    for stage, text in sections.items():
        odd = [line.split()[0] for line in text.splitlines() if ", 0.25)" in line]
        assert odd and all(name.startswith("6/") for name in odd), stage
        assert "    3.up/" not in text and "    9.up/" not in text, stage
    assert "for i in 1..5:" in sections["forward"] and "for i in 7..11:" in sections["forward"]
    assert "for i in 5..1:" in sections["backward"]


def test_the_manuals_loop():
    model = nn.Sequential(*(nn.Tanh() for _ in range(20)))
    shown = blocks("docs/snapshot-format.md", "text")[1]
    assert shown in write(compiled(model, torch.ones(4), stages=("forward",)))


@pytest.mark.slow
def test_a_llamas_file_and_its_diff_stay_small():
    three, silu, gelu = (
        write(compiled(llama(num_hidden_layers=layers, hidden_act=activation), tokens(), stages=STAGES))
        for layers, activation in ((3, "silu"), (16, "silu"), (16, "gelu"))
    )
    diff = difflib.unified_diff(silu.splitlines(), gelu.splitlines(), n=0)
    changed = [line for line in diff if line[0] in "+-"][2:]
    print(f"{len(three):,} and {len(silu):,} bytes; {len(changed)} lines changed")
    assert len(silu) <= 2 * len(three)
    assert 0 < len(changed) <= 120
