"""The events that an observer hears of."""

import gc
import inspect
import threading
import weakref

import pytest
import torch
from torch._dynamo import graph_break
from torch._dynamo.utils import counters

from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.torch_api import calls
from pytest_rockskip.graphs.torch_api.aside import aside
from pytest_rockskip.graphs.torch_api.events import Observer
from pytest_rockskip.graphs.torch_api.watch import Watch
from pytest_rockskip.messages import RockskipError
from tests.graphs.rendering import needs_a_compiler


class Diary(Observer):
    def __init__(self, *needs):
        self.needs, self.entries = frozenset(needs), []
        for event in set(vars(Observer)) - {"finish", "needs"}:
            if not event.startswith("_"):
                setattr(self, event, lambda value, *_, event=event: self.entries.append((event, value)))

    def of(self, event):
        return [value for name, value in self.entries if name == event]


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def compiled(fn, **options):
    return torch.compile(fn, **{"backend": "eager", **options})


def helper(x):
    return x.sin()


def whole(x, scale=2):
    return helper(x) * scale


def broken(x):
    x = x.sin()
    graph_break()
    return x.cos()


def test_a_first_call_and_a_later_one():
    fn, diary = compiled(broken), Diary()
    with Watch([diary]):
        fn(torch.ones(2))
        fn(torch.ones(2))

    frame, run = ["frame_began", "graph_made", "frame_compiled"], ["graph_began", "graph_ended"]
    first, later = [*frame, "broke", *run, *frame, *run], [*run, *run]
    assert [name for name, _ in diary.entries] == [
        "call_began",
        *first,
        "call_ended",
        "call_began",
        *later,
        "call_ended",
    ]
    ends = [(end.broke, len(end.graphs)) for end in diary.of("call_ended")]
    assert ends == [(True, 2), (True, 2)]


@pytest.mark.parametrize("wrapper_keeps_it", {False, calls._KEEPS_ITS_RESULT})
def test_a_call_has_its_function_arguments_place_and_result(monkeypatch, wrapper_keeps_it):
    monkeypatch.setattr(calls, "_KEEPS_ITS_RESULT", wrapper_keeps_it)  # Torch 2.9's does not.
    fn, diary, x = compiled(whole), Diary(), torch.ones(2)
    with Watch([diary]) as watch:
        result, line = fn(x, scale=3), inspect.currentframe().f_lineno
    watch.raise_problem()

    (end,) = diary.of("call_ended")
    assert (end.call.function, end.call.args, end.call.kwargs) == (whole, (x,), {"scale": 3})
    assert (end.call.place, end.call.backend, end.call.by_torch) == ((__file__, line), "eager", False)
    assert end.result is result and (end.error, end.broke) == (None, False)
    assert diary.of("frame_compiled")[0].traced == (whole.__code__, helper.__code__)
    assert inspect.getclosurevars(fn).nonlocals["fn"] is whole


def test_a_module_is_the_function_however_it_was_compiled():
    class Own(torch.nn.Module):
        def forward(self, x):
            return x.sin()

    modules, diary = [torch.nn.Tanh(), Own(), Own()], Diary()
    modules[2].compile(backend="eager")
    with Watch([diary]):
        for fn in (compiled(modules[0]), compiled(modules[1]), modules[2]):
            fn(torch.ones(2))

    assert [call.function for call in diary.of("call_began")] == modules


def test_only_the_outermost_call_of_each_thread_counts():
    inner, diary = compiled(whole), Diary()
    outer = compiled(lambda x: torch.compiler.disable(lambda: inner(x))())
    with Watch([diary]):
        outer(torch.ones(2))
        thread = threading.Thread(target=inner, args=(torch.ones(2),))
        thread.start()
        thread.join()
        torch.cond(torch.tensor(True), helper, helper, (torch.ones(2),))

    heard = [(call.function is whole, call.thread, call.by_torch) for call in diary.of("call_began")]
    here = threading.get_ident()
    assert heard == [(False, here, False), (True, thread.ident, False), (False, here, True)]


def test_a_call_that_raises_ends_with_its_error():
    diary = Diary()
    with Watch([diary]), pytest.raises(torch._dynamo.exc.Unsupported) as raised:
        compiled(broken, fullgraph=True)(torch.ones(2))

    assert diary.of("call_ended")[0].error is raised.value
    assert [found.raised for found in diary.of("broke")] == [True]


def test_a_graph_runs_with_its_real_inputs_and_a_copy_that_the_backend_cannot_rewrite():
    def rewriting(module, _):
        module.graph.find_nodes(op="call_method", target="sin")[0].target = "cos"
        module.recompile()
        return module.forward

    fn, later, x = compiled(helper, backend=rewriting), Diary(), torch.zeros(1)
    with Watch([Diary("copies")]):
        fn(x)
    with Watch([later]):
        assert fn(x) == 1

    (run,) = later.of("graph_began")
    assert run.inputs[0] is x and run.graph.module(*run.inputs) == (0,)
    assert later.of("frame_began") == []


def test_aside_nothing_is_heard_or_counted():
    fn, diary = compiled(whole, fullgraph=True), Diary()
    with Watch([diary]):
        before = {key: dict(counter) for key, counter in counters.items()}
        with aside():
            assert not compiled(lambda x: torch.compiler.is_compiling())(torch.ones(2))
            assert fn(torch.zeros(1)) == 0
            assert torch.cond(torch.tensor(True), helper, helper, (torch.zeros(1),)) == 0
        with aside(compiling=True):
            assert compiled(lambda x: x + torch.compiler.is_compiling())(torch.zeros(1)) == 1

    assert diary.entries == [] and {key: dict(counter) for key, counter in counters.items()} == before


def test_a_watch_beside_a_capture_hears_each_event_once_and_may_end_first():
    diary = Diary()
    watch = Watch([diary]).__enter__()
    with Capture(detail="budget") as capture:
        compiled(whole)(torch.ones(2))
        watch.__exit__(None, None, None)
        compiled(helper)(torch.ones(2))

    assert (len(diary.of("graph_began")), len(capture.program.compiles)) == (1, 2)


def test_an_observers_error_waits_and_the_test_goes_on():
    class Faulty(Observer):
        def graph_began(self, run):
            raise KeyError("ours")

    with Watch([Faulty()]) as watch:
        assert compiled(helper)(torch.zeros(1)) == 0

    with pytest.raises(RockskipError, match="KeyError: 'ours'"):
        watch.raise_problem()


def test_arguments_and_results_are_freed_at_once():
    fn = compiled(whole)
    with Watch([Observer()]):
        fn(torch.ones(2))
        gc.disable()
        try:
            x = torch.ones(2)
            references = [weakref.ref(x), weakref.ref(fn(x))]
            del x
            assert [reference() for reference in references] == [None, None]
        finally:
            gc.enable()


@pytest.mark.slow
@needs_a_compiler
def test_inductors_code_is_the_same_from_its_cache():
    diaries = [Diary("code"), Diary("code")]
    for diary in diaries:
        torch.compiler.reset()
        with Watch([diary]):
            torch.compile(whole)(torch.ones(2, requires_grad=True)).sum().backward()

    first, second = ([(run.direction, run.source) for run in diary.of("code_ran")] for diary in diaries)
    assert first == second and [direction for direction, _ in first] == ["forward", "backward"]
