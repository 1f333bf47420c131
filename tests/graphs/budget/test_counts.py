from dataclasses import replace

import pytest

from pytest_rockskip.graphs.parts import is_better, is_worse
from pytest_rockskip.graphs.snapshot import Modules, Snapshot

BUDGET = Snapshot("budget", graphs=3, breaks=2, recompiles=1, fallbacks=1, modules=Modules(8, 10, 2))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (dict(breaks=3), "worse"),
        (dict(recompiles=2), "worse"),
        (dict(fallbacks=2), "worse"),
        (dict(breaks=0, fallbacks=2), "worse"),
        (dict(graphs=0, breaks=0, recompiles=0, fallbacks=0), "worse"),
        (dict(modules=Modules(5, 10, 2)), "worse"),
        (dict(modules=Modules(4, 5, 1)), "worse"),
        (dict(graphs=1), "same"),
        (dict(modules=Modules(7, 9, 2)), "same"),
        (dict(modules=Modules(9, 11, 2)), "same"),
        (dict(modules=Modules(8, 12, 2)), "same"),
        (dict(breaks=1), "better"),
        (dict(recompiles=0), "better"),
        (dict(fallbacks=0), "better"),
        (dict(modules=Modules(10, 10, 2)), "better"),
    ],
)
def test_what_counts(change, expected):
    new = replace(BUDGET, **change)
    assert (is_worse(BUDGET, new), is_better(BUDGET, new)) == (expected == "worse", expected == "better")
