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
    self.student.bias: "f32[3]" = parameter(requires_grad=True)
    self.student.weight: "f32[3, 3]" = parameter(requires_grad=True)
    student/linear_0: "f32[3]" = torch._C._nn.linear(arg0, self.student.weight, self.student.bias)
    return (student/linear_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.student.bias: "f32[3]" = parameter(requires_grad=True)
    self.student.weight: "f32[3, 3]" = parameter(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    student/view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    student/t_0: "f32[3, 3][1, 3]" = aten.t.default(self.student.weight)
    student/addmm_0: "f32[1, 3]" = aten.addmm.default(self.student.bias, student/view_0, student/t_0)
    student/view_1: "f32[3]" = aten.view.default(student/addmm_0, [3])
    student/bw.view_0: "f32[1, 3]" = aten.view.default(out0.grad, [1, 3])
    student/bw.t_0: "f32[3, 3]" = aten.t.default(student/t_0)
    student/bw.mm_0: "f32[1, 3]" = aten.mm.default(student/bw.view_0, student/bw.t_0)
    student/bw.t_1: "f32[3, 1]" = aten.t.default(student/bw.view_0)
    student/bw.mm_1: "f32[3, 3]" = aten.mm.default(student/bw.t_1, student/view_0)
    student/bw.t_2: "f32[3, 3][1, 3]" = aten.t.default(student/bw.mm_1)
    student/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(student/bw.view_0, [0], True)
    student/bw.view_1: "f32[3]" = aten.view.default(student/bw.sum_0, [3])
    student/bw.t_3: "f32[3, 3]" = aten.t.default(student/bw.t_2)
    student/bw.view_2: "f32[3]" = aten.view.default(student/bw.mm_0, [3])
    return (
        student/view_1,
        student/bw.view_2,  # gradient of arg0
        student/bw.view_1,  # gradient of self.student.bias
        student/bw.t_3,  # gradient of self.student.weight
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    self.student.bias: "f32[3]" = parameter(requires_grad=True)
    self.student.weight: "f32[3, 3]" = parameter(requires_grad=True)
    student/view_0: "f32[1, 3]" = aten.view.default(arg0, [1, 3])
    student/t_0: "f32[3, 3][1, 3]" = aten.t.default(self.student.weight)
    student/addmm_0: "f32[1, 3]" = aten.addmm.default(self.student.bias, student/view_0, student/t_0)
    student/view_1: "f32[3]" = aten.view.default(student/addmm_0, [3])
    return (
        student/view_1,
        self.student.weight,  # saved
        student/view_0,  # saved
    )

## graph 1: backward
def forward():
    self.student.weight: "f32[3, 3]" = saved()
    student/view_0: "f32[1, 3]" = saved()
    out0.grad: "f32[3]" = tangent()
    student/bw.view_0: "f32[1, 3]" = aten.view.default(out0.grad, [1, 3])
    student/bw.t_0: "f32[3, 3][1, 3]" = aten.t.default(self.student.weight)
    student/bw.t_1: "f32[3, 3]" = aten.t.default(student/bw.t_0)
    student/bw.mm_0: "f32[1, 3]" = aten.mm.default(student/bw.view_0, student/bw.t_1)
    student/bw.t_2: "f32[3, 1]" = aten.t.default(student/bw.view_0)
    student/bw.mm_1: "f32[3, 3]" = aten.mm.default(student/bw.t_2, student/view_0)
    student/bw.t_3: "f32[3, 3][1, 3]" = aten.t.default(student/bw.mm_1)
    student/bw.sum_0: "f32[1, 3]" = aten.sum.dim_IntList(student/bw.view_0, [0], True)
    student/bw.view_1: "f32[3]" = aten.view.default(student/bw.sum_0, [3])
    student/bw.t_4: "f32[3, 3]" = aten.t.default(student/bw.t_3)
    student/bw.view_2: "f32[3]" = aten.view.default(student/bw.mm_0, [3])
    return (
        student/bw.view_2,  # gradient of arg0
        student/bw.view_1,  # gradient of self.student.bias
        student/bw.t_4,  # gradient of self.student.weight
    )

# end
