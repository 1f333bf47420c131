# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: post_grad, inductor
ops in post_grad:
    aten.mm.default: 1
    aten.permute.default: 1
ops in inductor:
    allocate: 1
    extern_kernels.mm: 1
facts:
    result: result = graph1.out0

## graph 1: post_grad
def forward():
    arg0: "f32[4, 4]" = input()
    permute_0: "f32[4, 4][1, 4]" = aten.permute.default(arg0, [1, 0])
    mm_0: "f32[4, 4]" = aten.mm.default(arg0, permute_0)
    return (mm_0,)

## graph 1: inductor
def forward():
    buffer_0 = allocate((4, 4), (4, 1), torch.float32)
    extern_kernels.mm(arg0, reinterpret_tensor(arg0, (4, 4), (1, 4), 0), out=buffer_0)
    return (
        buffer_0,
    )

# end
