"""The modes of parity of a run or a test. It stands apart, so that rules can ask without loading parity."""

from __future__ import annotations

from collections.abc import Iterable

import pytest

_MODES = pytest.StashKey[set[str]]()


def parity_of_run(config: pytest.Config) -> str:
    """Empty if it is off."""
    mode: str = config.getoption("rockskip_parity") or config.getini("rockskip_parity")
    return "" if mode == "off" else mode


def note_parity_modes(item: pytest.Item, modes: Iterable[str]) -> None:
    item.stash.setdefault(_MODES, set()).update(modes)


def parity_modes_of(item: pytest.Item) -> set[str]:
    return item.stash.get(_MODES, set())
