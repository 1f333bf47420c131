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
saved for backward: 2 tensors, 24 bytes
ops in dynamo:
    Tensor.exp: 1
    Tensor.tanh: 1
    operator.sub: 1
ops in joint:
    aten.add.Tensor: 1
    aten.exp.default: 1
    aten.mul.Tensor: 1
    aten.neg.default: 1
    aten.sub.Tensor: 1
    aten.tanh.default: 1
    aten.tanh_backward.default: 1
ops in forward:
    aten.exp.default: 1
    aten.sub.Tensor: 1
    aten.tanh.default: 1
ops in backward:
    aten.add.Tensor: 1
    aten.mul.Tensor: 1
    aten.neg.default: 1
    aten.tanh_backward.default: 1
facts:
    result: result = graph2.out0
notes, not compared:
    break: edits.py: gap: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    exp_0: "f32[3]" = Tensor.exp(arg0)
    tanh_0: "f32[3]" = Tensor.tanh(arg0)
    return (exp_0, tanh_0)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    out1.grad: "f32[3]" = tangent()
    exp_0: "f32[3]" = aten.exp.default(arg0)
    tanh_0: "f32[3]" = aten.tanh.default(arg0)
    bw.tanh_backward_0: "f32[3]" = aten.tanh_backward.default(out1.grad, tanh_0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, exp_0)
    bw.add_0: "f32[3]" = aten.add.Tensor(bw.tanh_backward_0, bw.mul_0)
    return (
        exp_0,
        tanh_0,
        bw.add_0,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    exp_0: "f32[3]" = aten.exp.default(arg0)
    tanh_0: "f32[3]" = aten.tanh.default(arg0)
    return (
        exp_0,
        tanh_0,
        exp_0,  # saved
        tanh_0,  # saved
    )

## graph 1: backward
def forward():
    exp_0: "f32[3]" = saved()
    tanh_0: "f32[3]" = saved()
    out0.grad: "f32[3]" = tangent()
    out1.grad: "f32[3]" = tangent()
    bw.tanh_backward_0: "f32[3]" = aten.tanh_backward.default(out1.grad, tanh_0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, exp_0)
    bw.add_0: "f32[3]" = aten.add.Tensor(bw.tanh_backward_0, bw.mul_0)
    return (
        bw.add_0,  # gradient of arg0
    )

## graph 2: dynamo
def forward():
    graph1.out0: "f32[3]" = input(requires_grad=True)
    graph1.out1: "f32[3]" = input(requires_grad=True)
    sub_0: "f32[3]" = operator.sub(graph1.out0, graph1.out1)
    return (sub_0,)

## graph 2: joint
def forward():
    graph1.out0: "f32[3]" = input(requires_grad=True)
    graph1.out1: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    sub_0: "f32[3]" = aten.sub.Tensor(graph1.out0, graph1.out1)
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    return (
        sub_0,
        out0.grad,  # gradient of graph1.out0
        bw.neg_0,  # gradient of graph1.out1
    )

## graph 2: forward
def forward():
    graph1.out0: "f32[3]" = input(requires_grad=True)
    graph1.out1: "f32[3]" = input(requires_grad=True)
    sub_0: "f32[3]" = aten.sub.Tensor(graph1.out0, graph1.out1)
    return (sub_0,)

## graph 2: backward
def forward():
    out0.grad: "f32[3]" = tangent()
    bw.neg_0: "f32[3]" = aten.neg.default(out0.grad)
    return (
        out0.grad,  # gradient of graph1.out0
        bw.neg_0,  # gradient of graph1.out1
    )

# end
