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
saved for backward: 4 tensors, 192 bytes
ops in dynamo:
    torch._C._nn.linear: 4
    torch.tanh: 4
ops in joint:
    aten.addmm.default: 4
    aten.mm.default: 8
    aten.sum.dim_IntList: 4
    aten.t.default: 20
    aten.tanh.default: 4
    aten.tanh_backward.default: 4
    aten.view.default: 4
ops in forward:
    aten.addmm.default: 4
    aten.t.default: 4
    aten.tanh.default: 4
ops in backward:
    aten.mm.default: 8
    aten.sum.dim_IntList: 4
    aten.t.default: 20
    aten.tanh_backward.default: 4
    aten.view.default: 4
facts:
    compiled: models or blocks = 1
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    self.0.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.0.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.1.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.1.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.2.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.2.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.3.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.3.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    0.0/linear_0: "f32[3, 4]" = torch._C._nn.linear(arg0, self.0.0.weight, self.0.0.bias)
    0.1/tanh_0: "f32[3, 4]" = torch.tanh(0.0/linear_0)
    1.0/linear_0: "f32[3, 4]" = torch._C._nn.linear(0.1/tanh_0, self.1.0.weight, self.1.0.bias)
    1.1/tanh_0: "f32[3, 4]" = torch.tanh(1.0/linear_0)
    2.0/linear_0: "f32[3, 4]" = torch._C._nn.linear(1.1/tanh_0, self.2.0.weight, self.2.0.bias)
    2.1/tanh_0: "f32[3, 4]" = torch.tanh(2.0/linear_0)
    3.0/linear_0: "f32[3, 4]" = torch._C._nn.linear(2.1/tanh_0, self.3.0.weight, self.3.0.bias)
    3.1/tanh_0: "f32[3, 4]" = torch.tanh(3.0/linear_0)
    return (3.1/tanh_0,)

## graph 1: joint
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    self.0.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.0.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.1.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.1.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.2.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.2.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.3.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.3.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    out0.grad: "f32[3, 4]" = tangent()
    0.0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.0.0.weight)
    0.0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.0.0.bias, arg0, 0.0/t_0)
    0.1/tanh_0: "f32[3, 4]" = aten.tanh.default(0.0/addmm_0)
    1.0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.1.0.weight)
    1.0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.1.0.bias, 0.1/tanh_0, 1.0/t_0)
    1.1/tanh_0: "f32[3, 4]" = aten.tanh.default(1.0/addmm_0)
    2.0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.2.0.weight)
    2.0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.2.0.bias, 1.1/tanh_0, 2.0/t_0)
    2.1/tanh_0: "f32[3, 4]" = aten.tanh.default(2.0/addmm_0)
    3.0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.3.0.weight)
    3.0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.3.0.bias, 2.1/tanh_0, 3.0/t_0)
    3.1/tanh_0: "f32[3, 4]" = aten.tanh.default(3.0/addmm_0)
    3.1/bw.tanh_backward_0: "f32[3, 4]" = aten.tanh_backward.default(out0.grad, 3.1/tanh_0)
for i in 3..1:
    {i}.0/bw.t_0: "f32[4, 4]" = aten.t.default({i}.0/t_0)
    {i}.0/bw.mm_0: "f32[3, 4]" = aten.mm.default({i}.1/bw.tanh_backward_0, {i}.0/bw.t_0)
    {i}.0/bw.t_1: "f32[4, 3][1, 4]" = aten.t.default({i}.1/bw.tanh_backward_0)
    {i}.0/bw.mm_1: "f32[4, 4]" = aten.mm.default({i}.0/bw.t_1, {i-1}.1/tanh_0)
    {i}.0/bw.t_2: "f32[4, 4][1, 4]" = aten.t.default({i}.0/bw.mm_1)
    {i}.0/bw.sum_0: "f32[1, 4]" = aten.sum.dim_IntList({i}.1/bw.tanh_backward_0, [0], True)
    {i}.0/bw.view_0: "f32[4]" = aten.view.default({i}.0/bw.sum_0, [4])
    {i}.0/bw.t_3: "f32[4, 4]" = aten.t.default({i}.0/bw.t_2)
    {i-1}.1/bw.tanh_backward_0: "f32[3, 4]" = aten.tanh_backward.default({i}.0/bw.mm_0, {i-1}.1/tanh_0)
end i
    0.0/bw.t_0: "f32[4, 4]" = aten.t.default(0.0/t_0)
    0.0/bw.mm_0: "f32[3, 4]" = aten.mm.default(0.1/bw.tanh_backward_0, 0.0/bw.t_0)
    0.0/bw.t_1: "f32[4, 3][1, 4]" = aten.t.default(0.1/bw.tanh_backward_0)
    0.0/bw.mm_1: "f32[4, 4]" = aten.mm.default(0.0/bw.t_1, arg0)
    0.0/bw.t_2: "f32[4, 4][1, 4]" = aten.t.default(0.0/bw.mm_1)
    0.0/bw.sum_0: "f32[1, 4]" = aten.sum.dim_IntList(0.1/bw.tanh_backward_0, [0], True)
    0.0/bw.view_0: "f32[4]" = aten.view.default(0.0/bw.sum_0, [4])
    0.0/bw.t_3: "f32[4, 4]" = aten.t.default(0.0/bw.t_2)
    return (
        3.1/tanh_0,
        0.0/bw.mm_0,  # gradient of arg0
        0.0/bw.view_0,  # gradient of self.0.0.bias
        0.0/bw.t_3,  # gradient of self.0.0.weight
        1.0/bw.view_0,  # gradient of self.1.0.bias
        1.0/bw.t_3,  # gradient of self.1.0.weight
        2.0/bw.view_0,  # gradient of self.2.0.bias
        2.0/bw.t_3,  # gradient of self.2.0.weight
        3.0/bw.view_0,  # gradient of self.3.0.bias
        3.0/bw.t_3,  # gradient of self.3.0.weight
    )

