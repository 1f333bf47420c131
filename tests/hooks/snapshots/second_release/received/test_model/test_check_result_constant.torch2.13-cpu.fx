# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: forward
saved for backward: 0 tensors, 0 bytes
ops in forward:
    aten.sin.default: 1
facts:
    result: result = tuple of 4
    result: result.0 = graph1.out0
    result: result.1 = 768
    result: result.2 = None
    result: result.3 = True

## graph 1: forward
def forward():
    arg0: "f32[4]" = input()
    sin_0: "f32[4]" = aten.sin.default(arg0)
    return (sin_0,)

# end
