"""An eager backward cuts large gradients to excerpts as they appear, and that hides no fault."""

import weakref

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pytest_rockskip.graphs.parity import excerpts
from tests.graphs.parity.checking import leaf
from tests.graphs.parity.watching import differing, quick, said, watched, with_gradients

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WIDTH = 400


def layers(count, *, tied=False):
    model = nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(count)))
    for layer in model if tied else ():
        layer.weight = model[0].weight
    return model


def one_element_off(gradient):
    gradient = gradient.clone()
    gradient[7, 9] += 0.01
    return gradient


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize(("change", "is_wrong"), [(torch.clone, False), (one_element_off, True)])
def test_one_wrong_element_is_found(change, is_wrong, tied):
    with watched() as findings:
        quick(layers(2, tied=tied), with_gradients(change))(torch.randn(8, WIDTH)).sum().backward()
    assert findings.counts["backward", ""] == 1 and len(differing(findings)) == is_wrong * (2 - tied)
    for fault in findings.faults:
        assert (
            "1 of 160000 elements differ; at [7, 9]"
            in fault.found.differences["gradient of parameter 0.weight"].text
        )


def test_no_run_holds_all_its_gradients_at_once(monkeypatch):
    alive, most, cut = weakref.WeakSet(), [], excerpts.Excerpts.cut

    def counting(self, name, value):
        if name.startswith("gradient") and excerpts.is_large(value):
            alive.add(value.untyped_storage())
            most.append(len(alive))
        return cut(self, name, value)

    def loss(weights):
        return sum(((each + 300) - 300).square().sum() for each in weights)

    def without_the_detour(module, inputs):
        return lambda *weights: [sum(each.square().sum() for each in weights)]

    monkeypatch.setattr(excerpts.Excerpts, "cut", counting)
    with watched() as findings:
        quick(loss, without_the_detour)([leaf(WIDTH, WIDTH) for _ in range(3)]).backward()
    assert not differing(findings) and len(most) > 6 and max(most) == 1


def test_random_numbers_are_followed_into_an_excerpt():
    def other_mask(module, inputs):
        compiled = with_gradients(torch.clone)(module, inputs)
        return lambda *args: (torch.rand(1), compiled(*args))[1]

    dropped, steady = leaf(WIDTH, WIDTH), leaf(WIDTH, WIDTH)
    with watched() as findings:
        sum(quick(lambda a, b: (F.dropout(a), b.sin()), other_mask)(dropped, steady)).sum().backward()
    assert not differing(findings) and "gradients: the backend draws its own random numbers" in said(findings)
