"""What fixtures of a wider scope compiled counts for each test that uses them."""

from __future__ import annotations

from dataclasses import replace

from pytest_rockskip.graphs.program import Program
from pytest_rockskip.graphs.snapshot import Modules


def with_fixtures(program: Program) -> Program:
    """One program, as if the test had compiled it all."""
    every = (*(_costs_under(name, each) for name, each in program.fixtures.items()), program)
    modules = [each.modules for each in every]
    return replace(
        program,
        fixtures={},
        facts=tuple(fact for each in every for fact in each.facts),
        expenses=tuple(expense for each in every for expense in each.expenses),
        compiles=tuple(compiled for each in every for compiled in each.compiles),
        events=tuple(event for each in every for event in each.events),
        functions=tuple(function for each in every for function in each.functions),
        modules=Modules(
            sum(each.compiled for each in modules),
            sum(each.total for each in modules),
            sum(each.models for each in modules),
        ),
    )


def _costs_under(name: str, fixture: Program) -> Program:
    """Put the fixture's name before each subject, since the test may call the same function."""
    return replace(
        fixture,
        facts=tuple(replace(fact, subject=f"{name}: {fact.subject}") for fact in fixture.facts),
        expenses=tuple(replace(one, function=f"{name}: {one.function}") for one in fixture.expenses),
    )
