"""Format 2: format 1's graphs with repeated layers written once, and the call around them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.graphs.formats import v1
from pytest_rockskip.graphs.formats.format import Format, Reader, TorchSettings
from pytest_rockskip.graphs.formats.v1.assemble import assemble
from pytest_rockskip.graphs.formats.v1.sizes import Symbols
from pytest_rockskip.graphs.formats.v2.facts_and_notes import facts_of, note_of
from pytest_rockskip.graphs.formats.v2.folding import fold, unfold
from pytest_rockskip.graphs.formats.v2.graph_text import outline, with_meanings
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import Fact, Graph, Modules, Note, Section, Snapshot
from pytest_rockskip.graphs.statements import parse_statements

STAGES = ("dynamo", "joint", "forward", "backward", "post_grad", "inductor", "fx")
DETAILS = ("full", "summary", "structure", "budget")

_WHOLE_TEST = "# captured by --rockskip-capture"
_MODULES = re.compile(r"modules compiled: (\d{1,9}) of (\d{1,9})")
_FACTS, _NOTES = "facts:", "notes, not compared:"
_FACT = re.compile(r"    ([^:]*): (.*?) =(?: (.*))?")
_NOTE = re.compile(r"    ([^:]*): ([^:]*): ([^:]*):(?: (.*))?")
_ESCAPE = re.compile(r"\\u\{([0-9a-f]{1,5}|10[0-9a-f]{4})\}")

# These run in order, ahead of format 1's.
PASSES: tuple[Callable[[Program], Program], ...] = (with_meanings,)
# The kinds of fact that say how a call is compiled, and not what it computes.
STRUCTURAL_FACTS = frozenset({"compiled", "next call", "range", "signature", "splits"})


def write(snapshot: Snapshot) -> list[str]:
    lines = [_WHOLE_TEST] * snapshot.whole_test + _fields(snapshot)
    lines += _block(_FACTS, fold(list(map(_fact_line, snapshot.facts))))
    lines += _block(_NOTES, fold(list(map(_note_line, snapshot.notes))))
    for section in snapshot.sections:
        lines += ["", v1.section_title(section), *fold([statement.text for statement in section.statements])]
    return lines


def head(snapshot: Snapshot) -> list[str]:
    return _fields(snapshot) + _block(_FACTS, list(map(_fact_line, snapshot.facts)))


def _fields(snapshot: Snapshot) -> list[str]:
    lines = [*v1.counts(snapshot), f"frames left to eager: {snapshot.fallbacks}"]
    if snapshot.detail == "budget":
        modules = snapshot.modules or Modules()
        lines += [f"modules compiled: {modules.compiled} of {modules.total}", f"models: {modules.models}"]
    elif snapshot.detail != "structure":
        lines += v1.summary(snapshot, STAGES)
    return lines


def _block(title: str, lines: list[str]) -> list[str]:
    return [title, *lines] if lines else []


def _fact_line(fact: Fact) -> str:
    kind, subject = _escaped(fact.kind, ":"), _escaped(fact.subject, "(?<= )=")
    return f"    {kind}: {subject} = {_escaped(fact.value)}".rstrip()


def _note_line(note: Note) -> str:
    fields = [_escaped(text, ":") for text in (note.kind, note.file, note.function)]
    return f"    {': '.join(fields)}: {_escaped(note.cause)}".rstrip()


def _escaped(text: str, separator: str = "(?!)") -> str:
    """Text that stays within its field and its line, and has no space at its ends for an editor to trim."""
    unsafe = rf"{separator}|\A | \Z|[^\S ]|[\0-\x1f\x7f-\x9f\ud800-\udfff\ufeff]|\\(?=u\{{)"
    return re.sub(unsafe, lambda match: f"\\u{{{ord(match[0]):x}}}", text)


def read(reader: Reader) -> Snapshot:
    reader.rewrite(unfold)
    whole_test = bool(reader.optional(re.compile(_WHOLE_TEST)))
    snapshot = replace(v1.read_counts(reader, DETAILS), fallbacks=reader.count("frames left to eager"))
    if snapshot.detail == "budget":
        modules = reader.required(_MODULES, "'modules compiled: N of M'")
        snapshot = replace(
            snapshot, modules=Modules(int(modules[1]), int(modules[2]), reader.count("models"))
        )
    elif snapshot.detail != "structure":
        snapshot = v1.read_summary(reader, snapshot, STAGES)
    facts = [Fact(*fields) for fields in _entries(reader, _FACTS, _FACT, "'kind: subject = value'")]
    notes = [
        Note(kind, file, function, cause)
        for kind, file, function, cause in _entries(reader, _NOTES, _NOTE, "'kind: file: function: cause'")
    ]
    found = reader.sections(STAGES) if snapshot.detail == "full" else ()
    sections = [Section(graph, stage, parse_statements(lines)) for graph, stage, lines in found]
    return replace(
        snapshot, facts=tuple(facts), notes=tuple(notes), sections=tuple(sections), whole_test=whole_test
    )


def _entries(reader: Reader, title: str, entry: re.Pattern[str], expected: str) -> Iterator[list[str]]:
    for line in reader.indented() if reader.optional(re.compile(title)) else ():
        match = entry.fullmatch(line[1])
        if not match:
            raise reader.damaged(expected, line)
        yield [_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) for text in match.groups("")]


def settings(stages: Sequence[str], backend: object) -> TorchSettings:
    chosen = v1.settings(stages, backend)
    # On a GPU, Inductor would pad a matrix product or not after timing both, and remember that on disk.
    chosen["torch._inductor.config"]["shape_padding"] = False
    if backend is not None:
        # With any backend, checkpointed dropout on a GPU would otherwise draw other numbers than eager.
        chosen["torch._inductor.config"]["fallback_random"] = True
    if "post_grad" in stages and "inductor" not in stages:
        # A backward that is compiled ahead of its call could not learn of `retain_graph=True`.
        chosen["torch._functorch.config"] = {"donated_buffer": False}
    return chosen


def render(
    program: Program, stages: Sequence[str], detail: str, root: Path | None = None
) -> tuple[Snapshot, list[Graph]]:
    program = program.renumbered or program
    for change in PASSES:
        program = change(program)
    symbols = [Symbols() for _ in program.compiles]
    snapshot, graphs = assemble(program, stages, detail, outline, symbols)
    snapshot = replace(
        snapshot,
        format=2,
        fallbacks=len(program.events_of("fallback")),
        facts=facts_held(facts_of(program, symbols), detail),
        notes=tuple(note_of(event, root) for event in program.events if event.kind != "graph"),
        modules=program.modules if detail == "budget" else None,
    )
    return snapshot, graphs


def facts_held(facts: Sequence[Fact], detail: str) -> tuple[Fact, ...]:
    if detail == "structure":
        return tuple(fact for fact in facts if fact.kind in STRUCTURAL_FACTS)
    return () if detail == "budget" else tuple(facts)


FORMAT = Format(
    version=2,
    stages=STAGES,
    details=DETAILS,
    settings=settings,
    render=render,
    head=head,
    write=write,
    read=read,
)
