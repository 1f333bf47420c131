# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: full
graphs: 2
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph, graph
stages: forward
saved for backward: 0 tensors, 0 bytes
ops in forward:
    aten.add.Tensor: 1
    aten.cos.default: 1
    aten.exp.default: 1
    aten.sin.default: 1
facts:
    compiled: models or blocks = 1

## graph 1: forward
def forward():
    arg0: "f32[4]" = input()
    sin_0: "f32[4]" = aten.sin.default(arg0)
    cos_0: "f32[4]" = aten.cos.default(arg0)
    add_0: "f32[4]" = aten.add.Tensor(arg0, 1)
    return (
        add_0,
        cos_0,
        sin_0,
    )

## graph 2: forward
def forward():
    arg0: "f32[4]" = input()
    exp_0: "f32[4]" = aten.exp.default(arg0)
    return (exp_0,)

# end
