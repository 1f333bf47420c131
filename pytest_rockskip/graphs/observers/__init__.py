"""The observers that make a `Program`. Each has one topic, and none imports another.

A new one is a module with an `Observer` that takes a `Wanted`, and a line in `observers_for`.
"""

from __future__ import annotations

from collections.abc import Sequence

from pytest_rockskip.graphs.naming import Naming
from pytest_rockskip.graphs.observers.budget import BudgetObserver
from pytest_rockskip.graphs.observers.cost import CostObserver
from pytest_rockskip.graphs.observers.facts.next_call import NextCallObserver
from pytest_rockskip.graphs.observers.facts.numbers import NumberObserver
from pytest_rockskip.graphs.observers.facts.results import ResultObserver
from pytest_rockskip.graphs.observers.functions import FunctionObserver
from pytest_rockskip.graphs.observers.graphs import GraphObserver
from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.torch_api.events import Observer
from pytest_rockskip.graphs.wanted import Wanted


def observers_for(wanted: Wanted) -> list[Observer]:
    kinds = {
        BudgetObserver: True,
        CostObserver: wanted.detail == "cost",
        GraphObserver: wanted.graphs,
        FunctionObserver: not wanted.graphs,
        NextCallObserver: True,
        NumberObserver: wanted.later_stages,
        ResultObserver: wanted.later_stages,
    }
    return [wanted.naming] * wanted.graphs + [kind(wanted) for kind, is_wanted in kinds.items() if is_wanted]


def program_from(observers: Sequence[Observer]) -> Program:
    """Ask each observer what it found. `Naming` comes last, as it gives the labels their final form."""
    __tracebackhide__ = True
    program = Program((), ())
    for observer in sorted(observers, key=lambda each: isinstance(each, Naming)):
        program = observer.finish(program)
    return program
