# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
# captured by --rockskip-capture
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
    Tensor.sin: 1
    operator.mul: 1
ops in joint:
    aten.cos.default: 1
    aten.mul.Tensor: 3
    aten.sin.default: 1
ops in forward:
    aten.mul.Tensor: 1
    aten.sin.default: 1
ops in backward:
    aten.cos.default: 1
    aten.mul.Tensor: 2
facts:
    compiled: models or blocks = 1
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[4]" = input(requires_grad=True)
    sin_0: "f32[4]" = Tensor.sin(arg0)
    mul_0: "f32[4]" = operator.mul(sin_0, 2)
    return (mul_0,)

## graph 1: joint
def forward():
    arg0: "f32[4]" = input(requires_grad=True)
    out0.grad: "f32[4]" = tangent()
    sin_0: "f32[4]" = aten.sin.default(arg0)
    mul_0: "f32[4]" = aten.mul.Tensor(sin_0, 2)
    bw.mul_0: "f32[4]" = aten.mul.Tensor(out0.grad, 2)
    bw.cos_0: "f32[4]" = aten.cos.default(arg0)
    bw.mul_1: "f32[4]" = aten.mul.Tensor(bw.mul_0, bw.cos_0)
    return (
        mul_0,
        bw.mul_1,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[4]" = input(requires_grad=True)
    sin_0: "f32[4]" = aten.sin.default(arg0)
    mul_0: "f32[4]" = aten.mul.Tensor(sin_0, 2)
    return (
        mul_0,
        arg0,  # saved
    )

## graph 1: backward
def forward():
    arg0: "f32[4]" = saved()
    out0.grad: "f32[4]" = tangent()
    bw.mul_0: "f32[4]" = aten.mul.Tensor(out0.grad, 2)
    bw.cos_0: "f32[4]" = aten.cos.default(arg0)
    bw.mul_1: "f32[4]" = aten.mul.Tensor(bw.mul_0, bw.cos_0)
    return (
        bw.mul_1,  # gradient of arg0
    )

# end
