# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: summary
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: joint
ops in joint:
    aten.add.Tensor: 1
    aten.cos.default: 1
    aten.mm.default: 3
    aten.mul.Tensor: 1
    aten.sin.default: 1
    aten.t.default: 5
facts:
    result: result = graph1.out0

# end
