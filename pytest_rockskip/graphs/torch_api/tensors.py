"""What a tensor or a module is made of, whatever its layout and subclass."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch._dynamo import OptimizedModule
from torch._subclasses.fake_tensor import FakeTensor

# What torch keeps in every module: its tables, its hooks, and what `Module.compile` adds.
MODULE_MACHINERY = {*vars(torch.nn.Module()), "_compiled_call_impl"} - {"training"}


def module_tables(module: torch.nn.Module) -> list[tuple[str, Mapping[str, Any]]]:
    """Read directly: a wrapper's `named_parameters` may gather them, and the public way is slow."""
    tables = {"parameter": "_parameters", "buffer": "_buffers", "module": "_modules"}
    return [(role, vars(module).get(name, {})) for role, name in tables.items()]


def uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    """The module behind `torch.compile(module)`."""
    return module._orig_mod if isinstance(module, OptimizedModule) else module


def has_forward_hooks(module: torch.nn.Module) -> bool:
    """Its own, or those for all modules."""
    everywhere = torch.nn.modules.module
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or everywhere._global_forward_hooks
        or everywhere._global_forward_pre_hooks
    )


def is_fsdp2_class(kind: type) -> bool:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    return fsdp is not None and issubclass(kind, getattr(fsdp, "FSDPModule", ()))


def is_sharded(module: torch.nn.Module) -> bool:
    """Whether FSDP manages this module, and so brings back for the backward what it freed."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    return is_fsdp2_class(type(module)) or isinstance(module, getattr(fsdp, "FullyShardedDataParallel", ()))


def is_fake(tensor: Tensor) -> bool:
    return isinstance(tensor, FakeTensor) or any(map(is_fake, inner_tensors(tensor).values()))


def has_no_values(tensor: Tensor) -> bool:
    return tensor.is_meta or is_fake(tensor)


def storage_of(tensor: Tensor) -> Any:
    """The memory of a strided tensor that has its own; else None."""
    if tensor.layout != torch.strided or tensor.is_nested or tensor.is_meta or isinstance(tensor, FakeTensor):
        return None
    if hasattr(tensor, "__tensor_flatten__"):
        return None
    try:
        storage = tensor.untyped_storage()
        # A wrapper's storage has a size, and no address to go with it.
        return storage if storage.data_ptr() or not (storage.nbytes() or _dispatches(tensor)) else None
    except RuntimeError:  # Inside `vmap` or functionalization, or on a lazy device.
        return None


def has_memory(tensor: Tensor) -> bool:
    return storage_of(tensor) is not None


def is_freed(tensor: Tensor) -> bool:
    """Whether elements lie beyond the end of the memory, as FSDP leaves them. Reading those would crash."""
    storage = storage_of(tensor)
    if storage is None:
        return any(map(is_freed, _components(tensor)))
    if not tensor.numel() or tensor._is_zerotensor():
        return False
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    packed = {torch.quint4x2: 2, torch.quint2x4: 4}.get(tensor.dtype, 1)
    return bool((tensor.storage_offset() + last + 1) * tensor.element_size() > storage.nbytes() * packed)


def storages_behind(tensor: Tensor) -> list[Any]:
    """The memory that holds a tensor's values, through any wrapper. Indices and offsets do not count."""
    if (storage := storage_of(tensor)) is not None:
        return [storage] if tensor.numel() else []
    parts = [part for part in _components(tensor) if part.dtype == tensor.dtype]
    return [storage for part in parts for storage in storages_behind(part)]


def _components(tensor: Tensor) -> list[Tensor]:
    if _dispatches(tensor):
        return list(inner_tensors(tensor).values())
    if torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        return [torch._C._functorch.get_unwrapped(tensor)]
    if torch._is_functional_tensor(tensor):
        return [torch._from_functional_tensor(tensor)]
    if tensor.is_sparse:
        return [tensor._values(), tensor._indices()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.values(), tensor.crow_indices(), tensor.col_indices()]
    if tensor.layout in (torch.sparse_csc, torch.sparse_bsc):
        return [tensor.values(), tensor.ccol_indices(), tensor.row_indices()]
    return []


def as_plain(tensor: Tensor) -> Tensor:
    """Detached, and without the ops of a subclass that has memory of its own."""
    if _dispatches(tensor) and not is_wrapper(tensor):
        with torch._C._DisableTorchDispatch():
            return tensor.detach()
    return tensor.detach()


def data_of(tensor: Tensor) -> Tensor:
    """Unlike `detach`, `.data` does not share the count of in-place changes."""
    return as_plain(tensor).data


def once_arrived(tensor: Tensor) -> Tensor:
    """The result of a collective, which eager mode wraps until it is first used."""
    collectives = sys.modules.get("torch.distributed._functional_collectives")
    return (
        tensor.trigger_wait() if collectives and type(tensor) is collectives.AsyncCollectiveTensor else tensor
    )


def version_of(tensor: Tensor) -> int | None:
    """The count of in-place changes, which autograd checks before it uses a saved tensor."""
    return None if tensor.is_inference() else int(tensor._version)


def set_version(tensor: Tensor, version: int) -> None:
    torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))


def base_of(tensor: Tensor) -> Tensor | None:
    return tensor._base


def same_view_of(base: Tensor, view: Tensor) -> Tensor:
    """A new tensor that is to `base` what `view` is to its own base."""
    return view._view_func_unsafe(base)


def is_wrapper(tensor: Tensor) -> bool:
    """Whether this is a subclass without memory of its own, which implements its ops on what it holds."""
    return _dispatches(tensor) and storage_of(tensor) is None


def _dispatches(tensor: Tensor) -> bool:
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def inner_tensors(tensor: Tensor) -> dict[str, Tensor]:
    """The tensors that a wrapper says it holds, or else those among its attributes."""
    if not _dispatches(tensor) or isinstance(tensor, FakeTensor):
        return {}
    names = tensor.__tensor_flatten__()[0] if hasattr(tensor, "__tensor_flatten__") else vars(tensor)
    found = {name: getattr(tensor, name) for name in names}
    return {name: inner for name, inner in found.items() if isinstance(inner, Tensor) and inner is not tensor}
