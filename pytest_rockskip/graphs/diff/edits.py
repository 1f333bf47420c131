"""Telling the lines that an edit touched from those that only follow from it, by taking other values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

from pytest_rockskip.alignment import common_ends
from pytest_rockskip.graphs.diff.comparison import Diff
from pytest_rockskip.graphs.statements import SOURCES, Place, Statement

# By function and name.
Values = Mapping[tuple[str, str], Statement]

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^,'"()\[\]{}]+|.""")
_COUNTER = re.compile(r"_\d+$")


def values_in(statements: Sequence[Statement]) -> Values:
    return {(one.function, one.name): one for one in statements if one.name}


def is_op(statement: Statement | None) -> bool:
    return statement is not None and statement.kind == "value" and statement.op not in SOURCES


def inputs_of(statement: Statement, values: Values) -> list[Statement]:
    return [values[key] for word in statement.reads if (key := (statement.function, word)) in values]


def without_shape(statement: Statement, values: Values) -> str:
    """Its arguments, with `#` for the sizes that spell out a new shape, as those of `view` and `zeros` do.

    The type holds those sizes already. Any other number is a scalar, even if it equals a size.
    """
    shapes, arguments = statement.shapes, statement.arguments
    if len(shapes) != 1 or not any(shapes[0]) or not any(map(str.isdigit, arguments)):
        return arguments
    if any(shapes == value.shapes for value in inputs_of(statement, values)):
        return arguments
    sizes = ", ".join(f"(?:{re.escape(size)}|-1)" for size in shapes[0])
    spelled = re.compile(rf"(?<![\w./%=-]){sizes}(?![\w./%])")
    return spelled.sub(lambda found: re.sub(r"(?<![\w-])\d+", "#", found[0]), arguments, count=1)


def literals(statement: Statement, values: Values) -> tuple[str, ...]:
    """The arguments that are neither the graph's values nor the result's shape."""
    arguments, depth = [""], 0
    for token in _TOKEN.findall(without_shape(statement, values)):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and not depth:
            arguments.append("")
        else:
            arguments[-1] += token
    return tuple(
        text
        for text in map(str.strip, arguments)
        if text and not re.search(r"""^[^'"]*#""", text)
        if not inputs_of(Statement(text, function=statement.function, arguments=text), values)
    )


class _Edits:
    """A diff's changed ops, each known by what it does rather than by its name, which an insertion shifts."""

    def __init__(self, diff: Diff) -> None:
        self.rows = [row for row in diff.changed_rows if any(map(is_op, row)) and not _is_only_retyped(*row)]
        self.old, self.new = values_in(diff.old), values_in(diff.new)
        before = Counter(_deed(row.old, self.old) for row in self.rows if row.old)
        after = Counter(_deed(row.new, self.new) for row in self.rows if row.new)
        self._gone, self._added = before - after, after - before

    def is_gone(self, old: Statement) -> bool:
        return _deed(old, self.old) in self._gone

    def is_added(self, new: Statement) -> bool:
        return _deed(new, self.new) in self._added


def _is_only_retyped(old: Statement | None, new: Statement | None) -> bool:
    return bool(old and new and (old.name, old.op, old.arguments) == (new.name, new.op, new.arguments))


def _deed(statement: Statement, values: Values) -> Hashable:
    return statement.module, statement.op, literals(statement, values)


def changed_scalars(diffs: Sequence[Diff]) -> Iterator[str]:
    """Such as "mul: 2 -> 8", for each op that is as it was but for a number, a flag or another literal."""
    for edits in map(_Edits, diffs):
        for old, new in edits.rows:
            if old and new and old.op == new.op and edits.is_gone(old) and edits.is_added(new):
                sides = literals(old, edits.old), literals(new, edits.new)
                head, tail = common_ends(*sides)
                before, after = (", ".join(side[head : len(side) - tail]) for side in sides)
                op = _COUNTER.sub("", re.split(r"[./]", new.name)[-1])
                if before and after:
                    yield f"{op}: {before} -> {after}"
                elif before or after:
                    yield f"{op}: {before or after} is {'gone' if before else 'new'}"


def first_place(diffs: Sequence[Diff]) -> tuple[str, Place] | None:
    """Where the first op that differs is: "at" the user's line, or if it is gone, "near" a neighbour's."""
    for diff in diffs:
        placed = [(at, row.new.place) for at, row in enumerate(diff.rows) if row.new and row.new.place]
        changed = [at for at, row in enumerate(diff.rows) if row.changed and any(map(is_op, row))]
        if placed and changed:
            at, place = next((pair for pair in placed if pair[0] >= changed[0]), placed[-1])
            return "at" if at == changed[0] else "near", place
    return None


def edited_places(diffs: Sequence[Diff]) -> list[Place]:
    """The first place that differs, then the user's lines of all ops that are new or take new literals."""
    first = first_place(diffs)
    if first is None:
        return []
    places = [first[1]]
    # A graph that a break cut off is new as a whole, though none of its lines were edited.
    for edits in (_Edits(diff) for diff in diffs if diff.old):
        places += [new.place for _, new in edits.rows if new and new.place and edits.is_added(new)]
    return list(dict.fromkeys(places))
