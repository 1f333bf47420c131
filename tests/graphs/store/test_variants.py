import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.graphs.store.file_names import Variant
from pytest_rockskip.graphs.store.variants import (
    after_accept,
    after_retiring,
    after_update,
    nearest,
    read_by,
    recorded_by,
)
from tests.graphs.store.stand_in import origin, snapshot


def variant(text):
    return Variant.of(origin(text))


def graphs(text):
    """`2.13-rocm=a@gfx942` is a file with graph a, recorded on gfx942."""
    found = {}
    for entry in text.split():
        name, _, content = entry.partition("=")
        op, _, gpu = content.partition("@")
        found[variant(name)] = snapshot(op, f"{name}-{gpu}" if gpu else name)
    return found


@pytest.mark.parametrize(
    ("files", "platform", "expected"),
    [
        ("2.13-cpu 2.13-rocm 2.14-rocm-gfx942", "2.13-rocm-gfx942", "2.14-rocm-gfx942"),
        ("2.13-cpu 2.9-rocm 2.13-rocm-gfx950", "2.13-rocm-gfx942", "2.9-rocm"),
        ("2.9-cpu 2.13-cuda 2.13-rocm-gfx950", "2.13-rocm-gfx942", "2.9-cpu"),
        ("2.13-cuda 2.13-rocm-gfx950", "2.13-rocm-gfx942", "2.13-rocm-gfx950"),
        ("2.12-cuda 2.13-rocm", "2.12-cpu", "2.12-cuda"),
        ("2.9-cpu 2.10-cpu 2.14-cpu", "2.13-cpu", "2.10-cpu"),
        ("2.14-cpu 3.0-cpu", "2.13-cpu", "2.14-cpu"),
        ("2.14-cpu 3.0-cpu", "3.1-cpu", "3.0-cpu"),
    ],
)
def test_nearest_file(files, platform, expected):
    assert nearest(map(variant, files.split()), variant(platform)) == variant(expected)


@pytest.mark.parametrize(
    ("before", "heard", "after"),
    [
        ("", "2.13-cpu=a 2.14-cpu=a 2.13-rocm-gfx942=a", "2.13-cpu=a"),
        ("", "2.13-rocm-gfx942=a", "2.13-rocm=a"),
        ("", "2.13-cpu=a 2.13-rocm-gfx942=b 2.13-rocm-gfx950=a", "2.13-cpu=a 2.13-rocm-gfx942=b"),
        ("2.13-cpu=a", "2.13-cpu=b 2.14-cpu=b 2.13-cuda-sm_90=b", "2.13-cpu=b"),
        ("2.13-cpu=a 2.14-cpu=b 2.13-rocm=c", "2.13-cpu=d 2.14-cpu=d 2.13-rocm=d", "2.13-cpu=d"),
        # An older series that sent nothing keeps its file.
        ("2.12-cpu=a", "2.13-cpu=b", "2.12-cpu=a 2.13-cpu=b"),
        # One GPU does not speak for its kind; two that agree do.
        ("2.13-cpu=a", "2.13-rocm-gfx942=b", "2.13-cpu=a 2.13-rocm-gfx942=b"),
        ("2.13-cpu=a", "2.13-rocm-gfx942=b 2.14-rocm-gfx950=b", "2.13-cpu=a 2.13-rocm=b"),
        ("2.13-rocm=a@gfx942", "2.13-rocm-gfx942=b", "2.13-rocm=b"),
        ("2.13-rocm=a@gfx942", "2.13-rocm-gfx950=b", "2.13-rocm=a 2.13-rocm-gfx950=b"),
        ("2.13-cpu=a", "2.14-cpu=b 2.16-cpu=a", "2.13-cpu=a 2.14-cpu=b 2.16-cpu=a"),
        # Without the rocm file, a silent ROCm job on 2.14 would fall back on the changed cpu file.
        ("2.13-cpu=a 2.13-rocm=a", "2.14-cpu=b", "2.13-cpu=a 2.13-rocm=a 2.14-cpu=b"),
    ],
)
def test_accept_keeps_few_files(before, heard, after):
    assert after_accept(graphs(before), graphs(heard)) == graphs(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("2.9-cpu=a", "2.10-cpu=a"),
        ("2.9-cpu=a 2.10-cpu=b", "2.10-cpu=b"),
        ("2.9-cpu=a 2.13-cpu=a", "2.13-cpu=a"),
        ("2.9-cpu=a 2.13-cpu=b 2.9-rocm=c", "2.10-cpu=a 2.13-cpu=b 2.10-rocm=c"),
        ("2.8-cpu=a 2.9-cpu=b", "2.8-cpu=a 2.10-cpu=b"),
    ],
)
def test_retiring(before, after):
    assert after_retiring(graphs(before), (2, 9), {}) == graphs(after)


SERIES = ["2.12", "2.13", "2.14"]
GPUS = ["cpu", "rocm-gfx942", "rocm-gfx950", "rocm-gfx1151", "cuda-sm_90"]
PLATFORMS = [f"{series}-{gpu}" for series in SERIES for gpu in GPUS]
matrices = st.dictionaries(st.sampled_from(PLATFORMS), st.sampled_from("abc"), max_size=8).map(
    lambda ops: {variant(platform): snapshot(op, platform) for platform, op in ops.items()}
)


@given(matrices, matrices)
def test_an_update_serves_every_worker_and_deletes_nothing(earlier, wanted):
    before = after_update({}, earlier)
    after = after_update(before, wanted)
    assert {platform: read_by(after, platform) for platform in wanted} == wanted
    assert after.keys() >= before.keys()
    assert after_update(before, dict(reversed(wanted.items()))) == after


@given(matrices, matrices)
def test_accept_serves_the_matrix_and_those_who_recorded_the_files(earlier, heard):
    before = after_update({}, earlier)
    after = after_accept(before, heard)
    recorders = [recorded_by(*file) for file in before.items()]
    wanted = {platform: read_by(before, platform) for platform in recorders} | heard
    assert {platform: read_by(after, platform) for platform in wanted} == wanted
    assert len(after) <= len(before) + len(wanted)


@given(matrices)
def test_retiring_changes_nothing_for_newer_series(matrix):
    before = after_update({}, {variant("2.12-cpu"): snapshot("a", "2.12-cpu")} | matrix)
    after = after_retiring(before, (2, 12), {})
    assert all(file.series != (2, 12) for file in after)
    for platform in map(variant, PLATFORMS[len(GPUS) :]):
        assert read_by(after, platform) == read_by(before, platform)
