"""Edits that leave every op as it was. A name that has moved is a change; one that is gone, a rename."""

import linecache
from dataclasses import replace

import pytest
import torch

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.snapshot import Fact
from tests.graphs.capture.capturing import checked, facts

GLOBALS = "LOW, HIGH = torch.zeros(2), torch.ones(2)\ndef fn(x): return x - LOW"
CLOSURE = "def make():\n  low, high = torch.zeros(2), torch.ones(2)\n  return lambda x: x - low\nfn = make()"
RECORD = "Pair = collections.namedtuple('Pair', 'low high')\ndef fn(x): return Pair(x.sin(), x.cos())"
GIVEN = RECORD + "\nmore = [Pair(*torch.ones(2, 2))]\ndef fn(x, p): return x - p[0]"
SLOTS = "class Box: __slots__ = 'low', 'high'\n"
RETURNED = SLOTS + "def fn(x):\n  box = Box()\n  box.low, box.high = x.sin(), x.cos()\n  return box"
ASSIGNED = SLOTS + "more = [Box()]\ndef fn(x, box):\n  box.low = x.sin()\n  return x"
METHOD = """LOW = HIGH = None
class Model(torch.nn.Module):
  def forward(self, x):
    global LOW; LOW = x.sin()
    return x
fn = Model()"""
LOG = "LOG = [torch.ones(1)]\ndef fn(x):\n  y = x.sin()\n  LOG.append(y)\n  return y"
BESIDE_A_STRING = "more, heads = ['train'], 3\ndef fn(x, mode): return x.sin(), heads * 2"
ELSEWHERE = GLOBALS + "\nimport types; stats = types.ModuleType('stats'); stats.LOW = torch.ones(2)"
OBJECT = SLOTS + "def fn(x):\n  box = Box()\n  box.low, box.high = x.sin(), 2\n  return box"
MODE = SLOTS + "more = [Box()]\nmore[0].low = None\ndef fn(x, box):\n  box.low = 'train'\n  return x.sin()"
UNUSED = "more = [1]\ndef fn(x, unused): return x.sin(), 1"


def snapshot_of(source, monkeypatch):
    source = f"import collections, torch\n{source}\n"
    monkeypatch.setitem(linecache.cache, "model.py", (0, None, source.splitlines(True), "model.py"))
    scope = {"__name__": "model"}
    exec(compile(source, "model.py", "exec"), scope)
    return checked(scope["fn"], torch.ones(2), *scope.get("more", ()))


@pytest.mark.parametrize(
    ("source", "old", "new", "is_a_change"),
    [
        (GLOBALS, "- LOW", "- HIGH", True),
        (GLOBALS, "LOW", "FLOOR", False),
        (GLOBALS, "HIGH", "CEILING", False),
        (GLOBALS.replace("x - LOW", "x.sin(), LOW"), ", LOW", ", HIGH", True),
        (ELSEWHERE, "- LOW", "- stats.LOW", True),
        (ELSEWHERE.replace("torch.ones(2)", "LOW").replace(", LOW", ", None"), "- LOW", "- stats.LOW", False),
        (f"W = torch.ones(2)\n{CLOSURE}", "- low", "- W", True),
        (OBJECT, ", 2", ", 3", True),
        (MODE, "train", "eval", True),
        (CLOSURE, "- low", "- high", True),
        (CLOSURE, "low", "floor", False),
        (RECORD, "low high", "high low", True),
        (RECORD, "low high", "floor high", False),
        (GIVEN, "low high", "high low", True),
        (RETURNED, "box.low, box.high", "box.high, box.low", True),
        (ASSIGNED, "box.low", "box.high", True),
        (METHOD, "global LOW; LOW", "global HIGH; HIGH", True),
        (METHOD, "LOW", "FLOOR", False),
        (LOG, "append(y)", "append(x)", True),
        (LOG, "[torch.ones(1)]", "[]", False),
        (BESIDE_A_STRING, "3", "4", True),
        (UNUSED, "[1]", "[2]", False),
    ],
    ids=lambda value: value if len(str(value)) < 25 else "",
)
def test_an_edit(monkeypatch, source, old, new, is_a_change):
    stored = formats.parse(formats.write(snapshot_of(source, monkeypatch)), "stored.fx")
    edited = snapshot_of(source.replace(old, new), monkeypatch)

    assert stored.sections == edited.sections
    assert formats.same(stored, edited) != is_a_change


def test_arguments_that_are_passed_by_name_cannot_trade_places():
    def snapshot(fn):
        return checked(fn, kwargs={"low": torch.ones(2), "high": torch.ones(2)})

    assert not formats.same(snapshot(lambda low, high: low - high), snapshot(lambda high, low: high - low))


def test_a_swap_shows_after_a_rename_that_was_never_recorded(monkeypatch):
    stored = snapshot_of(GLOBALS, monkeypatch)
    edited = snapshot_of(GLOBALS.replace("- LOW", "- HIGH").replace("LOW", "FLOOR"), monkeypatch)

    assert facts(stored, "name") == {"free0": "model.LOW, beside HIGH"}
    assert not formats.same(stored, edited)


@pytest.mark.parametrize(
    ("source", "results"),
    [
        (RETURNED, {"result": "object"}),
        (ASSIGNED, {"result": "arg0"}),
        (METHOD, {"result": "arg0"}),
        (LOG, {"result": "graph1.out0"}),
        (BESIDE_A_STRING, {"result": "tuple of 2", "result.0": "graph1.out0", "result.1": "int"}),
        (UNUSED, {"result": "tuple of 2", "result.0": "graph1.out0", "result.1": "arg1"}),
    ],
    ids=range(6),
)
def test_what_the_second_release_said_still_passes_and_still_catches(monkeypatch, source, results):
    new = snapshot_of(source, monkeypatch)
    others = [fact for fact in new.facts if fact.kind not in ("result", "assigns", "name", "attribute")]

    def stored(results):
        said = [Fact("result", subject, value) for subject, value in results.items()]
        return replace(
            new, facts=(*others, *said), older_parts={"result": 1, "assigns": 1, "name": 0, "attribute": 0}
        )

    assert formats.same(stored(results), new)
    assert not formats.same(stored(results | {max(results): "float"}), new)
