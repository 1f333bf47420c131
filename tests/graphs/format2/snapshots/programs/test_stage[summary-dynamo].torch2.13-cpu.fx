# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: summary
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo
ops in dynamo:
    Tensor.sin: 1
    Tensor.t: 1
    operator.matmul: 1
facts:
    result: result = graph1.out0

# end
