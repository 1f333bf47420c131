"""The rules of the part "function", on made-up programs."""

from dataclasses import replace

import pytest

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.budget.functions import has_new_names, watched_names, with_runs
from pytest_rockskip.graphs.parts import is_better, is_worse, overruns
from pytest_rockskip.graphs.program import Compiled, CompileEvent, Program, UserFunction
from pytest_rockskip.graphs.snapshot import Origin
from pytest_rockskip.graphs.statements import Place

PLACE = Place("m.py", 3)
DISABLED = CompileEvent("break", "Skip calling `torch.compiler.disable()`d function", "m.py", 9, "f")


def program(text, events=()):
    """`f2` was given to torch.compile and has 2 breaks, `h` has ops inside another, and `p-` has none."""
    functions = [
        UserFunction(f"m.py::{word[0]}", PLACE, word[1:] != "-", int(word[1]) if word[1:].isdigit() else None)
        for word in text.split()
    ]
    return Program((Compiled(()),), events, origin=Origin("linux", "2.13.0", "cpu"), functions=(*functions,))


def budget(captured, **options):
    return formats.parse(formats.write(formats.render(captured, (), "budget", **options)[0]), "a.fx")


def checked(old, captured, ran=""):
    runs = [(f"m.py::{name}", PLACE) for name in ran]
    return formats.render(with_runs(captured, watched_names([old]), runs), (), "budget")[0]


@pytest.mark.parametrize(
    ("before", "after", "ran", "expected"),
    [
        ("f0 h", "f0", "h", ["h (m.py:3) now runs eagerly"]),
        ("f0 h", "f0", "", []),
        ("f0 h", "f0 h", "fh", []),
        ("f0 h", "f0 h-", "h", []),
        ("f0 p-", "f0", "p", []),
        ("f0 g0", "f0", "g", ["g (m.py:3) now runs eagerly"]),
        ("f0 g0", "f0", "", ["no longer compiled: g (m.py)"]),
        ("f0 g0", "a0", "", ["no longer compiled: f (m.py) or g (m.py)"]),
        ("f1 g1", "a2 f- g", "", []),
        ("f1", "f0 g1", "", []),
        ("f0 g2", "b0 a2", "", []),
        ("f0 g1", "f1 g0", "", ["breaks 0 -> 1 in f (m.py:3)"]),
        ("f0 g1", "a1 g0", "", ["breaks 0 -> 1 in a (m.py:3)"]),
        ("f1 g1", "a0 b2", "", ["breaks 1 -> 2 in b (m.py:3)"]),
    ],
)
def test_what_fails(before, after, ran, expected):
    old = budget(program(before))
    assert [sentence for _, sentence in overruns(old, checked(old, program(after), ran))] == expected


def test_an_accepted_loss_passes_and_its_repair_is_an_improvement():
    accepted = checked(budget(program("f0 h")), program("f0"), "h")
    assert checked(accepted, program("f0"), "h") == accepted
    assert is_better(accepted, checked(accepted, program("f0 h")))


def test_a_rename_is_no_improvement_but_worth_recording():
    old = budget(program("f0 h"))
    new = checked(old, program("a0 b"))
    assert (is_better(old, new), has_new_names(old, new), has_new_names(old, old)) == (False, True, False)


@pytest.mark.parametrize(
    ("before", "older_parts", "improves"),
    [("f2", {"function": 0}, False), ("f2", {}, True)],
)
def test_disabling_improves_only_if_no_op_can_have_been_lost(before, older_parts, improves):
    old = budget(program(before, (replace(DISABLED, cause="print"),) * 2), older_parts=older_parts)
    new = checked(old, program("f1", (DISABLED,)))
    assert (is_worse(old, new), is_better(old, new)) == (False, improves)


def test_a_name_that_is_a_secret_is_not_written(monkeypatch):
    monkeypatch.setenv("SERVICE_TOKEN", "plumtree4711abc")
    captured = replace(program(""), functions=(UserFunction("m.py::plumtree4711abc", PLACE, True, 0),))
    assert "plumtree" not in formats.write(budget(captured))
