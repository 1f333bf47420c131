"""How format 2 spells the facts of a call, and its notes."""

from __future__ import annotations

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

from pytest_rockskip.graphs.formats.v1.printer import natural_order
from pytest_rockskip.graphs.formats.v1.sizes import Symbols
from pytest_rockskip.graphs.program import CompileEvent, Program
from pytest_rockskip.graphs.snapshot import Fact, Note
from pytest_rockskip.graphs.statements import Place

_INTEGER = re.compile(r"([1-9]\d{0,17}|0)")
_SPANS = re.compile(r"(?<=\.)\[(\d{1,18}(?:[-,]\d{1,18})+)\]")
_LOWER_BOUND = re.compile(r"\A(\d+) <= (.*)")
_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")
_PATH = re.compile(r"""(?<![\w:/.])(?:/|[A-Za-z]:\\)(?:[^\s'"`:/\\]+[/\\])+[^\s'"`:/\\,)]+(?::\d+)?""")
# An address or an id(), and the number of a compile.
_OF_THIS_PROCESS = re.compile(r" at 0x[0-9a-fA-F]+|\A\d+/\d+(?:_\d+)?: ")
_IDENTITY = re.compile(r"\b(?:0x[0-9a-fA-F]{8,}|\d{10,})\b|(?<=, )\d{6,}(?=\))")


def facts_of(program: Program, symbols: Sequence[Symbols]) -> list[Fact]:
    """`symbols` are those that the graphs were printed with."""
    facts = {*program.facts, *_limits(program, symbols)}
    return sorted(_folded(facts), key=lambda f: (f.kind, natural_order(f.subject), f.subject, f.value))


def _limits(program: Program, symbols: Sequence[Symbols]) -> Iterator[Fact]:
    for number, (compiled, known) in enumerate(zip(program.compiles, symbols, strict=True), 1):
        if texts := {_LOWER_BOUND.sub(r"\2 >= \1", known.text(each)) for each in compiled.limits}:
            yield Fact("limit", f"sizes in graph {number}", ", ".join(sorted(texts, key=natural_order)))


def _folded(facts: Iterable[Fact]) -> list[Fact]:
    """Facts that differ only in an index share a line: `self.layers.[0-79].norm.eps`. Nothing is lost."""
    facts = list(facts)
    for position in reversed(range(max((fact.subject.count(".") + 1 for fact in facts), default=0))):
        groups: dict[tuple[str, str, str], dict[int, str]] = defaultdict(dict)
        pending, facts = facts, []
        for fact in pending:
            steps = fact.subject.split(".")
            if position and position < len(steps) and _INTEGER.fullmatch(steps[position]):
                around = ".".join([*steps[:position], ""]), ".".join(["", *steps[position + 1 :]])
                groups[(fact.kind, *around)][int(steps[position])] = fact.value
            else:
                facts.append(fact)
        for (kind, before, after), values in groups.items():
            facts += [
                Fact(kind, before + _spans(indices) + after, value) for indices, value in _shared(values)
            ]
    return facts


def _shared(values: dict[int, str]) -> list[tuple[list[int], str]]:
    indices = sorted(values)
    texts = [values[index] for index in indices]
    if len(texts) > 3 and texts[0] != texts[1] and _is_progression(texts):
        return [(indices, f"{texts[0]}, {texts[1]}, ..., {texts[-1]}")]
    by_value: dict[str, list[int]] = defaultdict(list)
    for index in indices:
        by_value[values[index]].append(index)
    return [(members, value) for value, members in by_value.items()]


def _is_progression(texts: list[str]) -> bool:
    """As `out1`, `out3`, `out5` are."""
    parts = [_INTEGER.split(text) for text in texts]
    if any(each[::2] != parts[0][::2] for each in parts):
        return False
    steps = {
        tuple(int(new) - int(old) for old, new in zip(one[1::2], following[1::2], strict=True))
        for one, following in itertools.pairwise(parts)
    }
    return len(steps) == 1


def _spans(indices: list[int]) -> str:
    if len(indices) == 1:
        return str(indices[0])
    runs = (list(run) for _, run in itertools.groupby(enumerate(indices), lambda item: item[1] - item[0]))
    return "[" + ",".join(f"{run[0][1]}-{run[-1][1]}" if run[1:] else str(run[0][1]) for run in runs) + "]"


def unfolded(fact: Fact, limit: int = 100_000) -> list[Fact]:
    """The facts that share its line, so that a change to one of them can be named. At most about `limit`."""
    spans = _SPANS.search(fact.subject)
    runs = [run.split("-") for run in spans[1].split(",")] if spans else []
    ranges = [range(int(run[0]), int(run[-1]) + 1) for run in runs]
    if not spans or not 0 < sum(map(len, ranges)) <= limit:
        return [fact]
    indices = list(itertools.chain(*ranges))
    before, after = fact.subject[: spans.start()], fact.subject[spans.end() :]
    return [
        each
        for index, value in zip(indices, _along(fact.value, len(indices)), strict=True)
        for each in unfolded(Fact(fact.kind, f"{before}{index}{after}", value), limit // len(indices))
    ]


def _along(value: str, count: int) -> list[str]:
    """The values of a progression of this length, or else the one value for each."""
    start, _, last = value.rpartition(", ..., ")
    items = start.split(", ")
    first, second = (
        _INTEGER.split(", ".join(half)) for half in (items[: len(items) // 2], items[len(items) // 2 :])
    )
    if first[::2] == second[::2]:
        pairs = list(enumerate(zip(first, second, strict=True)))
        values = [
            "".join(str(int(a) + n * (int(b) - int(a))) if at % 2 else a for at, (a, b) in pairs)
            for n in range(count)
        ]
        if start and values[-1] == last:
            return values
    return [value] * count


def note_of(event: CompileEvent, root: Path | None) -> Note:
    place = Place(event.file, event.line) if event.file else None
    cause = event.cause
    for folder in filter(None, (root, place and Path(event.file).parent)):
        if len(folder.parts) > 1:  # These may hold spaces, at which the pattern for other paths stops.
            cause = re.sub(
                rf"{re.escape(str(folder))}[/\\][\w./\\-]+(?::\d+)?", lambda m: _file_in(m[0], root), cause
            )
    cause = _PATH.sub(lambda match: _file_in(match[0], root), cause)
    cause = _IDENTITY.sub("...", _OF_THIS_PROCESS.sub("", cause))
    return Note(event.kind, _portable(Path(event.file), root), event.function, cause, place)


def _file_in(text: str, root: Path | None) -> str:
    return _portable(Path(re.sub(r":\d+\Z", "", text)), root)


def _portable(path: PurePath, root: Path | None) -> str:
    """A file's name as it is on every machine."""
    if installed := _INSTALLED.match(path.as_posix()):
        return path.as_posix()[installed.end() :]
    return path.relative_to(root).as_posix() if root and path.is_relative_to(root) else path.name
