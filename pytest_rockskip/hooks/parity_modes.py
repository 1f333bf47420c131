"""Which modes of parity a test ran under. It stands apart, so that rules can ask without loading parity."""

from __future__ import annotations

from collections.abc import Iterable

import pytest

_MODES = pytest.StashKey[set[str]]()


def note_parity_modes(item: pytest.Item, modes: Iterable[str]) -> None:
    item.stash.setdefault(_MODES, set()).update(modes)


def parity_modes_of(item: pytest.Item) -> set[str]:
    return item.stash.get(_MODES, set())
