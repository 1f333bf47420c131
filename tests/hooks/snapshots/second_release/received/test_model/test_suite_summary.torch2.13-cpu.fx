# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
# captured by --rockskip-capture
detail: summary
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo, joint, forward, backward
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    Tensor.sin: 1
ops in forward:
    aten.sin.default: 1
facts:
    limit: sizes in graph 1 = s0 <= 299

# end
