import pytest
import torch
from torch._inductor.compile_fx import compile_fx

from tests.graphs.fake_gpu import compile_only
from tests.graphs.rendering import captured, compiled, needs_a_compiler, rendered, text_of

STAGES = ("post_grad",)
aten = torch.ops.aten


def cos_becomes_tan(graph):
    for node in graph.find_nodes(op="call_function", target=aten.cos.default):
        with graph.inserting_after(node):
            new = graph.call_function(aten.tan.default, node.args)
        node.replace_all_uses_with(new)
        graph.erase_node(node)


@needs_a_compiler
def test_both_directions_hold_the_users_pass_though_backward_never_runs():
    x = torch.ones(4, 4, requires_grad=True)
    options = {"post_grad_custom_post_pass": cos_becomes_tan}
    snapshot = compiled(
        lambda x: (x.cos() @ x).sin(), x, stages=("forward", "post_grad"), backend="inductor", options=options
    )
    before, forward, backward = (section.text for section in snapshot.sections)

    assert "aten.cos" in before and "aten.tan" not in before
    assert 'tan_0: "f32[4, 4]" = aten.tan.default(arg0)' in forward and "aten.cos" not in forward
    assert "        mm_0,  # saved" in forward
    assert backward.startswith("def backward():")
    assert "aten.tan.default(mm_0)" in backward and "# gradient of arg0" in backward


@needs_a_compiler
def test_a_backend_of_the_users_may_call_inductor_and_backward_may_keep_its_graph():
    x = torch.ones(4, 4, requires_grad=True)

    def twice():
        loss = torch.compile(lambda x: (x @ x).sin().sum(), backend=lambda *graph: compile_fx(*graph))(x)
        loss.backward(retain_graph=True)
        loss.backward()

    snapshot = rendered(captured(twice, STAGES), STAGES)
    assert [section.statements[0].text for section in snapshot.sections] == [
        "def forward():",
        "def backward():",
    ]
    torch.testing.assert_close(x.grad, torch.full((4, 4), 16.0) * torch.tensor(4.0).cos())


@pytest.mark.skipif(torch.__version__ < "2.13", reason="older torch asks the GPU for more")
def test_a_subgraph_is_written_within_its_graph():
    def branching(x):
        return torch.cond(x.sum() > 0, lambda: x.cos(), lambda: x.sin())

    options = {"post_grad_custom_post_pass": cos_becomes_tan}
    snapshot = rendered(compile_only(branching, [(4,)], STAGES, device="cpu", options=options), STAGES)

    assert len(snapshot.sections) == 1
    assert "aten.tan.default(arg0)" in text_of(snapshot).partition("def cond_0.body0():")[2]


@pytest.mark.skipif(torch.__version__ < "2.13", reason="older torch asks the GPU for more")
def test_frozen_weights_have_no_digest():
    def frozen():
        layer = torch.nn.Linear(4, 4).eval()
        with torch.no_grad(), torch._inductor.config.patch(freezing=True):
            return rendered(compile_only(layer, [(2, 4)], STAGES, device="cpu"), STAGES)

    snapshot = frozen()
    assert "= parameter()" in text_of(snapshot)
    assert snapshot == frozen()


def test_a_stage_that_cannot_be_captured_is_refused(graph_snapshot):
    x = torch.ones(2)
    with pytest.raises(pytest.fail.Exception, match='"post_grad" stage needs backend="inductor"'):
        graph_snapshot.check(lambda x: -x, (x,), stages=STAGES)
    with pytest.raises(pytest.fail.Exception, match='no graph was captured for the "post_grad" stage'):
        graph_snapshot.check(lambda x: -x, (x,), stages=("dynamo", *STAGES), backend=lambda graph, _: graph)
    with pytest.raises(pytest.fail.Exception, match='"fx" stage: only assert_match has it'):
        graph_snapshot.check(lambda x: -x, (x,), stages=("dynamo", "fx"))
