# rockskip graph snapshot, format 2
# recorded on os=linux,backend=cpu,torch=2.13.0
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
    range: arg0.size0 = at least 0, at most 32
    signature: arguments = ((arg0,), {})
    signature: result = out0

## graph 1: fx
def forward():
    arg0: "f32[s0]" = input()
    sin_0: "f32[s0]" = aten.sin.default(arg0)
    mul_0: "f32[s0]" = aten.mul.Tensor(sin_0, 2)
    return (mul_0,)

# end
