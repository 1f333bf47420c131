import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.platform.value import SYSTEMS, Platform, overridden, parse_overrides, series_of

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
        ("backend=cpu", {"gpu": None, "backend": "cpu", "rocm": None}),
        ("backend=rocm", {}),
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


versions = st.none() | st.sampled_from(["2.13", "2.13.0a0+rocm7.14.0a20260602", "12.8"])


@given(
    st.none() | st.sampled_from(SYSTEMS),
    st.sampled_from([("rocm", "gfx942"), ("rocm", None), ("cuda", "sm_120"), ("cpu", None), (None, None)]),
    st.tuples(versions, versions, versions, versions),
    st.frozensets(st.text("abc-_.1", min_size=1), max_size=3),
)
def test_the_header_form_reads_back(system, device, four_versions, tags):
    platform = Platform(system, *device, *four_versions, tags)
    assert Platform.parse(str(platform)) == platform


def test_a_nightly_belongs_to_its_series():
    assert series_of("2.13.0a0+rocm7.14") == "2.13"
