"""`check` compiles the caller's very program, and leaves no trace on the caller's objects."""

import collections
import dataclasses
import functools
import logging
import random
import types

import numpy
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from tests.graphs.parity.checking import check, check_pair, leaf

either_way = pytest.mark.parametrize("parity", [True, False])


def run(fn, *args, **options):
    """Only the saving and restoring: no compiler."""
    check_pair(fn, fn, *args, **options)


@either_way
def test_a_module_is_left_as_it_was(parity):
    class Stateful(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear, self.norm, self.calls = nn.Linear(4, 4), nn.BatchNorm1d(4), 0
            self.register_buffer("last", torch.zeros(3, 4))

        def forward(self, x):
            self.calls += 1
            self.extra = y = self.norm(self.linear(x)) + self.last * self.calls
            self.last = y.detach()
            self.norm.training = False
            return y

    net, x = Stateful(), leaf(3, 4)
    net.linear.bias.grad = grad = torch.ones(4)
    tensors = net.state_dict(keep_vars=True)
    before = {name: tensor.clone() for name, tensor in tensors.items()}
    check(net, x, parity=parity)
    assert all(tensor is tensors[name] for name, tensor in net.state_dict(keep_vars=True).items())
    torch.testing.assert_close(dict(net.state_dict()), before, rtol=0, atol=0)
    assert (net.calls, net.norm.training, hasattr(net, "extra")) == (0, True, False)
    assert net.linear.bias.grad is grad and grad.eq(1).all()
    assert net.linear.weight.grad is None and x.grad is None


@pytest.mark.parametrize("form", [lambda net: net.forward, lambda net: torch.compile(net, backend="eager")])
def test_the_module_behind_a_method_or_a_wrapper_is_left_too(form):
    net = nn.BatchNorm1d(4)
    check(form(net), leaf(3, 4))
    assert net.num_batches_tracked == 0


@either_way
def test_containers_and_objects_are_left_as_they_were(parity):
    @dataclasses.dataclass(frozen=True, slots=True)
    class Batch:
        x: torch.Tensor
        names: list

    def fn(batch, box, table, queue, members, array, raw):
        object.__setattr__(batch, "x", batch.x.add_(1) * 2)
        batch.names.append("b")
        box.new = box.me.count = 5
        table.move_to_end("a")
        queue.popleft()
        members.add(2)
        array += 1
        raw.append(0)

    x, box = torch.zeros(2), types.SimpleNamespace(count=0)
    box.me = box
    batch = Batch(x, ["a"])
    rest = collections.OrderedDict(a=1, b=2), collections.deque([1]), {1}, numpy.zeros(1), bytearray(b"a")
    run(fn, batch, box, *rest, parity=parity)
    assert batch.x is x and not x.any() and batch.names == ["a"]
    assert vars(box).keys() == {"count", "me"} and box.count == 0
    assert rest == (collections.OrderedDict(a=1, b=2), collections.deque([1]), {1}, 0, b"a")


IN_PLACE = {
    "values": lambda x: x.mul_(2),
    "behind autograd's back": lambda x: x.data.add_(1),
    "transposed": lambda x: x.transpose_(0, -1),
    "unsqueezed": lambda x: x.unsqueeze_(0),
    "grown": lambda x: x.resize_(50).fill_(1),
    "other memory": lambda x: x.set_(torch.ones(3, 2)),
    "other dtype": lambda x: setattr(x, "data", x.data.double()),
    "gains history": lambda x: x.add_(torch.ones((), requires_grad=True)),
    "attribute": lambda x: setattr(x, "note", 1),
}
LAYOUTS = [lambda x: x, lambda x: x.t(), lambda x: x[1:, ::2], lambda x: x[1:].detach()]


def facts(x):
    place = x.untyped_storage().nbytes(), x.storage_offset(), x.stride(), x._base is None
    return x.tolist(), x.dtype, place, x.requires_grad, x.is_leaf, x._version, dict(vars(x)), type(x)


@settings(max_examples=60)
@given(st.sampled_from(LAYOUTS), st.lists(st.sampled_from(list(IN_PLACE)), min_size=1, max_size=3))
def test_no_run_of_in_place_ops_leaves_a_trace(layout, steps):
    def fn(x):
        for step in sorted(steps, key=list(IN_PLACE).index):
            IN_PLACE[step](x)

    base = torch.arange(12.0).reshape(3, 4).clone()
    x = layout(base)
    before = facts(x), facts(base)
    run(fn, x, parity="grown" not in steps)  # Autograd cannot follow a resized view.
    assert (facts(x), facts(base)) == before


def test_a_sparse_input_is_left_as_it_was():
    x = torch.eye(2).to_sparse()
    run(lambda x: x.mul_(2), x)
    assert x.to_dense().equal(torch.eye(2))


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
def test_read_only_memory_is_not_written_to(tmp_path):
    numpy.save(tmp_path / "x.npy", numpy.ones(4))
    x = torch.from_numpy(numpy.load(tmp_path / "x.npy", mmap_mode="r"))
    run(torch.sin, x)
    assert x.eq(1).all()


@either_way
def test_state_comes_back_after_an_exception(parity):
    def fn(x, log):
        log.append(x.add_(torch.rand(2)))
        torch.set_grad_enabled(False)
        raise KeyError("mine")

    x, log, state = torch.zeros(2), [], torch.get_rng_state()
    with pytest.raises(KeyError, match="mine") as caught:
        check(fn, x, log, parity=parity)
    assert any('raise KeyError("mine")' in str(entry.statement) for entry in caught.traceback)
    assert not x.any() and not log and torch.get_rng_state().equal(state) and torch.is_grad_enabled()


@either_way
def test_every_random_state_is_left_as_it_was(parity):
    def draw(generator, python, new_numpy, old_numpy):
        given = torch.rand((), generator=generator), python.random(), new_numpy.random(), old_numpy.rand()
        return *given, torch.rand(()), random.random(), numpy.random.rand()

    drawn = []
    generators = torch.Generator(), random.Random(), numpy.random.default_rng(), numpy.random.RandomState()
    run(lambda *args: drawn.append(draw(*args)), *generators, parity=parity)
    assert drawn == [draw(*generators)] * (2 if parity else 1)


@pytest.mark.parametrize("started", [True, False])
def test_a_gpu_is_asked_for_its_random_state_only_once_started(monkeypatch, started):
    restored = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: started)
    monkeypatch.setattr(torch.cuda, "get_sync_debug_mode", lambda: 0)
    monkeypatch.setattr(torch.cuda, "get_rng_state_all", lambda: "state")
    monkeypatch.setattr(torch.cuda, "set_rng_state_all", restored.append)
    monkeypatch.setattr(torch.compiler, "reset", lambda: None)
    run(torch.sin, torch.ones(2), parity=False)
    assert restored == ["state"] * started


