# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
detail: summary
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: inductor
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

# end
