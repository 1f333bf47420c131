"""Has `torch.library.opcheck` look at each custom op of a graph, on the inputs that it really gets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from pytest_rockskip.graphs.parity.cause.graph_source import users_line
from pytest_rockskip.graphs.torch_api.ops import is_custom_op, map_tensors
from pytest_rockskip.secrecy import masked

_PARTS = {"test_schema": "schema", "test_faketensor": "fake"}


def faulty_custom_op(module: Any, inputs: Sequence[Any]) -> str | None:
    """Runs the graph eagerly, and names the first op whose schema or fake is wrong."""
    if not any(is_custom_op(node.target) for node in module.graph.nodes):
        return None
    checker = _Checker(module)
    checker.run(*inputs)
    return checker.fault


class _Checker(torch.fx.Interpreter):  # type: ignore[misc]
    fault: str | None = None

    def run_node(self, node: Any) -> Any:
        if not self.fault and is_custom_op(node.target):
            args, kwargs = map_tensors(torch.Tensor.detach, self.fetch_args_kwargs_from_env(node))
            found = torch.library.opcheck(
                node.target, args, kwargs, test_utils=[*_PARTS], raise_exception=False
            )
            for test, part in _PARTS.items():
                if isinstance(found[test], Exception) and not self.fault:
                    said = " ".join(masked(str(found[test])).split())[:300]
                    self.fault = (
                        f"the {part} of the custom op {node.target} at {users_line(node)} is wrong: {said}"
                    )
        return super().run_node(node)
