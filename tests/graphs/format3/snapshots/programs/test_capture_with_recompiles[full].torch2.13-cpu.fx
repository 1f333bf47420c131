# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 4
breaks: 2
recompiles: 2
frames left to eager: 0
order: graph, break, graph, recompile, graph, break, recompile, graph
stages: dynamo, joint, forward, backward
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    Tensor.item: 1
    Tensor.sin: 2
    Tensor.sum: 2
    operator.mul: 2
ops in forward:
    aten._local_scalar_dense.default: 1
    aten.mul.Tensor: 2
    aten.sin.default: 2
    aten.sum.dim_IntList: 2
facts:
    result: result = graph2.out0
    result: result in call 2 = graph4.out0
notes, not compared:
    break: programs.py: run: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None
    recompile: programs.py: run: tensor 'x' size mismatch at index 0. expected 3, actual 5
    break: programs.py: run: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None
    recompile: programs.py: run: tensor 'y' size mismatch at index 0. expected 3, actual 5

## graph 1: dynamo
def forward():
    arg0: "f32[3, 4]" = input()
    sin_0: "f32[3, 4]" = Tensor.sin(arg0)
    mul_0: "f32[3, 4]" = operator.mul(sin_0, 0.5)
    return (mul_0,)

## graph 1: forward
def forward():
    arg0: "f32[3, 4]" = input()
    sin_0: "f32[3, 4]" = aten.sin.default(arg0)
    mul_0: "f32[3, 4]" = aten.mul.Tensor(sin_0, 0.5)
    return (mul_0,)

## graph 2: dynamo
def forward():
    graph1.out0: "f32[3, 4]" = input()
    sum_0: "f32[4]" = Tensor.sum(graph1.out0, 0)
    return (sum_0,)

## graph 2: forward
def forward():
    graph1.out0: "f32[3, 4]" = input()
    sum_0: "f32[4]" = aten.sum.dim_IntList(graph1.out0, [0])
    return (sum_0,)

## graph 3: dynamo
def forward():
    arg0: "f32[s0, 4]" = input()
    arg1: "f64[]" = input()
    sin_0: "f32[s0, 4]" = Tensor.sin(arg0)
    item_0: "Sym(zf0)" = Tensor.item(arg1)
    mul_0: "f32[s0, 4]" = operator.mul(sin_0, item_0)
    return (mul_0,)

## graph 3: forward
def forward():
    arg0: "f32[s0, 4]" = input()
    arg1: "f64[]" = input()
    sin_0: "f32[s0, 4]" = aten.sin.default(arg0)
    local_scalar_dense_0: "Sym(zf0)" = aten._local_scalar_dense.default(arg1)
    mul_0: "f32[s0, 4]" = aten.mul.Tensor(sin_0, local_scalar_dense_0)
    return (mul_0,)

## graph 4: dynamo
def forward():
    graph3.out0: "f32[s0, 4]" = input()
    sum_0: "f32[4]" = Tensor.sum(graph3.out0, 0)
    return (sum_0,)

## graph 4: forward
def forward():
    graph3.out0: "f32[s0, 4]" = input()
    sum_0: "f32[4]" = aten.sum.dim_IntList(graph3.out0, [0])
    return (sum_0,)

# end
