"""Runs code under parity without pytest's hooks, and makes cheap backends that are wrong on purpose."""

import contextlib

import pytest
import torch
from torch._dynamo.backends.common import aot_autograd

from pytest_rockskip.graphs.parity.findings import ParityFindings, ParitySettings, summary_of
from pytest_rockskip.graphs.parity.scopes import comparing_alone
from pytest_rockskip.graphs.torch_api.patching import without_trace_log

DUALS_ARE_COMPILED = pytest.mark.rockskip(
    torch=">=2.14", reason="Dynamo leaves a call with a dual tensor to eager mode"
)


@contextlib.contextmanager
def watched(*, with_cause=False, **settings):
    findings = ParityFindings(lambda: with_cause)
    torch.compiler.reset()
    with without_trace_log(), comparing_alone(ParitySettings(**{"own_backend": True, **settings}), findings):
        yield findings


def differing(findings):
    return [name for fault in findings.faults for name in fault.found.differences]


def said(findings):
    return "\n".join(summary_of(findings.counts))


def quick(fn, backend="aot_eager", **options):
    return torch.compile(fn, backend=backend, **options)


def swapping(old, new):
    """A backend that calls one function or method in place of another."""

    def backend(module, inputs):
        for node in module.graph.nodes:
            node.target = new if node.target == old else node.target
        module.recompile()
        return module

    return backend


def with_gradients(change):
    """A backend whose forward is right."""

    def backward(module, inputs):
        return lambda *args: [each if each is None else change(each) for each in module(*args)]

    return aot_autograd(fw_compiler=lambda module, inputs: module, bw_compiler=backward)
