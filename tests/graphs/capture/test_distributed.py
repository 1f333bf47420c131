"""One rank of a job of 16, on torch's fake process group."""

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as collectives
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.distributed.fake_pg import FakeStore

from pytest_rockskip.graphs.formats import FIRST_PARTS
from pytest_rockskip.graphs.formats.meanings import group_text
from pytest_rockskip.graphs.snapshot import Fact
from pytest_rockskip.graphs.torch_api.reading.traced import read_traced
from tests.graphs.rendering import captured, compiled, needs_a_compiler, rendered, text_of


@pytest.fixture(scope="module", autouse=True)
def job():
    dist.init_process_group("fake", rank=0, world_size=16, store=FakeStore())
    yield
    dist.destroy_process_group()


def summed_over(ranks):
    group = dist.new_group(ranks)
    return lambda x: collectives.all_reduce(x, "sum", group) + 1


@pytest.mark.parametrize(
    ("ranks", "shown"),
    [([0, 2], "[0, 2]"), (list(range(0, 16, 2)), "range(0, 15, 2)"), ([0, 1, 2, 3, 9], "[0, 1, 2, 3, 9]")],
)
def test_a_collective_names_its_ranks(ranks, shown):
    snapshot = compiled(summed_over(ranks), torch.ones(4))

    for section in snapshot.sections:
        assert f"(arg0, 'sum', group(ranks={shown})" in section.text
    assert compiled(summed_over(ranks), torch.ones(4)) == snapshot


@given(
    st.lists(st.integers(0, 12), min_size=1, unique=True)
    | st.builds(range, st.integers(0, 9), st.integers(10, 99), st.integers(1, 9))
)
def test_the_text_of_a_group_loses_no_rank(ranks):
    assert eval(group_text(tuple(ranks)), {"group": lambda ranks: list(ranks)}) == list(ranks)


@needs_a_compiler
def test_so_do_inductors_stages():
    stages = ("post_grad", "inductor")
    snapshot = compiled(summed_over([0, 3]), torch.ones(4), stages=stages, backend="inductor")

    assert [section.text.count("'sum', group(ranks=[0, 3]))") for section in snapshot.sections] == [1, 1]


def test_so_do_subgraphs():
    def checkpointed():
        summed = summed_over([0, 5])
        return lambda x: torch.utils.checkpoint.checkpoint(summed, x, use_reentrant=False)

    text = text_of(compiled(checkpointed(), torch.ones(4), stages=("dynamo",)))
    assert "group(ranks=[0, 5])" in text.partition("body0():")[2]


def test_so_does_a_traced_graph():
    group = dist.new_group([0, 7])

    def both_kinds(x):
        dist.all_reduce(x, group=group)
        return collectives.all_reduce(x, "max", group)

    text = text_of(rendered(read_traced(make_fx(both_kinds)(torch.ones(4)), "full"), ("fx",)))
    assert text.count("group(ranks=[0, 7])") == 2


def type_of_double(mesh, *placements):
    x = DTensor.from_local(torch.ones(4, 4), mesh, placements, run_check=False)
    return compiled(lambda x: x * 2, x, stages=("dynamo",)).sections[0].statements[1].type


def test_a_dtensors_type_shows_its_mesh_and_placements():
    mesh = init_device_mesh("cpu", (8, 2), mesh_dim_names=("dp", 'a "b"'))

    assert (
        type_of_double(mesh, Shard(1), Partial("max"))
        == "DTensor[mesh(dp=8, a%20%22b%22=2), Shard(1), Partial(max)](f32[4, 32])"
    )
    assert (
        type_of_double(mesh["dp"], Replicate())
        == "DTensor[mesh(dp=8, ranks=range(0, 15, 2)), Replicate()](f32[4, 4])"
    )
    assert (
        type_of_double(DeviceMesh("cpu", [0, 3]), Shard(0))
        == "DTensor[mesh(2, ranks=[0, 3]), Shard(0)](f32[8, 4])"
    )


@pytest.mark.rockskip(torch="2.9", reason="AOTAutograd refuses a DTensor that holds a fake tensor")
def test_a_rank_without_memory_has_the_same_types():
    mesh = init_device_mesh("cpu", (4, 4), mesh_dim_names=("dp", "tp"))["dp"]
    real = type_of_double(mesh, Shard(0))
    with FakeTensorMode():
        assert type_of_double(mesh, Shard(0)) == real


def test_a_redistribution_shows_in_both_directions_and_format_1_stays():
    mesh = init_device_mesh("cpu", (4, 4), mesh_dim_names=("dp", "tp"))["tp"]
    x = DTensor.from_local(torch.ones(2, 4), mesh, [Shard(0)], run_check=False).requires_grad_()
    gather = torch.compile(lambda x: x.redistribute(placements=[Replicate()]).sin(), backend="aot_eager")
    stages = ("dynamo", "forward", "backward")
    program = captured(lambda: gather(x), stages)

    dynamo, forward, backward = (section.text for section in rendered(program, stages).sections)
    assert '"DTensor[mesh(tp=4), Replicate()](f32[8, 4])" = Tensor.sin(' in dynamo
    assert "4, group(ranks=[0, 1, 2, 3]))" in forward
    assert 'out0.grad._local_tensor: "f32[8, 4]" = tangent()' in backward
    old = text_of(rendered(program, stages, older_parts=FIRST_PARTS))
    assert '"DTensor(f32[8, 4])"' in old and "ranks" not in old


class Wide(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(*(nn.Linear(600, 600) for _ in range(3)))

    def forward(self, x):
        return self.layers(x)


@pytest.mark.parametrize(("megabytes", "parts"), [(1, ["3 parts"]), (25, ["2 parts"])])
def test_ddps_splits_are_counted_at_every_detail(megabytes, parts):
    model = torch.compile(
        nn.parallel.DistributedDataParallel(Wide(), bucket_cap_mb=megabytes), backend="eager"
    )
    program = captured(lambda: model(torch.ones(2, 600)), ("dynamo",))

    for detail in ("full", "summary", "structure"):
        splits = [fact for fact in rendered(program, ("dynamo",), detail).facts if fact.kind == "splits"]
        assert splits == [Fact("splits", "graph 1 at DDP's buckets", value) for value in parts]


@needs_a_compiler
def test_each_of_ddps_parts_goes_through_inductor_and_runs():
    model = torch.compile(nn.parallel.DistributedDataParallel(Wide(), bucket_cap_mb=25))
    results = []
    snapshot = rendered(
        captured(lambda: results.append(model(torch.ones(2, 600))), ("post_grad",)), ("post_grad",)
    )

    assert [section.statements[0].text for section in snapshot.sections] == [
        "def forward():",
        "def backward():",
    ] * 2
    # Dynamo hands DDP's parts fake inputs, which must not be taken for a model without memory.
    node = results[0].grad_fn
    while "DDPSink" in node.name():
        node = node.next_functions[0][0]
    assert node.name() == "CompiledFunctionBackward"
