"""Which ops and edges a drawing of a change shows. The page lays them out with dagre."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from pytest_rockskip.graphs.diff.comparison import Diff
from pytest_rockskip.graphs.statements import SOURCES, Statement

MAX_NODES = 36
_MAX_SEEDS = 1_000
_MAX_NEIGHBOURS = 4
_RETURN = "return"

# The function that holds a value, its name, and its op.
_Key = tuple[str, str, str]


class DrawnNode(NamedTuple):
    state: str  # "added", "removed", "changed" or "same"
    op: str
    name: str
    type: str
    row: int  # of the diff


@dataclass(frozen=True)
class DrawnPart:
    """Ops that hang together."""

    nodes: tuple[DrawnNode, ...]
    edges: tuple[tuple[int, int, str], ...]  # from, to, and "added", "removed" or "same"
    times: int  # how often the graph has this very change, as in each of a model's layers


@dataclass(frozen=True)
class Drawing:
    parts: tuple[DrawnPart, ...]
    left_out: int  # changed ops that no part stands for
    repeated: int  # changed ops that only repeat these, in other layers


@dataclass(frozen=True)
class _Value:
    statement: Statement
    inputs: tuple[_Key, ...]
    row: int


class _Overlay:
    """The old graph and the new one, on top of each other."""

    def __init__(self, old: dict[_Key, _Value], new: dict[_Key, _Value]) -> None:
        self._old, self._values = old, old | new
        self._states = {key: _value_state(old.get(key), new.get(key)) for key in self._values}
        old_edges, new_edges = _edges(old), _edges(new)
        self._edges = {edge: _state(edge in old_edges, edge in new_edges) for edge in old_edges | new_edges}
        self._neighbours: dict[_Key, list[_Key]] = defaultdict(list)
        for (source, user), state in sorted(self._edges.items(), key=lambda item: item[1] == "same"):
            # A forward graph returns every saved tensor, and few of those have to do with the change.
            if user[2] != _RETURN or state != "same":
                self._neighbours[user].append(source)
                self._neighbours[source].append(user)

    def changed(self) -> list[_Key]:
        """Inputs come last: they stand ahead of all ops, and the ops that take them bring them along."""
        found = [key for key, state in self._states.items() if state != "same"]
        return sorted(found, key=lambda key: (key[2] in SOURCES, self._values[key].row))

    def row_of(self, key: _Key) -> int:
        return self._values[key].row

    def rewired(self) -> list[_Key]:
        """Ops that are as they were but for where an input comes from."""
        users = dict.fromkeys(user for (_, user), state in self._edges.items() if state != "same")
        return [key for key in users if self._states[key] == "same"]

    def around(self, key: _Key) -> list[_Key]:
        near = self._neighbours[key]
        if self._states[key] == "same":
            near = [source for source in near if self._edges.get((source, key), "same") != "same"]
        return [key, *near[:_MAX_NEIGHBOURS]]

    def connected(self, keys: list[_Key]) -> Iterator[list[_Key]]:
        """Split into the sets that hang together, keeping the order within and between them."""
        unseen = {key: at for at, key in enumerate(keys)}
        for start in keys:
            found = [(unseen.pop(start), start)] if start in unseen else []
            for _, key in found:
                found += [(unseen.pop(near), near) for near in self._neighbours[key] if near in unseen]
            if found:
                yield [key for _, key in sorted(found)]

    def part(self, keys: list[_Key], times: int = 1) -> DrawnPart:
        places = {key: at for at, key in enumerate(keys)}
        edges = [
            (places[source], places[user], self._edges[source, user])
            for user in keys
            for source in self._neighbours[user]
            if source in places and (source, user) in self._edges
        ]
        nodes = [_node(self._states[key], self._old.get(key), self._values[key]) for key in keys]
        return DrawnPart(tuple(nodes), tuple(edges), times)


def draw(diff: Diff, repeated: Container[int] = ()) -> Drawing | None:
    """Without the `repeated` rows. None where no op or edge changed, or where a whole graph came or went."""
    # Kernels write into their arguments, so an outline's names do not say which way values flow.
    if diff.stage == "inductor":
        return None
    old, new = _values(row.old for row in diff.rows), _values(row.new for row in diff.rows)
    if not old or not new:
        return None
    overlay = _Overlay(old, new)
    every = overlay.changed()
    changed = [key for key in every if overlay.row_of(key) not in repeated]
    rewired = [key for key in overlay.rewired() if overlay.row_of(key) not in repeated]
    # A `return` is rewired to every layer's saved values, and would draw those of the folded ones too.
    seeds = [*changed, *(key for key in rewired if not (repeated and key[2] == _RETURN))][:_MAX_SEEDS]
    alike: dict[Hashable, list[list[_Key]]] = defaultdict(list)
    for keys in overlay.connected(list(dict.fromkeys(key for seed in seeds for key in overlay.around(seed)))):
        part = overlay.part(keys)
        alike[tuple((node.state, node.op, node.type) for node in part.nodes), part.edges].append(keys)

    parts, room, left_out = [], MAX_NODES, set(changed)
    for copies in alike.values():
        if room > _MAX_NEIGHBOURS:
            parts.append(overlay.part(copies[0][:room], len(copies)))
            left_out.difference_update(*(keys[:room] for keys in copies))
            room -= len(copies[0])
    return Drawing(tuple(parts), len(left_out), len(every) - len(changed)) if parts else None


def _values(statements: Iterable[Statement | None]) -> dict[_Key, _Value]:
    values: dict[_Key, _Value] = {}
    by_name: dict[tuple[str, str], _Key] = {}
    for row, statement in _with_returns_joined(statements):
        function = statement.function
        inputs = tuple(by_name[function, word] for word in statement.reads if (function, word) in by_name)
        by_name[function, statement.name] = key = (function, statement.name, statement.op)
        values[key] = _Value(statement, inputs, row)
    return values


def _with_returns_joined(statements: Iterable[Statement | None]) -> Iterator[tuple[int, Statement]]:
    """The values with their rows. A `return` is drawn as one op, however many lines it takes."""
    present = ((row, statement) for row, statement in enumerate(statements) if statement)
    for kind, run in groupby(present, lambda pair: pair[1].kind):
        if kind == "value":
            yield from run
        elif kind == "return":
            (row, first), *rest = run
            returned = [word for _, line in ((row, first), *rest) for word in line.reads]
            joined = ", ".join(returned)
            yield row, replace(first, text=joined, op=_RETURN, arguments=joined)


def _edges(values: dict[_Key, _Value]) -> dict[tuple[_Key, _Key], None]:
    """A dictionary for its order, which decides the layout."""
    return {(source, key): None for key, value in values.items() for source in value.inputs}


def _state(in_old: bool, in_new: bool) -> str:
    return "same" if in_old and in_new else "added" if in_new else "removed"


def _value_state(old: _Value | None, new: _Value | None) -> str:
    if old is None or new is None:
        return _state(old is not None, new is not None)
    if old.statement.type == new.statement.type and (
        old.statement == new.statement or _only_rewired(old, new)
    ):
        return "same"
    return "changed"


def _only_rewired(old: _Value, new: _Value) -> bool:
    """Whether the edges tell it all. They do not show a scalar, or two inputs that swapped places."""
    if set(old.inputs) == set(new.inputs):
        return False
    return old.statement.op == _RETURN or _without_inputs(old) == _without_inputs(new)


def _without_inputs(value: _Value) -> str:
    arguments = value.statement.arguments
    for _, name, _ in sorted(value.inputs, key=lambda key: -len(key[1])):
        arguments = arguments.replace(name, "")
    return arguments


def _node(state: str, old: _Value | None, latest: _Value) -> DrawnNode:
    line = latest.statement
    was = f"{old.statement.type} \N{RIGHTWARDS ARROW} " if old and old.statement.type != line.type else ""
    return DrawnNode(state, line.op, line.name, was + line.type, latest.row)
