"""Asking an imported torch for its accelerator. This starts the device's context."""

from __future__ import annotations

import contextlib
from typing import Any

from pytest_rockskip.platform.gpus import INTEL_CODE_NAMES, as_word, target_of

_GIB = 1024**3


def describe_device(torch: Any, device_type: str, index: int = 0) -> dict[str, str]:
    """The platform keys of one device. An out-of-tree backend may lack any of the queries."""
    backend = (
        "rocm" if device_type == "cuda" and getattr(torch.version, "hip", None) else as_word(device_type)
    )
    if backend == "cpu":
        return {"backend": "cpu", "gpu_count": "0"}
    module = getattr(torch, device_type, None)
    if device_type == "cuda":
        properties = torch.cuda.get_device_properties(index)
        # CUDA builds have gcnArchName too, holding the device's name.
        name = properties.gcnArchName if backend == "rocm" else f"sm_{properties.major}{properties.minor}"
        gpu = target_of(name) or as_word(name.partition(":")[0])
    else:
        properties = _ask(module, "get_device_properties", index)
        gpu = _name_of(torch, backend, module, properties, index)
    memory = _field(properties, "total_memory") or _ask(module, "recommended_max_memory")
    found = {
        "backend": backend,
        "gpu": gpu,
        "gpu_count": _ask(module, "device_count"),
        "gpu_memory": round(memory / _GIB) if isinstance(memory, int | float) else None,
    }
    return {key: str(value) for key, value in found.items() if value not in (None, "")}


def available_device_type(torch: Any) -> str:
    """The accelerator that a program would use, as torch names it, or "cpu"."""
    current = _ask(getattr(torch, "accelerator", None), "current_accelerator")
    version = torch.version
    built_for = {
        "cuda": getattr(version, "hip", None) or getattr(version, "cuda", None),
        "xpu": getattr(version, "xpu", None),
    }
    # An out-of-tree backend is the current one even on a machine that lacks its device.
    for name in (*([current.type] if current else []), *filter(built_for.get, built_for), "hpu", "mtia"):
        module = getattr(torch, name, None)
        if hasattr(module, "is_available") and module.is_available():  # type: ignore[union-attr]
            return str(name)
    return "mps" if torch.backends.mps.is_available() else "cpu"


def _name_of(torch: Any, backend: str, module: Any, properties: Any, index: int) -> str:
    if backend == "xpu":
        for code_name, ids in INTEL_CODE_NAMES.items():
            if _field(properties, "device_id") in ids:
                return code_name
    if backend == "mps":
        return as_word(_ask(torch.backends.mps, "get_name") or "")
    name = as_word(str(_field(properties, "name") or _ask(module, "get_device_name", index) or ""))
    # Another vendor's target would read back as that vendor's backend.
    return f"{backend}_{name}" if target_of(name) and backend != "xpu" else name


def _field(properties: Any, name: str) -> Any:
    return properties.get(name) if isinstance(properties, dict) else getattr(properties, name, None)


def _ask(module: Any, query: str, *arguments: object) -> Any:
    with contextlib.suppress(Exception):
        return getattr(module, query)(*arguments)
    return None
