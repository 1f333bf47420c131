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
ops in joint:
    aten.mul.Tensor: 2
ops in forward:
    aten.mul.Tensor: 1
ops in backward:
    aten.mul.Tensor: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[s0, s1]" = input(requires_grad=True)
    mul_0: "f32[s0, s1]" = operator.mul(arg0, s1)
    return (mul_0,)

## graph 1: joint
def forward():
    arg0: "f32[s0, s1]" = input(requires_grad=True)
    out0.grad: "f32[s0, s1]" = tangent()
    mul_0: "f32[s0, s1]" = aten.mul.Tensor(arg0, s1)
    bw.mul_0: "f32[s0, s1]" = aten.mul.Tensor(out0.grad, s1)
    return (
        mul_0,
        bw.mul_0,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[s0, s1]" = input(requires_grad=True)
    mul_0: "f32[s0, s1]" = aten.mul.Tensor(arg0, s1)
    return (mul_0,)

## graph 1: backward
def forward():
    out0.grad: "f32[s0, s1]" = tangent()
    bw.mul_0: "f32[s0, s1]" = aten.mul.Tensor(out0.grad, s1)
    return (
        bw.mul_0,  # gradient of arg0
    )

# end