## graph 1: forward
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    self.0.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.0.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.1.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.1.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.2.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.2.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.3.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.3.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    0.0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.0.0.weight)
    0.0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.0.0.bias, arg0, 0.0/t_0)
    0.1/tanh_0: "f32[3, 4]" = aten.tanh.default(0.0/addmm_0)
    1.0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.1.0.weight)
    1.0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.1.0.bias, 0.1/tanh_0, 1.0/t_0)
    1.1/tanh_0: "f32[3, 4]" = aten.tanh.default(1.0/addmm_0)
    2.0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.2.0.weight)
    2.0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.2.0.bias, 1.1/tanh_0, 2.0/t_0)
    2.1/tanh_0: "f32[3, 4]" = aten.tanh.default(2.0/addmm_0)
    3.0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.3.0.weight)
    3.0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.3.0.bias, 2.1/tanh_0, 3.0/t_0)
    3.1/tanh_0: "f32[3, 4]" = aten.tanh.default(3.0/addmm_0)
    return (
        3.1/tanh_0,
        0.1/tanh_0,  # saved
        1.1/tanh_0,  # saved
        2.1/tanh_0,  # saved
        3.1/tanh_0,  # saved
        arg0,  # saved
        self.0.0.weight,  # saved
        self.1.0.weight,  # saved
        self.2.0.weight,  # saved
        self.3.0.weight,  # saved
    )

## graph 1: backward
def forward():
    0.1/tanh_0: "f32[3, 4]" = saved()
    1.1/tanh_0: "f32[3, 4]" = saved()
    2.1/tanh_0: "f32[3, 4]" = saved()
    3.1/tanh_0: "f32[3, 4]" = saved()
    arg0: "f32[3, 4]" = saved()
    self.0.0.weight: "f32[4, 4]" = saved()
    self.1.0.weight: "f32[4, 4]" = saved()
    self.2.0.weight: "f32[4, 4]" = saved()
    self.3.0.weight: "f32[4, 4]" = saved()
    out0.grad: "f32[3, 4]" = tangent()
    3.1/bw.tanh_backward_0: "f32[3, 4]" = aten.tanh_backward.default(out0.grad, 3.1/tanh_0)
for i in 3..1:
    {i}.0/bw.t_0: "f32[4, 4][1, 4]" = aten.t.default(self.{i}.0.weight)
    {i}.0/bw.t_1: "f32[4, 4]" = aten.t.default({i}.0/bw.t_0)
    {i}.0/bw.mm_0: "f32[3, 4]" = aten.mm.default({i}.1/bw.tanh_backward_0, {i}.0/bw.t_1)
    {i}.0/bw.t_2: "f32[4, 3][1, 4]" = aten.t.default({i}.1/bw.tanh_backward_0)
    {i}.0/bw.mm_1: "f32[4, 4]" = aten.mm.default({i}.0/bw.t_2, {i-1}.1/tanh_0)
    {i}.0/bw.t_3: "f32[4, 4][1, 4]" = aten.t.default({i}.0/bw.mm_1)
    {i}.0/bw.sum_0: "f32[1, 4]" = aten.sum.dim_IntList({i}.1/bw.tanh_backward_0, [0], True)
    {i}.0/bw.view_0: "f32[4]" = aten.view.default({i}.0/bw.sum_0, [4])
    {i}.0/bw.t_4: "f32[4, 4]" = aten.t.default({i}.0/bw.t_3)
    {i-1}.1/bw.tanh_backward_0: "f32[3, 4]" = aten.tanh_backward.default({i}.0/bw.mm_0, {i-1}.1/tanh_0)
end i
    0.0/bw.t_0: "f32[4, 4][1, 4]" = aten.t.default(self.0.0.weight)
    0.0/bw.t_1: "f32[4, 4]" = aten.t.default(0.0/bw.t_0)
    0.0/bw.mm_0: "f32[3, 4]" = aten.mm.default(0.1/bw.tanh_backward_0, 0.0/bw.t_1)
    0.0/bw.t_2: "f32[4, 3][1, 4]" = aten.t.default(0.1/bw.tanh_backward_0)
    0.0/bw.mm_1: "f32[4, 4]" = aten.mm.default(0.0/bw.t_2, arg0)
    0.0/bw.t_3: "f32[4, 4][1, 4]" = aten.t.default(0.0/bw.mm_1)
    0.0/bw.sum_0: "f32[1, 4]" = aten.sum.dim_IntList(0.1/bw.tanh_backward_0, [0], True)
    0.0/bw.view_0: "f32[4]" = aten.view.default(0.0/bw.sum_0, [4])
    0.0/bw.t_4: "f32[4, 4]" = aten.t.default(0.0/bw.t_3)
    return (
        0.0/bw.mm_0,  # gradient of arg0
        0.0/bw.view_0,  # gradient of self.0.0.bias
        0.0/bw.t_4,  # gradient of self.0.0.weight
        1.0/bw.view_0,  # gradient of self.1.0.bias
        1.0/bw.t_4,  # gradient of self.1.0.weight
        2.0/bw.view_0,  # gradient of self.2.0.bias
        2.0/bw.t_4,  # gradient of self.2.0.weight
        3.0/bw.view_0,  # gradient of self.3.0.bias
        3.0/bw.t_4,  # gradient of self.3.0.weight
    )

# end
