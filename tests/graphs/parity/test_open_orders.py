"""Torch promises no order for ties in a sort, or for writes to one element. Backends here pick another."""

import itertools
import random

import pytest
import torch

from pytest_rockskip.graphs.parity.open_orders import TURNS
from pytest_rockskip.graphs.parity.undefined import Choice
from tests.graphs.parity.watching import differing, quick, said, swapping, watched

SCORES = torch.tensor([[2.0, 1, 2, 0, 2, 3], [5, 4, 3, 2, 1, 0]])
AT = torch.tensor([0, *[2] * 600, 3])
ROWS = torch.linspace(1, 1.05, 602)


def ties_backwards(x, dim=-1, descending=False, stable=False):
    values, indices = x.flip(dim).sort(dim=dim, descending=descending, stable=True)
    return torch.return_types.sort((values, x.shape[dim] - 1 - indices))


def top_backwards(x, k, sorted=True):
    return [each[..., :k] for each in ties_backwards(x, descending=True)]


def top_in_reverse(x, k, sorted=True):
    return [each.flip(-1) for each in top_backwards(x, k)]


def first_write_wins(x, at, rows):
    return x.index_put((at.flip(0),), rows.flip(0))


def faults_of(fn, backend, *inputs):
    with watched() as findings:
        quick(fn, backend)(*inputs)
    return differing(findings)


@pytest.mark.parametrize(
    ("fn", "swap", "wrong"),
    [
        (lambda x: torch.sort(x), (torch.sort, ties_backwards), []),
        (lambda x: torch.sort(x.T, dim=0, descending=True), (torch.sort, ties_backwards), []),
        (lambda x: torch.argsort(x), (torch.argsort, lambda x: ties_backwards(x)[1]), []),
        (lambda x: torch.topk(x, 2), (torch.topk, top_backwards), []),
        (lambda x: torch.topk(x, 3, sorted=False), (torch.topk, top_in_reverse), []),
        (lambda x: torch.topk(x, 3)[0], (torch.topk, top_in_reverse), ["output"]),
        (lambda x: torch.sort(x, stable=True)[1], (torch.sort, ties_backwards), ["output"]),
        (lambda x: torch.argsort(x), (torch.argsort, lambda x: ties_backwards(-x)[1]), ["output"]),
    ],
)
def test_only_the_order_of_ties_is_open(fn, swap, wrong):
    assert faults_of(fn, swapping(*swap), SCORES) == wrong


def test_a_result_that_matches_eager_is_not_held_to_another_order():
    def fn(x):
        return torch.sort(x)[1], x.flatten().repeat(8).topk(40)[1] % 5 == 0

    assert not faults_of(fn, swapping(torch.sort, ties_backwards), SCORES)


def test_the_gradient_follows_the_tie_that_won():
    x = SCORES.clone().requires_grad_()
    with watched() as findings:
        quick(lambda x: torch.topk(x, 2)[0], swapping(torch.topk, top_backwards))(x).sum().backward()
    assert not findings.faults and "1 backward" in said(findings)
    assert x.grad[0].tolist() == [0, 0, 0, 0, 1, 1]


def test_a_fault_in_a_sum_over_ties_is_found():
    def routed(experts, x):
        return torch.sin(x[experts.argsort()].cumsum(0)[-1])

    inputs = torch.arange(64) % 3, torch.randn(64, generator=torch.Generator().manual_seed(0))
    assert faults_of(routed, swapping(torch.sin, lambda x: x.sin() * 1.01), *inputs) == ["output"]


WRITES = {
    "index_put": lambda x, at, rows: x.index_put((at,), rows),
    "scatter": lambda x, at, rows: x.scatter(0, at, rows),
    "index_copy": lambda x, at, rows: x.index_copy(0, at, rows),
}


def instead(fn):
    def run(x, *others):  # A graph's inputs come in the order of their first use.
        return [fn(x, *sorted(others, key=torch.is_floating_point))]

    return lambda module, inputs: run


@pytest.mark.parametrize("name", WRITES)
def test_only_the_element_that_is_written_twice_is_open(name):
    inputs = torch.zeros(5), AT, ROWS
    assert not faults_of(WRITES[name], instead(first_write_wins), *inputs)
    with watched() as findings:
        quick(WRITES[name], instead(lambda *given: first_write_wins(*given) * 2))(*inputs)
    assert findings.faults[0].found.differences["output"].text.startswith("3 of 5 elements differ")


def test_a_cpu_does_a_few_writes_in_order():
    inputs = torch.zeros(5), AT[::100], ROWS[::100]
    assert faults_of(WRITES["index_put"], instead(first_write_wins), *inputs) == ["output"]


def test_deterministic_mode_promises_the_last_write():
    torch.use_deterministic_algorithms(True)
    try:
        found = faults_of(WRITES["index_put"], instead(first_write_wins), torch.zeros(5), AT, ROWS)
    finally:
        torch.use_deterministic_algorithms(False)
    assert found == ["output"]


def test_writes_that_add_up_are_not_open():
    def added(x, at, rows):
        return x.index_put((at,), rows, accumulate=True)

    assert faults_of(added, instead(first_write_wins), torch.zeros(5), AT, ROWS) == ["output"]


def on_each_turn(fn):
    results = []
    for turn in range(TURNS):
        with Choice(turn).mode():
            results.append(fn())
    return results


@pytest.mark.parametrize("seed", range(20))
def test_each_turn_is_a_right_sort_and_every_tie_moves(seed):
    chance = random.Random(seed)
    x = torch.tensor(chance.choices([0, 1, 2, 3, 4, 5, torch.inf, torch.nan], k=24)).view(2, 3, 4)
    dim, descending = chance.randrange(-3, 3), chance.random() < 0.5
    ordered = x.sort(dim=dim, descending=descending).values.nan_to_num(99)
    results = on_each_turn(lambda: x.sort(dim=dim, descending=descending))
    for values, indices in results:
        assert values.nan_to_num(99).equal(ordered) and x.gather(dim, indices).nan_to_num(99).equal(ordered)
        assert (indices.sort(dim).values.diff(dim=dim) == 1).all()
    rows = ordered.movedim(dim, -1)
    is_tied = ((rows[..., None] == rows[..., None, :]).sum(-1) > 1).movedim(-1, dim)
    assert (results[0].indices != results[1].indices).equal(is_tied)


@pytest.mark.parametrize("seed", range(20))
def test_each_turn_keeps_a_value_that_was_written_there(seed):
    at = torch.tensor(random.Random(seed).choices(range(-4, 4), k=4))
    columns = torch.arange(1.0, 801).view(200, 4)

    def write():
        x = torch.zeros(4, 200).T
        x[:, at] = columns
        return x

    results = on_each_turn(write)
    for row, column in itertools.product((0, 199), range(4)):
        written = set(columns[row][at % 4 == column].tolist()) or {0}
        assert {each[row, column].item() for each in results} == written
