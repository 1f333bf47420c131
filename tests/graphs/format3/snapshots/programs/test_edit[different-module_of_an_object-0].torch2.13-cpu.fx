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
    self.teacher.bias: "f32[3]" = parameter(requires_grad=True)
    self.teacher.weight: "f32[3, 3]" = parameter(requires_grad=True)
    teacher/linear_0: "f32[3]" = torch._C._nn.linear(arg0, self.teacher.weight, self.teacher.bias)
    return (teacher/linear_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.teacher.bias: "f32[3]" = parameter(requires_grad=True)
    self.teacher.weight: "f32[3, 3]" = parameter(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    teacher/view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    teacher/t_0: "f32[3, 3][1, 3]" = aten.t.default(self.teacher.weight)
    teacher/addmm_0: "f32[1, 3]" = aten.addmm.default(self.teacher.bias, teacher/view_0, teacher/t_0)
    teacher/view_1: "f32[3]" = aten.view.default(teacher/addmm_0, [3])
    teacher/bw.view_0: "f32[1, 3]" = aten.view.default(out0.grad, [1, 3])
    teacher/bw.t_0: "f32[3, 3]" = aten.t.default(teacher/t_0)
    teacher/bw.mm_0: "f32[1, 3]" = aten.mm.default(teacher/bw.view_0, teacher/bw.t_0)
    teacher/bw.t_1: "f32[3, 1]" = aten.t.default(teacher/bw.view_0)
    teacher/bw.mm_1: "f32[3, 3]" = aten.mm.default(teacher/bw.t_1, teacher/view_0)
    teacher/bw.t_2: "f32[3, 3][1, 3]" = aten.t.default(teacher/bw.mm_1)
    teacher/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(teacher/bw.view_0, [0], True)
    teacher/bw.view_1: "f32[3]" = aten.view.default(teacher/bw.sum_0, [3])
    teacher/bw.t_3: "f32[3, 3]" = aten.t.default(teacher/bw.t_2)
    teacher/bw.view_2: "f32[3]" = aten.view.default(teacher/bw.mm_0, [3])
    return (
        teacher/view_1,
        teacher/bw.view_2,  # gradient of arg0
        teacher/bw.view_1,  # gradient of self.teacher.bias
        teacher/bw.t_3,  # gradient of self.teacher.weight
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.teacher.bias: "f32[3]" = parameter(requires_grad=True)
    self.teacher.weight: "f32[3, 3]" = parameter(requires_grad=True)
    teacher/view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    teacher/t_0: "f32[3, 3][1, 3]" = aten.t.default(self.teacher.weight)
    teacher/addmm_0: "f32[1, 3]" = aten.addmm.default(self.teacher.bias, teacher/view_0, teacher/t_0)
    teacher/view_1: "f32[3]" = aten.view.default(teacher/addmm_0, [3])
    return (
        teacher/view_1,
        self.teacher.weight,  # saved
        teacher/view_0,  # saved
    )

## graph 1: backward
def forward():
    self.teacher.weight: "f32[3, 3]" = saved()
    teacher/view_0: "f32[1, 3]" = saved()
    out0.grad: "f32[3]" = tangent()
    teacher/bw.view_0: "f32[1, 3]" = aten.view.default(out0.grad, [1, 3])
    teacher/bw.t_0: "f32[3, 3][1, 3]" = aten.t.default(self.teacher.weight)
    teacher/bw.t_1: "f32[3, 3]" = aten.t.default(teacher/bw.t_0)
    teacher/bw.mm_0: "f32[1, 3]" = aten.mm.default(teacher/bw.view_0, teacher/bw.t_1)
    teacher/bw.t_2: "f32[3, 1]" = aten.t.default(teacher/bw.view_0)
    teacher/bw.mm_1: "f32[3, 3]" = aten.mm.default(teacher/bw.t_2, teacher/view_0)
    teacher/bw.t_3: "f32[3, 3][1, 3]" = aten.t.default(teacher/bw.mm_1)
    teacher/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(teacher/bw.view_0, [0], True)
    teacher/bw.view_1: "f32[3]" = aten.view.default(teacher/bw.sum_0, [3])
    teacher/bw.t_4: "f32[3, 3]" = aten.t.default(teacher/bw.t_3)
    teacher/bw.view_2: "f32[3]" = aten.view.default(teacher/bw.mm_0, [3])
    return (
        teacher/bw.view_2,  # gradient of arg0
        teacher/bw.view_1,  # gradient of self.teacher.bias
        teacher/bw.t_4,  # gradient of self.teacher.weight
    )

# end
