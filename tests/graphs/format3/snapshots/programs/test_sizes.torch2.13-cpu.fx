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
saved for backward: 2 tensors, 5*(s0*s1 + s2) bytes
ops in dynamo:
    Tensor.exp: 1
    Tensor.flatten: 1
    Tensor.sin: 1
    aten._assert_scalar.default: 1
    operator.getitem: 1
    operator.gt: 1
    operator.mul: 1
    torch.cat: 1
ops in joint:
    aten._assert_scalar.default: 1
    aten.cat.default: 1
    aten.cos.default: 1
    aten.exp.default: 1
    aten.gt.Scalar: 1
    aten.index.Tensor: 1
    aten.index_put.default: 1
    aten.mul.Tensor: 3
    aten.new_zeros.default: 1
    aten.sin.default: 1
    aten.slice.Tensor: 1
    aten.view.default: 2
ops in forward:
    aten._assert_scalar.default: 1
    aten.cat.default: 1
    aten.exp.default: 1
    aten.gt.Scalar: 1
    aten.index.Tensor: 1
    aten.mul.Tensor: 1
    aten.sin.default: 1
    aten.view.default: 1
ops in backward:
    aten.cos.default: 1
    aten.index.Tensor: 1
    aten.index_put.default: 1
    aten.mul.Tensor: 2
    aten.new_zeros.default: 1
    aten.slice.Tensor: 1
    aten.view.default: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[s0, s1]" = input(requires_grad=True)
    arg1: "f32[s2]" = input()
    flatten_0: "f32[s0*s1]" = Tensor.flatten(arg0)
    cat_0: "f32[s0*s1 + s2]" = torch.cat([flatten_0, arg1])
    exp_0: "f32[s0*s1 + s2]" = Tensor.exp(cat_0)
    gt_0: "b8[s0*s1 + s2]" = operator.gt(exp_0, 0)
    getitem_0: "f32[u0]" = operator.getitem(cat_0, gt_0)
    assert_scalar_0 = aten._assert_scalar.default(0 <= u0)
    sin_0: "f32[u0]" = Tensor.sin(getitem_0)
    mul_0: "f32[u0]" = operator.mul(sin_0, s1)
    return (mul_0,)

## graph 1: joint
def forward():
    arg0: "f32[s0, s1]" = input(requires_grad=True)
    arg1: "f32[s2]" = input()
    out0.grad: "f32[u0]" = tangent()
    view_0: "f32[s0*s1]" = aten.view.default(arg0, [s0*s1])
    cat_0: "f32[s0*s1 + s2]" = aten.cat.default([view_0, arg1])
    exp_0: "f32[s0*s1 + s2]" = aten.exp.default(cat_0)
    gt_0: "b8[s0*s1 + s2]" = aten.gt.Scalar(exp_0, 0)
    index_0: "f32[u0]" = aten.index.Tensor(cat_0, [gt_0])
    assert_scalar_0 = aten._assert_scalar.default(0 <= u0)
    sin_0: "f32[u0]" = aten.sin.default(index_0)
    mul_0: "f32[u0]" = aten.mul.Tensor(sin_0, s1)
    bw.mul_0: "f32[u0]" = aten.mul.Tensor(out0.grad, s1)
    bw.cos_0: "f32[u0]" = aten.cos.default(index_0)
    bw.mul_1: "f32[u0]" = aten.mul.Tensor(bw.mul_0, bw.cos_0)
    bw.new_zeros_0: "f32[s0*s1 + s2]" = aten.new_zeros.default(bw.mul_1, [s0*s1 + s2], device=main_device, dtype=torch.float32, layout=torch.strided)
    bw.index_put_0: "f32[s0*s1 + s2]" = aten.index_put.default(bw.new_zeros_0, [gt_0], bw.mul_1, True)
    bw.slice_0: "f32[s0*s1]" = aten.slice.Tensor(bw.index_put_0, 0, 0, s0*s1)
    bw.view_0: "f32[s0, s1]" = aten.view.default(bw.slice_0, [s0, s1])
    return (
        mul_0,
        bw.view_0,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[s0, s1]" = input(requires_grad=True)
    arg1: "f32[s2]" = input()
    view_0: "f32[s0*s1]" = aten.view.default(arg0, [s0*s1])
    cat_0: "f32[s0*s1 + s2]" = aten.cat.default([view_0, arg1])
    exp_0: "f32[s0*s1 + s2]" = aten.exp.default(cat_0)
    gt_0: "b8[s0*s1 + s2]" = aten.gt.Scalar(exp_0, 0)
    index_0: "f32[u0]" = aten.index.Tensor(cat_0, [gt_0])
    assert_scalar_0 = aten._assert_scalar.default(0 <= u0)
    sin_0: "f32[u0]" = aten.sin.default(index_0)
    mul_0: "f32[u0]" = aten.mul.Tensor(sin_0, s1)
    return (
        mul_0,
        cat_0,  # saved
        gt_0,  # saved
    )

## graph 1: backward
def forward():
    cat_0: "f32[s0*s1 + s2]" = saved()
    gt_0: "b8[s0*s1 + s2]" = saved()
    out0.grad: "f32[u0]" = tangent()
    bw.mul_0: "f32[u0]" = aten.mul.Tensor(out0.grad, s1)
    bw.index_0: "f32[u0]" = aten.index.Tensor(cat_0, [gt_0])
    bw.cos_0: "f32[u0]" = aten.cos.default(bw.index_0)
    bw.mul_1: "f32[u0]" = aten.mul.Tensor(bw.mul_0, bw.cos_0)
    bw.new_zeros_0: "f32[s0*s1 + s2]" = aten.new_zeros.default(bw.mul_1, [s0*s1 + s2], device=main_device, dtype=torch.float32, layout=torch.strided)
    bw.index_put_0: "f32[s0*s1 + s2]" = aten.index_put.default(bw.new_zeros_0, [gt_0], bw.mul_1, True)
    bw.slice_0: "f32[s0*s1]" = aten.slice.Tensor(bw.index_put_0, 0, 0, s0*s1)
    bw.view_0: "f32[s0, s1]" = aten.view.default(bw.slice_0, [s0, s1])
    return (
        bw.view_0,  # gradient of arg0
    )

# end
