# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: summary
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: forward
saved for backward: 2 tensors, 96 bytes
ops in forward:
    aten.mm.default: 1
    aten.sin.default: 1
    aten.t.default: 2
facts:
    result: result = graph1.out0

# end
