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
saved for backward: 1 tensors, 4*(s0*s1 + s2) bytes
ops in dynamo:
    Tensor.flatten: 1
    Tensor.softmax: 1
    torch.cat: 1
ops in joint:
    aten._softmax.default: 1
    aten._softmax_backward_data.default: 1
    aten.cat.default: 1
    aten.slice.Tensor: 2
    aten.view.default: 2
ops in forward:
    aten._softmax.default: 1
    aten.cat.default: 1
    aten.view.default: 1
ops in backward:
    aten._softmax_backward_data.default: 1
    aten.slice.Tensor: 2
    aten.view.default: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[s0, s1]" = input(requires_grad=True)
    arg1: "f32[s2]" = input(requires_grad=True)
    flatten_0: "f32[s0*s1]" = Tensor.flatten(arg0)
    cat_0: "f32[s0*s1 + s2]" = torch.cat([flatten_0, arg1])
    softmax_0: "f32[s0*s1 + s2]" = Tensor.softmax(cat_0, 0)
    return (softmax_0,)

## graph 1: joint
def forward():
    arg0: "f32[s0, s1]" = input(requires_grad=True)
    arg1: "f32[s2]" = input(requires_grad=True)
    out0.grad: "f32[s0*s1 + s2]" = tangent()
    view_0: "f32[s0*s1]" = aten.view.default(arg0, [s0*s1])
    cat_0: "f32[s0*s1 + s2]" = aten.cat.default([view_0, arg1])
    softmax_0: "f32[s0*s1 + s2]" = aten._softmax.default(cat_0, 0, False)
    bw.softmax_backward_data_0: "f32[s0*s1 + s2]" = aten._softmax_backward_data.default(out0.grad, softmax_0, 0, torch.float32)
    bw.slice_0: "f32[s0*s1]" = aten.slice.Tensor(bw.softmax_backward_data_0, 0, 0, s0*s1)
    bw.slice_1: "f32[s2]" = aten.slice.Tensor(bw.softmax_backward_data_0, 0, s0*s1, s0*s1 + s2)
    bw.view_0: "f32[s0, s1]" = aten.view.default(bw.slice_0, [s0, s1])
    return (
        softmax_0,
        bw.view_0,  # gradient of arg0
        bw.slice_1,  # gradient of arg1
    )

## graph 1: forward
def forward():
    arg0: "f32[s0, s1]" = input(requires_grad=True)
    arg1: "f32[s2]" = input(requires_grad=True)
    view_0: "f32[s0*s1]" = aten.view.default(arg0, [s0*s1])
    cat_0: "f32[s0*s1 + s2]" = aten.cat.default([view_0, arg1])
    softmax_0: "f32[s0*s1 + s2]" = aten._softmax.default(cat_0, 0, False)
    return (
        softmax_0,
        softmax_0,  # saved
    )

## graph 1: backward
def forward():
    softmax_0: "f32[s0*s1 + s2]" = saved()
    out0.grad: "f32[s0*s1 + s2]" = tangent()
    bw.softmax_backward_data_0: "f32[s0*s1 + s2]" = aten._softmax_backward_data.default(out0.grad, softmax_0, 0, torch.float32)
    bw.slice_0: "f32[s0*s1]" = aten.slice.Tensor(bw.softmax_backward_data_0, 0, 0, s0*s1)
    bw.slice_1: "f32[s2]" = aten.slice.Tensor(bw.softmax_backward_data_0, 0, s0*s1, s0*s1 + s2)
    bw.view_0: "f32[s0, s1]" = aten.view.default(bw.slice_0, [s0, s1])
    return (
        bw.view_0,  # gradient of arg0
        bw.slice_1,  # gradient of arg1
    )

# end
