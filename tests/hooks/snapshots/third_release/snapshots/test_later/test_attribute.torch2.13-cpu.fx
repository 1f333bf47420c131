# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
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
    attribute: result.size = 512
    result: result = object
    result: result.value = graph1.out0

## graph 1: forward
def forward():
    arg0: "f32[4]" = input()
    sin_0: "f32[4]" = aten.sin.default(arg0)
    return (sin_0,)

# end
