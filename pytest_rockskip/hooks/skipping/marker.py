"""`@pytest.mark.rockskip(...)` as a rule."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import pytest

from pytest_rockskip.hooks.node_ids import path_in_root
from pytest_rockskip.platform.value import KEYS
from pytest_rockskip.skips.fields import FIELDS, Place, parse_rule
from pytest_rockskip.skips.rule import Rule
from pytest_rockskip.suggest import unknown

_ARGUMENTS = (*KEYS, *(field for field in FIELDS if field != "tests"))


def marker_rules(item: pytest.Item, tags: Collection[str] | None) -> list[Rule]:
    """One rule for each marker on the test, its classes and its module."""
    rules = []
    for node, mark in item.iter_markers_with_node("rockskip"):
        marked = node if isinstance(node, pytest.Item | pytest.Class | pytest.Module) else item
        path, line, _ = marked.reportinfo()
        place = Place(path_in_root(item.config, Path(path)), {(): max(line or 0, 0) + 1})
        rules.append(_parse_marker(mark, place, tags))
    return rules


def _parse_marker(mark: pytest.Mark, place: Place, tags: Collection[str] | None) -> Rule:
    if mark.args:
        raise place.error('the rockskip marker takes only keywords, such as gpu="gfx942", reason="..."')
    for name in mark.kwargs:
        if name not in _ARGUMENTS:
            raise place.error(unknown("argument of the rockskip marker", name, _ARGUMENTS))
    # None is how Python leaves a field out. Not so for a condition, which would then hold everywhere.
    fields = {
        name: value
        for name, value in mark.kwargs.items()
        if name not in KEYS and (value is not None or name == "when")
    }
    if when := {name: value for name, value in mark.kwargs.items() if name in KEYS}:
        if "when" in fields:
            raise place.error("give the rockskip marker its condition as keywords or as when=, not both")
        fields["when"] = when
    return parse_rule(fields, place, tags)
