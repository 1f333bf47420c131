"""The tests that graphs.py runs, one a process. Each writes its figures to result.json."""

import contextlib
import gc
import json
import time
import tracemalloc
from pathlib import Path

import depyf
import torch
from models import llama, tokens

from pytest_rockskip import GraphSnapshot
from pytest_rockskip.graphs.capture.recorder import Recorder


def compile_and_run(model, ids):
    torch.compile(model, backend="aot_eager")(ids)


def time_after_warm_up(run):
    """The first compile of a process mostly imports, which is the same for all."""
    run(llama(num_hidden_layers=1), tokens(), "warm")
    torch.compiler.reset()
    model, ids = llama(num_hidden_layers=12), tokens()
    gc.collect()
    start = time.process_time()
    run(model, ids, "timed")
    Path("result.json").write_text(json.dumps({"seconds": time.process_time() - start}))


def test_compile():
    time_after_warm_up(lambda model, ids, _: compile_and_run(model, ids))


def test_check(graph_snapshot):
    time_after_warm_up(lambda model, ids, name: graph_snapshot.check(model, (ids,), name=name, parity=False))


def test_depyf(tmp_path):
    def run(model, ids, name):
        with depyf.prepare_debug(str(tmp_path / name)):
            compile_and_run(model, ids)

    time_after_warm_up(run)


def own_work_by_layers(graph_snapshot, monkeypatch, meter):
    """Meter the plugin's two steps themselves. The difference of two compiles would be mostly noise."""
    readings = []
    for owner, name in ((Recorder, "_on_graph"), (GraphSnapshot, "_compare")):
        monkeypatch.setattr(owner, name, meter(readings)(getattr(owner, name)))
    for layers in (1, 2, 20):
        readings.clear()
        graph_snapshot.check(llama(num_hidden_layers=layers), (tokens(),), name=str(layers), parity=False)
        if layers > 1:
            yield list(readings)


def test_own_time(graph_snapshot, monkeypatch):
    @contextlib.contextmanager
    def meter(readings):
        start = time.process_time()
        yield
        readings.append(time.process_time() - start)

    seconds = list(map(sum, own_work_by_layers(graph_snapshot, monkeypatch, meter)))
    Path("result.json").write_text(json.dumps({"seconds": seconds}))


def test_own_memory(graph_snapshot, monkeypatch):
    @contextlib.contextmanager
    def meter(readings):
        tracemalloc.start()
        yield
        readings.append(tracemalloc.get_traced_memory())
        tracemalloc.stop()

    def peak(readings):
        return max(sum(kept for kept, _ in readings[:n]) + top for n, (_, top) in enumerate(readings)) / 2**20

    megabytes = list(map(peak, own_work_by_layers(graph_snapshot, monkeypatch, meter)))
    Path("result.json").write_text(json.dumps({"megabytes": megabytes}))
