# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: joint
ops in joint:
    aten.cos.default: 2
    aten.mul.Tensor: 2
    aten.sin.default: 2
facts:
    result: result = graph1.out0

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    sin_0: "f32[3]" = aten.sin.default(arg0)
    sin_1: "f32[3]" = aten.sin.default(sin_0)
    bw.cos_0: "f32[3]" = aten.cos.default(sin_0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, bw.cos_0)
    bw.cos_1: "f32[3]" = aten.cos.default(arg0)
    bw.mul_1: "f32[3]" = aten.mul.Tensor(bw.mul_0, bw.cos_1)
    return (
        sin_1,
        bw.mul_1,  # gradient of arg0
    )

# end
