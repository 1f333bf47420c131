"""Distributed models, as one rank on torch's fake process group. No other rank and no GPU is real."""

import pytest
import torch
from torch import nn

from pytest_rockskip.hooks.parity import ParityError
from tests.graphs.parity.checking import check, check_pair, leaf, scale_gradient

if not torch.distributed.is_available():
    pytest.skip("this torch has no torch.distributed", allow_module_level=True)

from torch.distributed import _functional_collectives as collectives
from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing._internal.distributed.fake_pg import FakeStore


@pytest.fixture(scope="module")
def mesh():
    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    yield torch.distributed.DeviceMesh("cpu", [0, 1])
    torch.distributed.destroy_process_group()


@pytest.fixture
def filled_gradients(mesh):
    shard = torch.full((1,), torch.nan)
    torch.distributed.reduce_scatter(shard, [torch.ones(1), torch.ones(1)])
    if shard.isnan():
        pytest.skip("this torch's fake process group leaves a shard's gradient unwritten")


class Skewed(nn.Module):
    def __init__(self, forward=1, backward=1):
        super().__init__()
        self.factors = forward, backward

    def forward(self, x):
        forward, backward = self.factors if torch.compiler.is_compiling() else (1, 1)
        return scale_gradient(x, backward) * forward


def layers(**factors):
    return nn.Sequential(nn.Linear(4, 64), Skewed(**factors), nn.Linear(64, 4))


def sharded(mesh, **factors):
    net = layers(**factors)
    for module in (net[0], net[2], net):
        fully_shard(module, mesh=mesh)
    return net


@pytest.mark.usefixtures("filled_gradients")
@pytest.mark.parametrize("trained_before", [False, True])
def test_a_fully_sharded_model_is_compared_and_trains_on(mesh, trained_before):
    net, x = sharded(mesh), torch.randn(3, 4)
    if trained_before:
        net(x).sum().backward()
        net.zero_grad()
    parameters = list(net.parameters())
    assert check(net, x) is None
    assert all(
        now is then and now.grad is None for now, then in zip(net.parameters(), parameters, strict=True)
    )
    net(x).sum().backward()
    assert all(isinstance(each.grad, DTensor) for each in net.parameters())


@pytest.mark.usefixtures("filled_gradients")
@pytest.mark.parametrize(
    ("factors", "name"), [({"forward": 2}, "output"), ({"backward": 2}, "gradient of parameter 0.weight")]
)
def test_a_fault_in_a_fully_sharded_model_is_found(mesh, factors, name):
    net = layers(**factors)
    with pytest.raises(ParityError, match=f"differ in {name}"):
        check(fully_shard(net, mesh=mesh), torch.randn(3, 4))


@pytest.mark.parametrize("as_view", [False, True])
def test_ddp_is_compared_and_trains_on(mesh, as_view):
    def wrapped(net):
        net = nn.parallel.DistributedDataParallel(net, gradient_as_bucket_view=as_view)
        net.register_comm_hook(None, noop_hook)  # The fake group's own answer is no tensor.
        return net

    net, x = wrapped(layers()), torch.randn(3, 4)
    assert check(net, x) is None
    net(x).sum().backward()
    assert all(each.grad.any() for each in net.parameters())
    with pytest.raises(ParityError, match=r"differ in gradient of parameter module\.0\.weight"):
        check(wrapped(layers(backward=2)), x)


def test_ddp_whose_backward_the_fake_group_cannot_serve_has_its_forward_compared(mesh):
    net, x = nn.parallel.DistributedDataParallel(layers()), torch.randn(3, 4)
    for _ in range(2):
        assert (check(net, x) or "parity could not compare gradients").startswith(
            "parity could not compare grad"
        )
    with pytest.raises(ParityError, match="differ in output"):
        check(nn.parallel.DistributedDataParallel(layers(forward=2)), x)


def test_a_tensor_parallel_model_is_compared(mesh):
    net = parallelize_module(layers(), mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    assert check(net, leaf(3, 4)) is None


@pytest.mark.parametrize("placement", [Shard(0), Partial(), Replicate()], ids=str)
def test_a_dtensor_is_compared_by_its_shard(mesh, placement):
    x = DTensor.from_local(leaf(4, 4), mesh, [placement])
    assert check(lambda x: x * 2, x) is None
    with pytest.raises(ParityError, match=r"output\._local_tensor: 16 of 16"):
        check_pair(lambda x: x * 3, lambda x: x * 2, x)


def test_another_placement_is_a_mismatch(mesh):
    def placed(placement):
        return lambda x: DTensor.from_local(x * 1, mesh, [placement])

    with pytest.raises(ParityError, match=r"compiled DTensor of .*Partial.*, eager DTensor of .*Replicate"):
        check_pair(placed(Partial()), placed(Replicate()), torch.ones(2))


def test_the_result_of_a_collective_is_waited_for(mesh):
    assert check(lambda x: collectives.all_reduce(x * 2, "sum", mesh), torch.ones(4)) is None


def test_what_a_fake_rank_never_sent_is_not_held_against_the_compiler(mesh):
    garbage = iter(range(1, 99))

    def receive(x):
        return x * 2, x * next(garbage)

    assert check_pair(receive, receive, leaf(2)).startswith("parity could not compare output[1]")
