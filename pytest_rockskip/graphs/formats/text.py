"""A snapshot's file. Every format is read into the same `Snapshot`, and only the newest is written."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from pytest_rockskip.files import read_text
from pytest_rockskip.graphs.cost.measures import FIGURE, MEASURES
from pytest_rockskip.graphs.formats.concealing import concealed
from pytest_rockskip.graphs.formats.fact_lines import count_in, folded, unfolded
from pytest_rockskip.graphs.formats.folding import MAX_UNFOLDED_LINES, fold, unfold
from pytest_rockskip.graphs.formats.notes import cleaned
from pytest_rockskip.graphs.formats.reader import (
    MAX_MEGABYTES,
    NewerFormatError,
    NumberedLine,
    Reader,
    framed,
)
from pytest_rockskip.graphs.parts import PARTS, Versions, older_than_today, parts_at
from pytest_rockskip.graphs.snapshot import DETAILS, STAGES, Fact, Modules, Note, Saved, Section, Snapshot
from pytest_rockskip.graphs.statements import parse_statements
from pytest_rockskip.messages import RockskipError

# What the files of the formats before 3 hold, since they do not say.
_IN_FORMAT_1 = {"graphs": 1, "saved": 1, "breaks": 1, "recompiles": 1}
_IN_FORMAT_2 = _IN_FORMAT_1 | {"graphs": 2, "fallbacks": 1, "modules": 1}
_STRUCTURAL_FACTS = ("compiled", "next call", "range", "signature", "splits")
_OTHER_FACTS = ("assigns", "limit", "number", "result", "Triton kernel")
_FACTS_IN_FORMAT_2 = {"budget": (), "structure": _STRUCTURAL_FACTS}
FIRST_PARTS = older_than_today(_IN_FORMAT_1, "full")

_WHOLE_TEST = "# captured by --rockskip-capture"
_HOLDS = re.compile(r"holds: ((?:[^,]+ [1-9]\d{0,8}, )*[^,]+ [1-9]\d{0,8})")
_FIRST_SPELLING = re.compile(r"\A\s*# rockskip graph snapshot, format 1\s|\nholds: (?:.*, )?graphs 1\b")
_DETAIL = re.compile(r"detail: (\w+)")
_SAVED = re.compile(r"saved for backward: (\d{1,9}) tensors, (.+) bytes")
_OP_COUNT = re.compile(r"    (\S+): (\d{1,9})")
_MODULES = re.compile(r"modules compiled: (\d{1,9}) of (\d{1,9})")
_FACTS, _NOTES = "facts:", "notes, not compared:"
_FACT = re.compile(r"    ([^:]*): (.*?) =(?: (.*))?")
_NOTE = re.compile(r"    ([^:]*): ([^:]*): ([^:]*):(?: (.*))?")
_ESCAPE = re.compile(r"\\u\{([0-9a-f]{1,5}|10[0-9a-f]{4})\}")
_MOST_INDICES = 100  # in one subject


def write(snapshot: Snapshot) -> str:
    held = [f"{part.name} {version}" for part in PARTS if (version := part.version_in(snapshot))]
    lines = [_WHOLE_TEST] * snapshot.whole_test + [f"holds: {', '.join(held)}", *_fields(snapshot)]
    lines += _block(_FACTS, fold(_fact_lines(snapshot)))
    lines += _block(_NOTES, fold(list(map(_note_line, snapshot.notes))))
    for section in snapshot.sections:
        lines += ["", f"## graph {section.graph}: {section.stage}"]
        lines += fold([statement.text for statement in section.statements])
    return framed(snapshot.origin, lines)


def head(snapshot: Snapshot) -> list[str]:
    """The lines of all that is compared beside the sections."""
    return _fields(snapshot) + _block(_FACTS, _fact_lines(snapshot))


def _fields(snapshot: Snapshot) -> list[str]:
    held = _held_by(snapshot)
    lines = [
        f"detail: {snapshot.detail}",
        f"graphs: {snapshot.graphs}",
        f"breaks: {snapshot.breaks}",
        f"recompiles: {snapshot.recompiles}",
    ]
    if "fallbacks" in held:
        lines.append(f"frames left to eager: {snapshot.fallbacks}")
    if "modules" in held:
        modules = snapshot.modules or Modules()
        lines += [f"modules compiled: {modules.compiled} of {modules.total}", f"models: {modules.models}"]
    if snapshot.detail in ("full", "summary"):
        lines += [
            f"order: {', '.join(snapshot.order)}".rstrip(),
            f"stages: {', '.join(snapshot.stages)}".rstrip(),
        ]
    if snapshot.saved:
        lines.append(f"saved for backward: {snapshot.saved.tensors} tensors, {snapshot.saved.bytes} bytes")
    for stage in filter(snapshot.ops.__contains__, STAGES):
        lines.append(f"ops in {stage}:")
        lines += [f"    {op}: {count}" for op, count in sorted(snapshot.ops[stage].items())]
    return lines


def _held_by(snapshot: Snapshot) -> set[str]:
    return {part.name for part in PARTS if part.version_in(snapshot)}


def _block(title: str, lines: list[str]) -> list[str]:
    return [title, *lines] if lines else []


def _fact_lines(snapshot: Snapshot) -> list[str]:
    return [
        f"    {fact.kind}: {_escaped(fact.subject, '(?<= )=')} = {_escaped(fact.value)}".rstrip()
        for fact in folded(snapshot.facts)
    ]


def _note_line(note: Note) -> str:
    fields = [_escaped(text, ":") for text in (note.kind, note.file, note.function)]
    return f"    {': '.join(fields)}: {_escaped(note.cause)}".rstrip()


def _escaped(text: str, separator: str = "(?!)") -> str:
    """Text that stays within its field and its line, and has no space at its ends for an editor to trim."""
    unsafe = rf"{separator}|\A | \Z|[^\S ]|[\0-\x1f\x7f-\x9f\ud800-\udfff\ufeff]|\\(?=u\{{)"
    return re.sub(unsafe, lambda match: f"\\u{{{ord(match[0]):x}}}", text)


def read(path: Path) -> Snapshot:
    return parse(read_text(path, max_megabytes=MAX_MEGABYTES), path)


def graph_versions(path: Path) -> Versions:
    """`older_parts` as far as it chooses torch's settings, without the cost of parsing the file."""
    try:
        text = read_text(path, max_megabytes=MAX_MEGABYTES)
    except RockskipError:
        return {}
    return {"graphs": 1} if _FIRST_SPELLING.search(text) else {}


