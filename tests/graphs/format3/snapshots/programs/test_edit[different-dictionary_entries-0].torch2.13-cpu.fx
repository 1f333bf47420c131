# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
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

## graph 1: dynamo
def forward():
    arg0.early: "f32[3]" = input(requires_grad=True)
    arg0.late.0: "f32[3]" = input(requires_grad=True)
    sub_0: "f32[3]" = operator.sub(arg0.early, arg0.late.0)
    return (sub_0,)

## graph 1: joint
def forward():
    arg0.early: "f32[3]" = input(requires_grad=True)
    arg0.late.0: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    sub_0: "f32[3]" = aten.sub.Tensor(arg0.early, arg0.late.0)
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    return (
        sub_0,
        out0.grad,  # gradient of arg0.early
        bw.neg_0,  # gradient of arg0.late.0
    )

## graph 1: forward
def forward():
    arg0.early: "f32[3]" = input(requires_grad=True)
    arg0.late.0: "f32[3]" = input(requires_grad=True)
    sub_0: "f32[3]" = aten.sub.Tensor(arg0.early, arg0.late.0)
    return (sub_0,)

## graph 1: backward
def forward():
    out0.grad: "f32[3]" = tangent()
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    return (
        out0.grad,  # gradient of arg0.early
        bw.neg_0,  # gradient of arg0.late.0
    )

# end
