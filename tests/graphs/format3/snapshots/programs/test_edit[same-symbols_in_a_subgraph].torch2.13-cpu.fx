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
saved for backward: 1 tensors, 4*(s0 + s1) bytes
ops in dynamo:
    higher_order.tag_activation_checkpoint: 1
    torch.cat: 1
    torch.sin: 1
ops in joint:
    aten.cat.default: 1
    aten.cos.default: 1
    aten.mul.Tensor: 1
    aten.sin.default: 1
    aten.slice.Tensor: 2
ops in forward:
    aten.cat.default: 1
    aten.sin.default: 1
ops in backward:
    aten.cos.default: 1
    aten.mul.Tensor: 1
    aten.slice.Tensor: 2
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[s0]" = input(requires_grad=True)
    arg1: "f32[s1]" = input(requires_grad=True)
    cat_0: "f32[s0 + s1]" = torch.cat([arg0, arg1])
    tag_activation_checkpoint_0: "(f32[s0 + s1],)" = higher_order.tag_activation_checkpoint(tag_activation_checkpoint_0.body0, s0, s1, cat_0, use_reentrant=False)
    return (tag_activation_checkpoint_0[0],)
def tag_activation_checkpoint_0.body0():
    arg0: "Sym(s0)" = input()
    arg1: "Sym(s1)" = input()
    arg2: "f32[s0 + s1]" = input()
    sin_0: "f32[s0 + s1]" = torch.sin(arg2)
    return (sin_0,)

## graph 1: joint
def forward():
    arg0: "f32[s0]" = input(requires_grad=True)
    arg1: "f32[s1]" = input(requires_grad=True)
    out0.grad: "f32[s0 + s1]" = tangent()
    cat_0: "f32[s0 + s1]" = aten.cat.default([arg0, arg1])
    sin_0: "f32[s0 + s1], prefer_recompute" = aten.sin.default(cat_0)
    bw.cos_0: "f32[s0 + s1]" = aten.cos.default(cat_0)
    bw.mul_0: "f32[s0 + s1]" = aten.mul.Tensor(out0.grad, bw.cos_0)
    bw.slice_0: "f32[s0]" = aten.slice.Tensor(bw.mul_0, 0, 0, s0)
    bw.slice_1: "f32[s1]" = aten.slice.Tensor(bw.mul_0, 0, s0, s0 + s1)
    return (
        sin_0,
        bw.slice_0,  # gradient of arg0
        bw.slice_1,  # gradient of arg1
    )

## graph 1: forward
def forward():
    arg0: "f32[s0]" = input(requires_grad=True)
    arg1: "f32[s1]" = input(requires_grad=True)
    cat_0: "f32[s0 + s1]" = aten.cat.default([arg0, arg1])
    sin_0: "f32[s0 + s1], prefer_recompute" = aten.sin.default(cat_0)
    return (
        sin_0,
        cat_0,  # saved
    )

## graph 1: backward
def forward():
    cat_0: "f32[s0 + s1]" = saved()
    out0.grad: "f32[s0 + s1]" = tangent()
    bw.cos_0: "f32[s0 + s1]" = aten.cos.default(cat_0)
    bw.mul_0: "f32[s0 + s1]" = aten.mul.Tensor(out0.grad, bw.cos_0)
    bw.slice_0: "f32[s0]" = aten.slice.Tensor(bw.mul_0, 0, 0, s0)
    bw.slice_1: "f32[s1]" = aten.slice.Tensor(bw.mul_0, 0, s0, s0 + s1)
    return (
        bw.slice_0,  # gradient of arg0
        bw.slice_1,  # gradient of arg1
    )

# end
