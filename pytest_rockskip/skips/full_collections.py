"""Holds back Python's full garbage collections while pytest collects tests.

Each walks every test collected so far and frees next to nothing. Together they take a fifth of a large
suite's collection, which is more than the tables and syrupy add to it. Young objects are still collected.
"""

from __future__ import annotations

import gc
from collections.abc import Generator

import pytest

_NEVER = 1_000_000


class FullCollectionsHeldBack:
    @pytest.hookimpl(hookwrapper=True)
    def pytest_collection(self) -> Generator[None, object, None]:
        before = gc.get_threshold()
        gc.set_threshold(*before[:2], _NEVER)
        held_back = gc.get_threshold()
        yield
        now = gc.get_threshold()
        if now[2] == held_back[2]:  # else a test module has chosen its own
            gc.set_threshold(*now[:2], before[2])
