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
    operator.mul: 1
    operator.sub: 1
ops in joint:
    aten.mul.Tensor: 3
    aten.neg.default: 1
    aten.sub.Tensor: 1
ops in forward:
    aten.mul.Tensor: 1
    aten.sub.Tensor: 1
ops in backward:
    aten.mul.Tensor: 2
    aten.neg.default: 1
facts:
    name: free0 = early, beside edits.EARLY edits.LATE late swapped
    name: free1 = late, beside early edits.EARLY edits.LATE swapped
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    free0: "f32[3]" = input(requires_grad=True)
    free1: "f32[3]" = input(requires_grad=True)
    mul_0: "f32[3]" = operator.mul(arg0, free1)
    sub_0: "f32[3]" = operator.sub(mul_0, free0)
    return (sub_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    free0: "f32[3]" = input(requires_grad=True)
    free1: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, free1)
    sub_0: "f32[3]" = aten.sub.Tensor(mul_0, free0)
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, arg0)
    bw.mul_1: "f32[3]" = aten.mul.Tensor(out0.grad, free1)
    return (
        sub_0,
        bw.mul_1,  # gradient of arg0
        bw.neg_0,  # gradient of free0
        bw.mul_0,  # gradient of free1
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    free0: "f32[3]" = input(requires_grad=True)
    free1: "f32[3]" = input(requires_grad=True)
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, free1)
    sub_0: "f32[3]" = aten.sub.Tensor(mul_0, free0)
    return (
        sub_0,
        arg0,  # saved
        free1,  # saved
    )

## graph 1: backward
def forward():
    arg0: "f32[3]" = saved()
    free1: "f32[3]" = saved()
    out0.grad: "f32[3]" = tangent()
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, arg0)
    bw.mul_1: "f32[3]" = aten.mul.Tensor(out0.grad, free1)
    return (
        bw.mul_1,  # gradient of arg0
        bw.neg_0,  # gradient of free0
        bw.mul_0,  # gradient of free1
    )

# end
