"""Breaks, recompiles and frames left to eager mode, in full captures and in budgets alike."""

import functools
import inspect
import threading
from dataclasses import replace

import pytest
import torch
from torch._dynamo import graph_break

from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.formats.notes import note_of
from pytest_rockskip.graphs.program import CompileEvent
from tests.graphs.capture.capturing import captured, checked

in_both_modes = pytest.mark.parametrize("detail", ["full", "budget"])


def counts(snapshot):
    return snapshot.graphs, snapshot.breaks, snapshot.recompiles, snapshot.fallbacks


def compiled(fn, **options):
    return torch.compile(fn, **{"backend": "eager", **options})


def chatty(x):
    x = x.sin()
    graph_break()
    x = x.cos()
    print("second")
    return x.tan()


def looping(x):
    for _ in range(2):
        x = chatty(x)
    return x


@in_both_modes
def test_a_break_is_noted_with_its_file_function_and_line(detail):
    snapshot = checked(lambda x: chatty(x) + 1, torch.ones(2), detail=detail)

    first = inspect.getsourcelines(chatty)[1]
    assert counts(snapshot) == (4, 2, 0, 0)
    assert [(note.kind, note.file, note.function, note.place.line - first) for note in snapshot.notes] == [
        ("break", "test_events.py", "chatty", 2),
        ("break", "test_events.py", "chatty", 4),
    ]
    assert "print" in snapshot.notes[1].cause


@in_both_modes
def test_a_frame_that_dynamo_gives_up_on_is_named(detail):
    snapshot = checked(looping, torch.ones(2), detail=detail)

    assert (snapshot.breaks, snapshot.fallbacks) == (2, 1)
    assert [note.function for note in snapshot.notes if note.kind == "fallback"] == ["looping"]


@in_both_modes
def test_a_suppressed_backend_error_is_in_the_cause(detail):
    def broken(graph, inputs):
        raise ValueError("no kernel for sin")

    with torch._dynamo.config.patch(suppress_errors=True):
        snapshot = checked(lambda x: x.sin(), torch.ones(2), detail=detail, backend=broken)

    assert counts(snapshot) == (0, 1, 0, 1)
    assert {note.cause for note in snapshot.notes} == {
        "backend='broken' raised: ValueError: no kernel for sin"
    }


@pytest.mark.parametrize("options", [{"detail": "budget"}, {"unasked": True}])
def test_the_recompile_limit_is_one_fallback_however_long_the_loop(options):
    def body():
        fn = compiled(lambda x, text: x + len(text))
        with torch._dynamo.config.patch(recompile_limit=2):
            for length in range(6):
                fn(torch.ones(2), "a" * length)

    snapshot = captured(body, **options)

    assert counts(snapshot) == (2, 0, 1, 1)
    assert "recompile limit" in snapshot.notes[-1].cause and "text ==" in snapshot.notes[-1].cause


def test_an_error_that_the_test_expects_is_no_break_in_a_budget():
    def body():
        with pytest.raises(torch._dynamo.exc.Unsupported):
            compiled(chatty, fullgraph=True)(torch.ones(2))

    assert counts(captured(body, "budget")) == (0, 0, 0, 0)


@in_both_modes
def test_a_reset_starts_afresh_and_is_no_recompile(detail):
    def body():
        for size in (2, 3):
            compiled(chatty)(torch.ones(size))
            torch._dynamo.reset()

    assert counts(captured(body, detail)) == (6, 4, 0, 0)


@in_both_modes
@pytest.mark.parametrize(("racing", "expected"), [(chatty, (3, 2, 0, 0)), (looping, (3, 2, 0, 1))])
def test_threads_that_race_to_compile_count_as_one(detail, racing, expected):
    fn, barrier = compiled(racing), threading.Barrier(4)
    threads = [threading.Thread(target=lambda: (barrier.wait(), fn(torch.ones(2)))) for _ in range(4)]

    def body():
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()

    assert counts(captured(body, detail)) == expected


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        ("0/1: ___check_obj_id(fn, 140234567890123)", "___check_obj_id(fn, ...)"),
        ("___check_type_id(x, 9441280)", "___check_type_id(x, ...)"),
        ("cannot call <Lock object at 0x7f3a2c001d50>", "cannot call <Lock object>"),
        ("in `{root}/pkg/model.py:12`, skipped", "in `pkg/model.py`, skipped"),
        ("in /opt/env/lib/site-packages/einops/_backends.py", "in einops/_backends.py"),
        (
            "see https://example.org/docs/breaks.html, and/or a/b",
            "see https://example.org/docs/breaks.html, and/or a/b",
        ),
    ],
)
def test_a_note_is_the_same_on_every_machine(tmp_path, cause, expected):
    root = tmp_path / "my project"
    event = CompileEvent("break", cause.format(root=root), str(root / "pkg" / "model.py"), 3, "forward")

    note = note_of(event, root)

    assert note == replace(note, file="pkg/model.py", function="forward", cause=expected)


PRIVATE = "it's  # my pass"


def announcing(x, word):
    graph_break(f"halting for {word}")
    return x.sin()


class Rotating(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.word = PRIVATE

    def forward(self, x):
        self.word += "!"
        return x.sin()


def test_no_note_holds_a_string_of_the_users():
    def body():
        for word in (PRIVATE, "other"):
            compiled(lambda x, word: x + len(word))(torch.ones(2), word)
            compiled(lambda x, table: x + table[next(iter(table))])(torch.ones(2), {word: 1})
        compiled(announcing)(torch.ones(2), PRIVATE)
        compiled(Rotating())(torch.ones(2))

    causes = [(note.kind, note.cause) for note in captured(body).notes]
    assert [kind for kind, _ in causes] == ["recompile", "recompile", "break", "next call"]
    assert causes[0][1].endswith("word == '...'") and causes[3][1] == "self.word == '...'"
    assert not any(part in cause for _, cause in causes for part in ("it's", "my pass"))


def branching(x):
    if x.sum() > 0:
        return x.sin()
    return x.cos()


def test_a_break_has_torchs_explanation_and_hints_and_the_users_line():
    with Capture(detail="budget") as capture:
        compiled(branching)(torch.ones(2))

    (event,) = capture.program.events_of("break")
    assert event.cause.startswith("Data-dependent branching") and event.source == "if x.sum() > 0:"
    if torch.__version__ >= "2.13":
        assert "dynamic control flow" in event.cause and any("torch.cond" in hint for hint in event.hints)


def test_a_recompile_is_blamed_on_the_users_function_behind_a_librarys_decorator():
    library = {"functools": functools}
    source = "def decorate(fn): return functools.wraps(fn)(lambda *args: fn(*args))"
    exec(compile(source, "/env/site-packages/library/utils.py", "exec"), library)

    class Model(torch.nn.Module):
        @library["decorate"]
        def forward(self, x):
            return x.sin()

    with Capture(detail="budget") as capture:
        model = compiled(Model(), dynamic=False)
        model(torch.ones(2)), model(torch.ones(3))

    (event,) = capture.program.events_of("recompile")
    assert (event.file, event.function) == (__file__, "forward")
    assert "size mismatch at index 0" in event.cause and "args[1]" in event.cause
