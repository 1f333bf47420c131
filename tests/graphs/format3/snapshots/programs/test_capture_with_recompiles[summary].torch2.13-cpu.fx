# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: summary
graphs: 4
breaks: 2
recompiles: 2
frames left to eager: 0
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
facts:
    result: result = graph2.out0
    result: result in call 2 = graph4.out0
notes, not compared:
    break: programs.py: run: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None
    recompile: programs.py: run: tensor 'x' size mismatch at index 0. expected 3, actual 5
    break: programs.py: run: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None
    recompile: programs.py: run: tensor 'y' size mismatch at index 0. expected 3, actual 5

# end
