"""A check from program to result, with no pytest run and no torch."""

from dataclasses import replace

import pytest

from pytest_rockskip.graphs import formats
from pytest_rockskip.graphs.check import Captured, SnapshotCheck, judge, read_stored, render_for
from pytest_rockskip.graphs.program import CompileEvent
from pytest_rockskip.graphs.store.file_names import Variant
from pytest_rockskip.graphs.store.folder import SnapshotFolder
from pytest_rockskip.graphs.store.settings import Settings
from tests.graphs.store.stand_in import STAGES, program


@pytest.mark.parametrize(
    ("breaks", "options", "may_fail", "status", "written"),
    [
        (2, {}, False, "passed", None),
        (3, {}, False, "failed", None),
        (1, {}, False, "improved", None),
        (3, dict(update=True), False, "updated", 3),
        (3, dict(update=True), True, "failed", None),
        (1, dict(update=True), False, "updated", 1),
        (3, dict(record_missing=True), False, "failed", None),
        (1, dict(upgrade=True), False, "upgraded", 2),
        (3, dict(upgrade=True), False, "failed", None),
    ],
)
def test_a_budget_of_format_2_that_allows_two_breaks(tmp_path, breaks, options, may_fail, status, written):
    lines = [
        "# rockskip graph snapshot, format 2",
        "detail: budget",
        "graphs: 1",
        "breaks: 2",
        "recompiles: 0",
    ]
    lines += ["frames left to eager: 0", "modules compiled: 0 of 0", "models: 0", "# end"]
    (tmp_path / "test_m").mkdir()
    (tmp_path / "test_m/test_a.torch2.13-cpu.fx").write_text("\n".join(lines))
    check = SnapshotCheck(STAGES, "budget", Settings(tmp_path, tmp_path, **options))
    captured = Captured(program("relu", breaks=breaks))

    located = SnapshotFolder(tmp_path).locate("test_m", ["test_a"], None)
    file = read_stored(tmp_path, located, Variant.of(captured.program.origin))
    result = judge(check, file, render_for(check, file, captured), may_fail=may_fail)

    assert (result.status, result.to_write and result.to_write.breaks) == (status, written)
    assert not result.to_write or "format 3" in formats.write(result.to_write)


def test_an_upgraded_budget_has_no_allowance_for_what_it_no_longer_counts(tmp_path):
    plain = program("relu")
    helper = CompileEvent("recompile", "rank mismatch", has_new_caller=True)
    captured = Captured(replace(plain, events=(*plain.events, helper)))
    older = formats.render(captured.program, STAGES, "budget", older_parts={"modules": 1})[0]
    (tmp_path / "test_m").mkdir()
    (tmp_path / "test_m/test_a.torch2.13-cpu.fx").write_text(formats.write(older))
    check = SnapshotCheck(STAGES, "budget", Settings(tmp_path, tmp_path, upgrade=True))

    located = SnapshotFolder(tmp_path).locate("test_m", ["test_a"], None)
    file = read_stored(tmp_path, located, Variant.of(plain.origin))
    result = judge(check, file, render_for(check, file, captured), may_fail=False)

    assert (older.recompiles, result.status, result.to_write.recompiles) == (1, "upgraded", 0)
