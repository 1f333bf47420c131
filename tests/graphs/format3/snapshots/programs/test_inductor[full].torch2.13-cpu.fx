# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: forward, inductor
saved for backward: 1 tensors, 36 bytes
ops in forward:
    aten.mm.default: 1
    aten.permute.default: 1
    aten.sin.default: 1
    aten.sum.default: 1
ops in inductor:
    allocate: 4
    aten.cos.default: 1
    aten.expand.default: 1
    aten.mul.Tensor: 1
    aten.sin.default: 1
    aten.sum.default: 1
    extern_kernels.addmm: 1
    extern_kernels.mm: 2
    kernel: 2
    loop: 2
facts:
    result: result = graph1.out0

## graph 1: forward
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    permute_0: "f32[4, 3][1, 4]" = aten.permute.default(arg0, [1, 0])
    mm_0: "f32[3, 3]" = aten.mm.default(arg0, permute_0)
    sin_0: "f32[3, 3]" = aten.sin.default(mm_0)
    sum_0: "f32[]" = aten.sum.default(sin_0)
    return (
        sum_0,
        arg0,  # saved
        mm_0,  # saved
    )

## graph 1: inductor
def forward():
    buffer_0 = allocate((3, 3), (3, 1), torch.float32)
    extern_kernels.mm(arg0, reinterpret_tensor(arg0, (4, 3), (1, 4), 0), out=buffer_0)
    buffer_1 = allocate((), (), torch.float32)
    kernel_0 = kernel(buffer_0, buffer_1)
        loop(aten.sin.default, aten.sum.default)
    return (
        buffer_1,
        arg0,
        buffer_0,
    )

## graph 1: inductor
def backward():
    buffer_0 = mm_0
    kernel_0 = kernel(buffer_0, out0.grad)
        loop(aten.cos.default, aten.expand.default, aten.mul.Tensor)
    buffer_1 = allocate((3, 4), (4, 1), torch.float32)
    extern_kernels.mm(buffer_0, arg0, out=buffer_1)
    buffer_2 = allocate((3, 4), (4, 1), torch.float32)
    extern_kernels.addmm(buffer_1, reinterpret_tensor(buffer_0, (3, 3), (1, 3), 0), arg0, alpha=1, beta=1, out=buffer_2)
    return (
        buffer_2,
    )

# end
