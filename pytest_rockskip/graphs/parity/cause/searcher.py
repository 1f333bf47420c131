"""The process that `search` starts. It reports each answer at once, as its time may run out."""

from __future__ import annotations

import contextlib
import json
import linecache
import re
import runpy
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from pytest_rockskip.graphs.parity.checked_call import differs_when_compiled
from pytest_rockskip.graphs.torch_api.backends import bisect_compiler
from pytest_rockskip.graphs.torch_api.ops import map_tensors, tensors_in

_LAYERS = {
    "eager": "Dynamo's trace",
    "aot_eager": "AOTAutograd",
    "aot_eager_decomp_partition": "AOTAutograd, with Inductor's decompositions and partitioner",
    "inductor": "Inductor",
}
_STEPS = {"lowerings": "the lowering of", "decomposition": "the decomposition of"}


def answers_about(script: str, backend: str, in_backward: bool) -> Iterator[dict[str, object]]:
    try:
        runpy.run_path(script, run_name="__main__")
    except AssertionError:
        yield {"shows_fault": True}
    except Exception as error:
        yield {"shows_fault": False, "error": f"{type(error).__name__}: {error}".partition("\n")[0]}
        return
    else:
        yield {"shows_fault": False}
        return
    names = runpy.run_path(script)
    calls = _calls_in(names)
    if len(calls) == 1:
        yield {"op": _described(calls[0][0], script)}
    hint = ""
    if backend == "inductor" and (found := bisect_compiler(lambda: _passes(names["check"]))):
        layer, step, hint = found
        where = (
            f"{_STEPS[step]} {hint}"
            if step in _STEPS
            else f"{step}: {hint}"
            if hint not in ("", step)
            else step
        )
        yield {"layer": ", in ".join(filter(None, [_LAYERS.get(layer, layer), where]))}
    if len(calls) > 1:
        # The op that the bisector names goes first, since each try is a compile.
        for node, args, kwargs in sorted(calls, key=lambda each: _name_of(each[0]) not in hint):
            if _is_wrong_alone(node, args, kwargs, backend, in_backward):
                yield {"op": _described(node, script)}
                break
    yield {"is_finished": True}


def _passes(check: Callable[[], None]) -> bool:
    try:
        check()
    except AssertionError:
        return False
    except Exception:  # Such as a backend that cannot compile this at all, which is another fault.
        pass
    return True


def _calls_in(names: dict[str, Any]) -> list[tuple[Any, Any, Any]]:
    """Each call in the script's graph that has tensor operands, with copies of those that eager gives it."""
    calls, seen = [], set()

    class Recorder(torch.fx.Interpreter):  # type: ignore[misc]
        def run_node(self, node: Any) -> Any:
            operands = self.fetch_args_kwargs_from_env(node)
            tensors = tensors_in(operands)
            forms = map_tensors(lambda each: (each.dtype, each.shape, each.stride()), operands)
            if node.op.startswith("call_") and tensors and (key := (node.target, repr(forms))) not in seen:
                seen.add(key)
                calls.append((node, *map_tensors(lambda each: each.detach().clone(), operands)))
            return super().run_node(node)

    with contextlib.suppress(Exception):
        torch.compiler.reset()
        names["run"](torch.compile(names["Graph"](), backend=lambda module, _: Recorder(module).run))
    return calls


def _is_wrong_alone(node: Any, args: Any, kwargs: Any, backend: str, in_backward: bool) -> bool:
    target, is_method = node.target, node.op == "call_method"

    def alone(args: Any, kwargs: Any) -> Any:
        return getattr(args[0], target)(*args[1:], **kwargs) if is_method else target(*args, **kwargs)

    def prepared(tensor: Tensor) -> Tensor:
        return tensor.requires_grad_().clone() if in_backward and tensor.is_floating_point() else tensor

    try:
        operands = map_tensors(prepared, (args, kwargs))
        return differs_when_compiled(alone, operands, lambda fn: torch.compile(fn, backend=backend))
    except Exception:
        return False


def _name_of(node: Any) -> str:
    return str(node.target if isinstance(node.target, str) else getattr(node.target, "__name__", node.target))


def _described(node: Any, script: str) -> str:
    """The op's name with the user's line, which the script has in a comment."""
    lines = re.findall(rf'File "{re.escape(script)}", line (\d+)', node.meta.get("stack_trace") or "")
    comment = linecache.getline(script, int(lines[-1])).partition("  # ")[2].strip() if lines else ""
    return " at ".join(filter(None, [_name_of(node), comment]))


if __name__ == "__main__":
    path, backend_name, answer_file, direction = sys.argv[1:]
    with open(answer_file, "w", encoding="utf-8") as file:
        for answer in answers_about(path, backend_name, bool(direction)):
            print(json.dumps(answer), file=file, flush=True)
