"""Writes and reads the text of a format 2 file."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from pytest_rockskip.graphs.formats.format import Reader
from pytest_rockskip.graphs.formats.v1 import plain_file as v1
from pytest_rockskip.graphs.formats.v2.folding import fold, unfold
from pytest_rockskip.graphs.snapshot import Fact, Modules, Note, Section, Snapshot
from pytest_rockskip.graphs.statements import parse_statements

STAGES = ("dynamo", "joint", "forward", "backward", "post_grad", "inductor", "fx")
DETAILS = ("full", "summary", "structure", "budget")

_WHOLE_TEST = "# captured by --rockskip-capture"
_MODULES = re.compile(r"modules compiled: (\d{1,9}) of (\d{1,9})")
_FACTS, _NOTES = "facts:", "notes, not compared:"
_FACT = re.compile(r"    ([^:]*): (.*?) =(?: (.*))?")
_NOTE = re.compile(r"    ([^:]*): ([^:]*): ([^:]*):(?: (.*))?")
_ESCAPE = re.compile(r"\\u\{([0-9a-f]{1,5}|10[0-9a-f]{4})\}")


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
