# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 2
breaks: 1
recompiles: 0
frames left to eager: 0
order: graph, break, graph
stages: dynamo, joint, forward, backward
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    Tensor.sin: 1
    operator.mul: 1
ops in joint:
    aten.cos.default: 1
    aten.mul.Tensor: 3
    aten.sin.default: 1
ops in forward:
    aten.mul.Tensor: 1
    aten.sin.default: 1
ops in backward:
    aten.cos.default: 1
    aten.mul.Tensor: 2
facts:
    result: result = graph2.out0
notes, not compared:
    break: edits.py: run: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None

## graph 1: dynamo
def forward():
    arg0: "f32[s0]" = input(requires_grad=True)
    sin_0: "f32[s0]" = Tensor.sin(arg0)
    return (sin_0,)

## graph 1: joint
def forward():
    arg0: "f32[s0]" = input(requires_grad=True)
    out0.grad: "f32[s0]" = tangent()
    sin_0: "f32[s0]" = aten.sin.default(arg0)
    bw.cos_0: "f32[s0]" = aten.cos.default(arg0)
    bw.mul_0: "f32[s0]" = aten.mul.Tensor(out0.grad, bw.cos_0)
    return (
        sin_0,
        bw.mul_0,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[s0]" = input(requires_grad=True)
    sin_0: "f32[s0]" = aten.sin.default(arg0)
    return (
        sin_0,
        arg0,  # saved
    )

## graph 1: backward
def forward():
    arg0: "f32[s0]" = saved()
    out0.grad: "f32[s0]" = tangent()
    bw.cos_0: "f32[s0]" = aten.cos.default(arg0)
    bw.mul_0: "f32[s0]" = aten.mul.Tensor(out0.grad, bw.cos_0)
    return (
        bw.mul_0,  # gradient of arg0
    )

## graph 2: dynamo
def forward():
    arg2: "Sym(s1)" = input()
    graph1.out0: "f32[s0]" = input(requires_grad=True)
    mul_0: "f32[s0]" = operator.mul(graph1.out0, s1)
    return (mul_0,)

## graph 2: joint
def forward():
    arg2: "Sym(s1)" = input()
    graph1.out0: "f32[s0]" = input(requires_grad=True)
    out0.grad: "f32[s0]" = tangent()
    mul_0: "f32[s0]" = aten.mul.Tensor(graph1.out0, s1)
    bw.mul_0: "f32[s0]" = aten.mul.Tensor(out0.grad, s1)
    return (
        mul_0,
        bw.mul_0,  # gradient of graph1.out0
    )

## graph 2: forward
def forward():
    arg2: "Sym(s1)" = input()
    graph1.out0: "f32[s0]" = input(requires_grad=True)
    mul_0: "f32[s0]" = aten.mul.Tensor(graph1.out0, s1)
    return (mul_0,)

## graph 2: backward
def forward():
    out0.grad: "f32[s0]" = tangent()
    bw.mul_0: "f32[s0]" = aten.mul.Tensor(out0.grad, s1)
    return (
        bw.mul_0,  # gradient of graph1.out0
    )

# end