@pytest.mark.parametrize("fn", [lambda y: y.mul_(3).sin(), lambda y: y.sin().sum().backward()])
@pytest.mark.parametrize("part", [lambda y: y, lambda y: y[1:]])
def test_the_callers_graph_still_runs(fn, part):
    w = leaf(4)
    y = w.exp()
    given = part(y)
    history = given.grad_fn
    check(lambda pair: fn(pair[0]), (given, 1))
    assert w.grad is None and given.grad_fn is history
    given.sum().backward()
    torch.testing.assert_close(part(w.grad), part(w.exp()))


def test_what_the_function_closes_over_gets_no_gradient():
    net, w = nn.BatchNorm1d(4), leaf(4)
    hidden = w.exp()
    check(lambda x: net(x) * hidden, leaf(3, 4))
    assert w.grad is None and net.weight.grad is None and net.num_batches_tracked == 0
    hidden.sum().backward()
    torch.testing.assert_close(w.grad, hidden)


def test_a_training_step_leaves_its_model_and_optimizer():
    net = nn.Linear(4, 2)
    optimizer, weight = torch.optim.Adam(net.parameters()), net.weight.clone()

    def step(x):
        loss = net(x).square().mean()
        loss.backward()
        optimizer.step()
        return loss

    check(step, torch.randn(3, 4))
    assert net.weight.equal(weight) and net.weight.grad is None and not optimizer.state


def test_a_hook_that_the_function_registers_is_taken_off():
    def fn(x):
        x.register_hook(lambda grad: grad * 2)
        return x + 1

    x = leaf(2)
    run(fn, x)
    x.sum().backward()
    assert x.grad.eq(1).all()


def test_a_lazy_module_stays_lazy():
    net = nn.Sequential(nn.LazyLinear(4), nn.Dropout(), nn.LazyLinear(4))
    check(net, leaf(3, 5))
    assert type(net[0]) is nn.LazyLinear and net[0].has_uninitialized_params()
    assert net(torch.ones(2, 7)).shape == (2, 4)


def test_loggers_and_the_tests_own_variables_are_not_wound_back(caplog):
    calls = []

    def fn(logger, caplog):
        calls.append(logger.warning("called"))

    run(fn, logging.getLogger(__name__), caplog)
    assert len(calls) == len(caplog.records) == 2


def test_the_compiled_run_comes_first_and_sees_the_callers_tensors():
    class Tagged(torch.Tensor):
        pass

    def describe(tensors):
        first_with_memory = [
            [each.untyped_storage() for each in tensors].index(x.untyped_storage()) for x in tensors
        ]
        first_same = [[id(each) for each in tensors].index(id(x)) for x in tensors]
        bases = [[each is x._base for each in tensors] for x in tensors]
        return [facts(x) for x in tensors], first_with_memory, first_same, bases

    plain, inner = torch.randn(4, 4), leaf(4, 4).t() * 2
    tensors = [plain, plain[1:, ::2], inner, inner, inner[1], leaf(4).expand(2, 4), nn.Parameter(plain[0])]
    tensors += [leaf(2).as_subclass(Tagged), torch.arange(4.0).view(2, 2).requires_grad_()[1]]
    torch._dynamo.mark_dynamic(inner, 0)
    seen = []
    compiled = functools.partial(lambda first, *rest: seen.append(describe([first, *rest])), plain)
    check_pair(compiled, lambda *rest: seen.append("eager"), *tensors[1:])
    assert seen == [describe(tensors), "eager"]


def test_an_argument_that_is_also_closed_over_is_still_one_tensor():
    y, same = leaf(4) * 2, []
    run(lambda x: same.append(x is y), y)
    assert same == [True, True]


def test_without_parity_there_is_one_call_and_no_backward():
    events, x = [], leaf(2)
    x.register_hook(lambda grad: events.append("backward"))
    run(lambda x: events.append("forward") or x * 2, x, parity=False)
    assert events == ["forward"]


def test_a_transformers_cache_is_left_as_it_was():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
    net = transformers.LlamaModel(transformers.LlamaConfig(vocab_size=9, **sizes))
    ids = torch.randint(9, (1, 3))
    cache = net(ids, use_cache=True).past_key_values
    check(net, ids, kwargs={"past_key_values": cache})
    assert cache.get_seq_length() == 3
