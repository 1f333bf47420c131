"""The tests that graphs.py and llama_70b.py run, one a process. Each writes a JSON file of its name."""

import contextlib
import gc
import json
import os
import time
import tracemalloc
from pathlib import Path

import depyf
import torch
import transformers
from models import llama, tokens
from torch._subclasses.fake_tensor import FakeTensorMode

from pytest_rockskip.graphs.torch_api import frames
from pytest_rockskip.graphs.torch_api.patching import without_trace_log
from pytest_rockskip.hooks.snapshots import fixture


def report(**figures):
    test = os.environ["PYTEST_CURRENT_TEST"].split()[0].rpartition("::")[2]
    Path(f"{test}.json").write_text(json.dumps(figures))


def compile_and_run(model, ids):
    torch.compile(model, backend="aot_eager")(ids)


def llama_12():
    return llama(num_hidden_layers=12), tokens()


def llama_70b():
    config = transformers.LlamaConfig(
        hidden_size=8192,
        intermediate_size=28672,
        num_hidden_layers=80,
        num_attention_heads=64,
        num_key_value_heads=8,
        vocab_size=128256,
        max_position_embeddings=8192,
    )
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return model, torch.zeros(1, 8192, dtype=torch.long)


def time_after_warm_up(run, build=llama_12, mode=contextlib.nullcontext):
    """The first compile of a process mostly imports, which is the same for all."""
    run(llama(num_hidden_layers=1), tokens(), "warm")
    torch.compiler.reset()
    with mode():
        model, ids = build()
        gc.collect()
        start = time.process_time()
        run(model, ids, "timed")
        report(seconds=time.process_time() - start)


def test_compile():
    time_after_warm_up(lambda model, ids, _: compile_and_run(model, ids))


def test_compile_without_trace_log():
    with without_trace_log():
        test_compile()


def test_check(graph_snapshot):
    time_after_warm_up(lambda model, ids, name: graph_snapshot.check(model, (ids,), name=name))


def test_compile_70b():
    time_after_warm_up(lambda model, ids, _: compile_and_run(model, ids), llama_70b, FakeTensorMode)


def test_check_70b(graph_snapshot):
    time_after_warm_up(
        lambda model, ids, name: graph_snapshot.check(model, (ids,), name=name), llama_70b, FakeTensorMode
    )


def test_depyf(tmp_path):
    def run(model, ids, name):
        with depyf.prepare_debug(str(tmp_path / name)):
            compile_and_run(model, ids)

    time_after_warm_up(run)


def own_work_by_layers(graph_snapshot, monkeypatch, meter):
    """Meter the plugin's two steps themselves. The difference of two compiles would be mostly noise."""
    readings = []
    for owner, name in ((frames, "tell_of_graph"), (fixture, "_compare")):
        monkeypatch.setattr(owner, name, meter(readings)(getattr(owner, name)))
    for layers in (1, 2, 20):
        readings.clear()
        graph_snapshot.check(llama(num_hidden_layers=layers), (tokens(),), name=str(layers), parity=False)
        if layers > 1:
            yield list(readings)


def test_own_time(graph_snapshot, monkeypatch):
    @contextlib.contextmanager
    def meter(readings):
        gc.disable()  # One pass over all of torch's objects would outweigh the work.
        start = time.process_time()
        yield
        readings.append(time.process_time() - start)
        gc.enable()

    seconds = list(map(sum, own_work_by_layers(graph_snapshot, monkeypatch, meter)))
    report(seconds=seconds)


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
    report(megabytes=megabytes)
