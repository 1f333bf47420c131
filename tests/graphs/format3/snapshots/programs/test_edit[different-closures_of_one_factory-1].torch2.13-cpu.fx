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
    operator.add: 1
    operator.mul: 2
ops in joint:
    aten.add.Tensor: 1
    aten.mul.Tensor: 6
ops in forward:
    aten.add.Tensor: 1
    aten.mul.Tensor: 2
ops in backward:
    aten.add.Tensor: 1
    aten.mul.Tensor: 5
facts:
    name: free0 = factor, beside edits.EARLY edits.LATE
    name: free1 = factor, beside edits.EARLY edits.LATE
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    free0: "f32[3]" = input(requires_grad=True)
    free1: "f32[3]" = input(requires_grad=True)
    mul_0: "f32[3]" = operator.mul(arg0, free0)
    add_0: "f32[3]" = operator.add(mul_0, 1)
    mul_1: "f32[3]" = operator.mul(add_0, free1)
    return (mul_1,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    free0: "f32[3]" = input(requires_grad=True)
    free1: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, free0)
    add_0: "f32[3]" = aten.add.Tensor(mul_0, 1)
    mul_1: "f32[3]" = aten.mul.Tensor(add_0, free1)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, add_0)
    bw.mul_1: "f32[3]" = aten.mul.Tensor(out0.grad, free1)
    bw.mul_2: "f32[3]" = aten.mul.Tensor(bw.mul_1, arg0)
    bw.mul_3: "f32[3]" = aten.mul.Tensor(bw.mul_1, free0)
    return (
        mul_1,
        bw.mul_3,  # gradient of arg0
        bw.mul_2,  # gradient of free0
        bw.mul_0,  # gradient of free1
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    free0: "f32[3]" = input(requires_grad=True)
    free1: "f32[3]" = input(requires_grad=True)
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, free0)
    add_0: "f32[3]" = aten.add.Tensor(mul_0, 1)
    mul_1: "f32[3]" = aten.mul.Tensor(add_0, free1)
    return (
        mul_1,
        arg0,  # saved
        free0,  # saved
        free1,  # saved
    )

## graph 1: backward
def forward():
    arg0: "f32[3]" = saved()
    free0: "f32[3]" = saved()
    free1: "f32[3]" = saved()
    out0.grad: "f32[3]" = tangent()
    bw.mul_0: "f32[3]" = aten.mul.Tensor(arg0, free0)
    bw.add_0: "f32[3]" = aten.add.Tensor(bw.mul_0, 1)
    bw.mul_1: "f32[3]" = aten.mul.Tensor(out0.grad, bw.add_0)
    bw.mul_2: "f32[3]" = aten.mul.Tensor(out0.grad, free1)
    bw.mul_3: "f32[3]" = aten.mul.Tensor(bw.mul_2, arg0)
    bw.mul_4: "f32[3]" = aten.mul.Tensor(bw.mul_2, free0)
    return (
        bw.mul_4,  # gradient of arg0
        bw.mul_3,  # gradient of free0
        bw.mul_1,  # gradient of free1
    )

# end
