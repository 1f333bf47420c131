"""Finds a result whose gradient the test asks for, and which the compiler has cut off from another result.

A compiled graph is one autograd node. So a hook, `retain_grad` or `autograd.grad` on one of its results
misses all that eager mode sends there through the others.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from torch import Tensor

from pytest_rockskip.graphs.parity.compare import Difference
from pytest_rockskip.graphs.parity.gradient_tap import Flow, edges_of, port_at, port_of
from pytest_rockskip.graphs.parity.mismatch import Mismatches
from pytest_rockskip.graphs.parity.observation import GRADIENT
from pytest_rockskip.graphs.parity.own_backward import nodes_under
from pytest_rockskip.graphs.parity.watched_run import WatchedRun
from pytest_rockskip.graphs.torch_api.autograd import gradient_hooks
from pytest_rockskip.graphs.torch_api.surroundings import bookkeeping

ONE_NODE = "AOTAutograd, which makes one autograd node of a graph. Split the compiled function at that result"


def cut_results(run: WatchedRun, flow: Flow, inputs: Collection[Any]) -> Mismatches:
    """`inputs` are the tensors and gradient edges that the backward was asked for."""
    with bookkeeping():
        asked = {port_of(each) for each in run.living_results() if _is_watched(each)} | {
            port_of(each) if isinstance(each, Tensor) else port_at(each.node, each.output_nr)
            for each in inputs
        }
    suspects = [name for port, name in run.ports.items() if port in asked and port not in flow.fed]
    found = Mismatches()
    if not suspects or len(run.ports) == 1:
        return found
    with run.eager_results() as results:
        for end in (name for port, name in run.ports.items() if port in flow.entrances and name in results):
            under = {port for node in nodes_under([results[end]]) for _, port in edges_of(node)}
            for name in suspects:
                if name in results and port_of(results[name]) in under:
                    text = f"eager's has what comes through {end}, and the compiled one does not"
                    found.differences.setdefault(GRADIENT + name, Difference(text))
    return found


def _is_watched(result: Tensor) -> bool:
    """Torch's own hooks, such as FSDP's, only want to know that the backward has begun."""
    hooks = (getattr(each, "func", each) for each in (gradient_hooks(result)[0] or {}).values())
    packages = {str(getattr(each, "__module__", None)).partition(".")[0] for each in hooks}
    return bool(result.retains_grad or packages - {"torch"})
