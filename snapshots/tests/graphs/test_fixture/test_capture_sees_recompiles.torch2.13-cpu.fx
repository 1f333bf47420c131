# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: summary
graphs: 2
breaks: 0
recompiles: 1
frames left to eager: 0
order: graph, recompile, graph
stages: dynamo, joint, forward, backward
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    operator.mul: 2
ops in forward:
    aten.mul.Tensor: 2
notes, not compared:
    recompile: tests/graphs/test_fixture.py: double: tensor 'x' size mismatch at index 0. expected 3, actual 4

# end
