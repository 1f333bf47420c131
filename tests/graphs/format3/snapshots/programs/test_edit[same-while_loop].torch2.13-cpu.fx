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
    Tensor.clone: 1
    higher_order.while_loop: 1
    operator.add: 2
    operator.lt: 1
    operator.mul: 1
    torch.tensor: 1
ops in forward:
    aten.add.Tensor: 2
    aten.clone.default: 1
    aten.lift_fresh_copy.default: 1
    aten.lt.Scalar: 1
    aten.mul.Tensor: 1
    higher_order.while_loop: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    tensor_0: "i64[]" = torch.tensor(0)
    clone_0: "f32[3]" = Tensor.clone(arg0)
    while_loop_0: "(i64[], f32[3])" = higher_order.while_loop(while_loop_0.body0, while_loop_0.body1, (tensor_0, clone_0), (arg0, arg1))
    return (while_loop_0[1],)
def while_loop_0.body0():
    arg0: "i64[]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    arg3: "f32[3]" = input()
    lt_0: "b8[]" = operator.lt(arg0, 3)
    return (lt_0,)
def while_loop_0.body1():
    arg0: "i64[]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    arg3: "f32[3]" = input()
    add_0: "i64[]" = operator.add(arg0, 1)
    mul_0: "f32[3]" = operator.mul(arg1, arg2)
    add_1: "f32[3]" = operator.add(mul_0, arg3)
    return (add_0, add_1)

## graph 1: forward
def forward():
    arg0: "f32[3]" = input()
    arg1: "f32[3]" = input()
    constant_0: "i64[]" = constant(sha256='af5570f5a1810b7a')
    lift_fresh_copy_0: "i64[]" = aten.lift_fresh_copy.default(constant_0)
    clone_0: "f32[3]" = aten.clone.default(arg0)
    while_loop_0: "(i64[], f32[3])" = higher_order.while_loop(while_loop_0.body0, while_loop_0.body1, (lift_fresh_copy_0, clone_0), (arg0, arg1))
    return (while_loop_0[1],)
def while_loop_0.body0():
    arg0: "i64[]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    arg3: "f32[3]" = input()
    lt_0: "b8[]" = aten.lt.Scalar(arg0, 3)
    return (lt_0,)
def while_loop_0.body1():
    arg0: "i64[]" = input()
    arg1: "f32[3]" = input()
    arg2: "f32[3]" = input()
    arg3: "f32[3]" = input()
    add_0: "i64[]" = aten.add.Tensor(arg0, 1)
    mul_0: "f32[3]" = aten.mul.Tensor(arg1, arg2)
    add_1: "f32[3]" = aten.add.Tensor(mul_0, arg3)
    return (add_0, add_1)

# end
