"""GPUs, fake tensors and `meta`. The GPU is faked: by dumps, and by a stand-in's properties."""

from types import SimpleNamespace

import pytest
import torch

from pytest_rockskip.graphs.capture import Capture
from pytest_rockskip.graphs.formats import render
from pytest_rockskip.graphs.fx_code import parse_dump
from pytest_rockskip.graphs.parts import torch_settings
from pytest_rockskip.graphs.program import Compiled, Program, main_device
from pytest_rockskip.graphs.torch_api.reading.origin import origin_of
from tests.docs_examples import blocks
from tests.graphs.rendering import needs_a_compiler

DUMP = """
def forward(self, x: "f32[2]{full}"):
    ones: "f32[2]{full}" = torch.ones(2, device = {device})
    zeros: "f32[2]{full}" = torch.zeros(2, device = '{kind}')
    moved: "f32[2]{other}" = x.to('{other}')
    return (ones, zeros, moved)
"""


def compiled_on(kind, index=None, other="meta"):
    device = f"device(type='{kind}')" if index is None else f"device(type='{kind}', index={index})"
    full = kind if index is None else f"{kind}:{index}"
    return [Compiled((("dynamo", parse_dump(DUMP.format(**locals()))),))]


def text_of(compiles):
    return render(Program(compiles, ()), ["dynamo"], "full")[1][0].text


def test_the_main_device_is_not_named():
    assert text_of(compiled_on("cpu")) == text_of(compiled_on("cuda", 0)) == text_of(compiled_on("cuda", 3))
    assert main_device(compiled_on("cuda", 3)) == "cuda:3"


@pytest.mark.parametrize("other", ["cpu", "cuda:1"])
def test_any_other_device_is_named(other):
    assert f""""f32[2]{other}" = Tensor.to(arg0, device('{other}'))""" in text_of(
        compiled_on("cuda", 0, other)
    )


@pytest.mark.parametrize(
    ("hip", "name", "expected"),
    [("7.1", "gfx942:sramecc+:xnack-", ("rocm", "gfx942")), (None, "NVIDIA H100", ("cuda", "sm_90"))],
)
def test_a_gpus_origin_names_its_target(monkeypatch, hip, name, expected):
    properties = SimpleNamespace(gcnArchName=name, major=9, minor=0)
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: properties)

    origin = origin_of("cuda:0")
    assert (origin.kind, origin.gpu) == expected


def test_any_other_device_is_its_own_kind():
    assert origin_of("xla:0").kind == "xla"


@pytest.mark.parametrize(
    ("version", "backend", "expected"),
    [
        (1, "aot_eager", (False, True)),
        (1, "inductor", (True, True)),
        (2, "aot_eager", (True, False)),
        (2, None, (False, False)),
    ],
)
def test_random_numbers_and_padding_are_settings_of_the_format(version, backend, expected):
    with (
        Capture(settings=torch_settings(("forward",), backend, {"graphs": version})),
        torch._inductor.config.patch(fallback_random=False, shape_padding=True),
    ):
        assert (torch._inductor.config.fallback_random, torch._inductor.config.shape_padding) == expected


WITHOUT_VALUES = """
import contextlib, os, pytest, torch
from torch._subclasses.fake_tensor import FakeTensorMode

class Attending(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = torch.nn.Embedding(9, 8), torch.nn.BatchNorm1d(4)
        self.register_buffer("mask", torch.ones(4, 4).tril().bool())

    def forward(self, ids):
        x = self.norm(self.embed(ids))[:, None] * torch.tensor([0.5] * 8)
        with torch.autocast("cpu"):
            x = torch.nn.functional.scaled_dot_product_attention(x, x, x, self.mask)
        torch._dynamo.graph_break()
        return {"out": torch.nn.functional.dropout(x, 0.1)}

@pytest.mark.parametrize("dynamic", [False, True])
def test_model(graph_snapshot, dynamic):
    with FakeTensorMode() if os.environ.get("FAKE") else contextlib.nullcontext():
        graph_snapshot.check(Attending(), (torch.randint(9, (3, 4)),), compile_options={"dynamic": dynamic})

def test_inductor(graph_snapshot):
    with FakeTensorMode() if os.environ.get("FAKE") else contextlib.nullcontext():
        x = torch.ones(4, 4, requires_grad=True)
        graph_snapshot.check(lambda x: x.sin() @ x, (x,), backend="inductor", stages=("inductor",))

def test_meta(graph_snapshot):
    with pytest.warns(UserWarning, match="meta device, so the graph is not the CPU's") as caught:
        graph_snapshot.check(torch.nn.Linear(2, 2, device="meta"), (torch.ones(2, device="meta"),))
    assert [item.filename for item in caught if "meta device" in str(item.message)] == [__file__]
"""


@needs_a_compiler
def test_the_manuals_examples(pytester):
    page = "docs/more-graphs.md"
    examples = [code for code in blocks(page, "python") if "FakeTensorMode" not in code]
    pytester.makepyfile(**{f"test_{n}": code for n, code in enumerate(examples)})
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=3)

    recorded = {
        line.strip() for file in pytester.path.rglob("*.fx") for line in file.read_text().splitlines()
    }
    assert {line for shown in blocks(page, "text") for line in shown.splitlines()} <= recorded


@pytest.mark.slow
@needs_a_compiler
@pytest.mark.rockskip(torch="2.9", reason="torch.compile refuses fake tensors")
def test_tensors_without_values_give_the_same_file(pytester, monkeypatch):
    (example,) = [code for code in blocks("docs/more-graphs.md", "python") if "FakeTensorMode" in code]
    pytester.makepyfile(test_without=WITHOUT_VALUES, test_example=example)
    pytester.runpytest_subprocess("--snapshot-update").assert_outcomes(passed=5)

    monkeypatch.setenv("FAKE", "1")
    pytester.runpytest_subprocess("test_without.py").assert_outcomes(passed=4)