def parse(text: str, file: str | Path) -> Snapshot:
    reader = Reader(text, file)
    _refuse_later_parts(reader)
    reader.start()
    if reader.format > 1:
        reader.rewrite(unfold)
    snapshot = _read_counts(reader)
    if snapshot.detail in ("full", "summary"):
        snapshot = _read_summary(reader, snapshot)
    facts = _read_facts(reader, snapshot)
    entries = _entries(reader, _NOTES, _NOTE, "'kind: file: function: cause'")
    notes = [cleaned(Note(kind, path, function, cause)) for _, (kind, path, function, cause) in entries]
    found = reader.sections(STAGES) if snapshot.detail == "full" else ()
    sections = [Section(graph, stage, parse_statements(lines)) for graph, stage, lines in found]
    reader.finish()
    snapshot = replace(snapshot, facts=tuple(facts), notes=tuple(notes), sections=tuple(sections))
    # Only `check` saw a call's result then, and it always wrote a fact for it.
    is_of_a_capture = snapshot.stages not in ((), ("fx",)) and not any(
        fact.kind == "result" for fact in facts
    )
    if reader.format == 2 and is_of_a_capture:
        snapshot = replace(snapshot, older_parts={**snapshot.older_parts, "result": 0, "assigns": 0})
    return concealed(snapshot)


def _refuse_later_parts(reader: Reader) -> None:
    """Raise for a later release's file, before it can be taken for damaged and so be overwritten."""
    details = [match[1] for _, match in reader.anywhere(_DETAIL)]
    known = {part.name: part.version for part in PARTS if set(details) <= set(part.details)}
    for number, match in reader.anywhere(_HOLDS):
        later = [f"the detail {detail!r}" for detail in details if detail not in DETAILS]
        later += [
            f"version {version} of the part {name!r}"
            for name, version in _versions(match).items()
            if version > known.get(name, 0)
        ]
        if later:
            cause = (
                f"the snapshot holds {later[0]}, which this release does not know; upgrade pytest-rockskip"
            )
            raise NewerFormatError(cause, reader.file, number)


