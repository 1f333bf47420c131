# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: forward
saved for backward: 1 tensors, 12 bytes
ops in forward:
    aten.cos.default: 1
    aten.sin.default: 1
facts:
    result: result = tuple of 2
    result: result.0 = graph1.out0
    result: result.1 = graph1.out1

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    sin_0: "f32[3]" = aten.sin.default(arg0)
    cos_0: "f32[3]" = aten.cos.default(arg0)
    return (
        sin_0,
        cos_0,
        arg0,  # saved
    )

# end
