"""No kernel runs here. Where Triton is not installed, kernels are stand-ins in torch's real table."""

import importlib.util
import runpy
import types
from unittest import mock

import pytest
import torch
from torch._higher_order_ops.triton_kernel_wrap import kernel_side_table, triton_kernel_wrapper_mutation

from pytest_rockskip.graphs.diff.describe import describe_change
from pytest_rockskip.graphs.torch_api.reading.traced import read_traced
from tests.graphs.fake_gpu import compile_only
from tests.graphs.rendering import rendered, text_of

KERNEL = '''
LIMIT = 6

@jit
def clip(value):
    return min(value, LIMIT)

@jit
def scale(source, target, factor, BLOCK):
    """Scales a block."""
    value = load(source, BLOCK) * factor  # in registers
    store(target, clip(value))
'''


class StandIn:
    def __init__(self, fn):
        self.fn, self.arg_names = fn, fn.__code__.co_varnames[: fn.__code__.co_argcount]


@pytest.fixture
def call_of(tmp_path):
    def call_of(source=KERNEL, kernel="scale", **constants):
        path = tmp_path / f"kernels{len(list(tmp_path.iterdir()))}.py"
        path.write_text(source)
        scope = {"jit": StandIn}
        exec(compile(source, path, "exec"), scope)
        graph = torch.fx.Graph()
        launch = {
            "kernel_idx": kernel_side_table.add_kernel(scope[kernel]),
            "constant_args_idx": kernel_side_table.add_constant_args(
                {"factor": 2.5, "BLOCK": 64} | constants
            ),
            "grid": [(4, 1, 1)],
            "tma_descriptor_metadata": {},
            "kwargs": {"source": graph.placeholder("x"), "target": graph.placeholder("y")},
        }
        graph.call_function(triton_kernel_wrapper_mutation, kwargs=launch)
        graph.output(())
        return rendered(read_traced(graph, "full"), ("fx",))

    return call_of


def test_a_call_shows_its_kernel_and_scalars_whatever_came_before(call_of):
    first = call_of()

    assert first.ops["fx"] == {"triton.scale": 1}
    assert "scale_0 = triton.scale(launch(grid=[(4, 1, 1)], sha256='" in text_of(first)
    assert "'), BLOCK=64, factor=2.5, source=arg0, target=arg1)" in text_of(first)
    assert call_of(kernel="clip").ops["fx"] == {"triton.clip": 1}
    assert call_of() == first


def test_the_failure_names_the_scalar(call_of):
    summary = describe_change(call_of(), call_of(factor=0.5))[0]
    assert "scale(factor)" in summary and "2.5 -> 0.5" in summary


@pytest.mark.parametrize(
    ("old", "new"),
    [("* factor", "+ factor"), ("min(", "max("), ("LIMIT = 6", "LIMIT = 7"), ("(source, B", "(target, B")],
)
def test_an_edit_to_the_kernel_or_its_helpers_shows(call_of, old, new):
    assert call_of(KERNEL.replace(old, new)) != call_of()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("in registers", "no more"),
        ("a block", "it"),
        ("value", "v"),
        ("clip", "cap"),
        ("LIMIT", "TOP"),
        ("\n@", "\n\n@"),
    ],
)
def test_comments_and_the_names_inside_a_kernel_do_not(call_of, old, new):
    assert call_of(KERNEL.replace(old, new)) == call_of()


def test_a_constant_is_never_written_with_its_address(call_of):
    text = text_of(call_of(factor=object(), BLOCK=types.SimpleNamespace))
    assert "factor='object'" in text


WITH_TRITON = """
import torch, triton, triton.language as tl

@triton.jit
def scale(source, target, count, factor, BLOCK: tl.constexpr, KIND: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(target + at, (tl.load(source + at, mask=at < count) * factor).to(KIND), mask=at < count)

def program(factor, block=64, warps=2):
    def run(x):
        out = torch.empty_like(x)
        scale[(2,)](x.cos(), out, x.numel(), factor, BLOCK=block, KIND=tl.float32, num_warps=warps)
        return out.sin()
    return run
"""


@pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="needs Triton")
@pytest.mark.skipif(torch.__version__ < "2.13", reason="older torch asks the GPU for more")
def test_every_stage_shows_a_real_kernel(tmp_path):
    (tmp_path / "kernels.py").write_text(WITH_TRITON)
    program = runpy.run_path(str(tmp_path / "kernels.py"))["program"]
    stages = ("dynamo", "forward", "post_grad", "inductor")

    def sections(*args):
        with mock.patch("torch.utils._triton.has_triton", lambda **_: True):
            return [
                item.text
                for item in rendered(compile_only(program(*args), [(100,)], stages), stages).sections
            ]

    first = sections(2.5)
    assert len(first) == 4
    for text in first:
        assert "triton.scale(launch(" in text and "BLOCK=64, KIND='fp32'" in text and "_idx" not in text
    for other in (sections(0.5), sections(2.5, 128), sections(2.5, 64, 8)):
        assert all(old != new for old, new in zip(first, other, strict=True))
    assert sections(2.5) == first
