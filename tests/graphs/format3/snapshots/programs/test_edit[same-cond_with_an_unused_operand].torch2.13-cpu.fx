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
saved for backward: 2 tensors, 13 bytes
ops in dynamo:
    Tensor.cos: 1
    Tensor.sin: 1
    Tensor.sum: 1
    higher_order.cond: 1
    operator.gt: 1
    operator.mul: 2
ops in joint:
    aten.add.Tensor: 2
    aten.cos.default: 2
    aten.gt.Scalar: 1
    aten.mul.Tensor: 8
    aten.neg.default: 1
    aten.sin.default: 2
    aten.sum.default: 1
    aten.zeros_like.default: 2
    higher_order.cond: 2
ops in forward:
    aten.cos.default: 1
    aten.gt.Scalar: 1
    aten.mul.Tensor: 2
    aten.sin.default: 1
    aten.sum.default: 1
    higher_order.cond: 1
ops in backward:
    aten.add.Tensor: 2
    aten.cos.default: 1
    aten.mul.Tensor: 7
    aten.neg.default: 1
    aten.sin.default: 1
    aten.zeros_like.default: 2
    higher_order.cond: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    arg1: "f32[3]" = input(requires_grad=True)
    sum_0: "f32[]" = Tensor.sum(arg0)
    gt_0: "b8[]" = operator.gt(sum_0, 0)
    cond_0: "(f32[3],)" = higher_order.cond(gt_0, cond_0.body0, cond_0.body1, (arg0, arg1))
    mul_0: "f32[3]" = operator.mul(cond_0[0], arg0)
    mul_1: "f32[3]" = operator.mul(mul_0, arg1)
    return (mul_1,)
def cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    sin_0: "f32[3]" = Tensor.sin(arg0)
    return (sin_0,)
def cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    cos_0: "f32[3]" = Tensor.cos(arg1)
    return (cos_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    arg1: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    sum_0: "f32[]" = aten.sum.default(arg0)
    gt_0: "b8[]" = aten.gt.Scalar(sum_0, 0)
    cond_0: "(f32[3],)" = higher_order.cond(gt_0, cond_0.body0, cond_0.body1, (arg0, arg1))
    mul_0: "f32[3]" = aten.mul.Tensor(cond_0[0], arg0)
    mul_1: "f32[3]" = aten.mul.Tensor(mul_0, arg1)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, mul_0)
    bw.mul_1: "f32[3]" = aten.mul.Tensor(out0.grad, arg1)
    bw.mul_2: "f32[3]" = aten.mul.Tensor(bw.mul_1, cond_0[0])
    bw.mul_3: "f32[3]" = aten.mul.Tensor(bw.mul_1, arg0)
    bw.cond_0: "(f32[3], f32[3])" = higher_order.cond(gt_0, bw.cond_0.body0, bw.cond_0.body1, (arg0, arg1, bw.mul_3))
    bw.add_0: "f32[3]" = aten.add.Tensor(bw.mul_2, bw.cond_0[0])
    bw.add_1: "f32[3]" = aten.add.Tensor(bw.mul_0, bw.cond_0[1])
    return (
        mul_1,
        bw.add_0,  # gradient of arg0
        bw.add_1,  # gradient of arg1
    )
def cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    sin_0: "f32[3]" = aten.sin.default(arg0)
    return (sin_0,)
def cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    cos_0: "f32[3]" = aten.cos.default(arg1)
    return (cos_0,)
def bw.cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    cos_0: "f32[3]" = aten.cos.default(arg0)
    mul_0: "f32[3]" = aten.mul.Tensor(arg2, cos_0)
    zeros_like_0: "f32[3]" = aten.zeros_like.default(arg1, pin_memory=False)
    return (mul_0, zeros_like_0)
def bw.cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    sin_0: "f32[3]" = aten.sin.default(arg1)
    neg_0: "f32[3]" = aten.neg.default(sin_0)
    mul_0: "f32[3]" = aten.mul.Tensor(arg2, neg_0)
    zeros_like_0: "f32[3]" = aten.zeros_like.default(arg0, pin_memory=False)
    return (zeros_like_0, mul_0)

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    arg1: "f32[3]" = input(requires_grad=True)
    sum_0: "f32[]" = aten.sum.default(arg0)
    gt_0: "b8[]" = aten.gt.Scalar(sum_0, 0)
    cond_0: "(f32[3],)" = higher_order.cond(gt_0, cond_0.body0, cond_0.body1, (arg0, arg1))
    mul_0: "f32[3]" = aten.mul.Tensor(cond_0[0], arg0)
    mul_1: "f32[3]" = aten.mul.Tensor(mul_0, arg1)
    return (
        mul_1,
        arg0,  # saved
        arg1,  # saved
        cond_0[0],  # saved
        gt_0,  # saved
    )
def cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    sin_0: "f32[3]" = aten.sin.default(arg0)
    return (sin_0,)
def cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    cos_0: "f32[3]" = aten.cos.default(arg1)
    return (cos_0,)

## graph 1: backward
def forward():
    arg0: "f32[3]" = saved()
    arg1: "f32[3]" = saved()
    cond_0.0: "f32[3]" = saved()
    gt_0: "b8[]" = saved()
    out0.grad: "f32[3]" = tangent()
    bw.mul_0: "f32[3]" = aten.mul.Tensor(cond_0.0, arg0)
    bw.mul_1: "f32[3]" = aten.mul.Tensor(out0.grad, bw.mul_0)
    bw.mul_2: "f32[3]" = aten.mul.Tensor(out0.grad, arg1)
    bw.mul_3: "f32[3]" = aten.mul.Tensor(bw.mul_2, cond_0.0)
    bw.mul_4: "f32[3]" = aten.mul.Tensor(bw.mul_2, arg0)
    bw.cond_0: "(f32[3], f32[3])" = higher_order.cond(gt_0, bw.cond_0.body0, bw.cond_0.body1, (arg0, arg1, bw.mul_4))
    bw.add_0: "f32[3]" = aten.add.Tensor(bw.mul_3, bw.cond_0[0])
    bw.add_1: "f32[3]" = aten.add.Tensor(bw.mul_1, bw.cond_0[1])
    return (
        bw.add_0,  # gradient of arg0
        bw.add_1,  # gradient of arg1
    )
def bw.cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    cos_0: "f32[3]" = aten.cos.default(arg0)
    mul_0: "f32[3]" = aten.mul.Tensor(arg2, cos_0)
    zeros_like_0: "f32[3]" = aten.zeros_like.default(arg1, pin_memory=False)
    return (mul_0, zeros_like_0)
def bw.cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    sin_0: "f32[3]" = aten.sin.default(arg1)
    neg_0: "f32[3]" = aten.neg.default(sin_0)
    mul_0: "f32[3]" = aten.mul.Tensor(arg2, neg_0)
    zeros_like_0: "f32[3]" = aten.zeros_like.default(arg0, pin_memory=False)
    return (zeros_like_0, mul_0)

# end
