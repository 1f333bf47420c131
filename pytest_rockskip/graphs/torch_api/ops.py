"""Ops as the dispatcher sees them: what each reads, writes and draws, and a way to stand around each."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from pytest_rockskip.graphs.torch_api.manifest import TORCH_FOLDER

_COLLECTIVES = {"c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor", "fsdp", "symm_mem"}


_MATRIX_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "matmul", "linear", "einsum"}


# With the operand that each writes.
_UNORDERED_WRITES = {
    "scatter": "src",
    "index_copy": "source",
    "index_put": "values",
    "index_put_impl": "values",
}


# By the name in `fp32_precision`, a dtype with as many digits.
_SHORTENED_FLOAT32 = {"tf32": torch.float16, "bf16": torch.bfloat16}


class AroundEachOp(TorchDispatchMode):  # type: ignore[misc]
    """Has `run(op, args, kwargs)` run each op, in the backward too."""

    supports_higher_order_operators = True

    def __init__(self, run: Callable[[Any, Any, Any], Any]) -> None:
        super().__init__()
        self._run = run

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._run(op, args, kwargs or {})


def map_tensors(change: Callable[[Tensor], Any], values: Any) -> Any:
    return tree_map_only(Tensor, change, values)


def tensors_in(values: Any) -> list[Tensor]:
    return [each for each in tree_leaves(values) if isinstance(each, Tensor)]


def _is_aten(op: Any) -> bool:
    return isinstance(op, torch._ops.OpOverload) and op.namespace == "aten"


def returns_operand(op: Any) -> bool:
    """Whether the result may be on an operand's memory, as that of a view or an in-place op is."""
    if not isinstance(op, torch._ops.OpOverload):
        return False
    return op.namespace in _COLLECTIVES or any(each.alias_info for each in op._schema.arguments)


def only_reads_operands(op: Any) -> bool:
    """Only ATen's schemas are believed, and even a batch norm's leaves out what it writes."""
    return _is_aten(op) and not returns_operand(op) and not _updates_statistics(op)


def _updates_statistics(op: Any) -> bool:
    return "batch_norm" in op.name() and "backward" not in op.name()


def written_by(op: Any, args: Any, kwargs: Any) -> Any:
    """The operands that an op may write to."""
    if not _is_aten(op):
        return args, kwargs
    given = _by_name(op, args, kwargs)
    written = [each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write]
    return [given.get(name) for name in (*written, "running_mean", "running_var")]


def _by_name(op: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    return dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | dict(kwargs)


def unstable_sort(op: Any, args: Any, kwargs: Any) -> dict[str, Any] | None:
    """What is asked of a sort that may put equal values in any order."""
    if not _is_aten(op) or op.overloadpacket.__name__ not in ("sort", "topk"):
        return None
    given = _by_name(op, args, kwargs)
    if given.get("stable") or not given["self"].dim():
        return None
    dim = given.get("dim", -1)
    return {
        "values": given["self"],
        "dim": dim,
        "descending": given.get("largest", True) if "k" in given else given.get("descending", False),
        "count": given.get("k", given["self"].shape[dim]),
        "is_sorted": given.get("sorted", True),
    }


def unordered_writes(op: Any, args: Any, kwargs: Any) -> tuple[Tensor, Tensor] | None:
    """Where an op writes in no promised order, counting through its result, and what it writes there."""
    name = op.overloadpacket.__name__.strip("_") if _is_aten(op) else ""
    if name not in _UNORDERED_WRITES or torch.are_deterministic_algorithms_enabled():
        return None
    given = _by_name(op, args, kwargs)
    target, values = given["self"], given.get(_UNORDERED_WRITES[name])
    if (
        values is None
        or given.get("accumulate")
        or given.get("reduce")
        or not (values.dim() and target.dim())
    ):
        return None
    every_place = torch.arange(target.numel(), device=target.device).view(target.shape)
    if name == "scatter":
        places = every_place.gather(given["dim"], given["index"])
        return places, values[tuple(map(slice, places.shape))]
    if name == "index_copy":
        return every_place.index_select(given["dim"], given["index"]), values
    places = torch.ops.aten.index(every_place, given["indices"])
    return places, values.expand(places.shape)


def may_draw(op: Any) -> bool:
    return not _is_aten(op) or torch.Tag.nondeterministic_seeded in op.tags


def saturates(op: Any) -> bool:
    """Whether a result of exactly 1 may be a rounded one, on which the op's gradient then hinges."""
    return _is_aten(op) and op.overloadpacket.__name__ in {
        "_softmax",
        "_safe_softmax",
        "sigmoid",
        "tanh",
        "erf",
    }


def only_allocates(op: Any) -> bool:
    return _is_aten(op) and op.overloadpacket.__name__.removeprefix("new_").startswith("empty")


def precision_in(op: Any, operand: Tensor) -> torch.dtype:
    """Torch may multiply float32 with fewer digits. On a GPU, convolutions do by default."""
    if operand.dtype != torch.float32 or not isinstance(op, torch._ops.OpOverload):
        return operand.dtype
    name, backends = op.overloadpacket.__name__, torch.backends
    if name in _MATRIX_PRODUCTS:
        setting = backends.cuda.matmul if operand.is_cuda else backends.mkldnn.matmul
    elif name.startswith("conv"):
        setting = backends.cudnn.conv if operand.is_cuda else backends.mkldnn.conv
    else:
        return operand.dtype
    return _SHORTENED_FLOAT32.get(setting.fp32_precision, operand.dtype)


def is_custom_op(target: Any) -> bool:
    """Whether a node of a graph calls an op from outside ATen. Collectives are among those."""
    is_op = isinstance(target, (torch._ops.OpOverload, torch._ops.OpOverloadPacket))
    return is_op and _qualified_name(target).partition("::")[0] not in ("aten", "prims")


def _qualified_name(op: Any) -> str:
    return str(getattr(op, "overloadpacket", op)._qualified_op_name)


def functions_of_custom_op(target: Any) -> list[Callable[..., Any]]:
    """The Python functions behind one that `torch.library.custom_op` made."""
    definition = (
        torch._library.custom_ops.OPDEFS.get(_qualified_name(target)) if is_custom_op(target) else None
    )
    return list(filter(None, [definition._init_fn, definition._backward_fn])) if definition else []


def file_of_custom_op(target: Any) -> str | None:
    """The Python file that defines it or its fake, unless that is torch's."""
    if not is_custom_op(target):
        return None
    name = _qualified_name(target)
    files = [
        each.__code__.co_filename for each in functions_of_custom_op(target) if hasattr(each, "__code__")
    ]
    fake = torch._library.simple_registry.singleton.find(name).fake_impl.kernel
    files += re.findall(r"registered at (.+\.py):\d+", torch._C._dispatch_dump(name))
    files += [fake.source.rpartition(":")[0]] if fake else []
    return next((file for file in files if not file.startswith(TORCH_FOLDER)), None)
