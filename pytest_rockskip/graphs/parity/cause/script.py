"""Writes the script that shows a graph's fault with torch alone."""

from __future__ import annotations

import io
import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from pytest_rockskip.graphs.parity.cause.graph_source import GraphSource, NoScriptError
from pytest_rockskip.graphs.parity.compare import Difference
from pytest_rockskip.graphs.parity.observation import GRADIENT, HISTORY, TANGENT
from pytest_rockskip.graphs.torch_api.autograd import tangent_of
from pytest_rockskip.graphs.torch_api.surroundings import ThreadSettings
from pytest_rockskip.graphs.torch_api.tensors import storage_of
from pytest_rockskip.secrecy import masked

SCRIPT_FILE, TENSORS_FILE = "repro.py", "tensors.pt"
_LONGEST_LITERAL = 64  # elements

_TEMPLATE = '''\
"""torch.compile and eager mode disagree on this graph. Seen with torch {version}.

This holds the real inputs of the test{where}. Look through them before you share it.
It exits with an AssertionError for as long as the fault lasts.
"""

{imports}

{classes}


def run(function):
{body}


def check():
    torch.compiler.reset()
    eager = run(Graph())
    compiled = run(torch.compile(Graph(), backend={backend!r}, dynamic={dynamic}))
    torch.testing.assert_close(compiled, eager, {tolerance}equal_nan=True)


if __name__ == "__main__":
    check()
'''


@dataclass(frozen=True)
class Script:
    text: str
    tensors: bytes | None  # what is too large to spell out, as `torch.save` writes it
    backend: str
    in_backward: bool


@dataclass(frozen=True)
class GraphRunToShow:
    """The inputs must have the values that they had before the run."""

    module: Any
    inputs: Mapping[str, Any]
    settings: ThreadSettings
    cotangents: Mapping[str, Tensor]
    backward_settings: ThreadSettings
    backend: str
    config_lines: Sequence[str]


def script_for(run: GraphRunToShow, name: str, difference: Difference) -> Script:
    """`name` is the value that differs."""
    tensors = _Tensors([each for each in run.inputs.values() if isinstance(each, Tensor)])
    source = GraphSource(run.module, tensors.spelled)
    body = _body(run, name, tensors)
    imports = ["import torch", *source.imports, *run.config_lines]
    if tensors.saved:
        imports.insert(0, "import pathlib")
        body.insert(0, f'saved = torch.load(pathlib.Path(__file__).with_name("{TENSORS_FILE}"))')
        source.classes[:] = [
            each.replace("super().__init__()", f"super().__init__()\n        {body[0]}")
            for each in source.classes
        ]
    text = _TEMPLATE.format(
        version=torch.__version__,
        where=f", some of them in {TENSORS_FILE} beside it" if tensors.saved else "",
        imports="\n".join(imports) + "\n",
        classes="\n\n\n".join(source.classes),
        body=textwrap.indent("\n".join(body), "    "),
        backend=run.backend,
        dynamic=any(type(each) is int for each in run.inputs.values()),
        tolerance=_tolerance(name, difference.greatest),
    )
    return Script(masked(text), tensors.as_bytes(), run.backend, name.startswith(GRADIENT))


def _tolerance(name: str, greatest: float | None) -> str:
    """Half of what was seen, so that rounding passes. A wrong dtype, shape or NaN fails at any tolerance."""
    if greatest is None and name.startswith((GRADIENT, TANGENT)):  # The missing one counts as zeros.
        return ""
    return f"rtol=0, atol={greatest / 2 if greatest and math.isfinite(greatest) else 1e30:.2g}, "


def _body(run: GraphRunToShow, name: str, tensors: _Tensors) -> list[str]:
    lines = ["torch.manual_seed(0)", "leaves = {"]
    arguments, is_dual = [], False
    for key, value in run.inputs.items():
        argument = f"leaves[{key!r}]"
        if not isinstance(value, Tensor):
            lines.append(f"    {key!r}: {value!r},")
        else:
            lines.append(f"    {key!r}: {tensors.spelled(value)}{'.requires_grad_()' * value.requires_grad},")
            argument += "" if value.is_leaf or not value.requires_grad else ".clone()"
            if (tangent := tangent_of(value)) is not None:
                argument, is_dual = (
                    f"torch.autograd.forward_ad.make_dual({argument}, {tensors.spelled(tangent)})",
                    True,
                )
        arguments += [f"{key!r}: {argument}"] if argument != f"leaves[{key!r}]" else []
    lines.append("}")
    rest = [f"inputs = leaves | {{{', '.join(arguments)}}}"]
    if not (arguments or name.startswith(GRADIENT)):
        lines[1], rest = "inputs = {", []
    rest += _within(run.settings.as_source(), ["output = function(*inputs.values())"])
    if name.startswith(GRADIENT):
        ends = ", ".join(map(_expression, run.cotangents))
        given = ", ".join(map(tensors.spelled, run.cotangents.values()))
        rest += _within(
            run.backward_settings.autocast_as_source(), [f"torch.autograd.backward([{ends}], [{given}])"]
        )
        if "input " not in name:
            raise NoScriptError(f"the {name} is that of a tensor which the graph holds")
        leaf = f"leaves[{name.partition('input ')[2]!r}]"
        rest.append(f"return torch.zeros_like({leaf}) if {leaf}.grad is None else {leaf}.grad")
    elif name.startswith(TANGENT):
        dual = _expression(name.removeprefix(TANGENT))
        rest.append(f"primal, tangent = torch.autograd.forward_ad.unpack_dual({dual})")
        rest.append("return torch.zeros_like(primal) if tangent is None else tangent")
    elif name.startswith(HISTORY):
        rest.append(f"return {_expression(name.removeprefix(HISTORY))}.grad_fn is not None")
    else:
        rest.append(f"return {_expression(name)}")
    return lines + _within(["torch.autograd.forward_ad.dual_level()"] * is_dual, rest)


def _expression(name: str) -> str:
    if name.startswith("output"):
        return name
    if name.startswith("closed-over "):
        return f"function.{name.removeprefix('closed-over ')}"
    if "input " not in name:
        raise NoScriptError(f"{name} is not an input or an output of the graph")
    return f"inputs[{name.partition('input ')[2]!r}]"


def _within(contexts: list[str], lines: list[str]) -> list[str]:
    return [f"with {', '.join(contexts)}:", *(f"    {line}" for line in lines)] if contexts else lines


class _Tensors:
    """Small tensors are spelled out. The others are saved together, with their strides and aliasing."""

    def __init__(self, inputs: list[Tensor]) -> None:
        self.saved: list[Tensor] = []
        self._memory = [id(storage_of(each)) for each in inputs]

    def spelled(self, tensor: Tensor) -> str:
        if type(tensor) not in (Tensor, nn.Parameter):
            raise NoScriptError(f"an input is a {type(tensor).__name__}")
        storage, plain = storage_of(tensor), tensor.detach()
        is_simple = storage is not None and self._memory.count(id(storage)) <= 1 and plain.is_contiguous()
        if is_simple and 0 < plain.numel() <= _LONGEST_LITERAL and not plain.is_quantized:
            values = repr(plain.tolist())
            if "n" not in values:  # Neither `nan` nor `inf`.
                return f"torch.tensor({values}, dtype={plain.dtype}, device={str(plain.device)!r})"
        self.saved.append(plain)
        return f"saved[{len(self.saved) - 1}]"

    def as_bytes(self) -> bytes | None:
        if not self.saved:
            return None
        torch.save(self.saved, buffer := io.BytesIO())
        return buffer.getvalue()
