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
saved for backward: 1 tensors, 12 bytes
ops in dynamo:
    torch.exp: 1
ops in joint:
    aten.exp.default: 1
    aten.mul.Tensor: 1
ops in forward:
    aten.exp.default: 1
ops in backward:
    aten.mul.Tensor: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    exp_0: "f32[3]" = torch.exp(arg0)
    return (exp_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    exp_0: "f32[3]" = aten.exp.default(arg0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, exp_0)
    return (
        exp_0,
        bw.mul_0,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    exp_0: "f32[3]" = aten.exp.default(arg0)
    return (
        exp_0,
        exp_0,  # saved
    )

## graph 1: backward
def forward():
    exp_0: "f32[3]" = saved()
    out0.grad: "f32[3]" = tangent()
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, exp_0)
    return (
        bw.mul_0,  # gradient of arg0
    )

# end
