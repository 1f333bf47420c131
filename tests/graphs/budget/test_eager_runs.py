"""Whether a function has run, by CPython's own counters. It needs no torch."""

import importlib
import inspect
import sys

import pytest

from pytest_rockskip.graphs.budget.eager_runs import forget_runs, have_run

SOURCE = """
import functools

def unnamed(function):
    return lambda *args: function(*args)

def plain(x): return abs(x)
@unnamed
def decorated(x): return abs(x)
@functools.lru_cache(maxsize=0)
def cached(x): return abs(x)
def outer(x):
    def inner(): return abs(x)
    return inner, lambda: x + 1

TABLE = {"negate": lambda x: -abs(x)}

class Model:
    def method(self): return str(self)
    @staticmethod
    def static(): return abs(1)
    @property
    def size(self): return id(self)

class Touchy:
    def __call__(self): pass
    def __getattribute__(self, name): raise AssertionError(name)

touchy = Touchy()
"""
CALLS = {
    "plain": "plain(1)",
    "decorated": "decorated(1)",
    "cached": "cached(1)",
    "outer.inner": "outer(1)[0]()",
    "outer.<lambda x 1>": "outer(1)[1]()",
    "<lambda abs>": "TABLE['negate'](1)",
    "Model.method": "Model().method()",
    "Model.static": "Model.static()",
    "Model.size": "Model().size",
}
NAMES = {f"watched.py::{name}" for name in CALLS}


@pytest.fixture
def watched(tmp_path, monkeypatch):
    (tmp_path / "watched.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("watched")
    del sys.modules["watched"]


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize("earlier_runs", [0, 1, 2000])
def test_only_what_has_run_since_is_found(watched, earlier_runs, is_traced, request):
    if is_traced:  # as under a debugger or coverage
        request.addfinalizer(lambda before=sys.gettrace(): sys.settrace(before))  # noqa: B008
        sys.settrace(lambda *_: None)
    exec(f"for _ in range({earlier_runs}): {'; '.join(CALLS.values())}", vars(watched))
    for name, call in CALLS.items():
        forget_runs(NAMES)
        assert have_run(NAMES) == set()
        exec(call, vars(watched))
        assert [found for found, _ in have_run(NAMES)] == [f"watched.py::{name}"]


def test_a_watched_function_is_as_it_was(watched):
    code, source = watched.plain.__code__, inspect.getsource(watched.plain)
    forget_runs(NAMES)
    assert watched.plain.__code__ is code
    watched.plain(1)
    assert have_run(NAMES) == {("watched.py::plain", (watched.__file__, 7))}
    forget_runs(NAMES)
    assert (watched.plain.__code__, inspect.getsource(watched.plain), watched.plain(-2)) == (code, source, 2)
