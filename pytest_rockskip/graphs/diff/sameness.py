"""Whether two snapshots whose graphs read differently still compute the same. In doubt, they do not."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterable

from pytest_rockskip.graphs.diff.comparison import HEAD, Comparison
from pytest_rockskip.graphs.diff.edits import is_op
from pytest_rockskip.graphs.snapshot import Section
from pytest_rockskip.graphs.statements import SOURCES, Statement

_ATEN_STAGES = frozenset({"joint", "forward", "post_grad", "fx"})
_WORD = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[\w./%]+=?""")
_KNOWN = re.compile(r"(?:aten|prims|operator|Tensor|torch(?!\.ops))\.")
# Ops that write to an argument, draw random numbers or talk to other ranks.
_HAS_EFFECT = re.compile(
    r"_(?:\.|$)|operator\.(?:i(?!ndex|nvert)|setitem|delitem)|\.out$|autocast|distributed|batch_norm"
    r"|rand|seed|dropout|bernoulli|normal|uniform|multinomial|poisson|gumbel|rrelu|sample|attention"
)
_COMMUTES = ("aten.add.Tensor", "aten.mul.Tensor")


def harmless_difference(comparison: Comparison) -> str:
    """What alone differs between the graphs, if that does not change what they compute."""
    old, new = comparison.shared_old, comparison.shared_new
    stages = {diff.stage for diff in comparison.diffs}
    if not stages or HEAD in stages or old.graphs != new.graphs:
        return ""
    if any(old.ops.get(stage) != new.ops.get(stage) for stage in stages - {"dynamo"}):
        return ""
    traced = {section.graph for section in new.sections if section.stage in _ATEN_STAGES}
    is_traced = all(
        diff.new_graph in traced
        and not any(_is_lost_in_aten(one) for row in diff.changed_rows for one in row if one)
        for diff in comparison.diffs
        if diff.stage == "dynamo"
    )
    if stages == {"dynamo"} and is_traced:
        return "Dynamo's spelling"
    # An outline's names do not say which way values flow. It follows from the graphs before it.
    judged = stages - {"inductor"} - ({"dynamo"} if is_traced else set())
    if not judged:
        return ""
    numbers: dict[Hashable, int] = {}
    before, after = (_dataflow(side.sections, numbers) for side in (old, new))
    if any(before.get(stage) != after.get(stage) for stage in judged):
        return ""
    is_respelled = before.get("dynamo") != after.get("dynamo")
    return "Dynamo's spelling and " * is_respelled + "the order of independent ops"


def _is_lost_in_aten(one: Statement) -> bool:
    """ATen's graphs take Dynamo's constants as inputs, and lack the ops that set torch's modes."""
    return one.op == "constant" or (is_op(one) and not one.type)


def _dataflow(sections: Iterable[Section], numbers: dict[Hashable, int]) -> dict[str, Counter[int]]:
    """Each stage's lines as numbers that say what is computed from what, whatever its name or place."""
    flows: dict[str, Counter[int]] = {}
    known: dict[tuple[int, str, str], int] = {}
    for section in sections:
        effects = returned = 0
        for one in section.statements:
            if one.kind == "return" and not one.text.endswith("# saved"):
                returned += 1
            elif is_op(one) and _has_effect(one, section.stage):
                effects += 1
            if one.op == "saved" and (section.graph, "forward", one.name) in known:
                meaning: Hashable = known[section.graph, "forward", one.name], one.type
            elif one.op in SOURCES or one.kind not in ("value", "return"):
                meaning = one.text
            else:
                position = one.kind == "return" and not one.text.endswith("# saved") and returned
                meaning = one.op, one.type, _arguments(one, section.graph, known), effects, position
            number = numbers.setdefault((section.graph, one.function, meaning), len(numbers))
            known[section.graph, one.function, one.name] = number
            flows.setdefault(section.stage, Counter())[number] += 1
    return flows


def _arguments(one: Statement, graph: int, known: dict[tuple[int, str, str], int]) -> Hashable:
    def numbered(word: re.Match[str]) -> str:
        number = known.get((graph, one.function, word[0]))
        return word[0] if number is None else f"<{number}>"

    arguments = _WORD.sub(numbered, one.arguments)
    # Backward adds gradients up in the order in which forward ran.
    return frozenset(arguments.split(", ")) if one.op in _COMMUTES and "=" not in arguments else arguments


def _has_effect(one: Statement, stage: str) -> bool:
    """Whether no op may move across this one. In Dynamo's graph, `True` may be `inplace` or `training`."""
    may_write = "out=" in one.arguments or (stage == "dynamo" and "True" in one.arguments)
    return may_write or not one.type or not _KNOWN.match(one.op) or bool(_HAS_EFFECT.search(one.op))
