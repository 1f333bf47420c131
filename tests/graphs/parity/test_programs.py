"""Right programs raise no alarm under the real compiler, and wrong ones are traced to a submodule."""

import functools
import shutil

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.attention.flex_attention import flex_attention
from torch.utils.checkpoint import checkpoint

from pytest_rockskip.graphs.torch_api.surroundings import draws_as_eager, eager_random_numbers
from pytest_rockskip.hooks.parity import ParityError
from tests.graphs.parity.checking import check, check_pair, leaf, scale_gradient

pytestmark = pytest.mark.filterwarnings("error:::pytest_rockskip")


def reentrant():
    linear = nn.Linear(4, 4)
    return lambda x: checkpoint(lambda y: F.dropout(linear(y)), x, use_reentrant=True).cos(), leaf(3, 4)


def cond():
    linear = nn.Linear(4, 4)
    return lambda x: torch.cond(x.sum() > 0, lambda y: linear(y), lambda y: y.cos(), (x,)), leaf(4)


def overlapping_views():
    base = leaf(4, 4) * 2
    return lambda row, column: row.mul_(2).sum() + column, base[0], base[:, 1]


def flex():
    bias = torch.randn(2)
    tensors = torch.randn(3, 1, 2, 8, 16)
    return lambda q, k, v: flex_attention(q, k, v, lambda score, b, h, i, j: score + bias[h]), *tensors


def padded_encoder():
    net = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), 1)
    padding = torch.tensor([[False, True]])
    return net.eval().requires_grad_(False), torch.randn(1, 2, 4), None, padding


PROGRAMS = {
    "dropout": lambda: (nn.Sequential(nn.Linear(8, 8), nn.Dropout()), leaf(4, 8)),
    "nan and infinity": lambda: (lambda x: ((-x.exp()).log(), x / 0), leaf(4)),
    "outputs that alias the input": lambda: (lambda x: (x, x.t(), x + 1), leaf(2, 3)),
    "an unused input": lambda: (lambda x, y: (x.sin(), y.detach() * 2), leaf(2), leaf(2)),
    "a view that gains history": lambda: (lambda a, x: a.add_(x) * 2, torch.zeros(2, 4)[1], leaf(4)),
    "torch.func": lambda: (torch.vmap(torch.func.grad(lambda y: y.sin().sum())), torch.randn(3, 4)),
    "rnn": lambda: (nn.LSTM(4, 4, 2, dropout=0.3), leaf(3, 2, 4)),
    "sparse gradient": lambda: (nn.Embedding(9, 4, sparse=True, max_norm=1), torch.tensor([1, 2, 1])),
    "complex": lambda: (lambda x: torch.fft.fft(x) * x, leaf(8, dtype=torch.cfloat).conj()),
    "meta": lambda: (nn.Linear(4, 4, device="meta"), leaf(4, device="meta")),
    "reentrant checkpoint": reentrant,
    "cond": cond,
    "padded encoder": padded_encoder,
    "overlapping views": overlapping_views,
    "flex attention": flex,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_right_program_passes(name):
    real_compile = torch.compile
    check(*PROGRAMS[name]())
    assert torch.compile is real_compile and torch.backends.mha.get_fastpath_enabled()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, lambda: torch.autocast("cpu")])
def test_the_callers_mode_is_kept(mode):
    net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    with mode():
        check(net, torch.randn(3, 4))
    assert net[1].num_batches_tracked == 0


@pytest.mark.skipif(not any(map(shutil.which, ("g++", "clang++", "cl"))), reason="needs a C++ compiler")
def test_inductors_rounding_passes():
    def fn(x, y):
        return (x - x.mean()).sum(), (F.dropout(y.bfloat16()).sin() * 3).float()

    with eager_random_numbers():
        check(fn, torch.randn(5000), torch.randn(64), backend="inductor")


@pytest.fixture
def matmul_precision():
    before = torch.get_float32_matmul_precision()
    yield torch.set_float32_matmul_precision
    torch.set_float32_matmul_precision(before)


