"""Writes a run of layers that differ only in their index once, and reads it back.

    for i in 1..15:
        layers.{i}/add_0: "f32[4]" = aten.add.Tensor(layers.{i-1}/add_0, bw.add_{13*i+2})
    end i

It works on text alone: lines repeat if they are the same but for numbers that change by the same
step each time. So it serves every stage, and unfolding gives back the very lines.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from pytest_rockskip.graphs.formats.reader import MAX_MEGABYTES, NumberedLine
from pytest_rockskip.messages import RockskipError
from pytest_rockskip.secrecy import masked

MAX_UNFOLDED_LINES = 2_000_000

_INDICES = "ijk"  # by depth, as for the experts within each layer
_MIN_ROUNDS = 3  # any two numbers are a progression
_MIN_LINES_SAVED = 12  # fewer are easier to read as they are
_PERIODS_TRIED = 16

_NUMBER = re.compile(r"(?<![0-9])(0|[1-9][0-9]{0,8})(?![0-9])")
_FOR = re.compile(r"for ([ijk]) in ([0-9]{1,9})\.\.([0-9]{1,9}):")
_BRACES = re.compile(r"\{\{|\}\}|\{[^{}]*\}|[{}]")
_TERM = r"(?:[0-9]{1,20}\*[ijk]|[ijk]|[0-9]{1,20})"
_SUM = re.compile(rf"\{{-?{_TERM}(?:[+-]{_TERM}){{0,3}}\}}")
_SIGNED_TERM = re.compile(r"([+-]?)(?=\w)([0-9]*)\*?([ijk]?)")


class _Line(NamedTuple):
    """Each number is its constant, plus its factor times the index for each loop around the line."""

    words: tuple[str, ...]  # around the numbers
    constants: tuple[int, ...]
    factors: tuple[tuple[int, ...], ...] = ()  # by loop, then by number


def fold(lines: Sequence[str]) -> list[str]:
    """Takes lines that are indented or a `def`, so that none can be mistaken for a loop's own."""
    parts = map(_NUMBER.split, lines)
    return list(_folded([_Line(tuple(part[::2]), tuple(map(int, part[1::2]))) for part in parts], 0))


def _folded(lines: list[_Line], depth: int) -> Iterator[str]:
    runs, at = _Runs(lines), 0
    while at < len(lines):
        period, end = runs.best_from(at) if depth < len(_INDICES) else (0, at)
        if not period:
            yield _text(lines[at])
            at += 1
            continue
        start = at + _start_of_a_layer(_layer_indices(lines, at, period))
        if not _pays(period, end - start):
            start = at
        rounds = (end - start) // period
        yield from _folded(lines[at:start], depth)
        yield from _loop(lines, start, period, rounds, depth)
        at = start + rounds * period


def _pays(period: int, length: int) -> bool:
    rounds = length // period
    return rounds >= _MIN_ROUNDS and (rounds - 1) * period >= _MIN_LINES_SAVED


