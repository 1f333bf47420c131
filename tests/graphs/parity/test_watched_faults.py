"""Each kind of wrong result is found in a call that the test makes itself."""

import operator
from collections import OrderedDict

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad

from tests.graphs.parity.checking import check, leaf
from tests.graphs.parity.watching import (
    DUALS_ARE_COMPILED,
    differing,
    quick,
    said,
    swapping,
    watched,
    with_gradients,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WRONG_SINE = swapping("sin", "cos")


def changing_outputs(change):
    return lambda module, inputs: lambda *args: [change(each) for each in module(*args)]


@pytest.mark.parametrize(
    ("change", "name", "says"),
    [
        (lambda y: y + 1, "output", "3 of 3 elements differ"),
        (lambda y: y.half(), "output", "compiled float16[3] on cpu, eager float32[3]"),
        (lambda y: y[None], "output", "compiled float32[1, 3]"),
        (lambda y: y.detach(), "autograd history of output", "the compiled one has none"),
        (lambda y: y.detach().requires_grad_(), "autograd history of output", "the compiled one has none"),
    ],
)
def test_a_wrong_result(change, name, says):
    with watched() as findings:
        quick(lambda x: x * 2, changing_outputs(change))(leaf(3))
    (fault,) = findings.faults
    assert says in fault.found.differences[name].text
    assert "test_watched_faults.py:" in fault.call and fault.call.endswith(", call 1 of <lambda>")


def test_a_lost_write_to_an_argument_and_a_wrong_buffer():
    x, norm = torch.zeros(3), nn.BatchNorm1d(3)
    with watched() as findings:
        quick(lambda x: x.add_(1) * 1, swapping("add_", "add"))(x)
        quick(norm, swapping("add_", "sub_"))(torch.randn(4, 3))
    assert differing(findings) == ["mutated input x", "buffer num_batches_tracked"]
    assert not x.any() and norm.num_batches_tracked == -1  # The test still sees what the compiled call did.


def test_a_wrong_tensor_in_a_closure():
    kept, total = [], torch.zeros(2)

    def step(x):
        kept.append(x.sin())
        total.add_(x.sin())

    with watched() as findings:
        quick(step, WRONG_SINE)(torch.ones(2))
    assert sorted(differing(findings)) == ["closed-over kept[0]", "closed-over total"]


def test_a_history_that_eager_lacks_and_one_that_an_argument_has_lost():
    def untracked(module, inputs):
        return torch.no_grad()(module.forward)

    with watched() as findings:
        quick(lambda x: (x * 2).detach(), swapping("detach", "clone"))(leaf(3))
        quick(lambda x, out: (out.copy_(x * 2), None)[1], untracked)(leaf(3), torch.zeros(3))
    assert differing(findings) == ["autograd history of output", "autograd history of input out"]


def test_a_hook_that_only_collects_and_never_runs():
    net, seen, calls, compiles = nn.Sequential(nn.Tanh()), [], 0, []

    def hook(module, args, output):
        nonlocal calls
        calls += 1
        seen.append(output)

    def counting(module, inputs):
        compiles.append(1)
        return module

    with watched() as findings:
        fn = quick(lambda x: net(x) if compiles is not None else x, counting)
        fn(torch.ones(2))
        assert not findings.faults
        net[0].register_forward_hook(hook)
        fn(torch.ones(2))
    assert differing(findings) == ["closed-over calls", "closed-over seen"] and (seen, calls) == ([], 0)


def test_the_order_counts_only_in_an_ordered_dictionary():
    def fn(kind, x):
        y = x + 1
        return kind(a=y, b=y) if torch.compiler.is_compiling() else kind(b=y, a=y)

    check(fn, dict, torch.ones(2))
    with pytest.raises(AssertionError, match=r"compiled OrderedDict with \['a'\], \['b'\], eager"):
        check(fn, OrderedDict, torch.ones(2))


def test_an_optimizers_state_alone():
    weight = leaf(3)
    weight.grad = torch.ones(3)
    optimizer = torch.optim.SGD([weight], lr=0.1, momentum=0.9)
    optimizer.step()
    momentum = optimizer.state[weight]["momentum_buffer"]

    def inflating(module, inputs):
        return lambda *args: (module(*args), momentum.mul_(100))[0]

    with watched() as findings:
        quick(optimizer.step, inflating)()
    assert differing(findings) == ["optimizer state[0]['momentum_buffer']"]
    with pytest.raises(AssertionError, match=r"differ in optimizer state\[0\]\['momentum_buffer'\]"):
        check(optimizer.step, backend=inflating)


def test_a_hook_that_dynamo_never_saw_is_dynamos_fault():
    net = nn.Sequential(nn.Tanh())
    with watched(with_cause=True) as findings:
        fn = quick(net)
        fn(torch.ones(2))
        net[0].register_forward_hook(lambda module, args, output: -output)
        fn(torch.ones(2))
    (fault,) = findings.faults
    assert "call 2 of Sequential" in fault.call and fault.cause.startswith("Dynamo's trace")
    assert fault.why_no_script == "no graph shows the fault"


def test_a_backward_hook_that_dynamo_never_saw():
    net, x = nn.Sequential(nn.Tanh()), leaf(2)
    with watched() as findings:
        fn = quick(net)
        fn(x)
        net[0].register_full_backward_hook(lambda module, sent, received: (sent[0] * 3,))
        fn(x).sum().backward()
    assert differing(findings) == ["gradient of input input"]


@pytest.mark.parametrize(("wrong_from", "calls"), [(32, 32), (500, 1000)])
def test_a_graph_that_goes_stale(wrong_from, calls):
    runs = []

    def backend(module, inputs):
        return lambda x: runs.append(0) or module(x + (len(runs) >= wrong_from))

    with watched() as findings:
        fn = quick(lambda x: x * 2, backend)
        for _ in range(calls):
            fn(torch.ones(2))
    assert findings.faults and len(runs) == calls and findings.counts["whole", ""] < 50


def test_a_late_recompile_is_compared_and_so_are_the_calls_after_it():
    def backend(module, inputs):
        return WRONG_SINE(module, inputs) if inputs[0].dtype == torch.float64 else module

    with watched() as findings:
        fn = quick(lambda x: x.sin(), backend)
        for dtype in [torch.float32] * 101 + [torch.float64] * 3:
            fn(torch.ones(2, dtype=dtype))
    assert [fault.call.rpartition("call ")[2][:3] for fault in findings.faults] == ["102", "103", "104"]


@pytest.mark.parametrize("interruption", [torch._dynamo.graph_break, torch.compiler.is_compiling])
def test_graph_by_graph(interruption):
    def fn(x):
        y = x * 2
        interruption()
        return y.sin()

    with watched() as findings:
        quick(fn, WRONG_SINE)(torch.ones(2))
    assert differing(findings) == ["output[0]"] and "(1 of them graph by graph)" in said(findings)


@pytest.mark.parametrize("has_break", [False, True])
@pytest.mark.parametrize(
    "run",
    [
        lambda loss, x: loss.backward(),
        lambda loss, x: torch.autograd.grad(loss, x),
        lambda loss, x: (loss + x.exp().sum()).backward(retain_graph=True),
    ],
)
def test_a_wrong_gradient_in_the_tests_own_backward(run, has_break):
    def fn(x):
        if has_break:
            torch._dynamo.graph_break()
        return x.sin()

    x = leaf(3)
    with watched() as findings:
        y = quick(fn, with_gradients(lambda each: each * 1.01))(x * 2)
        assert not findings.faults
        run(y.sum(), x)
    assert differing(findings) == ["gradient of input x"]


def test_only_the_outputs_that_the_test_uses_get_a_gradient():
    x = torch.tensor([0.0, 1.0], requires_grad=True)
    with watched() as findings:
        quick(lambda x: (x * 3, x.log()), "eager")(x)[0].sum().backward()
        assert not findings.faults
        quick(lambda x: (x * 3, x.log()))(x)[0].sum().backward()
    assert "compiled nan, eager 3" in findings.faults[0].found.differences["gradient of input x"].text


def test_the_backward_runs_under_the_tests_autocast():
    """AOTAutograd takes the backward to be under the forward's autocast, and so rounds an exact region."""

    def fn(x, weight):
        with torch.autocast("cpu", enabled=False):
            return x @ weight

    for is_inside, expected in [(True, []), (False, ["gradient of input x", "gradient of input weight"])]:
        with watched() as findings:
            with torch.autocast("cpu"):
                loss = (quick(fn)(leaf(8, 8), leaf(8, 8)) * torch.randn(8, 8)).sum()
            with torch.autocast("cpu", enabled=is_inside):
                loss.backward()
        assert differing(findings) == expected and "1 backward pass" in said(findings)


@DUALS_ARE_COMPILED
def test_a_tangent():
    def without_tangents(module, inputs):
        return lambda x: module(forward_ad.unpack_dual(x).primal)

    with watched() as findings, forward_ad.dual_level():
        x = forward_ad.make_dual(torch.ones(2), torch.ones(2))
        quick(lambda x: x * x, "eager")(x)
        assert not findings.faults
        quick(lambda x: x * x, without_tangents)(x)
    assert differing(findings) == ["tangent of output"]


def other_random_numbers(module, inputs):
    return lambda *args: (torch.rand(1), module(*args))[1]


def test_beside_other_random_numbers_the_rest_is_compared():
    def fn(x):
        return F.dropout(x), x.sin()

    with watched() as findings:
        quick(fn, other_random_numbers)(leaf(64))[0].sum().backward()
        assert not findings.faults and "1 call (the backend draws its own random numbers)" in said(findings)
        quick(fn, lambda *given: other_random_numbers(WRONG_SINE(*given), None))(torch.ones(64))
        quick(fn, lambda *given: other_random_numbers(changing_outputs(torch.Tensor.half)(*given), None))(
            torch.ones(64)
        )
    assert differing(findings) == ["output[1]", "output[0]", "output[1]"]


def test_with_the_same_random_numbers_everything_is():
    with watched() as findings:
        quick(lambda x: F.dropout(x) * 2, swapping(operator.mul, operator.add))(torch.ones(64))
    assert differing(findings) == ["output"]


def test_the_written_part_of_empty_memory():
    def fn(x):
        out = torch.empty(8)
        out[:4] = x.sin()
        return out

    def with_garbage(module, inputs):
        return lambda x: [torch.cat([module(x)[0][:4], torch.full((4,), 77.0)])]

    with watched() as findings:
        quick(fn, with_garbage)(torch.ones(4))
        assert not findings.faults
        quick(fn, lambda *given: with_garbage(WRONG_SINE(*given), None))(torch.ones(4))
    assert findings.faults[0].found.differences["output"].text.startswith("4 of 8 elements differ")


def test_the_tolerances_are_the_tests():
    with watched(rtol=0.02) as findings:
        for factor in (1.01, 1.03):
            quick(lambda x: x * 2, changing_outputs(lambda y, factor=factor: y * factor))(torch.ones(2))
    assert [fault.call[-18:] for fault in findings.faults] == ["call 2 of <lambda>"]


@torch.library.custom_op("watched_tests::double_into", mutates_args=())
def double_into(x: torch.Tensor, out: torch.Tensor) -> None:
    out.copy_(x * 2)


@torch.library.custom_op("watched_tests::halved", mutates_args=())
def halved(x: torch.Tensor) -> torch.Tensor:
    return x / 2


double_into.register_fake(lambda x, out: None)
halved.register_fake(torch.empty_like)


def test_a_custom_op_is_blamed_for_its_schema_or_its_fake():
    def writes(x):
        out = torch.zeros_like(x)
        double_into(x, out)
        return out + 1

    def divides(x):
        y = halved(x)
        return y.to(torch.int64) + 1

    for fn, x, part in [(writes, torch.ones(2), "schema"), (divides, torch.arange(4), "fake")]:
        with watched(with_cause=True) as findings:
            quick(fn)(x)
        assert findings.faults[0].custom_op.startswith(f"the {part} of the custom op watched_tests.")
        assert "test_watched_faults.py:" in findings.faults[0].custom_op


def encode_and_decode(x):
    code = x * 2
    return code * 3, code


WAYS_TO_ASK = {
    "hook": lambda decoded, code: (code.register_hook(lambda _: None), decoded.sum().backward()),
    "retain_grad": lambda decoded, code: (code.retain_grad(), (decoded + code).sum().backward()),
    "grad": lambda decoded, code: torch.autograd.grad(decoded.sum(), code, allow_unused=True),
}


@pytest.mark.parametrize("ask", WAYS_TO_ASK.values(), ids=WAYS_TO_ASK)
@pytest.mark.parametrize(
    ("fn", "backend", "wrong"),
    [
        (encode_and_decode, "aot_eager", ["gradient of output[1]"]),
        (encode_and_decode, "eager", []),
        (lambda x: (x * 6, x * 2), "aot_eager", []),
        (lambda x: encode_and_decode(x)[::-1], "aot_eager", []),
        (lambda x: ((code := x * 2).view(2), code), "aot_eager", []),
    ],
)
def test_a_gradient_at_a_result_that_feeds_another(fn, backend, wrong, ask):
    with watched() as findings:
        ask(*quick(fn, backend)(leaf(2)))
    assert differing(findings) == wrong and "not compared" not in said(findings)


def test_a_result_that_feeds_another_is_no_fault_until_its_gradient_is_asked_for():
    with watched() as findings:
        sum(quick(encode_and_decode)(leaf(2))).sum().backward()
    assert not differing(findings) and "1 backward pass" in said(findings)


@pytest.mark.parametrize("kind", [lambda method: method, staticmethod, classmethod])
def test_a_write_in_a_method_of_a_class_that_the_call_names(kind):
    """Some versions of Dynamo lose it."""

    def calls_noted():
        notes = {"calls": 0}

        class Helper:
            @kind
            def note(*_):
                notes["calls"] += 1

        quick(lambda x: (Helper().note(), x + 1))(torch.ones(2))
        return notes["calls"]

    alone = calls_noted()
    with watched() as findings:
        assert calls_noted() == alone
    assert differing(findings) == ["closed-over notes"] * (alone == 0)