def test_float32_products_may_be_as_coarse_as_torch_is_told(matmul_precision):
    """Few CPUs take torch up on the offer, so the coarse kernel is a stand-in."""

    def coarse(a, b):
        return a.bfloat16().float() @ b.bfloat16().float()

    torch.manual_seed(0)
    operands = leaf(16, 64), leaf(64, 16)
    with pytest.raises(ParityError, match="differ in output"):
        check_pair(coarse, torch.matmul, *operands)

    matmul_precision("medium")
    check_pair(coarse, torch.matmul, *operands)
    with pytest.raises(ParityError, match="differ in output"):
        check_pair(lambda a, b: coarse(a, b) * 1.05, torch.matmul, *operands)


def test_a_compile_that_draws_other_numbers_is_judged_by_one_that_does_not():
    """As checkpointed dropout does on a GPU, where format 1 leaves `fallback_random` off."""
    compiles = []

    def backend(graph, inputs, factor=1):
        compiles.append(draws_as_eager())
        skipped = 0 if compiles[-1] else 1
        return lambda x: [torch.rand(skipped), graph(x)[0] * factor][1:]

    def noisy(x):
        return x + torch.rand(8)

    check(noisy, leaf(8), backend=backend)
    assert compiles == [False, True]
    with pytest.raises(ParityError, match="differ in output"):
        check(noisy, leaf(8), backend=functools.partial(backend, factor=2))


def test_a_compile_inside_the_function_is_off_in_the_eager_run():
    inner = torch.compile(lambda x: x + torch.compiler.is_compiling(), backend="eager")
    with pytest.raises(ParityError, match="differ in output"):
        check(lambda x: inner(x) * 2, leaf(4))


def test_the_backward_compiles_nothing_new():
    graphs = []
    inner = torch.compile(
        lambda grad: grad.sin(), backend=lambda graph, inputs: graphs.append(graph) or graph
    )
    x = leaf(4)
    x.register_hook(inner)
    check(lambda x: x.cos(), x)
    assert not graphs


class WrongForward(nn.Module):
    def forward(self, x):
        return x * (2 if torch.compiler.is_compiling() else 1)


class WrongBackward(nn.Module):
    def forward(self, x):
        return scale_gradient(x, 2 if torch.compiler.is_compiling() else 1)


def first_line(*args, **options):
    """With the line that names the submodule."""
    with pytest.raises(ParityError) as caught:
        check(*args, **options)
    head, *lines = str(caught.value).splitlines()
    return "; ".join([head, *(line for line in lines if line.startswith("first submodule"))])


def test_the_first_and_innermost_submodule_is_named():
    block = nn.Sequential(nn.BatchNorm1d(4), WrongBackward(), WrongForward(), WrongForward())
    net = nn.Sequential(nn.Dropout(), block, WrongForward())
    assert first_line(net, leaf(3, 4)).endswith("output; first submodule that diverges: 1.2 (WrongForward)")
    assert block[0].num_batches_tracked == 0
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in net.modules())


def test_a_wrong_backward_is_traced_too():
    line = first_line(nn.Sequential(nn.Linear(4, 4), WrongBackward()), torch.randn(4))
    assert line.endswith("gradient of parameter 0.weight; first submodule that diverges: 1 (WrongBackward)")


def test_a_wrong_backend_is_traced_in_a_model_that_is_closed_over():
    def backend(graph, inputs):
        for node in graph.graph.find_nodes(op="call_function", target=torch.tanh):
            node.target = torch.sin
        graph.recompile()
        return graph

    net = nn.Sequential(nn.ReLU(), nn.Tanh())
    assert first_line(lambda x: net(x) + 1, leaf(8), backend=backend).endswith(": net.1 (Tanh)")


def test_compiled_modules_keep_their_plain_names():
    net = torch.compile(nn.Sequential(torch.compile(WrongForward(), backend="eager")), backend="eager")
    assert first_line(net, leaf(4)).endswith(": 0 (WrongForward)")


def test_a_fault_between_the_submodules_blames_none():
    class Outer(nn.Sequential):
        def forward(self, x):
            return self[0](x) + torch.compiler.is_compiling()

    assert first_line(Outer(nn.ReLU()), leaf(4)) == "compiled and eager results differ in output"
