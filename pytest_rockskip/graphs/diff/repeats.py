"""The changed lines that only repeat earlier ones, as each layer of a model repeats the first."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

from pytest_rockskip.graphs.diff.comparison import LinePair

# Fewer are easier to read than a note that says they were left out.
_FEWEST_FOLDED = 12

# The first index in the path of a module or a parameter: the 3 of `layers.3.mlp.0/mm_0`.
_LAYER = re.compile(r"(?<![\w./])(?=self\.|[\w.]+/)((?:[^\W\d]\w*\.)*)(\d{1,9})(?=[./])")
# Values outside any module are counted through the whole graph: `bw.add_13`, or an outline's `buffer_7`.
_COUNTER = re.compile(r"(?<![\w./])((?:bw\.)?[^\W\d]\w*_)\d+(?![\w./(])")


def repeated_layers(rows: Sequence[LinePair]) -> tuple[set[int], dict[int, list[int]]]:
    """The rows that only repeat an earlier layer's change, and by that one's last row, which layers do."""
    changed = [(at, row) for at, row in enumerate(rows) if row.changed]
    repeated: set[int] = set()
    firsts: dict[str, tuple[int, list[int]]] = {}
    for layer, group in groupby(changed, lambda pair: layer_of(pair[1])):
        if layer is not None:
            run = dict(group)
            text = "\n".join(side.text if side else "" for row in run.values() for side in row)
            last, layers = firsts.setdefault(_counted_from(layer, text), (max(run), []))
            if last not in run:
                repeated.update(run)
                layers.append(layer)
    return repeated, {last: layers for last, layers in firsts.values() if layers}


def repeated_lines(rows: Sequence[LinePair]) -> dict[int, int | None]:
    """The changed rows that read like earlier ones but for the indices in names, each with its layer.

    This also finds them in backward and in Inductor's stages, where layers interleave. It overlooks which
    counted value a line takes, so it serves only a reader who can unfold them.
    """
    seen: set[tuple[int, str]] = set()
    repeated = {}
    for at, row in enumerate(rows):
        if row.changed:
            layers = [_LAYER.search(side.text) if side else None for side in row]
            forms = {
                (which, _COUNTER.sub(r"\1", _counted_from(int(layer[2]), side.text) if layer else side.text))
                for which, (side, layer) in enumerate(zip(row, layers, strict=True))
                if side
            }
            if forms <= seen:
                repeated[at] = next((int(layer[2]) for layer in layers if layer), None)
            seen |= forms
    return repeated if len(repeated) >= _FEWEST_FOLDED else {}


def layer_of(row: LinePair) -> int | None:
    statement = row.new or row.old
    found = statement and _LAYER.match(statement.name)
    return int(found[2]) if found else None


def _counted_from(index: int, text: str) -> str:
    return _LAYER.sub(lambda layer: f"{layer[1]}{int(layer[2]) - index}", text)
