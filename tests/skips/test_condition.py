import pytest

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.value import Platform
from pytest_rockskip.skips.table import parse_table
from tests.skips.project import rule, table

NIGHTLY = "torch=2.13.0a0+rocm7.14.0a20260602"


def applies(platform, **conditions):
    text = table('tags = ["asan", "Slow"]\nbackends = ["mlu"]\n', rule("test_a", **conditions))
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
        ('{ gpu = "gfx1250" }', "gpu=gfx1250", "gpu=gfx1250-strict"),
        ('{ gpu = "gfx125X" }', "gpu=gfx1250-strict", "gpu=gfx1201"),
        ('{ gpu = "dcgpu-all" }', "gpu=gfx1250-strict", "gpu=gfx906"),
        ('{ gpu = "igpu-all" }', "gpu=gfx90c", "gpu=gfx1100"),
        ('{ gpu = "gfx90X" }', "gpu=gfx906", "gpu=gfx900"),
        ('{ gpu = "<sm_90" }', "gpu=sm_89", "gpu=gfx803"),
        ('{ gpu = ">=sm_90, <sm_120" }', "gpu=sm_100", "gpu=sm_120"),
        ('{ gpu = "PVC" }', "gpu=pvc", "backend=xpu"),
        (
            '{ backend = "npu", gpu = "ascend910*" }',
            "backend=npu,gpu=ascend910b4",
            "backend=npu,gpu=ascend310",
        ),
        ('{ backend = "npu", gpu = "sm8650" }', "backend=npu,gpu=sm8650", "backend=npu,gpu=smart1"),
        ('{ backend = "mlu" }', "backend=mlu", "backend=npu"),
        ("{ gpu_count = [1, 8] }", "gpu_count=8", "gpu_count=2"),
        ('{ gpu_count = "<2" }', "gpu_count=0", "gpu=gfx942"),
        ('{ gpu_memory = ">=9,<24" }', "gpu_memory=16", "gpu_memory=192"),
        ('{ machine = "ARM64" }', "machine=aarch64", "machine=x86_64"),
        ('{ packages = { Flash_Attn = "<2.10" } }', "package.flash-attn=2.8", "package.triton=2.8"),
        (
            '{ packages = { a = "1", b = ["2", "3"] } }',
            "package.a=1.1,package.b=3",
            "package.a=1,package.b=4",
        ),
        ('{ rocm = ">=7.14.0a20260601" }', f"{NIGHTLY},rocm=7.14.0", "rocm=7.14.0a20260531"),
        ('{ rocm = ">=7.14.0a20260801" }', "rocm=7.14.0", f"{NIGHTLY},rocm=7.14.0"),
        ('{ rocm = "<7.14.0a20260801" }', "rocm=7.14.0a20260731", "rocm=7.15.0a20260701"),
        ('{ torch = ">2.14.0.dev20260801" }', "torch=2.14.0.dev20260802+cu130", "torch=2.14.0.dev20260801"),
        ('{ torch = "<2.13.dev20260701" }', NIGHTLY, "torch=2.13.0+rocm7.14.0a20260602"),
        ('{ torch = "2.14.0.dev20260801" }', "torch=2.14.0.dev20260801+cpu", "torch=2.14.0.dev20260802"),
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


@pytest.mark.parametrize(
    ("when", "message"),
    [
        ('{ backend = "rocn" }', "did you mean 'rocm'"),
        ('{ backend = "musa" }', 'backends = ["musa"]'),
        ('{ gpu = "ascend910b" }', "needs its backend beside it"),
        ('{ backend = "rocm", gpu = "gfx94" }', "did you mean 'gfx94X'"),
        ('{ gpu = "<gfx942" }', "unknown gpu"),
        ('{ gpu_count = "two" }', "whole number or a range"),
        ("{ gpu_memory = true }", "whole number or a range"),
        ('{ machine = "arch64" }', "did you mean 'aarch64'"),
        ('{ packages = "triton" }', "packages must be a table"),
        ("{ packages = { triton = 3.10 } }", "put the triton version in quotes"),
        ('{ package.triton = "3" }', "did you mean 'packages'"),
    ],
)
def test_a_slip_is_an_error_with_its_line(when, message):
    with pytest.raises(RockskipError) as caught:
        applies("", when=when)
    assert message in caught.value.cause
    assert caught.value.line > 3
