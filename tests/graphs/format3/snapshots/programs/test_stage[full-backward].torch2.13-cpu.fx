# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: backward
saved for backward: 1 tensors, 48 bytes
ops in backward:
    aten.add.Tensor: 1
    aten.cos.default: 1
    aten.mm.default: 2
    aten.mul.Tensor: 1
    aten.t.default: 3
facts:
    result: result = graph1.out0

## graph 1: backward
def forward():
    arg0: "f32[3, 4]" = saved()
    t_1: "f32[3, 4]" = saved()
    out0.grad: "f32[4, 4]" = tangent()
    bw.mm_0: "f32[3, 4]" = aten.mm.default(t_1, out0.grad)
    bw.t_0: "f32[4, 4][1, 4]" = aten.t.default(out0.grad)
    bw.mm_1: "f32[3, 4]" = aten.mm.default(arg0, bw.t_0)
    bw.t_1: "f32[4, 3][1, 4]" = aten.t.default(bw.mm_1)
    bw.t_2: "f32[3, 4]" = aten.t.default(bw.t_1)
    bw.cos_0: "f32[3, 4]" = aten.cos.default(arg0)
    bw.mul_0: "f32[3, 4]" = aten.mul.Tensor(bw.t_2, bw.cos_0)
    bw.add_0: "f32[3, 4]" = aten.add.Tensor(bw.mm_0, bw.mul_0)
    return (
        bw.add_0,  # gradient of arg0
    )

# end
