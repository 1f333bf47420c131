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
saved for backward: 1 tensors, 12 bytes
ops in dynamo:
    Tensor.cos: 1
    Tensor.sin: 1
    operator.sub: 1
ops in joint:
    aten.add.Tensor: 1
    aten.cos.default: 2
    aten.mul.Tensor: 2
    aten.neg.default: 2
    aten.sin.default: 2
    aten.sub.Tensor: 1
ops in forward:
    aten.cos.default: 1
    aten.sin.default: 1
    aten.sub.Tensor: 1
ops in backward:
    aten.add.Tensor: 1
    aten.cos.default: 1
    aten.mul.Tensor: 2
    aten.neg.default: 2
    aten.sin.default: 1
facts:
    result: result = graph2.out0
notes, not compared:
    break: edits.py: rebinding: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    sin_0: "f32[3]" = Tensor.sin(arg0)
    cos_0: "f32[3]" = Tensor.cos(sin_0)
    return (sin_0, cos_0)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    out1.grad: "f32[3]" = tangent()
    sin_0: "f32[3]" = aten.sin.default(arg0)
    cos_0: "f32[3]" = aten.cos.default(sin_0)
    bw.sin_0: "f32[3]" = aten.sin.default(sin_0)
    bw.neg_0: "f32[3]" = aten.neg.default(bw.sin_0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out1.grad, bw.neg_0)
    bw.add_0: "f32[3]" = aten.add.Tensor(out0.grad, bw.mul_0)
    bw.cos_0: "f32[3]" = aten.cos.default(arg0)
    bw.mul_1: "f32[3]" = aten.mul.Tensor(bw.add_0, bw.cos_0)
    return (
        sin_0,
        cos_0,
        bw.mul_1,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    sin_0: "f32[3]" = aten.sin.default(arg0)
    cos_0: "f32[3]" = aten.cos.default(sin_0)
    return (
        sin_0,
        cos_0,
        arg0,  # saved
        sin_0,  # saved
    )

## graph 1: backward
def forward():
    arg0: "f32[3]" = saved()
    sin_0: "f32[3]" = saved()
    out0.grad: "f32[3]" = tangent()
    out1.grad: "f32[3]" = tangent()
    bw.sin_0: "f32[3]" = aten.sin.default(sin_0)
    bw.neg_0: "f32[3]" = aten.neg.default(bw.sin_0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out1.grad, bw.neg_0)
    bw.add_0: "f32[3]" = aten.add.Tensor(out0.grad, bw.mul_0)
    bw.cos_0: "f32[3]" = aten.cos.default(arg0)
    bw.mul_1: "f32[3]" = aten.mul.Tensor(bw.add_0, bw.cos_0)
    return (
        bw.mul_1,  # gradient of arg0
    )

## graph 2: dynamo
def forward():
    graph1.out0: "f32[3]" = input(requires_grad=True)
    graph1.out1: "f32[3]" = input(requires_grad=True)
    sub_0: "f32[3]" = operator.sub(graph1.out1, graph1.out0)
    return (sub_0,)

## graph 2: joint
def forward():
    graph1.out0: "f32[3]" = input(requires_grad=True)
    graph1.out1: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    sub_0: "f32[3]" = aten.sub.Tensor(graph1.out1, graph1.out0)
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    return (
        sub_0,
        bw.neg_0,  # gradient of graph1.out0
        out0.grad,  # gradient of graph1.out1
    )

## graph 2: forward
def forward():
    graph1.out0: "f32[3]" = input(requires_grad=True)
    graph1.out1: "f32[3]" = input(requires_grad=True)
    sub_0: "f32[3]" = aten.sub.Tensor(graph1.out1, graph1.out0)
    return (sub_0,)

## graph 2: backward
def forward():
    out0.grad: "f32[3]" = tangent()
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    return (
        bw.neg_0,  # gradient of graph1.out0
        out0.grad,  # gradient of graph1.out1
    )

# end
