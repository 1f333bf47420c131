"""Snapshots built from text, with heads that agree with their sections."""

from collections import Counter
from dataclasses import replace

from pytest_rockskip.graphs.snapshot import STAGES, Note, Origin, Saved, Section, Snapshot
from pytest_rockskip.graphs.statements import SOURCES, Place, statements_of

LINUX = Origin("linux", "2.13.0", "cpu")


def mlp(activation="silu", *, batch=4, layers=2, dtype="f32", scale="0.5", first=0):
    """A stack of layers. Those from `first` on use `activation`."""
    hidden = f'"{dtype}[{batch}, 8]"'
    lines = ["def forward():", f"    arg0: {hidden} = input()"]
    lines += [f'    self.layers.{n}.fc.weight: "{dtype}[8, 8]" = parameter()' for n in range(layers)]
    value = "arg0"
    for n in range(layers):
        op, scope = activation if n >= first else "silu", f"layers.{n}"
        lines += [
            f'    {scope}.fc/t_0: "{dtype}[8, 8][1, 8]" = aten.t.default(self.{scope}.fc.weight)',
            f"    {scope}.fc/mm_0: {hidden} = aten.mm.default({value}, {scope}.fc/t_0)",
            f"    {scope}.act/{op}_0: {hidden} = aten.{op}.default({scope}.fc/mm_0)",
            f"    {scope}/mul_0: {hidden} = aten.mul.Tensor({scope}.act/{op}_0, {scale})",
            f"    {scope}/sub_0: {hidden} = aten.sub.Tensor({value}, {scope}/mul_0)",
            *(f"    {scope}/neg_{i}: {hidden} = aten.neg.default({scope}/sub_0)" for i in range(7)),
        ]
        value = f"{scope}/neg_6"
    return "\n".join([*lines, f"    return ({value},)"])


def chain(*ops):
    """One op after another."""
    lines, value, seen = ["def forward():", '    arg0: "f32[4]" = input()'], "arg0", Counter()
    for op in ops:
        name = f"{op}_{seen[op]}"
        lines.append(f'    {name}: "f32[4]" = aten.{op}.default({value})')
        value = name
        seen[op] += 1
    return "\n".join([*lines, f"    return ({value},)"])


def snapshot(*graphs, detail="full", between="break", saved=None, origin=LINUX, **more):
    """Each graph is the text of its forward stage, or a mapping from stage to text."""
    graphs = [{"forward": graph} if isinstance(graph, str) else graph for graph in graphs]
    order = tuple(f" {between} ".join(["graph"] * len(graphs)).split())
    counts = (len(graphs), order.count("break"), order.count("recompile"))
    if detail not in ("full", "summary"):
        return Snapshot(detail, *counts, origin=origin, **more)
    sections = [
        Section(n, stage, statements_of(text))
        for n, graph in enumerate(graphs, 1)
        for stage, text in graph.items()
    ]
    ops = {}
    for section in sections:
        lines = [one for one in section.statements if one.kind == "value"]
        ops.setdefault(section.stage, Counter()).update(line.op for line in lines if line.op not in SOURCES)
    return Snapshot(
        detail,
        *counts,
        stages=tuple(stage for stage in STAGES if stage in ops),
        order=order,
        saved=saved and Saved(saved[0], str(saved[1])),
        ops={stage: dict(counted) for stage, counted in ops.items()},
        sections=tuple(sections) if detail == "full" else (),
        origin=origin,
        **more,
    )


def placed(new, file="model.py", **lines):
    """As fresh from a capture: values whose names end in a keyword come from that line of the file."""

    def with_place(one):
        line = next((line for end, line in lines.items() if one.name.endswith(end)), None)
        return replace(one, place=line and Place(file, line))

    sections = (replace(part, statements=tuple(map(with_place, part.statements))) for part in new.sections)
    return replace(new, sections=tuple(sections))


def note(cause, line=None, function="forward", file="model.py", kind="break"):
    return Note(kind, file, function, cause, line and Place(file, line))


def noted(*notes, detail="structure", torch="2.13.0"):
    kinds = [one.kind for one in notes]
    counts = {f"{kind}s": kinds.count(kind) for kind in ("break", "recompile", "fallback")}
    origin = Origin("linux", torch, "cpu")
    return replace(snapshot(mlp(), detail=detail, origin=origin), notes=notes, **counts)
