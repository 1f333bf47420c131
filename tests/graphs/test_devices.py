"""A GPU's graph has the text of the CPU's. The GPU is faked: these are dumps, and a stand-in's properties."""

from types import SimpleNamespace

import pytest
import torch

from pytest_rockskip.graphs.capture.recorder import origin_of
from pytest_rockskip.graphs.formats import NEWEST
from pytest_rockskip.graphs.fx_code import parse_dump
from pytest_rockskip.graphs.program import Compiled, Program, main_device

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
    return NEWEST.render(Program(compiles, ()), ["dynamo"], "full")[1][0].text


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
