# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: full
graphs: 1
breaks: 0
recompiles: 0
frames left to eager: 0
order: graph
stages: dynamo, joint, forward, backward
saved for backward: 1 tensors, 12 bytes
ops in dynamo:
    torch._C._nn.linear: 2
ops in joint:
    aten.addmm.default: 2
    aten.mm.default: 4
    aten.sum.dim_IntList: 2
    aten.t.default: 10
    aten.view.default: 10
ops in forward:
    aten.addmm.default: 2
    aten.t.default: 2
    aten.view.default: 4
ops in backward:
    aten.mm.default: 4
    aten.sum.dim_IntList: 2
    aten.t.default: 10
    aten.view.default: 6
facts:
    compiled: models or blocks = 1
    name: module1 = late, beside early swapped
    name: self = early, beside late swapped
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    module1.bias: "f32[3]" = parameter(requires_grad=True)
    module1.weight: "f32[3, 3]" = parameter(requires_grad=True)
    self.bias: "f32[3]" = parameter(requires_grad=True)
    self.weight: "f32[3, 3]" = parameter(requires_grad=True)
    linear_0: "f32[3]" = torch._C._nn.linear(arg0, self.weight, self.bias)
    module1/linear_0: "f32[3]" = torch._C._nn.linear(linear_0, module1.weight, module1.bias)
    return (module1/linear_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    module1.bias: "f32[3]" = parameter(requires_grad=True)
    module1.weight: "f32[3, 3]" = parameter(requires_grad=True)
    self.bias: "f32[3]" = parameter(requires_grad=True)
    self.weight: "f32[3, 3]" = parameter(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    t_0: "f32[3, 3][1, 3]" = aten.t.default(self.weight)
    addmm_0: "f32[1, 3]" = aten.addmm.default(self.bias, view_0, t_0)
    view_1: "f32[3]" = aten.view.default(addmm_0, [3])
    module1/view_0: "f32[1, 3]" = aten.view.default(view_1, [1, 3])
    module1/t_0: "f32[3, 3][1, 3]" = aten.t.default(module1.weight)
    module1/addmm_0: "f32[1, 3]" = aten.addmm.default(module1.bias, module1/view_0, module1/t_0)
    module1/view_1: "f32[3]" = aten.view.default(module1/addmm_0, [3])
    module1/bw.view_0: "f32[1, 3]" = aten.view.default(out0.grad, [1, 3])
    module1/bw.t_0: "f32[3, 3]" = aten.t.default(module1/t_0)
    module1/bw.mm_0: "f32[1, 3]" = aten.mm.default(module1/bw.view_0, module1/bw.t_0)
    module1/bw.t_1: "f32[3, 1]" = aten.t.default(module1/bw.view_0)
    module1/bw.mm_1: "f32[3, 3]" = aten.mm.default(module1/bw.t_1, module1/view_0)
    module1/bw.t_2: "f32[3, 3][1, 3]" = aten.t.default(module1/bw.mm_1)
    module1/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(module1/bw.view_0, [0], True)
    module1/bw.view_1: "f32[3]" = aten.view.default(module1/bw.sum_0, [3])
    module1/bw.t_3: "f32[3, 3]" = aten.t.default(module1/bw.t_2)
    module1/bw.view_2: "f32[3]" = aten.view.default(module1/bw.mm_0, [3])
    bw.view_0: "f32[1, 3]" = aten.view.default(module1/bw.view_2, [1, 3])
    bw.t_0: "f32[3, 3]" = aten.t.default(t_0)
    bw.mm_0: "f32[1, 3]" = aten.mm.default(bw.view_0, bw.t_0)
    bw.t_1: "f32[3, 1]" = aten.t.default(bw.view_0)
    bw.mm_1: "f32[3, 3]" = aten.mm.default(bw.t_1, view_0)
    bw.t_2: "f32[3, 3][1, 3]" = aten.t.default(bw.mm_1)
    bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(bw.view_0, [0], True)
    bw.view_1: "f32[3]" = aten.view.default(bw.sum_0, [3])
    bw.t_3: "f32[3, 3]" = aten.t.default(bw.t_2)
    bw.view_2: "f32[3]" = aten.view.default(bw.mm_0, [3])
    return (
        module1/view_1,
        bw.view_2,  # gradient of arg0
        module1/bw.view_1,  # gradient of module1.bias
        module1/bw.t_3,  # gradient of module1.weight
        bw.view_1,  # gradient of self.bias
        bw.t_3,  # gradient of self.weight
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    module1.bias: "f32[3]" = parameter(requires_grad=True)
    module1.weight: "f32[3, 3]" = parameter(requires_grad=True)
    self.bias: "f32[3]" = parameter(requires_grad=True)
    self.weight: "f32[3, 3]" = parameter(requires_grad=True)
    view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    t_0: "f32[3, 3][1, 3]" = aten.t.default(self.weight)
    addmm_0: "f32[1, 3]" = aten.addmm.default(self.bias, view_0, t_0)
    view_1: "f32[3]" = aten.view.default(addmm_0, [3])
    module1/view_0: "f32[1, 3]" = aten.view.default(view_1, [1, 3])
    module1/t_0: "f32[3, 3][1, 3]" = aten.t.default(module1.weight)
    module1/addmm_0: "f32[1, 3]" = aten.addmm.default(module1.bias, module1/view_0, module1/t_0)
    module1/view_1: "f32[3]" = aten.view.default(module1/addmm_0, [3])
    return (
        module1/view_1,
        module1.weight,  # saved
        module1/view_0,  # saved
        self.weight,  # saved
        view_0,  # saved
    )

## graph 1: backward
def forward():
    module1.weight: "f32[3, 3]" = saved()
    module1/view_0: "f32[1, 3]" = saved()
    self.weight: "f32[3, 3]" = saved()
    view_0: "f32[1, 3]" = saved()
    out0.grad: "f32[3]" = tangent()
    module1/bw.view_0: "f32[1, 3]" = aten.view.default(out0.grad, [1, 3])
    module1/bw.t_0: "f32[3, 3][1, 3]" = aten.t.default(module1.weight)
    module1/bw.t_1: "f32[3, 3]" = aten.t.default(module1/bw.t_0)
    module1/bw.mm_0: "f32[1, 3]" = aten.mm.default(module1/bw.view_0, module1/bw.t_1)
    module1/bw.t_2: "f32[3, 1]" = aten.t.default(module1/bw.view_0)
    module1/bw.mm_1: "f32[3, 3]" = aten.mm.default(module1/bw.t_2, module1/view_0)
    module1/bw.t_3: "f32[3, 3][1, 3]" = aten.t.default(module1/bw.mm_1)
    module1/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(module1/bw.view_0, [0], True)
    module1/bw.view_1: "f32[3]" = aten.view.default(module1/bw.sum_0, [3])
    module1/bw.t_4: "f32[3, 3]" = aten.t.default(module1/bw.t_3)
    module1/bw.view_2: "f32[3]" = aten.view.default(module1/bw.mm_0, [3])
    bw.view_0: "f32[1, 3]" = aten.view.default(module1/bw.view_2, [1, 3])
    bw.t_0: "f32[3, 3][1, 3]" = aten.t.default(self.weight)
    bw.t_1: "f32[3, 3]" = aten.t.default(bw.t_0)
    bw.mm_0: "f32[1, 3]" = aten.mm.default(bw.view_0, bw.t_1)
    bw.t_2: "f32[3, 1]" = aten.t.default(bw.view_0)
    bw.mm_1: "f32[3, 3]" = aten.mm.default(bw.t_2, view_0)
    bw.t_3: "f32[3, 3][1, 3]" = aten.t.default(bw.mm_1)
    bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(bw.view_0, [0], True)
    bw.view_1: "f32[3]" = aten.view.default(bw.sum_0, [3])
    bw.t_4: "f32[3, 3]" = aten.t.default(bw.t_3)
    bw.view_2: "f32[3]" = aten.view.default(bw.mm_0, [3])
    return (
        bw.view_2,  # gradient of arg0
        module1/bw.view_1,  # gradient of module1.bias
        module1/bw.t_4,  # gradient of module1.weight
        bw.view_1,  # gradient of self.bias
        bw.t_4,  # gradient of self.weight
    )

# end
