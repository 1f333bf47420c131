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
saved for backward: 3 tensors, 25 bytes
ops in dynamo:
    Tensor.exp: 1
    Tensor.sum: 1
    Tensor.tanh: 1
    higher_order.cond: 1
    operator.add: 1
    operator.gt: 1
    operator.mul: 1
    operator.sub: 1
ops in joint:
    aten.add.Tensor: 2
    aten.clone.default: 1
    aten.exp.default: 1
    aten.gt.Scalar: 1
    aten.mul.Tensor: 4
    aten.neg.default: 1
    aten.sub.Tensor: 1
    aten.sum.default: 1
    aten.tanh.default: 1
    aten.tanh_backward.default: 1
    higher_order.cond: 2
ops in forward:
    aten.add.Tensor: 1
    aten.exp.default: 1
    aten.gt.Scalar: 1
    aten.mul.Tensor: 1
    aten.sub.Tensor: 1
    aten.sum.default: 1
    aten.tanh.default: 1
    higher_order.cond: 1
ops in backward:
    aten.add.Tensor: 1
    aten.clone.default: 1
    aten.mul.Tensor: 3
    aten.neg.default: 1
    aten.tanh_backward.default: 1
    higher_order.cond: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    arg1: "f32[3]" = input(requires_grad=True)
    exp_0: "f32[3]" = Tensor.exp(arg0)
    tanh_0: "f32[3]" = Tensor.tanh(arg1)
    sum_0: "f32[]" = Tensor.sum(arg0)
    gt_0: "b8[]" = operator.gt(sum_0, 0)
    cond_0: "(f32[3],)" = higher_order.cond(gt_0, cond_0.body0, cond_0.body1, (exp_0, tanh_0))
    return (cond_0[0],)
def cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    mul_0: "f32[3]" = operator.mul(arg0, arg1)
    add_0: "f32[3]" = operator.add(mul_0, arg0)
    return (add_0,)
def cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    sub_0: "f32[3]" = operator.sub(arg0, arg1)
    return (sub_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    arg1: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    exp_0: "f32[3]" = aten.exp.default(arg0)
    tanh_0: "f32[3]" = aten.tanh.default(arg1)
    sum_0: "f32[]" = aten.sum.default(arg0)
    gt_0: "b8[]" = aten.gt.Scalar(sum_0, 0)
    cond_0: "(f32[3],)" = higher_order.cond(gt_0, cond_0.body0, cond_0.body1, (exp_0, tanh_0))
    bw.cond_0: "(f32[3], f32[3])" = higher_order.cond(gt_0, bw.cond_0.body0, bw.cond_0.body1, (out0.grad, exp_0, tanh_0))
    bw.tanh_backward_0: "f32[3]" = aten.tanh_backward.default(bw.cond_0[1], tanh_0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(bw.cond_0[0], exp_0)
    return (
        cond_0[0],
        bw.mul_0,  # gradient of arg0
        bw.tanh_backward_0,  # gradient of arg1
    )
def cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, arg1)
    add_0: "f32[3]" = aten.add.Tensor(mul_0, arg0)
    return (add_0,)
def cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    sub_0: "f32[3]" = aten.sub.Tensor(arg0, arg1)
    return (sub_0,)
def bw.cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, arg1)
    mul_1: "f32[3]" = aten.mul.Tensor(arg0, arg2)
    add_0: "f32[3]" = aten.add.Tensor(arg0, mul_1)
    return (add_0, mul_0)
def bw.cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    neg_0: "f32[3]" = aten.neg.default(arg0)
    clone_0: "f32[3]" = aten.clone.default(arg0)
    return (clone_0, neg_0)

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    arg1: "f32[3]" = input(requires_grad=True)
    exp_0: "f32[3]" = aten.exp.default(arg0)
    tanh_0: "f32[3]" = aten.tanh.default(arg1)
    sum_0: "f32[]" = aten.sum.default(arg0)
    gt_0: "b8[]" = aten.gt.Scalar(sum_0, 0)
    cond_0: "(f32[3],)" = higher_order.cond(gt_0, cond_0.body0, cond_0.body1, (exp_0, tanh_0))
    return (
        cond_0[0],
        exp_0,  # saved
        gt_0,  # saved
        tanh_0,  # saved
    )
def cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, arg1)
    add_0: "f32[3]" = aten.add.Tensor(mul_0, arg0)
    return (add_0,)
def cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    sub_0: "f32[3]" = aten.sub.Tensor(arg0, arg1)
    return (sub_0,)

## graph 1: backward
def forward():
    exp_0: "f32[3]" = saved()
    gt_0: "b8[]" = saved()
    tanh_0: "f32[3]" = saved()
    out0.grad: "f32[3]" = tangent()
    bw.cond_0: "(f32[3], f32[3])" = higher_order.cond(gt_0, bw.cond_0.body0, bw.cond_0.body1, (exp_0, tanh_0, out0.grad))
    bw.tanh_backward_0: "f32[3]" = aten.tanh_backward.default(bw.cond_0[1], tanh_0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(bw.cond_0[0], exp_0)
    return (
        bw.mul_0,  # gradient of arg0
        bw.tanh_backward_0,  # gradient of arg1
    )
def bw.cond_0.body0():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    mul_0: "f32[3]" = aten.mul.Tensor(arg2, arg0)
    mul_1: "f32[3]" = aten.mul.Tensor(arg2, arg1)
    add_0: "f32[3]" = aten.add.Tensor(arg2, mul_1)
    return (add_0, mul_0)
def bw.cond_0.body1():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    neg_0: "f32[3]" = aten.neg.default(arg2)
    clone_0: "f32[3]" = aten.clone.default(arg2)
    return (clone_0, neg_0)

# end
