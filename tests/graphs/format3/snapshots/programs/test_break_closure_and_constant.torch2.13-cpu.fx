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
    Tensor.mul_: 1
    Tensor.t: 2
    operator.add: 1
    operator.mul: 1
    torch.tensor: 1
ops in joint:
    aten.add.Tensor: 2
    aten.clone.default: 2
    aten.copy.default: 2
    aten.lift_fresh_copy.default: 1
    aten.mul.Tensor: 4
    aten.new_empty_strided.default: 1
    aten.t.default: 8
ops in forward:
    aten.add.Tensor: 1
    aten.clone.default: 1
    aten.lift_fresh_copy.default: 1
    aten.mul.Tensor: 2
    aten.t.default: 4
ops in backward:
    aten.add.Tensor: 1
    aten.clone.default: 1
    aten.copy.default: 2
    aten.lift_fresh_copy.default: 1
    aten.mul.Tensor: 2
    aten.new_empty_strided.default: 1
    aten.t.default: 4
facts:
    name: arg1 = scale
    name: free0 = shift, beside graph_snapshot run
    result: result = graph2.out0
notes, not compared:
    break: programs.py: run: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None

## graph 1: dynamo
def forward():
    arg0.x: "f32[3, 4]" = input(requires_grad=True)
    t_0: "f32[4, 3][1, 4]" = Tensor.t(arg0.x)
    tensor_0: "f32[3]" = torch.tensor([1.0, 2.0, 3.0])
    mul_0: "f32[4, 3][1, 4]" = operator.mul(t_0, tensor_0)
    return (mul_0,)

## graph 1: joint
def forward():
    arg0.x: "f32[3, 4]" = input(requires_grad=True)
    out0.grad: "f32[4, 3][1, 4]" = tangent()
    t_0: "f32[4, 3][1, 4]" = aten.t.default(arg0.x)
    constant_0: "f32[3]" = constant(sha256='8e628779e6a74ee0')
    lift_fresh_copy_0: "f32[3]" = aten.lift_fresh_copy.default(constant_0)
    mul_0: "f32[4, 3][1, 4]" = aten.mul.Tensor(t_0, lift_fresh_copy_0)
    bw.mul_0: "f32[4, 3][1, 4]" = aten.mul.Tensor(out0.grad, lift_fresh_copy_0)
    bw.t_0: "f32[3, 4]" = aten.t.default(bw.mul_0)
    return (
        mul_0,
        bw.t_0,  # gradient of arg0.x
    )

## graph 1: forward
def forward():
    arg0.x: "f32[3, 4]" = input(requires_grad=True)
    t_0: "f32[4, 3][1, 4]" = aten.t.default(arg0.x)
    constant_0: "f32[3]" = constant(sha256='8e628779e6a74ee0')
    lift_fresh_copy_0: "f32[3]" = aten.lift_fresh_copy.default(constant_0)
    mul_0: "f32[4, 3][1, 4]" = aten.mul.Tensor(t_0, lift_fresh_copy_0)
    return (mul_0,)

## graph 1: backward
def forward():
    out0.grad: "f32[4, 3][1, 4]" = tangent()
    bw.constant_0: "f32[3]" = constant(sha256='8e628779e6a74ee0')
    bw.lift_fresh_copy_0: "f32[3]" = aten.lift_fresh_copy.default(bw.constant_0)
    bw.mul_0: "f32[4, 3][1, 4]" = aten.mul.Tensor(out0.grad, bw.lift_fresh_copy_0)
    bw.t_0: "f32[3, 4]" = aten.t.default(bw.mul_0)
    return (
        bw.t_0,  # gradient of arg0.x
    )

## graph 2: dynamo
def forward():
    free0: "f32[4]" = input()
    graph1.out0: "f32[4, 3][1, 4]" = input(requires_grad=True)
    t_0: "f32[3, 4]" = Tensor.t(graph1.out0)
    mul__0: "f32[3, 4]" = Tensor.mul_(t_0, 0.001)
    add_0: "f32[3, 4]" = operator.add(mul__0, free0)
    return (add_0,)

