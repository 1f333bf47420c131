# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: fx
ops in fx:
    aten.mul.Tensor: 1
    aten.sin.default: 1
facts:
    range: arg0.size0 = at least 0, at most 64
    signature: arguments = ((arg0,), {})
    signature: result = out0

## graph 1: fx
def forward():
    arg0: "f32[s0]" = input()
    sin_0: "f32[s0]" = aten.sin.default(arg0)
    mul_0: "f32[s0]" = aten.mul.Tensor(sin_0, 2)
    return (mul_0,)

# end
