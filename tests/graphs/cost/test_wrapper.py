"""Reading Inductor's wrappers. Those for a GPU are real, but never run: `fake_gpu` says what is faked."""

import pytest
import torch

from pytest_rockskip.graphs.cost.wrapper import Geometry, run_of
from tests.graphs.fake_gpu import compile_only

for_a_gpu = pytest.mark.skipif(torch.__version__ < "2.13", reason="older torch asks the GPU for more")


@torch.library.custom_op("rockskip_cost::on_host", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def on_host(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


on_host.register_fake(torch.empty_like)


def generated(fn, shapes, **options):
    return compile_only(fn, shapes, ("inductor",), **options).compiles[0].generated[0].source


def launches(run):
    return [(launch.ops, launch.loops) for launch in run.launches]


@for_a_gpu
def test_triton_kernels_in_partitions_with_dynamic_sizes():
    options = {"triton.cudagraphs": True, "graph_partition": True}
    source = generated(lambda x: on_host(x.sin()).sum(1), [(5, 7)], dynamic=True, options=options)
    run = run_of(source, [50, 70, Geometry((50, 70), (70, 1))])

    assert "def partition_1(" in source
    assert launches(run) == [("on_host_sin", 1), ("on_host", 1), ("sum", 1)]
    assert [(one.shape, one.bytes, one.writer.sources[0]) for one in run.allocations] == [
        ((50, 70), 14_000, "sin"),
        ((50,), 200, "sum_1"),
    ]


@for_a_gpu
@pytest.mark.parametrize("options", [{"device": "mps"}, {"options": {"triton.multi_kernel": 1}}])
def test_other_ways_to_launch_a_kernel(options):
    source = generated(lambda x: x.exp().sum(1), [(64, 1024)], **options)
    run = run_of(source, [Geometry((64, 1024), (1024, 1))])

    assert [launch.loops for launch in run.launches] == [1]
    assert [one.bytes for one in run.allocations] == [256]


def test_rarer_spellings():
    source = """
cpp_fused_cos_sin_0 = async_compile.cpp_pybinding(['float*'], '''
    for(int64_t x0=0; x0<4; x0++) { for(int64_t x1=0; x1<4; x1++) {} }
    for (int tid = 0; tid < 8; tid++) {}
    for(int64_t x0=0; x0<4; x0++) {}
''')

@triton.jit
def triton_poi_fused_neg_1(in_ptr0):
    tl.store(in_ptr0, aten.never(in_ptr0))

def repeated_subgraph0(args):
    repeated_subgraph0_arg0_1, = args
    s77 = repeated_subgraph0_arg0_1
    buf0 = empty_strided((s77, ), (1, ), device='npu', dtype=torch.bool)
    triton_poi_fused_neg_1.run(buf0, stream=stream0)

def call(args):
    arg0_1, = args
    arg0_1_size = arg0_1.size()
    s77 = arg0_1_size[0]
    padded = empty_strided_cuda((8, 6), (8, 1), torch.bfloat16).as_strided((7, 6), (8, 1))
    nothing = empty_strided_cpu((0, 9), (9, 1), torch.float32)
    cpp_fused_cos_sin_0(padded)
    buf2 = torch.ops.aten.nonzero.default(arg0_1)
    u0 = buf2.size(0)
    buf3 = empty_strided_cpu_pinned((max(1, u0), s77 // 2), (s77 // 2, 1), torch.int64)
    buf3.copy_(buf2, False)
    buf4 = repeated_subgraph0([s77])
    buf5 = repeated_subgraph0([s77])
    extern_kernels.mm(buf3, buf4, out=reinterpret_tensor(buf5, (1, 1), (1, 1), 0))

def benchmark_compiled_module():
    arg0_1 = empty_strided((9, ), (1, ), device='cpu', dtype=torch.bool)
"""
    run = run_of(source, [Geometry((10,), (1,))])

    assert launches(run) == [("cos_sin", 2), ("nonzero", 1), ("copy", 1), ("neg", 1), ("neg", 1), ("mm", 1)]
    assert [one.bytes for one in run.allocations] == [124, 0, 80, 10, 10]


@pytest.mark.parametrize(
    "source",
    [
        "call = _wrap_func(inductor_entry)",
        "def call(args):\n    buf0 = empty_strided_cpu(odd(), (1,), torch.int8)",
    ],
)
def test_what_cannot_be_read_is_not_taken_for_free(source):
    assert run_of(source, []) is None