## graph 2: joint
def forward():
    free0: "f32[4]" = input()
    graph1.out0: "f32[4, 3][1, 4]" = input(requires_grad=True)
    graph1.out0.new.grad: "f32[4, 3][1, 4]" = tangent()
    out0.grad: "f32[3, 4]" = tangent()
    clone_0: "f32[4, 3][1, 4]" = aten.clone.default(graph1.out0)
    t_0: "f32[3, 4]" = aten.t.default(clone_0)
    mul_0: "f32[3, 4]" = aten.mul.Tensor(t_0, 0.001)
    t_1: "f32[4, 3][1, 4]" = aten.t.default(mul_0)
    t_2: "f32[3, 4]" = aten.t.default(t_1)
    add_0: "f32[3, 4]" = aten.add.Tensor(t_2, free0)
    bw.t_0: "f32[4, 3][1, 4]" = aten.t.default(out0.grad)
    bw.add_0: "f32[4, 3][1, 4]" = aten.add.Tensor(graph1.out0.new.grad, bw.t_0)
    bw.new_empty_strided_0: "f32[4, 3][1, 4]" = aten.new_empty_strided.default(bw.add_0, [4, 3], [1, 4])
    bw.copy_0: "f32[4, 3][1, 4]" = aten.copy.default(bw.new_empty_strided_0, bw.add_0)
    bw.t_1: "f32[3, 4]" = aten.t.default(bw.copy_0)
    bw.clone_0: "f32[3, 4]" = aten.clone.default(bw.t_1, memory_format=torch.contiguous_format)
    bw.mul_0: "f32[3, 4]" = aten.mul.Tensor(bw.clone_0, 0.001)
    bw.copy_1: "f32[3, 4]" = aten.copy.default(bw.t_1, bw.mul_0)
    bw.t_2: "f32[4, 3][1, 4]" = aten.t.default(bw.copy_1)
    return (
        add_0,
        bw.t_2,  # gradient of graph1.out0
        t_1,  # new value of graph1.out0
    )

## graph 2: forward
def forward():
    free0: "f32[4]" = input()
    graph1.out0: "f32[4, 3][1, 4]" = input(requires_grad=True)
    clone_0: "f32[4, 3][1, 4]" = aten.clone.default(graph1.out0)
    t_0: "f32[3, 4]" = aten.t.default(clone_0)
    mul_0: "f32[3, 4]" = aten.mul.Tensor(t_0, 0.001)
    t_1: "f32[4, 3][1, 4]" = aten.t.default(mul_0)
    t_2: "f32[3, 4]" = aten.t.default(t_1)
    add_0: "f32[3, 4]" = aten.add.Tensor(t_2, free0)
    return (
        add_0,
        t_1,  # new value of graph1.out0
    )

## graph 2: backward
def forward():
    graph1.out0.new.grad: "f32[4, 3][1, 4]" = tangent()
    out0.grad: "f32[3, 4]" = tangent()
    bw.t_0: "f32[4, 3][1, 4]" = aten.t.default(out0.grad)
    bw.add_0: "f32[4, 3][1, 4]" = aten.add.Tensor(graph1.out0.new.grad, bw.t_0)
    bw.new_empty_strided_0: "f32[4, 3][1, 4]" = aten.new_empty_strided.default(bw.add_0, [4, 3], [1, 4])
    bw.copy_0: "f32[4, 3][1, 4]" = aten.copy.default(bw.new_empty_strided_0, bw.add_0)
    bw.t_1: "f32[3, 4]" = aten.t.default(bw.copy_0)
    bw.clone_0: "f32[3, 4]" = aten.clone.default(bw.t_1, memory_format=torch.contiguous_format)
    bw.mul_0: "f32[3, 4]" = aten.mul.Tensor(bw.clone_0, 0.001)
    bw.copy_1: "f32[3, 4]" = aten.copy.default(bw.t_1, bw.mul_0)
    bw.t_2: "f32[4, 3][1, 4]" = aten.t.default(bw.copy_1)
    return (
        bw.t_2,  # gradient of graph1.out0
    )

# end
