"""The names of variables that several files bind."""

import importlib.util

import torch

from pytest_rockskip.graphs import formats
from tests.graphs.capture.capturing import checked


def load(path):
    path.write_text("import torch\nTABLE = torch.ones(3)\n")
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def test_renaming_a_file_changes_format_1_alone(tmp_path):
    def snapshot(name, version, swapped=False):
        one, other = load(tmp_path / name), load(tmp_path / "middle.py")
        fn = (lambda x: x * other.TABLE - one.TABLE) if swapped else (lambda x: x * one.TABLE - other.TABLE)
        return checked(fn, torch.ones(3), older_parts={"graphs": 1} if version == 1 else {})

    assert formats.same(snapshot("early.py", 2), snapshot("very_late.py", 2))
    assert not formats.same(snapshot("early.py", 2), snapshot("early.py", 2, swapped=True))
    assert snapshot("early.py", 1).sections == snapshot("very_late.py", 1, swapped=True).sections
