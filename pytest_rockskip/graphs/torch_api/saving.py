"""Watches what AOTAutograd saves for backward as a graph runs, which is the same after a cache hit."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from pytest_rockskip.graphs.torch_api import audience
from pytest_rockskip.graphs.torch_api.events import TensorsSaved
from pytest_rockskip.graphs.torch_api.patching import Original


def watching_saves() -> contextlib.AbstractContextManager[None]:
    def on_save(original: Original, node: Any, *tensors: Any) -> Any:
        if type(node).__name__ == "CompiledFunctionBackward":
            with audience.guarded():
                audience.tell("tensors_saved", TensorsSaved(node, () if _is_checkpointed() else tensors))
        return original(node, *tensors)

    return audience.hooked({"torch.autograd.function:FunctionCtx.save_for_backward": on_save})


def _is_checkpointed() -> bool:
    """A `checkpoint` around the compiled call drops what is saved, and runs the call again for backward."""
    hooks = torch._C._autograd._top_saved_tensors_default_hooks(True)
    return bool(hooks) and getattr(hooks[0], "__module__", None) == "torch.utils.checkpoint"


def all_saved_in(saved: TensorsSaved) -> tuple[Any, ...]:
    """With what the user's own function kept on its `ctx`, which is known once the graph has ended."""
    return *saved.tensors, *getattr(saved.node, "_tensors_no_vc_check", ())


def storages_in(values: Iterable[Any]) -> Iterator[tuple[StorageWeakRef, int, torch.Tensor]]:
    """For each plain tensor among them, its memory and the size of that. A key keeps no memory alive."""
    for value in values:
        if isinstance(value, tuple | list):
            yield from storages_in(value)
        elif not isinstance(value, torch.Tensor):
            continue
        elif is_traceable_wrapper_subclass(value):
            yield from storages_in(getattr(value, name) for name in value.__tensor_flatten__()[0])
        else:
            try:
                with torch._C.DisableTorchFunction():
                    storage = value.untyped_storage()
            except RuntimeError:  # Sparse tensors and those of `vmap` have none.
                continue
            yield StorageWeakRef(storage), storage.nbytes(), value
