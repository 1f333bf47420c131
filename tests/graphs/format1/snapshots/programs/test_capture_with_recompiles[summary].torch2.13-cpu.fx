# rockskip graph snapshot, format 1
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: summary
graphs: 4
breaks: 2
recompiles: 2
order: graph, break, graph, recompile, graph, break, recompile, graph
stages: dynamo, joint, forward, backward
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    Tensor.item: 1
    Tensor.sin: 2
    Tensor.sum: 2
    operator.mul: 2
ops in forward:
    aten._local_scalar_dense.default: 1
    aten.mul.Tensor: 2
    aten.sin.default: 2
    aten.sum.dim_IntList: 2

# end
