"""How much of a model runs compiled."""

import gc
import weakref

import pytest
import torch
from torch import nn

from pytest_rockskip.graphs.snapshot import Modules
from tests.graphs.capture.capturing import captured, checked, facts


class Block(nn.Module):
    """It has no parameter by which a graph's inputs would tell blocks apart."""

    def __init__(self):
        super().__init__()
        self.act = nn.Tanh()

    def forward(self, x):
        return self.act(x) + x


def regional(compiled, *, wrapped=False, steps=2):
    model = nn.Sequential(*(Block() for _ in range(4)))
    for index in range(compiled):
        if wrapped:
            model[index] = torch.compile(model[index], backend="eager")
        else:
            model[index].compile(backend="eager")
    return lambda: [model(torch.ones(2)) for _ in range(steps)]


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("compiled", [1, 4])
def test_blocks_that_share_a_graph_count_one_by_one(compiled, wrapped):
    body = regional(compiled, wrapped=wrapped)

    assert captured(body, "budget").modules == Modules(compiled=2 * compiled, total=9, models=1)
    assert facts(captured(body), "compiled") == {"models or blocks": str(compiled)}


def test_more_steps_change_nothing():
    assert captured(regional(3, steps=1)) == captured(regional(3, steps=6))


def test_a_further_layer_changes_no_structure():
    short, long = (nn.Sequential(*(Block() for _ in range(count))) for count in (2, 3))

    assert checked(short, torch.ones(2), detail="structure") == checked(
        long, torch.ones(2), detail="structure"
    )
    assert checked(long, torch.ones(2), detail="budget").modules == Modules(7, 7, 1)


def test_a_budget_keeps_no_module_or_tensor_alive():
    def body():
        block, x = Block(), torch.ones(2)
        block.compile(backend="eager")
        block(x), block(x)
        references = weakref.ref(block), weakref.ref(x)
        del block, x
        gc.collect()
        assert [reference() for reference in references] == [None, None]

    assert captured(body, "budget").modules.compiled == 2


def test_a_block_counts_behind_a_decorator_and_as_one_of_torchs_own():
    class Decorated(nn.Module):
        forward = (lambda method: lambda *args: method(*args))(lambda self, x: x.sin())

    blocks = [Decorated(), Decorated(), nn.Linear(2, 2), nn.Linear(2, 2)]
    model = nn.Sequential(*(torch.compile(block, backend="eager") for block in blocks))

    assert captured(lambda: model(torch.ones(2)), "budget").modules == Modules(4, 5, 1)
