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
    Tensor.add_: 2
    Tensor.clone: 2
    Tensor.detach: 2
    torch._C._nn.linear: 1
ops in joint:
    aten.addmm.default: 1
    aten.mm.default: 2
    aten.sum.dim_IntList: 1
    aten.t.default: 5
    aten.view.default: 1
ops in forward:
    aten.add.Tensor: 2
    aten.addmm.default: 1
    aten.clone.default: 2
    aten.copy_.default: 2
    aten.detach.default: 2
    aten.t.default: 1
ops in backward:
    aten.mm.default: 2
    aten.sum.dim_IntList: 1
    aten.t.default: 5
    aten.view.default: 1
facts:
    compiled: models or blocks = 1
    result: result = graph1.out0
    result: result in call 2 = None
notes, not compared:
    break: programs.py: test_capture_of_a_training_step: Call to `torch._dynamo.graph_break()`: User-inserted graph break. Message: None

## graph 1: dynamo
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    self.bias: "f32[2]" = parameter(requires_grad=True)
    self.weight: "f32[2, 4]" = parameter(requires_grad=True)
    linear_0: "f32[3, 2]" = torch._C._nn.linear(arg0, self.weight, self.bias)
    return (linear_0,)

## graph 1: joint
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    self.bias: "f32[2]" = parameter(requires_grad=True)
    self.weight: "f32[2, 4]" = parameter(requires_grad=True)
    out0.grad: "f32[3, 2]" = tangent()
    t_0: "f32[4, 2][1, 4]" = aten.t.default(self.weight)
    addmm_0: "f32[3, 2]" = aten.addmm.default(self.bias, arg0, t_0)
    bw.t_0: "f32[2, 4]" = aten.t.default(t_0)
    bw.mm_0: "f32[3, 4]" = aten.mm.default(out0.grad, bw.t_0)
    bw.t_1: "f32[2, 3][1, 2]" = aten.t.default(out0.grad)
    bw.mm_1: "f32[2, 4]" = aten.mm.default(bw.t_1, arg0)
    bw.t_2: "f32[4, 2][1, 4]" = aten.t.default(bw.mm_1)
    bw.sum_0: "f32[1, 2]" = aten.sum.dim_IntList(out0.grad, [0], True)
    bw.view_0: "f32[2]" = aten.view.default(bw.sum_0, [2])
    bw.t_3: "f32[2, 4]" = aten.t.default(bw.t_2)
    return (
        addmm_0,
        bw.mm_0,  # gradient of arg0
        bw.view_0,  # gradient of self.bias
        bw.t_3,  # gradient of self.weight
    )

## graph 1: forward
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    self.bias: "f32[2]" = parameter(requires_grad=True)
    self.weight: "f32[2, 4]" = parameter(requires_grad=True)
    t_0: "f32[4, 2][1, 4]" = aten.t.default(self.weight)
    addmm_0: "f32[3, 2]" = aten.addmm.default(self.bias, arg0, t_0)
    return (
        addmm_0,
        arg0,  # saved
        self.weight,  # saved
    )

## graph 1: backward
def forward():
    arg0: "f32[3, 4]" = saved()
    self.weight: "f32[2, 4]" = saved()
    out0.grad: "f32[3, 2]" = tangent()
    bw.t_0: "f32[4, 2][1, 4]" = aten.t.default(self.weight)
    bw.t_1: "f32[2, 4]" = aten.t.default(bw.t_0)
    bw.mm_0: "f32[3, 4]" = aten.mm.default(out0.grad, bw.t_1)
    bw.t_2: "f32[2, 3][1, 2]" = aten.t.default(out0.grad)
    bw.mm_1: "f32[2, 4]" = aten.mm.default(bw.t_2, arg0)
    bw.t_3: "f32[4, 2][1, 4]" = aten.t.default(bw.mm_1)
    bw.sum_0: "f32[1, 2]" = aten.sum.dim_IntList(out0.grad, [0], True)
    bw.view_0: "f32[2]" = aten.view.default(bw.sum_0, [2])
    bw.t_4: "f32[2, 4]" = aten.t.default(bw.t_3)
    return (
        bw.mm_0,  # gradient of arg0
        bw.view_0,  # gradient of self.bias
        bw.t_4,  # gradient of self.weight
    )

## graph 2: dynamo
def forward():
    self.bias.grad: "f32[2]" = input()
    self.weight.grad: "f32[2, 4]" = input()
    self.bias: "f32[2]" = parameter(requires_grad=True)
    self.weight: "f32[2, 4]" = parameter(requires_grad=True)
    detach_0: "f32[2, 4]" = Tensor.detach(self.weight.grad)
    clone_0: "f32[2, 4]" = Tensor.clone(detach_0)
    add__0: "f32[2, 4]" = Tensor.add_(self.weight, clone_0, alpha=-0.1)
    detach_1: "f32[2]" = Tensor.detach(self.bias.grad)
    clone_1: "f32[2]" = Tensor.clone(detach_1)
    add__1: "f32[2]" = Tensor.add_(self.bias, clone_1, alpha=-0.1)
    return (clone_1, clone_0)

## graph 2: forward
def forward():
    self.bias.grad: "f32[2]" = input()
    self.weight.grad: "f32[2, 4]" = input()
    self.bias: "f32[2]" = parameter(requires_grad=True)
    self.weight: "f32[2, 4]" = parameter(requires_grad=True)
    detach_0: "f32[2, 4]" = aten.detach.default(self.weight.grad)
    clone_0: "f32[2, 4]" = aten.clone.default(detach_0)
    add_0: "f32[2, 4]" = aten.add.Tensor(self.weight, clone_0, alpha=-0.1)
    detach_1: "f32[2]" = aten.detach.default(self.bias.grad)
    clone_1: "f32[2]" = aten.clone.default(detach_1)
    add_1: "f32[2]" = aten.add.Tensor(self.bias, clone_1, alpha=-0.1)
    copy__0: "f32[2, 4]" = aten.copy_.default(self.weight, add_0)
    copy__1: "f32[2]" = aten.copy_.default(self.bias, add_1)
    return (clone_1, clone_0)

# end
