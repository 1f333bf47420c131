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
    aten.lift_fresh_copy.default: 1
    aten.mul.Tensor: 1
facts:
    result: result = graph1.out0

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    constant_0: "f32[3]" = constant(sha256='719c6d77c034f4e8')
    lift_fresh_copy_0: "f32[3]" = aten.lift_fresh_copy.default(constant_0)
    mul_0: "f32[3]" = aten.mul.Tensor(arg0, lift_fresh_copy_0)
    return (mul_0,)

# end
