import logging

import pytest
import torch
from torch import nn


class Scale(nn.Module):
    def forward(self, x):
        return x * (3 if torch.compiler.is_compiling() else 2)


def test_a_mismatch_is_not_buried_under_module_paths_or_logs(graph_snapshot, caplog):
    with pytest.raises(AssertionError) as caught:
        graph_snapshot.check(nn.Sequential(Scale()), args=(torch.ones(2),))
    assert caught.exconly().startswith("ParityError: compiled and eager results differ in output")
    assert not [record for record in caplog.records if record.name == "torch.__trace"]
    assert not logging.getLogger("torch.__trace").disabled
