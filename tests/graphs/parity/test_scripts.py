"""A script fails while its graph is compiled wrongly, and passes once it is not.

A faulty backend is registered under the name of one of torch's, and the scripts run in this process.
"""

import runpy

import pytest
import torch
from torch._dynamo.backends import registry
from torch.autograd import forward_ad

from pytest_rockskip.graphs.parity import failure
from pytest_rockskip.graphs.parity.cause.search import SearchResult
from pytest_rockskip.graphs.parity.cause.searcher import answers_about
from tests.graphs.parity.checking import leaf
from tests.graphs.parity.watching import DUALS_ARE_COMPILED, quick, swapping, watched, with_gradients

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def script_of(tmp_path, monkeypatch):
    def write(program, backend):
        registry.lookup_backend("aot_eager")
        monkeypatch.setitem(registry._COMPILER_FNS, "aot_eager", backend)
        with watched(with_cause=True) as findings:
            program()
        fault = findings.faults[0]
        assert fault.script, fault.why_no_script
        (tmp_path / "repro.py").write_text(fault.script.text)
        (tmp_path / "tensors.pt").write_bytes(fault.script.tensors or b"")
        return fault, str(tmp_path / "repro.py")

    return write


def in_subgraphs(module, inputs):
    for each in module.modules():
        swapping("sin", "cos")(each, inputs)
    return module


def without_tangents(module, inputs):
    return lambda x: module(forward_ad.unpack_dual(x).primal)


def aliased():
    line = torch.arange(100.0)
    quick(lambda left, right: left.add_(right.sin()))(line[:50], line[50:])


def differentiated():
    x = leaf(3)
    quick(lambda x, y: (y.exp(), x.sin() * y))(x * 2, leaf(3))[1].sum().backward()


def dual():
    with forward_ad.dual_level():
        quick(lambda x: x * x)(forward_ad.make_dual(torch.ones(2), torch.ones(2)))


def conditional():
    quick(lambda x: torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y + 1, (x,)))(torch.ones(2))


def sized():
    with torch.autocast("cpu"), torch.no_grad():
        quick(lambda x, n: (x @ x).sin() * n, dynamic=True)(torch.eye(3), 5)


@pytest.mark.parametrize(
    ("program", "backend"),
    [
        (aliased, swapping("sin", "cos")),
        (sized, swapping("sin", "cos")),
        (differentiated, with_gradients(torch.neg)),
        pytest.param(dual, without_tangents, marks=DUALS_ARE_COMPILED),
        (conditional, in_subgraphs),
    ],
)
def test_it_fails_only_while_the_fault_lasts(script_of, monkeypatch, program, backend):
    fault, script = script_of(program, backend)
    assert "rockskip" not in fault.script.text and "real inputs" in fault.script.text
    with pytest.raises(AssertionError, match="not close"):
        runpy.run_path(script, run_name="__main__")
    monkeypatch.setitem(registry._COMPILER_FNS, "aot_eager", lambda module, inputs: module)
    runpy.run_path(script, run_name="__main__")


def test_the_op_that_is_wrong_alone_is_named_with_the_users_line(script_of):
    def fn(x):
        y = x.exp() + 1
        return y.sin() * 2

    _, script = script_of(lambda: quick(fn)(torch.ones(2)), swapping("sin", "cos"))
    shown, op, end = answers_about(script, "aot_eager", in_backward=False)
    assert (shown, end) == ({"shows_fault": True}, {"is_finished": True})
    assert op["op"].startswith("sin at ") and op["op"].endswith(
        f"scripts.py:{fn.__code__.co_firstlineno + 2}"
    )


def test_a_secret_stays_out(script_of, monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "correct-horse-battery")

    def fn(x):
        torch.ops.aten._assert_async.msg(x.sum() > 0, "correct-horse-battery")
        return x.sin()

    fault, _ = script_of(lambda: quick(fn)(torch.ones(2)), swapping("sin", "cos"))
    assert "correct-horse" not in fault.script.text and "'***'" in fault.script.text


@pytest.mark.parametrize(
    ("result", "says", "has_script"),
    [
        (SearchResult(True, layer="Inductor", op="sin", is_finished=True), "cause: Inductor\nop: sin", True),
        (SearchResult(True), "The search for the cause did not finish", True),
        (SearchResult(False), "There is no script: a new process computes the graph rightly", False),
        (SearchResult(False, "NameError: x"), "There is no script: it raised NameError: x", False),
    ],
)
def test_only_a_script_that_shows_the_fault_is_kept(script_of, monkeypatch, result, says, has_script):
    fault, _ = script_of(lambda: quick(lambda x: x.sin())(torch.ones(2)), swapping("sin", "cos"))
    monkeypatch.setattr(failure, "search", lambda *_, **__: result)
    lines, files = failure.explain(fault, 60)
    assert says in "\n".join(lines) and bool(files) == has_script
