# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo
ops in dynamo:
    Tensor.sin: 1
    Tensor.t: 1
    operator.matmul: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    sin_0: "f32[3, 4]" = Tensor.sin(arg0)
    t_0: "f32[4, 3][1, 4]" = Tensor.t(sin_0)
    matmul_0: "f32[4, 4]" = operator.matmul(t_0, arg0)
    return (matmul_0,)

# end
