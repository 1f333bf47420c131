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
    aten.mul.Tensor: 2
    aten.sub.Tensor: 1
ops in forward:
    aten.mul.Tensor: 1
    aten.sub.Tensor: 1
ops in backward:
    aten.mul.Tensor: 1
facts:
    name: free0 = edits.EARLY, beside LATE
    name: free1 = edits.LATE, beside EARLY
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    free0: "f32[3]" = input()
    free1: "f32[3]" = input()
    mul_0: "f32[3]" = operator.mul(arg0, free0)
    sub_0: "f32[3]" = operator.sub(mul_0, free1)
    return (sub_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    free0: "f32[3]" = input()
    free1: "f32[3]" = input()
    out0.grad: "f32[3]" = tangent()
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, free0)
    sub_0: "f32[3]" = aten.sub.Tensor(mul_0, free1)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, free0)
    return (
        sub_0,
        bw.mul_0,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    free0: "f32[3]" = input()
    free1: "f32[3]" = input()
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, free0)
    sub_0: "f32[3]" = aten.sub.Tensor(mul_0, free1)
    return (
        sub_0,
        free0,  # saved
    )

## graph 1: backward
def forward():
    free0: "f32[3]" = saved()
    out0.grad: "f32[3]" = tangent()
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, free0)
    return (
        bw.mul_0,  # gradient of arg0
    )

# end
