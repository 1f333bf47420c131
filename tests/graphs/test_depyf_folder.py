"""Folders of `depyf.prepare_debug`, written by hand here. changes/test_real_programs.py has real ones."""

import os

import pytest

from pytest_rockskip.graphs.depyf_folder import is_depyf_folder, read_depyf_folders
from pytest_rockskip.messages import RockskipError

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


def read_depyf_folder(folder):
    return read_depyf_folders(folder, folder)[0]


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


def end_run(folder, name, graph, written):
    (folder / name).write_text(f"{graph}(a, b)")
    os.utime(folder / name, (written, written))


@pytest.mark.parametrize(("times", "graphs"), [((1, 2, 3, 4), 1), ((1, 3, 2, 4), 2), ((1, 2, 4, 3), 2)])
def test_runs_that_number_their_graphs_differently_are_told_apart(tmp_path, times, graphs):
    """The other times are those of one run, and of a copy."""
    dump(tmp_path, "__compiled_fn_1.__compiled_fn_1_ff.0.py", op="+", written=times[0])
    end_run(tmp_path, "full_code_for_f_0.py", "__compiled_fn_1_ff", times[1])
    dump(tmp_path, "__compiled_fn_3.__compiled_fn_3_aa.0.py", op="-", written=times[2])
    end_run(tmp_path, "full_code_for_f_1.py", "__compiled_fn_3_aa", times[3])

    snapshot = read_depyf_folder(tmp_path)
    assert snapshot.graphs == graphs and "operator.sub" in snapshot.ops["dynamo"]


def test_a_second_copy_of_one_graph_hides_no_other(tmp_path):
    dump(tmp_path, "__compiled_fn_1.__compiled_fn_1_ff.0.py", written=1)
    dump(tmp_path, "__compiled_fn_5.__compiled_fn_5_ee.0.py", op="*", written=2)
    end_run(tmp_path, "full_code_for_f_0.py", "__compiled_fn_1_ff", 3)
    dump(tmp_path, "__compiled_fn_1.__compiled_fn_1_aa.0.py", written=4)
    assert read_depyf_folder(tmp_path).graphs == 2


def test_stages_that_a_warm_cache_skipped_are_no_difference(tmp_path):
    name = "__compiled_fn_1.Captured_Graph.0.py"
    cold = dump(dump(tmp_path / "cold", name), "__compiled_fn_1.Forward_graph.0.py")
    old, new = read_depyf_folders(cold, dump(tmp_path / "warm", name))
    assert old == new and "forward" in new.ops

    old, new = read_depyf_folders(cold, dump(tmp_path / "changed", name, op="+"))
    assert (old.ops, new.ops) == ({"dynamo": {"operator.sub": 1}}, {"dynamo": {"operator.add": 1}})
