"""Inductor's real code for a GPU. `fake_gpu` says what is faked."""

import pytest
import torch

from pytest_rockskip.graphs.formats import FIRST_PARTS
from pytest_rockskip.graphs.formats.outline import outline
from pytest_rockskip.graphs.formats.sizes import Symbols
from pytest_rockskip.graphs.program import GeneratedCode
from pytest_rockskip.graphs.statements import text_of as lines_of
from tests.graphs.fake_gpu import compile_only
from tests.graphs.rendering import rendered, text_of

STAGES = ("inductor",)

pytestmark = pytest.mark.skipif(torch.__version__ < "2.13", reason="older torch asks the GPU for more")


@torch.library.custom_op("rockskip_outline::on_host", mutates_args=(), tags=(torch.Tag.cudagraph_unsafe,))
def on_host(x: torch.Tensor) -> torch.Tensor:
    return x.clone()


on_host.register_fake(torch.empty_like)


def outlined(fn, *shapes, **options):
    return rendered(compile_only(fn, shapes, STAGES, **options), STAGES)


def test_an_mps_kernel_has_the_outline_of_a_cuda_one():
    on_mps = outlined(lambda x: x.sin().sum(1), (40, 30), device="mps", dynamic=True)

    assert text_of(on_mps).splitlines()[1:4] == [
        "    buffer_0 = allocate((s0,), (1,), torch.float32)",
        "    kernel_0 = kernel(buffer_0, arg0)",
        "        loop(aten.sin.default, aten.sum.dim_IntList)",
    ]
    assert on_mps.ops == outlined(lambda x: x.sin().sum(1), (40, 30), dynamic=True).ops


def test_a_choice_among_kernels_keeps_their_ops():
    program = compile_only(lambda x: x.exp().sum(1), [(64, 1024)], STAGES, options={"triton.multi_kernel": 1})

    assert "multi_kernel_0.run(" in program.compiles[0].generated[0].source
    assert text_of(rendered(program, STAGES)).splitlines()[2:4] == [
        "    kernel_0 = kernel(arg0, buffer_0)",
        "        loop(aten.exp.default, aten.sum.dim_IntList)",
    ]


def test_graph_partitions_do_not_depend_on_the_names_of_arguments():
    programs = [
        compile_only(
            fn,
            [(5, 1), (1, 7)],
            STAGES,
            dynamic=True,
            options={"triton.cudagraphs": True, "graph_partition": True},
        )
        for fn in (lambda a, b: on_host(a.sin() + b).sum(1), lambda z, y: on_host(z.sin() + y).sum(1))
    ]
    first, renamed = (rendered(program, STAGES) for program in programs)

    assert first == renamed
    assert "def forward.part_1():" in text_of(first)
    assert "numel" not in text_of(first)
    in_format_1 = [rendered(program, STAGES, older_parts=FIRST_PARTS) for program in programs]
    assert in_format_1[0] != in_format_1[1], "these names no longer order the sizes differently"


def test_a_custom_op_counts_once():
    program = compile_only(lambda x: on_host(x.sin()).cos(), [(8,)], STAGES)
    name = "rockskip_outline.on_host.default"

    assert rendered(program, STAGES).ops["inductor"] == {
        "allocate": 1,
        "kernel": 2,
        "loop": 2,
        "aten.sin.default": 1,
        "aten.cos.default": 1,
        name: 1,
    }
    assert rendered(program, STAGES, older_parts=FIRST_PARTS).ops["inductor"][name] == 2


def test_other_spellings_of_allocations_and_kernels():
    source = """
def call(args):
    arg0_1, = args
    arg0_1_size = arg0_1.size()
    s77 = arg0_1_size[0]
    buf0 = empty_strided_cuda((8, 8), (8, 1), torch.float16).as_strided((7, 8), (8, 1))
    buf1 = empty_strided_cpu_pinned((s77, ), (1, ), torch.int64)
    ps0 = 2*s77
    mps_lib_0.generated_kernel(buf0, arg0_1, ps0, threads=[56])
    return (buf0, buf1, )
"""
    code = GeneratedCode("forward", source, {}, {"mps_lib_0.generated_kernel": (("aten.neg.default",),)})
    printed = outline(code, {"arg0_1": "arg0"}, Symbols())

    assert lines_of(printed.statements).splitlines()[1:5] == [
        "    buffer_0 = allocate((8, 8), (8, 1), torch.float16).as_strided((7, 8), (8, 1))",
        "    buffer_1 = allocate((s0,), (1,), torch.int64)",
        "    kernel_0 = kernel(buffer_0, arg0)",
        "        loop(aten.neg.default)",
    ]
    assert printed.ops["allocate"] == 2
