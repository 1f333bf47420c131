"""The words of a parity failure."""

from __future__ import annotations

import math
from collections.abc import Iterable

from pytest_rockskip.graphs.parity.mismatch import Mismatches
from pytest_rockskip.graphs.parity.observation import GRADIENT

_HEAD = "compiled and eager results differ"
_VALUES_LISTED = 8


class ParityError(AssertionError):
    """The compiled function and the eager one disagree."""

    # As pytest's own outcomes do: a module path would crowd the message out of the short summary.
    __module__ = "builtins"


def describe(found: Mismatches, how_to_widen: str, others: Iterable[Mismatches] = ()) -> list[str]:
    """The first line holds no figure, so that a rule can match it. The bound covers `others` too."""
    # A wrong forward makes most gradients wrong, and they would only bury it.
    names = [name for name in found.differences if not name.startswith(GRADIENT)] or list(found.differences)
    lines = [f"{_HEAD} in {names[0]}", *_listed(found, names)]
    sizes = [problem.greatest for each in (found, *others) for problem in each.differences.values()]
    if any(size is not None for size in sizes):
        # No bound on a rounding error may accept a wrong shape beside it.
        lines.append(
            f"Greatest absolute difference: {max(math.inf if each is None else each for each in sizes)}"
        )
    if found.why_not_measured:
        lines.append(f"Rounding was not accepted as the cause, because {found.why_not_measured}.")
    if all(found.differences[name].is_near_tolerance for name in names):
        lines.append(f"The difference is near the tolerance. If this much error is expected, {how_to_widen}.")
    return lines


def describe_unsteady(found: Mismatches) -> str:
    advice = "pass parity=False to check only its graphs"
    head = f"{_HEAD}, but the function is not repeatable even in eager mode; {advice}"
    cause = "Two eager runs from the same arguments, module and random state differ in:"
    return "\n".join([head, cause, *_listed(found, list(found.differences))])


def _listed(found: Mismatches, names: list[str]) -> list[str]:
    lines = [f"  {name}: {found.differences[name].text}" for name in names[:_VALUES_LISTED]]
    return [*lines, f"  and {len(names) - len(lines)} more"] if names[_VALUES_LISTED:] else lines
