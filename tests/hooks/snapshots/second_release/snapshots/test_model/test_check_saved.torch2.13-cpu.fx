# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: summary
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo, joint, forward, backward
saved for backward: 3 tensors, 128 bytes
ops in dynamo:
    Tensor.sin: 1
    Tensor.t: 1
    operator.matmul: 1
ops in joint:
    aten.cos.default: 1
    aten.mm.default: 3
    aten.mul.Tensor: 1
    aten.sin.default: 1
    aten.t.default: 5
ops in forward:
    aten.mm.default: 1
    aten.sin.default: 1
    aten.t.default: 1
ops in backward:
    aten.cos.default: 1
    aten.mm.default: 2
    aten.mul.Tensor: 1
    aten.t.default: 5
facts:
    result: result = graph1.out0

# end
