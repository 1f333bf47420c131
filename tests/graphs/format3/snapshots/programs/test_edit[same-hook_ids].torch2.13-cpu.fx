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
saved for backward: 0 tensors, 0 bytes
ops in dynamo:
    operator.mul: 1
    torch._C._nn.linear: 1
ops in joint:
    aten.addmm.default: 1
    aten.mm.default: 2
    aten.mul.Tensor: 2
    aten.sum.dim_IntList: 1
    aten.t.default: 5
    aten.view.default: 5
ops in forward:
    aten.addmm.default: 1
    aten.mul.Tensor: 1
    aten.t.default: 1
    aten.view.default: 2
ops in backward:
    aten.mm.default: 2
    aten.mul.Tensor: 1
    aten.sum.dim_IntList: 1
    aten.t.default: 5
    aten.view.default: 3
facts:
    compiled: models or blocks = 1
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.0._forward_hooks.key0.args.0: "f32[3]" = input()
    self.0.bias: "f32[3]" = parameter(requires_grad=True)
    self.0.weight: "f32[3, 3]" = parameter(requires_grad=True)
    0/linear_0: "f32[3]" = torch._C._nn.linear(arg0, self.0.weight, self.0.bias)
    0/mul_0: "f32[3]" = operator.mul(0/linear_0, self.0._forward_hooks.key0.args.0)
    return (0/mul_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.0._forward_hooks.key0.args.0: "f32[3]" = input()
    self.0.bias: "f32[3]" = parameter(requires_grad=True)
    self.0.weight: "f32[3, 3]" = parameter(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    0/view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    0/t_0: "f32[3, 3][1, 3]" = aten.t.default(self.0.weight)
    0/addmm_0: "f32[1, 3]" = aten.addmm.default(self.0.bias, 0/view_0, 0/t_0)
    0/view_1: "f32[3]" = aten.view.default(0/addmm_0, [3])
    0/mul_0: "f32[3]" = aten.mul.Tensor(0/view_1, self.0._forward_hooks.key0.args.0)
    0/bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, self.0._forward_hooks.key0.args.0)
    0/bw.view_0: "f32[1, 3]" = aten.view.default(0/bw.mul_0, [1, 3])
    0/bw.t_0: "f32[3, 3]" = aten.t.default(0/t_0)
    0/bw.mm_0: "f32[1, 3]" = aten.mm.default(0/bw.view_0, 0/bw.t_0)
    0/bw.t_1: "f32[3, 1]" = aten.t.default(0/bw.view_0)
    0/bw.mm_1: "f32[3, 3]" = aten.mm.default(0/bw.t_1, 0/view_0)
    0/bw.t_2: "f32[3, 3][1, 3]" = aten.t.default(0/bw.mm_1)
    0/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(0/bw.view_0, [0], True)
    0/bw.view_1: "f32[3]" = aten.view.default(0/bw.sum_0, [3])
    0/bw.t_3: "f32[3, 3]" = aten.t.default(0/bw.t_2)
    0/bw.view_2: "f32[3]" = aten.view.default(0/bw.mm_0, [3])
    return (
        0/mul_0,
        0/bw.view_2,  # gradient of arg0
        0/bw.view_1,  # gradient of self.0.bias
        0/bw.t_3,  # gradient of self.0.weight
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.0._forward_hooks.key0.args.0: "f32[3]" = input()
    self.0.bias: "f32[3]" = parameter(requires_grad=True)
    self.0.weight: "f32[3, 3]" = parameter(requires_grad=True)
    0/view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    0/t_0: "f32[3, 3][1, 3]" = aten.t.default(self.0.weight)
    0/addmm_0: "f32[1, 3]" = aten.addmm.default(self.0.bias, 0/view_0, 0/t_0)
    0/view_1: "f32[3]" = aten.view.default(0/addmm_0, [3])
    0/mul_0: "f32[3]" = aten.mul.Tensor(0/view_1, self.0._forward_hooks.key0.args.0)
    return (
        0/mul_0,
        0/view_0,  # saved
        self.0._forward_hooks.key0.args.0,  # saved
        self.0.weight,  # saved
    )

## graph 1: backward
def forward():
    0/view_0: "f32[1, 3]" = saved()
    self.0._forward_hooks.key0.args.0: "f32[3]" = saved()
    self.0.weight: "f32[3, 3]" = saved()
    out0.grad: "f32[3]" = tangent()
    0/bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, self.0._forward_hooks.key0.args.0)
    0/bw.view_0: "f32[1, 3]" = aten.view.default(0/bw.mul_0, [1, 3])
    0/bw.t_0: "f32[3, 3][1, 3]" = aten.t.default(self.0.weight)
    0/bw.t_1: "f32[3, 3]" = aten.t.default(0/bw.t_0)
    0/bw.mm_0: "f32[1, 3]" = aten.mm.default(0/bw.view_0, 0/bw.t_1)
    0/bw.t_2: "f32[3, 1]" = aten.t.default(0/bw.view_0)
    0/bw.mm_1: "f32[3, 3]" = aten.mm.default(0/bw.t_2, 0/view_0)
    0/bw.t_3: "f32[3, 3][1, 3]" = aten.t.default(0/bw.mm_1)
    0/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(0/bw.view_0, [0], True)
    0/bw.view_1: "f32[3]" = aten.view.default(0/bw.sum_0, [3])
    0/bw.t_4: "f32[3, 3]" = aten.t.default(0/bw.t_3)
    0/bw.view_2: "f32[3]" = aten.view.default(0/bw.mm_0, [3])
    return (
        0/bw.view_2,  # gradient of arg0
        0/bw.view_1,  # gradient of self.0.bias
        0/bw.t_4,  # gradient of self.0.weight
    )

# end
