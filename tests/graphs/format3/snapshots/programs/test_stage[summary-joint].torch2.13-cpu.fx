# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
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
