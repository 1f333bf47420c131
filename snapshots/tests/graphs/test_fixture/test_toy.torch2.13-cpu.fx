# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo, joint, forward, backward
saved for backward: 3 tensors, 84 bytes
ops in dynamo:
    Tensor.sum: 1
    operator.add: 2
    operator.mul: 2
    operator.truediv: 1
    torch.abs: 1
ops in joint:
    aten.abs.default: 1
    aten.add.Tensor: 4
    aten.div.Tensor: 4
    aten.expand.default: 1
    aten.mul.Tensor: 7
    aten.neg.default: 1
    aten.sgn.default: 1
    aten.sum.default: 2
ops in forward:
    aten.abs.default: 1
    aten.add.Tensor: 2
    aten.div.Tensor: 1
    aten.mul.Tensor: 2
    aten.sum.default: 1
ops in backward:
    aten.abs.default: 1
    aten.add.Tensor: 4
    aten.div.Tensor: 3
    aten.expand.default: 1
    aten.mul.Tensor: 6
    aten.neg.default: 1
    aten.sgn.default: 1
    aten.sum.default: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[10]" = input(requires_grad=True)
    arg1: "f32[10]" = input(requires_grad=True)
    abs_0: "f32[10]" = torch.abs(arg0)
    add_0: "f32[10]" = operator.add(abs_0, 1)
    truediv_0: "f32[10]" = operator.truediv(arg0, add_0)
    mul_0: "f32[10]" = operator.mul(arg1, -1)
    sum_0: "f32[]" = Tensor.sum(arg1)
    add_1: "f32[10]" = operator.add(mul_0, sum_0)
    mul_1: "f32[10]" = operator.mul(truediv_0, add_1)
    return (mul_1,)

## graph 1: joint
def forward():
    arg0: "f32[10]" = input(requires_grad=True)
    arg1: "f32[10]" = input(requires_grad=True)
    out0.grad: "f32[10]" = tangent()
    abs_0: "f32[10]" = aten.abs.default(arg0)
    add_0: "f32[10]" = aten.add.Tensor(abs_0, 1)
    div_0: "f32[10]" = aten.div.Tensor(arg0, add_0)
    mul_0: "f32[10]" = aten.mul.Tensor(arg1, -1)
    sum_0: "f32[]" = aten.sum.default(arg1)
    add_1: "f32[10]" = aten.add.Tensor(mul_0, sum_0)
    mul_1: "f32[10]" = aten.mul.Tensor(div_0, add_1)
    bw.mul_0: "f32[10]" = aten.mul.Tensor(out0.grad, div_0)
    bw.mul_1: "f32[10]" = aten.mul.Tensor(out0.grad, add_1)
    bw.sum_0: "f32[]" = aten.sum.default(bw.mul_0)
    bw.expand_0: "f32[10][0]" = aten.expand.default(bw.sum_0, [10])
    bw.mul_2: "f32[10]" = aten.mul.Tensor(bw.mul_0, -1)
    bw.add_0: "f32[10]" = aten.add.Tensor(bw.expand_0, bw.mul_2)
    bw.div_0: "f32[10]" = aten.div.Tensor(arg0, add_0)
    bw.div_1: "f32[10]" = aten.div.Tensor(bw.div_0, add_0)
    bw.neg_0: "f32[10]" = aten.neg.default(bw.mul_1)
    bw.mul_3: "f32[10]" = aten.mul.Tensor(bw.neg_0, bw.div_1)
    bw.div_2: "f32[10]" = aten.div.Tensor(bw.mul_1, add_0)
    bw.sgn_0: "f32[10]" = aten.sgn.default(arg0)
    bw.mul_4: "f32[10]" = aten.mul.Tensor(bw.mul_3, bw.sgn_0)
    bw.add_1: "f32[10]" = aten.add.Tensor(bw.div_2, bw.mul_4)
    return (
        mul_1,
        bw.add_1,  # gradient of arg0
        bw.add_0,  # gradient of arg1
    )

## graph 1: forward
def forward():
    arg0: "f32[10]" = input(requires_grad=True)
    arg1: "f32[10]" = input(requires_grad=True)
    abs_0: "f32[10]" = aten.abs.default(arg0)
    add_0: "f32[10]" = aten.add.Tensor(abs_0, 1)
    div_0: "f32[10]" = aten.div.Tensor(arg0, add_0)
    mul_0: "f32[10]" = aten.mul.Tensor(arg1, -1)
    sum_0: "f32[]" = aten.sum.default(arg1)
    add_1: "f32[10]" = aten.add.Tensor(mul_0, sum_0)
    mul_1: "f32[10]" = aten.mul.Tensor(div_0, add_1)
    return (
        mul_1,
        arg0,  # saved
        arg1,  # saved
        sum_0,  # saved
    )

## graph 1: backward
def forward():
    arg0: "f32[10]" = saved()
    arg1: "f32[10]" = saved()
    sum_0: "f32[]" = saved()
    out0.grad: "f32[10]" = tangent()
    bw.abs_0: "f32[10]" = aten.abs.default(arg0)
    bw.add_0: "f32[10]" = aten.add.Tensor(bw.abs_0, 1)
    bw.div_0: "f32[10]" = aten.div.Tensor(arg0, bw.add_0)
    bw.mul_0: "f32[10]" = aten.mul.Tensor(out0.grad, bw.div_0)
    bw.mul_1: "f32[10]" = aten.mul.Tensor(arg1, -1)
    bw.add_1: "f32[10]" = aten.add.Tensor(bw.mul_1, sum_0)
    bw.mul_2: "f32[10]" = aten.mul.Tensor(out0.grad, bw.add_1)
    bw.sum_0: "f32[]" = aten.sum.default(bw.mul_0)
    bw.expand_0: "f32[10][0]" = aten.expand.default(bw.sum_0, [10])
    bw.mul_3: "f32[10]" = aten.mul.Tensor(bw.mul_0, -1)
    bw.add_2: "f32[10]" = aten.add.Tensor(bw.expand_0, bw.mul_3)
    bw.div_1: "f32[10]" = aten.div.Tensor(bw.div_0, bw.add_0)
    bw.neg_0: "f32[10]" = aten.neg.default(bw.mul_2)
    bw.mul_4: "f32[10]" = aten.mul.Tensor(bw.neg_0, bw.div_1)
    bw.div_2: "f32[10]" = aten.div.Tensor(bw.mul_2, bw.add_0)
    bw.sgn_0: "f32[10]" = aten.sgn.default(arg0)
    bw.mul_5: "f32[10]" = aten.mul.Tensor(bw.mul_4, bw.sgn_0)
    bw.add_3: "f32[10]" = aten.add.Tensor(bw.div_2, bw.mul_5)
    return (
        bw.add_3,  # gradient of arg0
        bw.add_2,  # gradient of arg1
    )

# end
