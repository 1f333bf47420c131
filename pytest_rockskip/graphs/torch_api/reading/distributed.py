"""What a graph does not say about a distributed model: shardings and process groups."""

from __future__ import annotations

import sys
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from pytest_rockskip.graphs.program import Collective, Ranks, Sharding
from pytest_rockskip.graphs.torch_api.manifest import require

_GROUP_PARAMETERS = ("group_name", "process_group")


def sharding_of(tensor: Any) -> Sharding | None:
    """None for anything but a DTensor."""
    dtensor: Any = getattr(sys.modules.get("torch.distributed.tensor"), "DTensor", ())
    if not isinstance(tensor, dtensor):
        return None
    mesh = tensor.device_mesh
    with _disable_current_modes(), torch._C.DisableTorchFunction():  # the mesh is a real tensor
        ranks = tuple(mesh.mesh.flatten().tolist())
    names = mesh.mesh_dim_names or [""] * mesh.ndim
    placements = tuple(map(_placement, tensor.placements))
    return Sharding(tuple(zip(names, mesh.shape, strict=True)), Ranks(ranks), placements)


def _placement(placement: Any) -> tuple[str, ...]:
    """Not its `repr`, which changes between torch versions."""
    details = [getattr(placement, name, None) for name in ("dim", "split_factor", "reduce_op", "norm_type")]
    return type(placement).__name__.lstrip("_"), *(str(item) for item in details if item is not None)


def collective_of(node: torch.fx.Node) -> Collective | None:
    """The graph names a group by a serial number, which depends on how many the process made before."""
    if not torch.distributed.is_available() or not torch.distributed.is_initialized():
        return None
    require("distributed")
    position = _group_position(node.target)
    if position is not None and position < len(node.args):
        ranks = _ranks_of(node.args[position])
        return Collective(position, ranks) if ranks else None
    for keyword in _GROUP_PARAMETERS if node.kwargs else ():
        if keyword in node.kwargs and (ranks := _ranks_of(node.kwargs[keyword])):
            return Collective(keyword, ranks)
    return None


def groups_in(module: torch.nn.Module) -> dict[str, Ranks]:
    """The groups that a graph and its subgraphs use, by name."""
    graphs = [item.graph for item in module.modules() if isinstance(item, torch.fx.GraphModule)]
    found = {}
    for node in (node for graph in graphs for node in graph.nodes if node.op == "call_function"):
        if collective := collective_of(node):
            where = collective.argument
            found[str(node.args[where] if isinstance(where, int) else node.kwargs[where])] = collective.ranks
    return found


def _group_position(target: Any) -> int | None:
    if isinstance(target, torch._ops.OpOverloadPacket) and target.overloads():
        target = getattr(target, target.overloads()[0])
    if not isinstance(target, torch._ops.OpOverload):
        return None
    return next(
        (n for n, item in enumerate(target._schema.arguments) if item.name in _GROUP_PARAMETERS), None
    )


def _ranks_of(group: Any) -> Ranks | None:
    """None where torch knows no such group: a custom op may have a register of its own."""
    if isinstance(group, torch.fx.Node):
        owner = group.graph.owning_module
        value = group.meta.get("val", group.meta.get("example_value"))
        group = getattr(owner, str(group.target), value) if group.op == "get_attr" else value
        group = getattr(group, "real_obj", group)
    try:
        if isinstance(group, str):
            group = torch._C._distributed_c10d._resolve_process_group(group)
        elif isinstance(group, torch.ScriptObject):
            group = torch.distributed.ProcessGroup.unbox(group)
        if isinstance(group, torch.distributed.ProcessGroup):
            return Ranks(tuple(torch.distributed.get_process_group_ranks(group)))
    except (RuntimeError, KeyError, ValueError):
        pass
    return None
