"""Every private torch name that parity uses. Met: torch 2.9, 2.13, 2.14 and 2.16."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._dynamo import OptimizedModule
from torch._subclasses.fake_tensor import FakeTensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

# What torch keeps in every module: its tables, its hooks, and what `Module.compile` adds.
MODULE_MACHINERY = {*vars(torch.nn.Module()), "_compiled_call_impl"} - {"training"}
_COLLECTIVES = {"c10d", "_c10d_functional", "_c10d_functional_autograd", "_dtensor", "fsdp", "symm_mem"}
SHOWS_SAVED_TENSORS = hasattr(torch._C._autograd.SavedTensor, "data")  # Torch 2.9 does not.
_MATRIX_PRODUCTS = {"mm", "addmm", "bmm", "baddbmm", "addbmm", "mv", "addmv", "matmul", "linear", "einsum"}
# By the name in `fp32_precision`, a dtype with as many digits.
_SHORTENED_FLOAT32 = {"tf32": torch.float16, "bf16": torch.bfloat16}
_COMPILING_IN_EAGER = ("torch._higher_order_ops.", "torch.nn.attention.")


@contextmanager
def bookkeeping() -> Iterator[None]:
    """Handle tensors plainly, whatever their subclass and the caller's grad and dispatch modes."""
    with _disable_current_modes(), with_autograd():
        yield


@contextmanager
def with_autograd() -> Iterator[None]:
    with torch._C.DisableTorchFunctionSubclass(), torch.inference_mode(False), torch.enable_grad():
        yield


def module_tables(module: torch.nn.Module) -> list[tuple[str, Mapping[str, Any]]]:
    """Read directly: a wrapper's `named_parameters` may gather them, and the public way is slow."""
    tables = {"parameter": "_parameters", "buffer": "_buffers", "module": "_modules"}
    return [(role, vars(module).get(name, {})) for role, name in tables.items()]


def is_faking() -> bool:
    """Whether the caller is inside a `FakeTensorMode`."""
    return torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is not None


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


def as_cotangent(tensor: Tensor) -> Tensor:
    """A compiled backward changes some wrappers first: a `Partial` DTensor becomes `Replicate`."""
    return tensor.__coerce_tangent_metadata__() if hasattr(tensor, "__coerce_tangent_metadata__") else tensor


def saved_for_backward(node: Any) -> Iterator[Tensor]:
    """What an autograd node holds, without unpacking it, which could start a recomputation."""
    kind: type = type(node)
    for name in _saved_names(kind):
        try:
            found = getattr(node, name)
        except RuntimeError:  # A backward has released it.
            continue
        for saved in found if isinstance(found, (tuple, list)) else [found]:
            if isinstance(tensor := getattr(saved, "data", None), Tensor):
                yield tensor


@functools.lru_cache(maxsize=256)
def _saved_names(kind: type) -> list[str]:
    return [name for name in dir(kind) if name.startswith("_raw_saved_")]


def is_fsdp2_class(kind: type) -> bool:
    fsdp = sys.modules.get("torch.distributed.fsdp")
    return fsdp is not None and issubclass(kind, getattr(fsdp, "FSDPModule", ()))


def is_sharded(module: torch.nn.Module) -> bool:
    """Whether FSDP manages this module, and so brings back for the backward what it freed."""
    fsdp = sys.modules.get("torch.distributed.fsdp")
    return is_fsdp2_class(type(module)) or isinstance(module, getattr(fsdp, "FullyShardedDataParallel", ()))


def ranks_are_faked() -> bool:
    group = torch.distributed
    return bool(group.is_available() and group.is_initialized() and group.get_backend() == "fake")


def version_of(tensor: Tensor) -> int | None:
    """The count of in-place changes, which autograd checks before it uses a saved tensor."""
    return None if tensor.is_inference() else int(tensor._version)


def set_version(tensor: Tensor, version: int) -> None:
    torch._C._autograd._unsafe_set_version_counter((tensor,), (version,))


def gradient_hooks(tensor: Tensor) -> list[dict[int, Any] | None]:
    return [tensor._backward_hooks, tensor._post_accumulate_grad_hooks]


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


def uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    """The module behind `torch.compile(module)`."""
    return module._orig_mod if isinstance(module, OptimizedModule) else module


def retained_graph_allowed() -> AbstractContextManager[Any]:
    """Lift the ban on `retain_graph` for a backward that reuses its buffers: sound if it runs only once."""
    from torch._functorch import config

    patch: AbstractContextManager[Any] = config.patch(donated_buffer=False)
    return patch


def draws_as_eager() -> bool:
    """Whether `eager_random_numbers` is in force. Without Inductor loaded, nobody has set it."""
    config = sys.modules.get("torch._inductor.config")
    return bool(config and config.fallback_random)


def eager_random_numbers() -> AbstractContextManager[Any]:
    """Make Inductor, and any backend's checkpointing on a GPU, draw the numbers that eager draws."""
    from torch._inductor import config

    patch: AbstractContextManager[Any] = config.patch(fallback_random=True)
    return patch


@contextmanager
def compiler_off() -> Iterator[None]:
    """Make `torch.compile` do nothing, but for `torch.cond` and its kin, which need it even in eager mode."""
    real_compile = torch.compile

    def compile_for_torch_only(*args: Any, **kwargs: Any) -> Any:
        compiled = real_compile(*args, **kwargs)
        if not sys._getframe(1).f_globals.get("__name__", "").startswith(_COMPILING_IN_EAGER):
            return compiled

        def run(*args: Any, **kwargs: Any) -> Any:
            with torch.compiler.set_stance("default"):
                return compiled(*args, **kwargs)

        return run

    torch.compile = compile_for_torch_only
    try:
        with torch.compiler.set_stance("force_eager"):
            yield
    finally:
        torch.compile = real_compile


def accelerator_types() -> list[str]:
    """The device types whose modules may keep random state. The last is a plugin's, such as `npu`."""
    return ["cuda", "xpu", "mtia", "hpu", torch._C._get_privateuse1_backend_name()]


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
    given = dict(zip((each.name for each in op._schema.arguments), args, strict=False)) | kwargs
    written = [each.name for each in op._schema.arguments if each.alias_info and each.alias_info.is_write]
    return [given.get(name) for name in (*written, "running_mean", "running_var")]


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
