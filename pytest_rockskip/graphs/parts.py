"""The parts that a snapshot can hold, each with a version, and how two snapshots are compared on them.

To add a kind of fact or a measure of a budget, add a row to `PARTS`. Files that lack it do not compare it.
To mend one, raise its version and give it `restate`, so that older files go on catching what they caught.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pytest_rockskip.graphs.budget import functions
from pytest_rockskip.graphs.cost.measures import MEASURES, is_run_otherwise
from pytest_rockskip.graphs.restating import as_formerly, where_both_have_one, without_renames
from pytest_rockskip.graphs.snapshot import BUDGETS, DETAILS, Fact, Modules, Snapshot, in_order

# By torch's config module, such as "torch._inductor.config", and then by name.
TorchSettings = dict[str, dict[str, object]]
# By the part's name. 0 stands for a part that is not held.
Versions = Mapping[str, int]

_WITH_OPS = ("full", "summary")
_EXACT = (*_WITH_OPS, "structure")
_BLANK = Snapshot("", 0, 0, 0)


@dataclass(frozen=True)
class Part:
    name: str
    details: tuple[str, ...]  # those that hold it
    sees: str  # what a file misses if it lacks this version
    version: int = 1
    field: str = ""  # of `Snapshot`. A part without one is the facts whose kind is its name.
    # From today's facts, a file's facts and the file's version: today's, as that file would have said them.
    restate: Callable[[Sequence[Fact], Sequence[Fact], int], Iterable[Fact]] | None = None
    # For a budget, from its value there and the new one: a sentence for each way in which it is exceeded.
    exceeds: Callable[[Any, Any], Iterable[str]] | None = None
    hides_strings: bool = False  # Its values may hold any string of the user's, so files get digests.

    def of(self, snapshot: Snapshot) -> Any:
        if self.field:
            return getattr(snapshot, self.field)
        return [fact for fact in snapshot.facts if fact.kind == self.name]

    def version_in(self, snapshot: Snapshot) -> int:
        return snapshot.older_parts.get(self.name, self.version) if snapshot.detail in self.details else 0


def _more(old: int, new: int) -> list[str]:
    return [f"{old} -> {new}"] if new > old else []


def _none_left(old: int, new: int) -> list[str]:
    return ["nothing compiles any more"] if old and not new else []


def _lost_modules(budget: Modules | None, found: Modules | None) -> list[str]:
    """A deleted layer is no loss: what is no longer compiled must still be there, or be a whole model."""
    old, new = budget or Modules(), found or Modules()
    more_are_eager = new.total - new.compiled > old.total - old.compiled
    is_loss = new.compiled < old.compiled and (more_are_eager or new.models < old.models)
    return [f"{old.compiled} of {old.total} -> {new.compiled} of {new.total}"] if is_loss else []


PARTS = (
    # The older versions of these two are rendered from the program, by `formats.render`.
    Part("graphs", DETAILS, "meshes and process groups", version=2, field="graphs", exceeds=_none_left),
    Part("saved", _WITH_OPS, "the memory that is newly kept for backward", version=2, field="saved"),
    Part("breaks", DETAILS, "graph breaks", field="breaks", exceeds=_more),
    Part("recompiles", DETAILS, "recompiles", field="recompiles", exceeds=_more),
    Part("fallbacks", DETAILS, "code left to eager mode", field="fallbacks", exceeds=_more),
    # These two are rendered as well. With "fixtures", every measure includes what shared fixtures compile.
    Part("modules", BUDGETS, "code left to eager mode", version=2, field="modules", exceeds=_lost_modules),
    Part("fixtures", BUDGETS, "shared fixtures"),
    Part(functions.FUNCTION, BUDGETS, "code left to eager mode", exceeds=functions.less_compiled),
    Part(functions.DISABLED, BUDGETS, "code left to eager mode", exceeds=functions.more_disabled),
    Part(functions.NEXT_CALLS, BUDGETS, "a recompile on the next call", exceeds=functions.more_next_calls),
    Part("result", _WITH_OPS, "results and assignments", version=2, restate=as_formerly, hides_strings=True),
    Part("assigns", _WITH_OPS, "results and assignments", version=2, restate=as_formerly, hides_strings=True),
    Part("name", _WITH_OPS, "names that trade places", restate=without_renames),
    Part("attribute", _WITH_OPS, "constants in objects", restate=where_both_have_one, hides_strings=True),
    Part("number", _WITH_OPS, "numbers that a model holds"),
    Part("next call", _EXACT, "a recompile on the next call"),
    Part("compiled", _EXACT, "code left to eager mode"),
    Part("limit", _WITH_OPS, "limits on sizes"),
    Part("range", _EXACT, "limits on sizes"),
    Part("signature", _EXACT, "a traced graph's signature"),
    Part("splits", _EXACT, "DDP's splits"),
    Part("Triton kernel", _WITH_OPS, "Triton kernels"),
    *(Part(name, ("cost",), "what a call costs", exceeds=one.exceeds) for name, one in MEASURES.items()),
)


def torch_settings(
    stages: Sequence[str], backend: object, older_parts: Versions | None = None
) -> TorchSettings:
    """What shapes a capture of these stages. A `capture` block has None for a backend."""
    inductor: dict[str, object] = {}
    settings: TorchSettings = {
        # A profile of earlier runs would make sizes dynamic.
        "torch._dynamo.config": {"automatic_dynamic_local_pgo": False, "automatic_dynamic_remote_pgo": False},
        "torch._inductor.config": inductor,
    }
    is_first = (older_parts or {}).get("graphs") == 1
    if backend == "inductor" or (backend is not None and not is_first):
        # So that Inductor, and checkpointed dropout on a GPU, draw the random numbers that eager does.
        inductor["fallback_random"] = True
    if not is_first:
        # On a GPU, Inductor would pad a matrix product or not after timing both, and remember that on disk.
        inductor["shape_padding"] = False
    if "inductor" in stages:
        # Inductor schedules differently for one thread and for several. This code runs on any number.
        inductor |= {"cpp.threads": 8, "cpp.dynamic_threads": True, "cpp_wrapper": False}
    elif "post_grad" in stages:
        # A backward that is compiled ahead of its call could not learn of `retain_graph=True`.
        settings["torch._functorch.config"] = {"donated_buffer": False}
    return settings


def parts_at(detail: str) -> list[Part]:
    return [part for part in PARTS if detail in part.details]


def older_than_today(held: Versions, detail: str) -> dict[str, int]:
    """`Snapshot.older_parts` for a file that holds these versions."""
    versions = ((part, held.get(part.name, 0)) for part in parts_at(detail))
    return {part.name: version for part, version in versions if version < part.version}


def age(snapshot: Snapshot) -> int:
    """By how many versions its parts are behind today's, in all."""
    return sum(part.version - part.version_in(snapshot) for part in parts_at(snapshot.detail))


