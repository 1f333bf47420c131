"""Every private torch name that parity uses. Met: torch 2.9.1, 2.13.0 and 2.16.0."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._dynamo import OptimizedModule
from torch.utils._python_dispatch import TorchDispatchMode

# Where a module keeps what `named_parameters`, `named_buffers` and `named_children` list.
MODULE_TABLES = ("_parameters", "_buffers", "_modules")
_COMPILING_IN_EAGER = ("torch._higher_order_ops.", "torch.nn.attention.")


@contextmanager
def bookkeeping() -> Iterator[None]:
    """Handle tensors plainly, whatever their subclass and the caller's grad mode."""
    with torch._C.DisableTorchFunctionSubclass(), torch.inference_mode(False), torch.enable_grad():
        yield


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
    """Whether this is a subclass that implements its ops itself, usually on tensors that it holds."""
    return type(tensor).__torch_dispatch__ is not Tensor.__torch_dispatch__


def inner_tensors(tensor: Tensor) -> dict[str, Tensor]:
    names = tensor.__tensor_flatten__()[0] if hasattr(tensor, "__tensor_flatten__") else ()
    return {name: inner for name in names if isinstance(inner := getattr(tensor, name), Tensor)}


def uncompiled(module: torch.nn.Module) -> torch.nn.Module:
    """The module behind `torch.compile(module)`."""
    return module._orig_mod if isinstance(module, OptimizedModule) else module


def retained_graph_allowed() -> AbstractContextManager[Any]:
    """Lift the ban on `retain_graph` for a backward that reuses its buffers: sound if it runs only once."""
    from torch._functorch import config

    patch: AbstractContextManager[Any] = config.patch(donated_buffer=False)
    return patch


def eager_random_numbers() -> AbstractContextManager[Any]:
    """Make inductor draw the random numbers that eager draws."""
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


class AroundEachOp(TorchDispatchMode):  # type: ignore[misc]
    """Passes the operands and results of each op through `change`, in the backward too.

    Views and in-place ops are left alone, since they must keep their very memory.
    """

    supports_higher_order_operators = True

    def __init__(self, change: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self._change = change

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if isinstance(op, torch._ops.OpOverload) and any(each.alias_info for each in op._schema.arguments):
            return op(*args, **kwargs)
        return self._changed(op(*self._changed(args), **kwargs))

    def _changed(self, values: Any) -> Any:
        return torch.utils._pytree.tree_map_only(Tensor, self._change, values)