def _versions(holds: re.Match[str]) -> dict[str, int]:
    items = (item.rpartition(" ") for item in holds[1].split(", "))
    return {name: int(version) for name, _, version in items}


def _read_counts(reader: Reader) -> Snapshot:
    whole_test = bool(reader.optional(re.compile(_WHOLE_TEST)))
    versions: Versions = _IN_FORMAT_1
    if reader.format > 2:
        expected, line = "'holds: graphs N, breaks N, recompiles N, ...'", reader.line
        versions = _versions(reader.required(_HOLDS, expected))
        if not {"graphs", "breaks", "recompiles"} <= versions.keys():
            raise reader.damaged(expected, line)
    detail = reader.field("detail", "|".join(DETAILS))
    if reader.format == 2:
        kinds = _FACTS_IN_FORMAT_2.get(detail, _STRUCTURAL_FACTS + _OTHER_FACTS)
        versions = _IN_FORMAT_2 | dict.fromkeys(kinds, 1)
    snapshot = Snapshot(
        detail,
        reader.count("graphs"),
        reader.count("breaks"),
        reader.count("recompiles"),
        origin=reader.origin,
        format=reader.format,
        older_parts=older_than_today(versions, detail),
        whole_test=whole_test,
    )
    held = _held_by(snapshot)
    if "fallbacks" in held:
        snapshot = replace(snapshot, fallbacks=reader.count("frames left to eager"))
    if "modules" in held:
        compiled, total = reader.required(_MODULES, "'modules compiled: N of M'").groups()
        snapshot = replace(snapshot, modules=Modules(int(compiled), int(total), reader.count("models")))
    return snapshot


def _read_summary(reader: Reader, snapshot: Snapshot) -> Snapshot:
    order, stages = reader.words("order"), reader.words("stages")
    saved = reader.optional(_SAVED) if "saved" in _held_by(snapshot) else None
    ops: dict[str, dict[str, int]] = {}
    while title := reader.optional(re.compile(f"ops in ({'|'.join(STAGES)}):")):
        ops[title[1]] = {}
        while count := reader.optional(_OP_COUNT):
            ops[title[1]][count[1]] = int(count[2])
    return replace(
        snapshot, stages=stages, order=order, saved=Saved(int(saved[1]), saved[2]) if saved else None, ops=ops
    )


def _read_facts(reader: Reader, snapshot: Snapshot) -> list[Fact]:
    kinds = {part.name for part in parts_at(snapshot.detail) if not part.field} & _held_by(snapshot)
    lines, count, size = [], 0, 0
    for line, (kind, subject, value) in _entries(reader, _FACTS, _FACT, "'kind: subject = value'"):
        lines.append(Fact(kind, subject, value))
        if kind not in kinds:
            raise reader.damaged("a kind of fact that the file holds", line)
        if kind in MEASURES and not FIGURE.fullmatch(value):
            raise reader.damaged("a figure such as '12', '12 + 30 in backward' or 'not measured'", line)
        if subject.count(".[") > _MOST_INDICES or not (times := count_in(lines[-1])):
            raise reader.damaged("rising indices, such as '[0-3]'", line)
        count, size = count + times, size + times * len(line[1])
        if count > MAX_UNFOLDED_LINES or size > MAX_MEGABYTES * 2**20:
            limit = f"{MAX_UNFOLDED_LINES:,} lines or {MAX_MEGABYTES} MB"
            raise RockskipError(f"the snapshot's facts unfold to more than {limit}", reader.file, line[0])
    return [fact for line in lines for fact in unfolded(line)]


def _entries(
    reader: Reader, title: str, entry: re.Pattern[str], expected: str
) -> Iterator[tuple[NumberedLine, list[str]]]:
    for line in reader.indented() if reader.optional(re.compile(title)) else ():
        match = entry.fullmatch(line[1])
        if not match:
            raise reader.damaged(expected, line)
        yield line, [_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text) for text in match.groups("")]
