"""Which ops and edges a drawing of a change shows. The page lays them out with dagre."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from pytest_rockskip.graphs.changes.comparison import Diff
from pytest_rockskip.graphs.lines import Line, parse_line, words_in

MAX_CHANGED = 24
_MAX_NEIGHBOURS = 4
_RETURN = "return"

# The function that holds a value, its name, and its op.
_Key = tuple[str, str, str]


@dataclass(frozen=True)
class Node:
    state: str  # "added", "removed", "changed" or "same"
    op: str
    name: str
    type: str
    row: int  # of the diff


@dataclass(frozen=True)
class Drawing:
    nodes: tuple[Node, ...]
    edges: tuple[tuple[int, int, str], ...]  # from, to, and "added", "removed" or "same"
    left_out: int  # changed ops beyond the first few


@dataclass(frozen=True)
class _Value:
    line: Line
    inputs: tuple[_Key, ...]
    row: int


def draw(diff: Diff) -> Drawing | None:
    """None where the changed lines are not ops, or where a whole graph came or went."""
    old, new = _values(row.old for row in diff.rows), _values(row.new for row in diff.rows)
    if not old or not new:
        return None
    values = old | new
    changed = [key for key in values if key not in old or key not in new or old[key].line != new[key].line]
    if not changed:
        return None
    changed.sort(key=lambda key: values[key].row)

    old_edges, new_edges = _edges(old), _edges(new)
    edges = {edge: _state(edge in old_edges, edge in new_edges) for edge in old_edges | new_edges}
    states = {key: _value_state(old.get(key), new.get(key)) for key in changed[:MAX_CHANGED]}
    neighbours = defaultdict(list)
    for (source, user), state in sorted(edges.items(), key=lambda item: item[1] == "same"):
        # A forward graph returns every saved tensor, and few of those have to do with the change.
        if user[2] != _RETURN or state != "same":
            neighbours[user].append(source)
        neighbours[source].append(user)
    for key in list(states):
        for near in neighbours[key][:_MAX_NEIGHBOURS]:
            # An op that merely takes another input is itself a neighbour: only that input joins it.
            if states[key] != "same" or edges.get((near, key), "same") != "same":
                states.setdefault(near, _value_state(old.get(near), new.get(near)))

    shown = {key: at for at, key in enumerate(sorted(states, key=lambda key: values[key].row))}
    return Drawing(
        tuple(_node(states[key], old.get(key), values[key]) for key in shown),
        tuple((shown[a], shown[b], state) for (a, b), state in edges.items() if a in shown and b in shown),
        sum(key not in shown and _value_state(old.get(key), new.get(key)) != "same" for key in changed),
    )


def _values(lines: Iterable[str | None]) -> dict[_Key, _Value]:
    values: dict[_Key, _Value] = {}
    function, by_name = "", dict[str, _Key]()
    for row, text in enumerate(lines):
        if text and text.startswith("def "):
            function, by_name = text.partition("(")[0], {}
        elif text and (parsed := _parse(text)):
            line, words = parsed
            inputs = tuple(by_name[word] for word in words if word in by_name)
            by_name[line.name] = key = (function, line.name, line.op)
            values[key] = _Value(line, inputs, row)
    return values


# Most lines stand on both sides, and in many tests.
@lru_cache(maxsize=20_000)
def _parse(text: str) -> tuple[Line, list[str]] | None:
    returned = text.removeprefix(f"    {_RETURN} ")
    line = parse_line(text) if returned == text else Line("", "", _RETURN, returned)
    return (line, words_in(line.arguments)) if line else None


def _edges(values: dict[_Key, _Value]) -> dict[tuple[_Key, _Key], None]:
    """A dictionary for its order, which decides the layout."""
    return {(source, key): None for key, value in values.items() for source in value.inputs}


def _state(in_old: bool, in_new: bool) -> str:
    return "same" if in_old and in_new else "added" if in_new else "removed"


def _value_state(old: _Value | None, new: _Value | None) -> str:
    if old is None or new is None:
        return _state(old is not None, new is not None)
    if old.line.type == new.line.type and (old.line == new.line or _only_rewired(old, new)):
        return "same"
    return "changed"


def _only_rewired(old: _Value, new: _Value) -> bool:
    """Whether the edges tell it all. They do not show a scalar, or two inputs that swapped places."""
    if set(old.inputs) == set(new.inputs):
        return False
    return old.line.op == _RETURN or _without_inputs(old) == _without_inputs(new)


def _without_inputs(value: _Value) -> str:
    arguments = value.line.arguments
    for _, name, _ in sorted(value.inputs, key=lambda key: -len(key[1])):
        arguments = arguments.replace(name, "")
    return arguments


def _node(state: str, old: _Value | None, latest: _Value) -> Node:
    line = latest.line
    was = f"{old.line.type} \N{RIGHTWARDS ARROW} " if old and old.line.type != line.type else ""
    return Node(state, line.op, line.name, was + line.type, latest.row)