class _Runs:
    """Finds where lines repeat. Each period scans a line at most once."""

    def __init__(self, lines: list[_Line]) -> None:
        patterns: dict[object, int] = {}
        self._patterns = [patterns.setdefault((line.words, line.factors), len(patterns)) for line in lines]
        self._numbers = [line.constants for line in lines]
        self._scanned: dict[int, int] = {}
        self._next_alike = [len(lines)] * len(lines)
        latest: dict[int, int] = {}
        for at in reversed(range(len(lines))):
            self._next_alike[at] = latest.get(self._patterns[at], len(lines))
            latest[self._patterns[at]] = at

    def best_from(self, start: int) -> tuple[int, int]:
        """The period of the run that saves the most lines, and its end. The period is 0 if there is none."""
        best_period, best_end, most_saved, alike = 0, start, 0, start
        for _ in range(_PERIODS_TRIED):
            alike = self._next_alike[alike]
            period = alike - start
            if start + _MIN_ROUNDS * period > len(self._patterns):
                break
            if alike < best_end and period % best_period == 0:
                continue
            end = self._end(start, period)
            saved = ((end - start) // period - 1) * period
            if _pays(period, end - start) and saved > most_saved:
                best_period, best_end, most_saved = period, end, saved
        return best_period, best_end

    def _end(self, start: int, period: int) -> int:
        patterns, numbers = self._patterns, self._numbers
        at = max(start, self._scanned.get(period, 0))
        while at + 2 * period < len(patterns):
            second, third = at + period, at + 2 * period
            if not patterns[at] == patterns[second] == patterns[third]:
                break
            if any(
                a + c != 2 * b for a, b, c in zip(numbers[at], numbers[second], numbers[third], strict=True)
            ):
                break
            at += 1
        self._scanned[period] = at
        return at + 2 * period


class _LayerIndex(NamedTuple):
    offset: int  # of the line within its round
    value: int
    step: int


def _layer_indices(lines: list[_Line], start: int, period: int) -> list[_LayerIndex]:
    """For each line of a round, the first number of a module's path that changes from round to round."""
    found = []
    for offset in range(period):
        line, later = lines[start + offset], lines[start + offset + period]
        for place, (value, next_value) in enumerate(zip(line.constants, later.constants, strict=True)):
            if value != next_value:
                if line.words[place + 1].startswith((".", "/")):
                    found.append(_LayerIndex(offset, value, next_value - value))
                break
    return found


def _start_of_a_layer(indices: list[_LayerIndex]) -> int:
    """A run may begin within a layer. A loop reads better, and moves less in an edit, if it does not."""
    if not indices or indices[-1].value - indices[-1].step != indices[0].value:
        return 0
    return next((index.offset for index in indices if index.value != indices[0].value), 0)


def _loop(lines: list[_Line], start: int, period: int, rounds: int, depth: int) -> Iterator[str]:
    """The lines of one loop. Its index follows the layers' numbers, so it counts down in backward."""
    _, value, step = next(iter(_layer_indices(lines, start, period)), _LayerIndex(0, 0, 1))
    first, direction = value // abs(step), step // abs(step)
    body = []
    for line, later in zip(lines[start : start + period], lines[start + period :], strict=False):
        factors = tuple((b - a) * direction for a, b in zip(line.constants, later.constants, strict=True))
        constants = tuple(a - factor * first for a, factor in zip(line.constants, factors, strict=True))
        body.append(_Line(line.words, constants, (*line.factors, factors)))
    yield f"for {_INDICES[depth]} in {first}..{first + direction * (rounds - 1)}:"
    yield from _folded(body, depth + 1)
    yield f"end {_INDICES[depth]}"


def _text(line: _Line) -> str:
    words = (
        [word.replace("{", "{{").replace("}", "}}") for word in line.words] if line.factors else line.words
    )
    numbers = [
        _sum(constant, factors) for constant, *factors in zip(line.constants, *line.factors, strict=True)
    ]
    return "".join(word + number for word, number in zip(words, [*numbers, ""], strict=True))


def _sum(constant: int, factors: list[int]) -> str:
    pairs = zip(factors, _INDICES, strict=False)
    terms = [
        f"{factor:+}*{index}".replace("+1*", "+").replace("-1*", "-") for factor, index in pairs if factor
    ]
    if not terms:
        return str(constant)
    if constant:
        terms.insert(0 if terms[0][0] == "-" else len(terms), f"{constant:+}")
    return "{" + "".join(terms).removeprefix("+") + "}"


class _Template(NamedTuple):
    number: int
    text: str  # for `str.format`
    sums: list[list[int]]  # the factors of i, j and k, and the constant


@dataclass
class _Loop:
    line: int
    indices: range
    body: list[NumberedLine | _Template | _Loop] = field(default_factory=list)


def unfold(lines: Sequence[NumberedLine], file: str | Path) -> list[NumberedLine]:
    """Each line keeps the number of the one that stands for it in the file."""
    unfolded: list[NumberedLine] = []
    _expand(_parsed(lines, file), (), unfolded)
    return unfolded


def _parsed(lines: Sequence[NumberedLine], file: str | Path) -> _Loop:
    """Also measures what the loops stand for, so that too much is refused before any of it is built."""
    loops, times, count, size = [_Loop(0, range(1))], 1, 0, 0

    def damaged(cause: str) -> RockskipError:
        return RockskipError(f"the snapshot is damaged: {cause}, found {masked(text)[:60]!r}", file, number)

    for number, text in lines:
        in_use = _INDICES[: len(loops) - 1]
        if text.startswith("for "):
            head = _FOR.fullmatch(text)
            if not head or not _INDICES.startswith(in_use + head[1]):
                raise damaged("expected 'for i in N..M:', with j and then k in the loops within it")
            first, last = int(head[2]), int(head[3])
            loop = _Loop(number, range(first, last + 1) if first <= last else range(first, last - 1, -1))
            loops[-1].body.append(loop)
            loops.append(loop)
            times *= len(loop.indices)
        elif not in_use:
            if text.startswith("end "):
                raise damaged("expected a 'for' line before this one")
            loops[0].body.append((number, text))
        elif text == f"end {in_use[-1]}" and loops[-1].body:
            times //= len(loops.pop().indices)
        elif text.startswith((" ", "def ")):
            template = _template(number, text, in_use)
            if not template:
                raise damaged(
                    f"expected '{{{{', '}}}}' or a sum such as '{{2*{in_use[-1]}+1}}' at each brace"
                )
            loops[-1].body.append(template)
            count, size = count + times, size + times * len(text)
            if count > MAX_UNFOLDED_LINES or size > MAX_MEGABYTES * 2**20:
                limit = f"{MAX_UNFOLDED_LINES:,} lines or {MAX_MEGABYTES} MB"
                raise RockskipError(f"the snapshot's loops unfold to more than {limit}", file, loops[-1].line)
        else:
            raise damaged(f"expected statements and 'end {in_use[-1]}' for the loop of line {loops[-1].line}")
    return loops[0]


def _template(number: int, text: str, indices: str) -> _Template | None:
    sums = []
    for braces in _BRACES.findall(text):
        if braces in ("{{", "}}"):
            continue
        if not _SUM.fullmatch(braces):
            return None
        sums.append([0] * 4)
        for sign, digits, index in _SIGNED_TERM.findall(braces):
            if index not in indices:
                return None
            sums[-1][_INDICES.index(index) if index else -1] += int(sign + (digits or "1"))
    return _Template(number, _BRACES.sub(lambda match: match[0] if len(match[0]) == 2 else "{}", text), sums)


def _expand(loop: _Loop, indices: tuple[int, ...], unfolded: list[NumberedLine]) -> None:
    i, j, k = (*indices, 0, 0, 0)[:3]
    for item in loop.body:
        if isinstance(item, _Loop):
            for index in item.indices:
                _expand(item, (*indices, index), unfolded)
        elif isinstance(item, _Template):
            numbers = [a * i + b * j + c * k + constant for a, b, c, constant in item.sums]
            unfolded.append((item.number, item.text.format(*numbers)))
        else:
            unfolded.append(item)
