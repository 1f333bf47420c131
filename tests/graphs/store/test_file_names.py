import re
import unicodedata
from pathlib import PurePosixPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rockskip.graphs.store.file_names import Check, Variant, parse_file_name, parse_path, stem_of

GFX942 = Variant((2, 13), "rocm", "gfx942")


@pytest.mark.parametrize(
    ("test", "name", "stem"),
    [
        (["test"], None, "test"),
        (["TestBlock", "test_forward"], None, "TestBlock.test_forward"),
        (["TestLlamaMLP", "TestInner", "test_x"], "eval", "TestLlamaMLP.TestInner.test_x.eval"),
        (["test_x[a-1]"], None, "test_x[a-1]"),
        (["test_x[0.5-True-None]"], "layer.0", "test_x[0.5-True-None].layer.0"),
        (["test_x[cuda:0]"], None, "test_x[cuda_0]~350a569745"),
        (["test_x[ReLU]"], "a/b", "test_x[ReLU]~550b45fcf8.a_b~1e9212eb39"),
        (["Aux", "test_x"], None, "_Aux.test_x~b66bf64c62"),
    ],
)
def test_names_are_fixed_for_good(test, name, stem):
    assert stem_of(test, name) == stem


def on_any_disk(stem):
    return unicodedata.normalize("NFD", stem).casefold()


def test_ids_that_a_file_system_would_confuse_get_distinct_names():
    parameters = [
        "cuda:0",
        "cuda0",
        "cuda_0",
        "cuda/0",
        "a",
        "A",
        "True",
        "true",
        "TRUE",
        "é",
        "e\u0301",
        "_",
    ]
    parameters += ["x" * 300, "x" * 301, "a].b[c", "", "\ud800", "a.b"]
    checks = [([f"test_x[{parameter}]"], None) for parameter in parameters]
    checks += [(["test_x"], name) for name in [*filter(None, parameters), None, "test_y", "b[c]"]]
    checks += [(["test_X"], None), (["test_x[a]"], "b[c]"), (["test_x[a]"], "b"), (["testblock"], "test_y")]
    checks += [([cls, "test_y"], None) for cls in ("test_x", "Test_x", "TestBlock", "Testblock", "Test")]
    checks += [(["test"], "test_y"), (["TestBlock.test_y"], None)]
    assert len({on_any_disk(stem_of(*check)) for check in checks}) == len(checks)


pieces = st.sampled_from(["test", "Test", "_", "a", "A", ".", "[", "]", "-", "~", "con", " ", "é", "/", ":"])
words = st.lists(pieces, min_size=1, max_size=4).map("".join)
checks = st.tuples(st.lists(words, min_size=1, max_size=3).map(tuple), st.none() | words)


@given(st.lists(checks, unique=True, min_size=30, max_size=30))
def test_names_are_distinct_once_twin_classes_are_marked(drawn):
    owners = {}
    for test, name in drawn:
        identity = [cls.lower() for cls in test[:-1]], test[-1], name
        assert owners.setdefault(on_any_disk(stem_of(test, name)), identity) == identity


@given(st.lists(words | st.text(max_size=300), min_size=1, max_size=3), st.none() | st.text(min_size=1))
def test_every_name_is_portable_and_parses_back(test, name):
    check = Check("tests/test_m", stem_of(test, name))
    path = check.path(GFX942)
    assert parse_path(path) == (check, GFX942)
    assert path.name.isascii() and path.name.isprintable() and len(path.name) <= 200
    assert not re.search(r'[<>:"/\\|?*]|^\.|^(con|prn|aux|nul|com\d|lpt\d) *\.', path.name, re.IGNORECASE)


@pytest.mark.parametrize(
    "name",
    ["notes.fx", "a.torch2-cpu.fx", "a.torch2.13-.fx", "a.torch2.013-cpu.fx", "a.torch2.13-cpu.fx.orig"],
)
def test_other_files_are_not_snapshots(name):
    assert parse_file_name(name) is None


def test_a_snapshot_lies_in_a_test_files_folder():
    assert parse_path(PurePosixPath("test_a.torch2.13-cpu.fx")) is None


def test_the_digests_are_those_that_the_releases_wrote():
    assert stem_of(["test_x[0.5-True]"], "eval") == "test_x[0.5-True].eval"
    assert stem_of(["test_x[cuda:0]"]) == "test_x[cuda_0]~350a569745"
    assert stem_of(["test_x[ReLU]"], "a/b") == "test_x[ReLU]~550b45fcf8.a_b~1e9212eb39"
