# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: inductor
ops in inductor:
    aten.cumsum.default: 1
    aten.sort.stable: 1
facts:
    result: result = graph1.out0

## graph 1: inductor
def forward():
    buffer_0 = aten.cumsum.default(arg0, dim=1, dtype=None)
    buffer_1 = buffer_0
    buffer_2 = aten.sort.stable(reinterpret_tensor(buffer_1, (s0*s1,), (1,), 0), stable=False, dim=0, descending=False)
    buffer_3 = buffer_2[0]
    return (
        buffer_3,
    )

# end
