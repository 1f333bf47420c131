"""The order of a Dynamo graph's results, where Dynamo takes it from the names of variables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import torch


def moved_results(
    graph: torch.fx.Graph, output_graph: Any, stack_at_break: list[Any] | None
) -> dict[int, int]:
    """New positions, by old, that put such results into the order in which they are computed.

    At a break, these are all but the values on Python's stack, such as the arguments of the call that
    broke the graph. The next graph's labels show which result it reads. Otherwise they are the values
    stored into closure variables, which Python sorts by name.
    """
    results = graph.output_node().args[0]
    if stack_at_break is None:
        changes = output_graph.side_effects.store_attr_mutations.values()
        movable = set(_nodes(change["cell_contents"] for change in changes if "cell_contents" in change))
        old = [position for position, node in enumerate(results) if node in movable]
        return dict(zip(sorted(old, key=results.__getitem__), old, strict=True))
    on_stack = [node for node in dict.fromkeys(_nodes(stack_at_break)) if node in results]
    order = on_stack + sorted(node for node in set(results) if node not in on_stack)
    old = sorted(range(len(results)), key=lambda position: order.index(results[position]))
    return {position: new for new, position in enumerate(old)}


def _nodes(variables: Iterable[Any], depth: int = 0) -> Iterator[torch.fx.Node]:
    for variable in variables:
        # Its dictionary, because asking a lazy variable for an attribute would make Dynamo guard on it.
        fields = getattr(variable, "__dict__", {})
        if "_cache" in fields and (realised := getattr(fields["_cache"], "vt", None)) is not None:
            fields = vars(realised)
        if node := getattr(fields.get("proxy"), "node", None):
            yield node
        elif (items := fields.get("items")) and depth < 8:
            yield from _nodes(items.values() if isinstance(items, dict) else items, depth + 1)
