"""The words of a parity failure."""

from __future__ import annotations

import math
from collections.abc import Sequence

from pytest_rockskip.graphs.parity.cause.script import SCRIPT_FILE, TENSORS_FILE
from pytest_rockskip.graphs.parity.cause.search import search
from pytest_rockskip.graphs.parity.findings import Fault
from pytest_rockskip.graphs.parity.mismatch import Mismatches
from pytest_rockskip.graphs.parity.observation import GRADIENT
from pytest_rockskip.messages import ON_THE_SIDE, PARITY_FAILURE

_VALUES_LISTED = 8
_SECONDS_FOR_A_TRIAL = 20  # The script gets its one run, however long compiling again has taken.


def describe(faults: Sequence[Fault], how_to_widen: str) -> list[str]:
    """The first fault in full. The first line holds no figure, so that a rule can match it."""
    fault, found = faults[0], faults[0].found
    if not found.repeatable:
        advice = "pass parity=False to check only its graphs"
        return [
            f"{PARITY_FAILURE}, but the function is not repeatable even in eager mode; {advice}",
            "Two eager runs from the same arguments, module and random state differ in:",
            *_listed(found, list(found.differences)),
        ]
    # A wrong forward makes most gradients wrong, and they would only bury it.
    names = [name for name in found.differences if not name.startswith(GRADIENT)] or list(found.differences)
    where = f"{ON_THE_SIDE}, in" if fault.is_aside else "in"
    lines = [f"{PARITY_FAILURE} {where} {names[0]}", *_listed(found, names)]
    sizes = [problem.greatest for each in faults for problem in each.found.differences.values()]
    if any(size is not None for size in sizes):
        # No bound on a rounding error may accept a wrong shape beside it, or a later call that is far off.
        lines.append(
            f"Greatest absolute difference: {max(math.inf if each is None else each for each in sizes)}"
        )
    if found.why_not_measured:
        lines.append(f"Rounding was not accepted as the cause, because {found.why_not_measured}.")
    if found.other_random_numbers:
        lines.append(
            "The two runs drew different amounts of random numbers. The compiler drops an unused draw and"
            " replaces NumPy's; if that is the cause, pass parity=False."
        )
    if all(found.differences[name].is_near_tolerance for name in names):
        lines.append(f"The difference is near the tolerance. If this much error is expected, {how_to_widen}.")
    if fault.call:
        lines.append(f"call: {fault.call}" + (f" ({len(faults) - 1} more differ too)" if faults[1:] else ""))
    if fault.submodule:
        lines.append(f"first submodule that diverges: {fault.submodule}")
    return lines


def explain(fault: Fault, seconds: float) -> tuple[list[str], dict[str, bytes]]:
    """Run the fault's script and search for its cause. Gives what was found, and the script's files."""
    layer, op, why_no_script, remark = fault.cause, None, fault.why_no_script, None
    files = {}
    if script := fault.script:
        files[SCRIPT_FILE] = script.text.encode(errors="backslashreplace")
        files |= {TENSORS_FILE: script.tensors} if script.tensors else {}
        left = max(seconds - fault.seconds_searched, min(seconds, _SECONDS_FOR_A_TRIAL))
        result = search(files, script.backend, in_backward=script.in_backward, seconds=left)
        layer, op = result.layer or layer, result.op
        if result.error:
            why_no_script = f"it raised {result.error}"
        elif result.shows_fault is False:
            why_no_script = (
                "a new process computes the graph rightly, so the fault needs earlier calls or a cache"
            )
        elif not result.is_finished:
            what = "The search for the cause" if result.shows_fault else "The script's trial run"
            remark = f"{what} did not finish. It is given {seconds:.0f} seconds."
    lines = [
        (fault.custom_op or layer) and f"cause: {fault.custom_op or layer}",
        fault.custom_op and layer and f"first layer that is wrong: {layer}",
        not fault.custom_op and op and f"op: {op}",
        why_no_script and f"There is no script: {why_no_script}.",
        remark,
    ]
    return [line for line in lines if line], {} if why_no_script else files


def _listed(found: Mismatches, names: list[str]) -> list[str]:
    lines = [f"  {name}: {found.differences[name].text}" for name in names[:_VALUES_LISTED]]
    return [*lines, f"  and {len(names) - len(lines)} more"] if names[_VALUES_LISTED:] else lines
