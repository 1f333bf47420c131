# rockskip graph snapshot, format 1
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: summary
graphs: 1
breaks: 0
recompiles: 0
order: graph
stages: dynamo, joint, forward, backward
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    Tensor.cos: 1
ops in forward:
    aten.cos.default: 1

# end
