"""Replaces the provisional names that a capture gives to globals and closure variables."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pytest_rockskip.graphs.program import Function


def scope_of(module: str) -> str:
    """The path that a module's values carry in their names."""
    return "" if module == "self" else module.removeprefix("self.")


def relabel(function: Function, roots: Mapping[str, str]) -> Function:
    def final(label: str) -> str:
        root, dot, rest = label.partition(".")
        return roots.get(root, root) + dot + rest

    return Function(
        tuple(replace(item, label=final(item.label)) for item in function.inputs),
        tuple(
            node if final(node.scope) == node.scope else replace(node, scope=scope_of(final(node.scope)))
            for node in function.nodes
        ),
        tuple(replace(output, subject=final(output.subject)) for output in function.outputs),
    )
