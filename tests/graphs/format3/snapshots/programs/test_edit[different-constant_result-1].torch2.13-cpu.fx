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
    arg0: "f32[3]" = input(requires_grad=True)
    constant_0: "f32[3]" = constant(sha256='719c6d77c034f4e8')
    mul_0: "f32[3]" = operator.mul(arg0, constant_0)
    return (mul_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    held.table: "f32[3]" = constant()
    out0.grad: "f32[3]" = tangent()
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, held.table)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, held.table)
    return (
        mul_0,
        bw.mul_0,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    held.table: "f32[3]" = constant()
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, held.table)
    return (
        mul_0,
        held.table,  # saved
    )

## graph 1: backward
def forward():
    held.table: "f32[3]" = saved()
    out0.grad: "f32[3]" = tangent()
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, held.table)
    return (
        bw.mul_0,  # gradient of arg0
    )

# end
