"""Folders of `depyf.prepare_debug`, written by hand here. tests/cli compares real ones."""

import os

import pytest

from pytest_rockskip.errors import RockskipError
from pytest_rockskip.graphs.depyf_folder import is_depyf_folder, read_depyf_folder

DUMP = """
import torch
raise SystemExit("a dump is never run")
class GraphModule(torch.nn.Module):
    def forward(self, L_{0}_: "f32[s77]", L_{1}_: "f32[s77]"):
        l_{0}_ = L_{0}_
        l_{1}_ = L_{1}_
        # File: /home/{0}/model.py:3
        out: "f32[s77]" = l_{0}_ {op} l_{1}_;  l_{0}_ = l_{1}_ = None
        return (out,)
"""


def dump(folder, name, first="a", second="b", op="-", written=0):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(DUMP.format(first, second, op=op))
    os.utime(folder / name, (written, written))
    return folder


def test_old_and_new_names_hold_the_same_program(tmp_path):
    old = dump(tmp_path / "old", "__compiled_fn_1.Captured_Graph.0.py")
    new = dump(tmp_path / "new", "__compiled_fn_4.__compiled_fn_4_0a_1b.0.py", "x", "y")
    dump(new, "__compiled_fn_4.pre_insert_deferred_runtime_asserts___compiled_fn_4_0a_1b.0.py", op="*")

    assert is_depyf_folder(old) and not is_depyf_folder(tmp_path)
    assert read_depyf_folder(old) == read_depyf_folder(new)


def test_swapped_operands_differ(tmp_path):
    name = "__compiled_fn_1.Captured_Graph.0.py"
    assert read_depyf_folder(dump(tmp_path / "a", name)) != read_depyf_folder(
        dump(tmp_path / "b", name, "b", "a")
    )


def test_a_reused_folder_gives_its_last_run(tmp_path):
    dump(tmp_path, "__compiled_fn_1.__compiled_fn_1_ff.0.py", op="+", written=10)
    dump(tmp_path, "__compiled_fn_5.__compiled_fn_5_ee.0.py", op="*", written=11)
    dump(tmp_path, "__compiled_fn_1.__compiled_fn_1_aa.0.py", op="-", written=20)

    snapshot = read_depyf_folder(tmp_path)
    assert (snapshot.graphs, snapshot.ops) == (1, {"dynamo": {"operator.sub": 1}})


def test_a_damaged_dump_names_its_file_and_line(tmp_path):
    dump(tmp_path, "__compiled_fn_1.Forward_graph.0.py", op="?")
    with pytest.raises(RockskipError, match=r"Forward_graph\.0\.py:9: not valid Python"):
        read_depyf_folder(tmp_path)
