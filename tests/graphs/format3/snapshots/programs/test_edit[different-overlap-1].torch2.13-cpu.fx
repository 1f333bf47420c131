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
    Tensor.add_: 1
    operator.mul: 1
ops in forward:
    aten.add.Tensor: 1
    aten.as_strided.default: 3
    aten.as_strided_scatter.default: 1
    aten.copy_.default: 1
    aten.mul.Tensor: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[4]" = input()
    arg1: "f32[4]" = input()
    add__0: "f32[4]" = Tensor.add_(arg0, 1)
    mul_0: "f32[4]" = operator.mul(arg0, arg1)
    return (mul_0,)

## graph 1: forward
def forward():
    arg0.base: "f32[8]" = input()
    as_strided_0: "f32[4]" = aten.as_strided.default(arg0.base, [4], [1], 0)
    add_0: "f32[4]" = aten.add.Tensor(as_strided_0, 1)
    as_strided_scatter_0: "f32[8]" = aten.as_strided_scatter.default(arg0.base, add_0, [4], [1], 0)
    as_strided_1: "f32[4]" = aten.as_strided.default(as_strided_scatter_0, [4], [1], 0)
    as_strided_2: "f32[4]" = aten.as_strided.default(as_strided_scatter_0, [4], [1], 2)
    mul_0: "f32[4]" = aten.mul.Tensor(as_strided_1, as_strided_2)
    copy__0: "f32[8]" = aten.copy_.default(arg0.base, as_strided_scatter_0)
    return (mul_0,)

# end