def unseen_by(older_parts: Iterable[str]) -> list[str]:
    names = set(older_parts)
    return list(dict.fromkeys(part.sees for part in PARTS if part.name in names))


def only_held(snapshot: Snapshot) -> Snapshot:
    """Without the parts that its detail or its `older_parts` leave out."""
    if unknown := {fact.kind for fact in snapshot.facts} - {part.name for part in PARTS}:
        raise ValueError(f"facts of the kind {min(unknown)!r} have no row in PARTS")
    older = snapshot.older_parts
    listed = {part.name: older[part.name] for part in parts_at(snapshot.detail) if part.name in older}
    left_out = [part for part in PARTS if not part.version_in(snapshot)]
    return _taking(replace(snapshot, older_parts=listed), left_out, _BLANK)


def on_shared_parts(old: Snapshot, new: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Two snapshots of one detail, each with what both hold, in the older one's words."""
    shared, sides = {}, [old, new]
    for part in parts_at(old.detail):
        versions = part.version_in(old), part.version_in(new)
        later = int(versions[1] >= versions[0])
        shared[part.name] = min(versions)
        if part.restate and shared[part.name]:
            facts = part.restate(part.of(sides[later]), part.of(sides[1 - later]), shared[part.name])
            sides[later] = _taking(sides[later], [part], replace(_BLANK, facts=tuple(facts)))
        elif versions[0] != versions[1] and part.name != "graphs":  # Two spellings agree on most graphs.
            shared[part.name] = 0
    old, new = (only_held(replace(side, older_parts=older_than_today(shared, old.detail))) for side in sides)
    return old, new


def upgraded_budget(old: Snapshot, new: Snapshot) -> Snapshot:
    """The new one with the old one's allowances, which other platforms that read the file may need."""
    current = [part for part in parts_at(old.detail) if part.exceeds and part.name not in old.older_parts]
    return replace(_taking(new, current, old), notes=old.notes)


def _taking(snapshot: Snapshot, parts: Sequence[Part], source: Snapshot) -> Snapshot:
    """The snapshot with these parts as the source has them."""
    kinds = {part.name for part in parts if not part.field}
    facts = [fact for fact in snapshot.facts if fact.kind not in kinds]
    taken = [fact for fact in source.facts if fact.kind in kinds]
    fields = {part.field: part.of(source) for part in parts if part.field}
    return replace(snapshot, facts=in_order(facts + taken) if taken else tuple(facts), **fields)


def _exceeded(budget: Snapshot, new: Snapshot) -> list[tuple[Part, str]]:
    budget, new = on_shared_parts(budget, new)
    budget = replace(budget, recompiles=budget.recompiles + functions.next_calls_made(budget, new))
    return [
        (part, sentence)
        for part in PARTS
        if part.exceeds and part.version_in(budget)
        for sentence in part.exceeds(part.of(budget), part.of(new))
    ]


def overruns(budget: Snapshot, new: Snapshot) -> list[tuple[str, str]]:
    """The name and a sentence for each exceeded measure that is a kind of fact."""
    return [(part.name, sentence) for part, sentence in _exceeded(budget, new) if not part.field]


def exceeded_parts(budget: Snapshot, new: Snapshot) -> set[str]:
    return {part.name for part, _ in _exceeded(budget, new)}


def is_worse(budget: Snapshot, new: Snapshot) -> bool:
    """Whether any one measure exceeds the budget. A gain in another does not pay for it."""
    return bool(_exceeded(budget, new))


def is_better(budget: Snapshot, new: Snapshot) -> bool:
    """Whether going back would be a loss that the budget lets through, or it is out of date."""
    differs = is_worse(new, budget) or is_run_otherwise(budget.facts, new.facts)
    return differs and not is_worse(budget, new) and not functions.may_hide_a_loss(budget, new)


def are_budgets(one: Snapshot, other: Snapshot) -> bool:
    return one.detail == other.detail and one.detail in BUDGETS


def free_of_cost(snapshot: Snapshot) -> Snapshot:
    """The budget that a test without a file is held to."""
    return replace(snapshot, breaks=0, recompiles=0, fallbacks=0, facts=(), notes=())


def costs_nothing(snapshot: Snapshot) -> bool:
    return not is_worse(free_of_cost(snapshot), snapshot)


def compiles_nothing(snapshot: Snapshot) -> bool:
    return snapshot.graphs == 0 and costs_nothing(snapshot)
