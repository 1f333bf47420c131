import pytest

from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.table import parse_table
from tests.skips.project import rule, table

NIGHTLY = "torch=2.13.0a0+rocm7.14.0a20260602"


def applies(platform, **conditions):
    text = table('tags = ["asan", "Slow"]\n', rule("test_a", **conditions))
    return parse_table(text).rules[0].applies_on(Platform.parse(platform))


@pytest.mark.parametrize(
    ("when", "holds_on", "not_on"),
    [
        ('{ os = "Windows" }', "os=windows", "os=linux"),
        ('{ os = ["linux", "macos"] }', "os=macos", "os=windows"),
        ('{ os = "linux", backend = "ROCm" }', "os=linux,gpu=gfx942", "os=linux,gpu=sm_90"),
        ('[{ os = "macos" }, { gpu = "sm_90" }]', "os=linux,gpu=sm_90", "os=linux,gpu=sm_80"),
        ('{ gpu = "GFX90A" }', "gpu=gfx90a", "gpu=gfx908"),
        ('{ gpu = "gfx1370" }', "gpu=gfx1370", "gpu=gfx1371"),
        ('{ gpu = "sm_90a" }', "gpu=sm_90", "gpu=sm_900"),
        ('{ gpu = "gfx11*" }', "gpu=gfx1151", "gpu=gfx1200"),
        ('{ gpu = "*" }', "gpu=sm_90", "backend=cpu"),
        ('{ gpu = "gfx94X-dcgpu" }', "gpu=gfx942", "gpu=gfx950"),
        ('{ gpu = "gfx950-dcgpu" }', "gpu=gfx950", "gpu=gfx942"),
        ('{ gpu = "gfx110x" }', "gpu=gfx1103", "gpu=gfx1151"),
        ('{ gpu = "gfx110X-all" }', "gpu=gfx1103", "gpu=gfx1150"),
        ('{ gpu = "gfx110X-dgpu" }', "gpu=gfx1102", "gpu=gfx1103"),
        ('{ torch = ">=2.13" }', NIGHTLY, "torch=2.12.9"),
        ('{ torch = "<2.13" }', "torch=2.9.1", NIGHTLY),
        ('{ torch = "==2.13.0a0" }', NIGHTLY, "torch=2.13.1"),
        ('{ torch = ">= 2.9, != 2.12.*" }', "torch=2.10", "torch=2.12.1"),
        ('{ torch = "2.1" }', "torch=2.1.2", "torch=2.13.0"),
        ('{ torch = "2.13.*" }', NIGHTLY, "torch=2.14"),
        ('{ torch = "2.13.0" }', "torch=2.13", "torch=2.13.1"),
        ('{ python = "~=3.11" }', "python=3.14.0", "python=3.10.9"),
        ('{ rocm = "!=7.1" }', "rocm=6.4", "cuda=12.8"),
        ('{ tag = "slow" }', "tag=asan,tag=slow", "tag=asan"),
    ],
)
def test_when_holds_and_unless_lifts(when, holds_on, not_on):
    assert applies(holds_on, when=when)
    assert not applies(not_on, when=when)
    assert not applies(holds_on, unless=when)
    assert applies(not_on, unless=when)


def test_a_rule_without_conditions_applies_everywhere():
    assert applies("")
