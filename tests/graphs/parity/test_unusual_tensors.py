"""No tensor crashes parity: it is compared, or parity says that it could not be."""

import pytest
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._pytree import tree_map_only

from pytest_rockskip.graphs.torch_api.autograd import SHOWS_SAVED_TENSORS
from pytest_rockskip.hooks.parity import ParityError
from tests.graphs.parity.checking import check, check_pair, leaf

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


class Boxed(torch.Tensor):
    """A wrapper that does not tell torch what it holds."""

    def __new__(cls, inner):
        box = cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        box.inner = inner
        return box

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        args, kwargs = tree_map_only(cls, lambda box: box.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, op(*args, **kwargs))


class Sealed(torch.Tensor):
    """A wrapper without contents or ops."""

    def __new__(cls):
        return cls._make_wrapper_subclass(cls, (3,))

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        raise NotImplementedError(op)


class Refusing(torch.Tensor):
    """Has memory of its own, and no ops."""

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        raise NotImplementedError(op)


def freed(tensor, nbytes=0):
    tensor.untyped_storage().resize_(nbytes)
    return tensor


def escaped_from_vmap():
    kept = []
    torch.vmap(lambda row: kept.append(row) or row)(torch.ones(2, 3))
    return kept[0]


def sparse_without_values():
    tensor = torch.eye(300).to_sparse()
    freed(tensor._values())
    return tensor


KINDS = {
    "wrapper": lambda x: TwoTensor(x.clone(), x.clone()),
    "wrapper in a wrapper": lambda x: TwoTensor(*(TwoTensor(x.clone(), x.clone()) for _ in range(2))),
    "silent wrapper": Boxed,
    "subclass without ops": lambda x: torch.Tensor._make_subclass(Refusing, x),
    "coo": lambda x: x.to_sparse(),
    "csr": lambda x: x.to_sparse_csr(),
    "bsc": lambda x: x.to_sparse_bsc((2, 2)),
    "nested": lambda x: torch.nested.nested_tensor([x, x[1:]]),
    "jagged": lambda x: torch.nested.nested_tensor([x, x[1:]], layout=torch.jagged),
    "quantized": lambda x: torch.quantize_per_tensor(x, 0.5, 0, torch.qint8),
    "mkldnn": lambda x: x.to_mkldnn() if torch.backends.mkldnn.is_available() else x,
    "uint16": lambda x: x.to(torch.uint16),
    "masked": lambda x: torch.masked.masked_tensor(x, x > 0),
    "functional": torch._to_functional_tensor,
}


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_compared_as_an_argument_and_as_a_result(kind):
    make, x = KINDS[kind], torch.arange(16.0).reshape(4, 4)

    def right(given):
        return given, make(x * 1)

    assert check_pair(right, right, make(x.clone())) is None
    with pytest.raises(ParityError, match=r"differ in output\[1\]"):
        check_pair(lambda given: (given, make(x * 2)), right, make(x.clone()))


@pytest.mark.parametrize(
    ("make", "why"),
    [
        (lambda: freed(torch.ones(100_000)), "freed memory"),
        (lambda: freed(torch.ones(100_000), nbytes=8), "freed memory"),
        (lambda: freed(torch.ones(100_000)[5:]), "freed memory"),
        (lambda: freed(leaf(100_000)), "freed memory"),
        (lambda: freed(leaf(100_000) * 2), "freed memory"),
        (lambda: TwoTensor(freed(torch.ones(100_000)), torch.ones(100_000)), "freed memory"),
        (sparse_without_values, "freed memory"),
        (Sealed, "a Sealed hides its values"),
        (escaped_from_vmap, "raised RuntimeError"),
        (lambda: torch.ones(2, device="meta"), "fake or meta tensors"),
        (lambda: FakeTensorMode().from_tensor(torch.ones(2)), "fake or meta tensors"),
    ],
)
def test_what_cannot_be_read_is_named_and_the_rest_is_compared(make, why):
    def right(x, odd):
        return x * 2, odd

    said = check_pair(right, right, leaf(2), make())
    assert said.startswith("parity could not compare output[1]") and why in said
    with pytest.raises(ParityError, match=r"differ in output\[0\]"):
        check_pair(lambda x, odd: (x * 3, odd), right, leaf(2), make())


def test_memory_that_the_function_frees_comes_back():
    def fn(x):
        y = x + 1
        freed(x)
        return y

    x = torch.ones(100_000)
    assert check_pair(fn, fn, x) == "parity could not compare input x (freed memory)"
    assert x.eq(1).all()


def test_no_backward_is_started_on_a_freed_weight():
    def fn(x, weight):
        y = x * weight
        freed(weight)
        return y

    assert "gradients (the backward needs freed memory)" in check_pair(fn, fn, leaf(9000), torch.ones(9000))


@pytest.mark.skipif(not SHOWS_SAVED_TENSORS, reason="this torch hides what a backward has saved")
def test_no_backward_is_started_on_a_freed_activation():
    def fn(x):
        hidden = x * 2
        y = hidden.sin()
        freed(hidden)
        return y

    said = check_pair(fn, fn, leaf(100_000))
    assert said == "parity could not compare gradients (the backward needs freed memory)"


def test_a_wrappers_gradient_is_compared():
    x = TwoTensor(torch.ones(3), torch.ones(3)).requires_grad_()
    assert check(torch.sin, x) is None
    with pytest.raises(ParityError, match=r"gradient of input x\.a"):
        check_pair(lambda x: x * 2 - x.detach(), lambda x: x * 1, x)


def test_under_fake_tensor_mode_there_is_one_run_and_no_values():
    calls = []
    with FakeTensorMode():
        net = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout())
        said = check_pair(lambda x: calls.append(net(x)), net, leaf(3, 4))
    assert said == "parity had no values to compare (fake or meta tensors)" and len(calls) == 1


def test_on_meta_the_shapes_are_still_compared():
    x = leaf(4, device="meta")
    assert check_pair(torch.sin, torch.sin, x) == "parity had no values to compare (fake or meta tensors)"
    with pytest.raises(ParityError, match=r"compiled float32\[3\] on meta, eager float32\[4\] on meta"):
        check_pair(lambda x: x[1:].sin(), torch.sin, x)
