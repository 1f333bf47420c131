"""What one run computed."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from pytest_rockskip.graphs.objects import is_tensor
from pytest_rockskip.graphs.parity.named_values import OPTIMIZER, Label, Named, frozen
from pytest_rockskip.graphs.torch_api.autograd import is_in_dual_level, tangent_of
from pytest_rockskip.graphs.torch_api.tensors import storages_behind

GRADIENT, OWN_GRADIENT, TANGENT = "gradient of ", ".grad of ", "tangent of "
HISTORY = "autograd history of "
# Whether a tensor will keep its values for as long as they are needed, and so needs no copy.
IsSafe = Callable[[Tensor], bool]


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

    def add(self, values: Iterable[Named], is_safe: IsSafe, *, with_own_gradients: bool = True) -> None:
        for label, value in values:
            name = name_of(label)
            self.labels[name] = label
            if not is_tensor(value):
                self.values |= frozen(name, value, is_safe)
                continue
            # Dynamo moves an optimizer's count of steps to the GPU.
            self.add_tensor(
                name, value.cpu() if label.role == OPTIMIZER and not value.dim() else value, is_safe
            )
            if is_in_dual_level():
                self.add_tensor(TANGENT + label.name, tangent_of(value), is_safe)
            if with_own_gradients and label.role != "output" and value.is_leaf and value.requires_grad:
                self.add_tensor(OWN_GRADIENT + label.name, value.grad, is_safe)

    def add_tensor(self, name: str, tensor: Tensor | None, is_safe: IsSafe) -> None:
        self.values |= frozen(name, tensor, is_safe)
        if tensor is not None:
            self.memory[name] = storages_of(tensor)

    def read_through(self, read: Callable[[Tensor], Tensor]) -> Observation:
        values = {name: read(value) if is_tensor(value) else value for name, value in self.values.items()}
        return replace(self, values=values)


def name_of(label: Label) -> str:
    return f"mutated {label.name}" if label.role == "input" else label.name


def storages_of(tensor: Tensor) -> list[Any]:
    try:
        return storages_behind(tensor)
    except Exception:  # Its values will be reported as unreadable.
        return []
