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
    higher_order.autograd_function_apply: 1
    operator.add: 1
    operator.mul: 1
    torch._C._set_grad_enabled: 4
ops in joint:
    aten.add.Tensor: 1
    aten.mul.Tensor: 1
ops in forward:
    aten.add.Tensor: 1
ops in backward:
    aten.mul.Tensor: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    autograd_function_apply_0: "(f32[3],)" = higher_order.autograd_function_apply(autograd_function_apply_0.body0, autograd_function_apply_0.body1, arg0, non_differentiable_idx=[], saved_for_backward_idx=[])
    return (autograd_function_apply_0[0],)
def autograd_function_apply_0.body0():
    arg0: "f32[3]" = input()
    set_grad_enabled_0 = torch._C._set_grad_enabled(False)
    add_0: "f32[3]" = operator.add(arg0, 1)
    set_grad_enabled_1 = torch._C._set_grad_enabled(True)
    return ((add_0,), ())
def autograd_function_apply_0.body1():
    arg0: "f32[3]" = input()
    set_grad_enabled_0 = torch._C._set_grad_enabled(False)
    mul_0: "f32[3]" = operator.mul(arg0, 2)
    set_grad_enabled_1 = torch._C._set_grad_enabled(True)
    return (mul_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    add_0: "f32[3]" = aten.add.Tensor(arg0, 1)
    mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, 2)
    return (
        add_0,
        mul_0,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    add_0: "f32[3]" = aten.add.Tensor(arg0, 1)
    return (add_0,)

## graph 1: backward
def forward():
    out0.grad: "f32[3]" = tangent()
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, 2)
    return (
        bw.mul_0,  # gradient of arg0
    )

# end
