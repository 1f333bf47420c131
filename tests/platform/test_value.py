import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.messages import RockskipError
from pytest_rockskip.platform.keys import SYSTEMS
from pytest_rockskip.platform.value import Platform, overridden, parse_overrides
from pytest_rockskip.platform.versions import series_of

ROCM = Platform("linux", "rocm", "gfx942", "2.13.0", rocm="7.14", python="3.12.1", tags=frozenset({"asan"}))


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("", {}),
        (" OS = Windows , ", {"os": "windows"}),
        ("gpu=gfx1151", {"gpu": "gfx1151"}),
        ("gpu=GFX90A:sramecc+:xnack-", {"gpu": "gfx90a"}),
        ("gpu=sm_90", {"gpu": "sm_90", "backend": "cuda", "rocm": None}),
        ("cuda=12.8,gpu=sm_90", {"gpu": "sm_90", "backend": "cuda", "rocm": None, "cuda": "12.8"}),
        ("backend=cpu", {"gpu": None, "backend": "cpu", "rocm": None, "gpu_count": 0}),
        ("backend=rocm", {}),
        ("gpu=bmg", {"gpu": "bmg", "backend": "xpu", "rocm": None}),
        ("backend=tpu,gpu=v6e", {"gpu": "v6e", "backend": "tpu", "rocm": None}),
        ("gpu_count=8,machine=ARM64", {"gpu_count": 8, "machine": "aarch64"}),
        ("package.Flash_Attn=2.8", {"packages": (("flash-attn", "2.8"),)}),
        ("rocm=,tag=", {"rocm": None, "tags": frozenset()}),
        ("tag=a,tag=B", {"tags": frozenset({"a", "b"})}),
        ("torch=2.14.0.dev20260101+rocm7.2", {"torch": "2.14.0.dev20260101+rocm7.2"}),
    ],
)
def test_overrides_change_what_they_name_and_imply(text, changes):
    assert overridden(ROCM, parse_overrides(text)) == dataclasses.replace(ROCM, **changes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gfx942", "is not KEY=VALUE"),
        ("gup=gfx942", "did you mean 'gpu'"),
        ("os=widnows", "did you mean 'windows'"),
        ("backend=hip", "choose from rocm, cuda"),
        ("backend=rocn", "did you mean 'rocm'"),
        ("gpu=mi300", "needs its backend"),
        ("backend=rocm,gpu=gfx94", "not a GPU target"),
        ("gpu_count=two", "not a whole number"),
        ("package.=1", "not the name of a package"),
        ("gpu=gfx110", "not a GPU target"),
        ("gpu=gfx120X-all", "name gfx1200 or gfx1201"),
        ("gpu=gfx942,backend=cuda", "means backend=rocm"),
        ("os=linux,os=windows", "named twice"),
        ("torch=>=2.13", "not a version"),
        ("tag=two words", "one word"),
    ],
)
def test_a_bad_override_says_why(text, message):
    with pytest.raises(RockskipError, match=message):
        parse_overrides(text)


@pytest.mark.parametrize(
    ("text", "left"),
    [("os=linux", (8, 192)), ("gpu=gfx950", (None, None)), ("backend=rocm,gpu_count=2", (2, None))],
)
def test_naming_a_device_clears_the_count_and_memory(text, left):
    platform = overridden(dataclasses.replace(ROCM, gpu_count=8, gpu_memory=192), parse_overrides(text))
    assert (platform.gpu_count, platform.gpu_memory) == left


versions = st.none() | st.sampled_from(["2.13", "2.13.0a0+rocm7.14.0a20260602", "12.8"])


@given(
    st.none() | st.sampled_from(SYSTEMS),
    st.sampled_from([("rocm", "gfx942"), ("rocm", None), ("cuda", "sm_120"), ("cpu", None), (None, None)]),
    st.tuples(versions, versions, versions, versions),
    st.frozensets(st.text("abc-_.1", min_size=1), max_size=3),
    st.tuples(*[st.none() | st.integers(0, 999)] * 2, st.none() | st.just("aarch64")),
    st.dictionaries(st.sampled_from(["triton", "flash-attn"]), st.just("3.5.0+git1")),
)
def test_the_header_form_reads_back(system, device, four_versions, tags, hardware, packages):
    platform = Platform(system, *device, *four_versions, tags, *hardware, tuple(sorted(packages.items())))
    assert Platform.parse(str(platform)) == platform


def test_a_nightly_belongs_to_its_series():
    assert series_of("2.13.0a0+rocm7.14") == "2.13"
