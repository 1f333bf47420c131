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
    torch._C._nn.linear: 1
ops in joint:
    aten.addmm.default: 1
    aten.mm.default: 2
    aten.sum.dim_IntList: 1
    aten.t.default: 5
    aten.view.default: 5
ops in forward:
    aten.addmm.default: 1
    aten.t.default: 1
    aten.view.default: 2
ops in backward:
    aten.mm.default: 2
    aten.sum.dim_IntList: 1
    aten.t.default: 5
    aten.view.default: 3
facts:
    compiled: models or blocks = 1
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.heads.c%2Fd.bias: "f32[3]" = parameter(requires_grad=True)
    self.heads.c%2Fd.weight: "f32[3, 3]" = parameter(requires_grad=True)
    heads.c%2Fd/linear_0: "f32[3]" = torch._C._nn.linear(arg0, self.heads.c%2Fd.weight, self.heads.c%2Fd.bias)
    return (heads.c%2Fd/linear_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.heads.c%2Fd.bias: "f32[3]" = parameter(requires_grad=True)
    self.heads.c%2Fd.weight: "f32[3, 3]" = parameter(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    heads.c%2Fd/view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    heads.c%2Fd/t_0: "f32[3, 3][1, 3]" = aten.t.default(self.heads.c%2Fd.weight)
    heads.c%2Fd/addmm_0: "f32[1, 3]" = aten.addmm.default(self.heads.c%2Fd.bias, heads.c%2Fd/view_0, heads.c%2Fd/t_0)
    heads.c%2Fd/view_1: "f32[3]" = aten.view.default(heads.c%2Fd/addmm_0, [3])
    heads.c%2Fd/bw.view_0: "f32[1, 3]" = aten.view.default(out0.grad, [1, 3])
    heads.c%2Fd/bw.t_0: "f32[3, 3]" = aten.t.default(heads.c%2Fd/t_0)
    heads.c%2Fd/bw.mm_0: "f32[1, 3]" = aten.mm.default(heads.c%2Fd/bw.view_0, heads.c%2Fd/bw.t_0)
    heads.c%2Fd/bw.t_1: "f32[3, 1]" = aten.t.default(heads.c%2Fd/bw.view_0)
    heads.c%2Fd/bw.mm_1: "f32[3, 3]" = aten.mm.default(heads.c%2Fd/bw.t_1, heads.c%2Fd/view_0)
    heads.c%2Fd/bw.t_2: "f32[3, 3][1, 3]" = aten.t.default(heads.c%2Fd/bw.mm_1)
    heads.c%2Fd/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(heads.c%2Fd/bw.view_0, [0], True)
    heads.c%2Fd/bw.view_1: "f32[3]" = aten.view.default(heads.c%2Fd/bw.sum_0, [3])
    heads.c%2Fd/bw.t_3: "f32[3, 3]" = aten.t.default(heads.c%2Fd/bw.t_2)
    heads.c%2Fd/bw.view_2: "f32[3]" = aten.view.default(heads.c%2Fd/bw.mm_0, [3])
    return (
        heads.c%2Fd/view_1,
        heads.c%2Fd/bw.view_2,  # gradient of arg0
        heads.c%2Fd/bw.view_1,  # gradient of self.heads.c%2Fd.bias
        heads.c%2Fd/bw.t_3,  # gradient of self.heads.c%2Fd.weight
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.heads.c%2Fd.bias: "f32[3]" = parameter(requires_grad=True)
    self.heads.c%2Fd.weight: "f32[3, 3]" = parameter(requires_grad=True)
    heads.c%2Fd/view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    heads.c%2Fd/t_0: "f32[3, 3][1, 3]" = aten.t.default(self.heads.c%2Fd.weight)
    heads.c%2Fd/addmm_0: "f32[1, 3]" = aten.addmm.default(self.heads.c%2Fd.bias, heads.c%2Fd/view_0, heads.c%2Fd/t_0)
    heads.c%2Fd/view_1: "f32[3]" = aten.view.default(heads.c%2Fd/addmm_0, [3])
    return (
        heads.c%2Fd/view_1,
        heads.c%2Fd/view_0,  # saved
        self.heads.c%2Fd.weight,  # saved
    )

## graph 1: backward
def forward():
    heads.c%2Fd/view_0: "f32[1, 3]" = saved()
    self.heads.c%2Fd.weight: "f32[3, 3]" = saved()
    out0.grad: "f32[3]" = tangent()
    heads.c%2Fd/bw.view_0: "f32[1, 3]" = aten.view.default(out0.grad, [1, 3])
    heads.c%2Fd/bw.t_0: "f32[3, 3][1, 3]" = aten.t.default(self.heads.c%2Fd.weight)
    heads.c%2Fd/bw.t_1: "f32[3, 3]" = aten.t.default(heads.c%2Fd/bw.t_0)
    heads.c%2Fd/bw.mm_0: "f32[1, 3]" = aten.mm.default(heads.c%2Fd/bw.view_0, heads.c%2Fd/bw.t_1)
    heads.c%2Fd/bw.t_2: "f32[3, 1]" = aten.t.default(heads.c%2Fd/bw.view_0)
    heads.c%2Fd/bw.mm_1: "f32[3, 3]" = aten.mm.default(heads.c%2Fd/bw.t_2, heads.c%2Fd/view_0)
    heads.c%2Fd/bw.t_3: "f32[3, 3][1, 3]" = aten.t.default(heads.c%2Fd/bw.mm_1)
    heads.c%2Fd/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(heads.c%2Fd/bw.view_0, [0], True)
    heads.c%2Fd/bw.view_1: "f32[3]" = aten.view.default(heads.c%2Fd/bw.sum_0, [3])
    heads.c%2Fd/bw.t_4: "f32[3, 3]" = aten.t.default(heads.c%2Fd/bw.t_3)
    heads.c%2Fd/bw.view_2: "f32[3]" = aten.view.default(heads.c%2Fd/bw.mm_0, [3])
    return (
        heads.c%2Fd/bw.view_2,  # gradient of arg0
        heads.c%2Fd/bw.view_1,  # gradient of self.heads.c%2Fd.bias
        heads.c%2Fd/bw.t_4,  # gradient of self.heads.c%2Fd.weight
    )

# end
