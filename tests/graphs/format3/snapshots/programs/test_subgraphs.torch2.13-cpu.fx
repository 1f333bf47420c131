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
saved for backward: 1 tensors, 1 bytes
ops in dynamo:
    Tensor.sum: 1
    higher_order.cond: 1
    higher_order.tag_activation_checkpoint: 1
    operator.gt: 1
    operator.mul: 1
    operator.sub: 1
    torch.tanh: 1
ops in joint:
    aten.clone.default: 1
    aten.gt.Scalar: 1
    aten.mul.Tensor: 3
    aten.neg.default: 1
    aten.sub.Tensor: 1
    aten.sum.default: 1
    aten.tanh.default: 1
    aten.tanh_backward.default: 1
    higher_order.cond: 2
ops in forward:
    aten.gt.Scalar: 1
    aten.mul.Tensor: 1
    aten.sub.Tensor: 1
    aten.sum.default: 1
    aten.tanh.default: 1
    higher_order.cond: 1
ops in backward:
    aten.clone.default: 1
    aten.mul.Tensor: 2
    aten.neg.default: 1
    aten.tanh.default: 1
    aten.tanh_backward.default: 1
    higher_order.cond: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    arg1: "f32[3, 4]" = input(requires_grad=True)
    tag_activation_checkpoint_0: "(f32[3, 4],)" = higher_order.tag_activation_checkpoint(tag_activation_checkpoint_0.body0, arg0, use_reentrant=False)
    sum_0: "f32[]" = Tensor.sum(arg0)
    gt_0: "b8[]" = operator.gt(sum_0, 0)
    cond_0: "(f32[3, 4],)" = higher_order.cond(gt_0, cond_0.body0, cond_0.body1, (arg1, tag_activation_checkpoint_0[0]))
    return (cond_0[0],)
def tag_activation_checkpoint_0.body0():
    arg0: "f32[3, 4]" = input()
    tanh_0: "f32[3, 4]" = torch.tanh(arg0)
    return (tanh_0,)
def cond_0.body0():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    mul_0: "f32[3, 4]" = operator.mul(arg1, arg0)
    return (mul_0,)
def cond_0.body1():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    sub_0: "f32[3, 4]" = operator.sub(arg0, arg1)
    return (sub_0,)

## graph 1: joint
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    arg1: "f32[3, 4]" = input(requires_grad=True)
    out0.grad: "f32[3, 4]" = tangent()
    tanh_0: "f32[3, 4], prefer_recompute" = aten.tanh.default(arg0)
    sum_0: "f32[]" = aten.sum.default(arg0)
    gt_0: "b8[]" = aten.gt.Scalar(sum_0, 0)
    cond_0: "(f32[3, 4],)" = higher_order.cond(gt_0, cond_0.body0, cond_0.body1, (arg1, tanh_0))
    bw.cond_0: "(f32[3, 4], f32[3, 4])" = higher_order.cond(gt_0, bw.cond_0.body0, bw.cond_0.body1, (arg1, out0.grad, tanh_0))
    bw.tanh_backward_0: "f32[3, 4]" = aten.tanh_backward.default(bw.cond_0[1], tanh_0)
    return (
        cond_0[0],
        bw.tanh_backward_0,  # gradient of arg0
        bw.cond_0[0],  # gradient of arg1
    )
def cond_0.body0():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    mul_0: "f32[3, 4]" = aten.mul.Tensor(arg1, arg0)
    return (mul_0,)
def cond_0.body1():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    sub_0: "f32[3, 4]" = aten.sub.Tensor(arg0, arg1)
    return (sub_0,)
def bw.cond_0.body0():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    arg2: "f32[3, 4]" = input()
    mul_0: "f32[3, 4]" = aten.mul.Tensor(arg1, arg2)
    mul_1: "f32[3, 4]" = aten.mul.Tensor(arg1, arg0)
    return (mul_0, mul_1)
def bw.cond_0.body1():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    arg2: "f32[3, 4]" = input()
    neg_0: "f32[3, 4]" = aten.neg.default(arg1)
    clone_0: "f32[3, 4]" = aten.clone.default(arg1)
    return (clone_0, neg_0)

## graph 1: forward
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    arg1: "f32[3, 4]" = input(requires_grad=True)
    tanh_0: "f32[3, 4], prefer_recompute" = aten.tanh.default(arg0)
    sum_0: "f32[]" = aten.sum.default(arg0)
    gt_0: "b8[]" = aten.gt.Scalar(sum_0, 0)
    cond_0: "(f32[3, 4],)" = higher_order.cond(gt_0, cond_0.body0, cond_0.body1, (arg1, tanh_0))
    return (
        cond_0[0],
        arg0,  # saved
        arg1,  # saved
        gt_0,  # saved
    )
def cond_0.body0():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    mul_0: "f32[3, 4]" = aten.mul.Tensor(arg1, arg0)
    return (mul_0,)
def cond_0.body1():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    sub_0: "f32[3, 4]" = aten.sub.Tensor(arg0, arg1)
    return (sub_0,)

## graph 1: backward
def forward():
    arg0: "f32[3, 4]" = saved()
    arg1: "f32[3, 4]" = saved()
    gt_0: "b8[]" = saved()
    out0.grad: "f32[3, 4]" = tangent()
    bw.tanh_0: "f32[3, 4], prefer_recompute" = aten.tanh.default(arg0)
    bw.cond_0: "(f32[3, 4], f32[3, 4])" = higher_order.cond(gt_0, bw.cond_0.body0, bw.cond_0.body1, (arg1, out0.grad, bw.tanh_0))
    bw.tanh_backward_0: "f32[3, 4]" = aten.tanh_backward.default(bw.cond_0[1], bw.tanh_0)
    return (
        bw.tanh_backward_0,  # gradient of arg0
        bw.cond_0[0],  # gradient of arg1
    )
def bw.cond_0.body0():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    arg2: "f32[3, 4]" = input()
    mul_0: "f32[3, 4]" = aten.mul.Tensor(arg1, arg2)
    mul_1: "f32[3, 4]" = aten.mul.Tensor(arg1, arg0)
    return (mul_0, mul_1)
def bw.cond_0.body1():
    arg0: "f32[3, 4]" = input()
    arg1: "f32[3, 4]" = input()
    arg2: "f32[3, 4]" = input()
    neg_0: "f32[3, 4]" = aten.neg.default(arg1)
    clone_0: "f32[3, 4]" = aten.clone.default(arg1)
    return (clone_0, neg_0)

# end
