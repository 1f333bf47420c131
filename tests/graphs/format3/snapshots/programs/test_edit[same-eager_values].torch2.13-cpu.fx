# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 2
recompiles: 0
frames left to eager: 0
order: break, break, graph
stages: dynamo, joint, forward, backward
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    operator.sub: 1
ops in joint:
    aten.neg.default: 1
    aten.sub.Tensor: 1
ops in forward:
    aten.sub.Tensor: 1
ops in backward:
    aten.neg.default: 1
facts:
    result: result = graph1.out0
notes, not compared:
    break: edits.py: from_eager: Skip calling `torch.compiler.disable()`d function: Skip calling function `<function uncompiled>` since it was wrapped with `torch.compiler.disable` (reason: None)
    break: edits.py: from_eager: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None

## graph 1: dynamo
def forward():
    local0: "f32[3]" = input(requires_grad=True)
    local1: "f32[3]" = input(requires_grad=True)
    sub_0: "f32[3]" = operator.sub(local0, local1)
    return (sub_0,)

## graph 1: joint
def forward():
    local0: "f32[3]" = input(requires_grad=True)
    local1: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    sub_0: "f32[3]" = aten.sub.Tensor(local0, local1)
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    return (
        sub_0,
        out0.grad,  # gradient of local0
        bw.neg_0,  # gradient of local1
    )

## graph 1: forward
def forward():
    local0: "f32[3]" = input(requires_grad=True)
    local1: "f32[3]" = input(requires_grad=True)
    sub_0: "f32[3]" = aten.sub.Tensor(local0, local1)
    return (sub_0,)

## graph 1: backward
def forward():
    out0.grad: "f32[3]" = tangent()
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    return (
        out0.grad,  # gradient of local0
        bw.neg_0,  # gradient of local1
    )

# end
