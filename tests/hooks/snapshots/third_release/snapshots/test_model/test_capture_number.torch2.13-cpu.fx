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
    aten._local_scalar_dense.default: 1
    aten.mul.Tensor: 1
    aten.sin.default: 1
facts:
    compiled: models or blocks = 1
    number: self.scale = 0.5
    result: result = graph1.out0

## graph 1: forward
def forward():
    arg0: "f32[s0]" = input()
    self.scale: "f64[]" = input()
    sin_0: "f32[s0]" = aten.sin.default(arg0)
    local_scalar_dense_0: "Sym(zf0)" = aten._local_scalar_dense.default(self.scale)
    mul_0: "f32[s0]" = aten.mul.Tensor(sin_0, local_scalar_dense_0)
    return (mul_0,)

# end
