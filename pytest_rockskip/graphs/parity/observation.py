"""What one run computed."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pytest_rockskip.graphs.parity.named_values import Label

GRADIENT, OWN_GRADIENT = "gradient of ", ".grad of "


@dataclass
class Observation:
    """What one run computed, by name: its outputs and the state that it left, and then its gradients."""

    values: dict[str, Any] = field(default_factory=dict)
    labels: dict[str, Label] = field(default_factory=dict)
    # For each tensor, the storages that the run left it on, and the inputs whose memory those are.
    memory: dict[str, list[Any]] = field(default_factory=dict)
    shares_with: dict[str, list[str]] = field(default_factory=dict)
    random_state: list[bytes] = field(default_factory=list)
    # Code for inference may overwrite a tensor that the backward needs, or use an op without a derivative.
    backward_error: RuntimeError | None = None
    why_no_backward: str | None = None
