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
saved for backward: 7 tensors, 208 bytes
ops in dynamo:
    Tensor.add_: 1
    torch._C._nn.linear: 2
    torch.nn.functional.batch_norm: 1
    torch.nn.functional.dropout: 1
    torch.nn.functional.relu: 1
ops in joint:
    aten._native_batch_norm_legit_functional.default: 1
    aten.add.Tensor: 1
    aten.addmm.default: 2
    aten.copy_.default: 3
    aten.mm.default: 4
    aten.native_batch_norm_backward.default: 1
    aten.relu.default: 1
    aten.sum.dim_IntList: 2
    aten.t.default: 10
    aten.threshold_backward.default: 1
    aten.view.default: 2
ops in forward:
    aten._native_batch_norm_legit_functional.default: 1
    aten.add.Tensor: 1
    aten.addmm.default: 2
    aten.clone.default: 1
    aten.copy_.default: 3
    aten.relu.default: 1
    aten.t.default: 2
ops in backward:
    aten.mm.default: 4
    aten.native_batch_norm_backward.default: 1
    aten.sum.dim_IntList: 2
    aten.t.default: 10
    aten.threshold_backward.default: 1
    aten.view.default: 2
facts:
    compiled: models or blocks = 1
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    self.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.1.bias: "f32[4]" = parameter(requires_grad=True)
    self.1.num_batches_tracked: "i64[]" = buffer()
    self.1.running_mean: "f32[4]" = buffer()
    self.1.running_var: "f32[4]" = buffer()
    self.1.weight: "f32[4]" = parameter(requires_grad=True)
    self.4.bias: "f32[2]" = parameter(requires_grad=True)
    self.4.weight: "f32[2, 4]" = parameter(requires_grad=True)
    0/linear_0: "f32[3, 4]" = torch._C._nn.linear(arg0, self.0.weight, self.0.bias)
    1/add__0: "i64[]" = Tensor.add_(self.1.num_batches_tracked, 1)
    1/batch_norm_0: "f32[3, 4]" = torch.nn.functional.batch_norm(0/linear_0, self.1.running_mean, self.1.running_var, self.1.weight, self.1.bias, True, 0.1, 1e-05)
    2/relu_0: "f32[3, 4]" = torch.nn.functional.relu(1/batch_norm_0, inplace=False)
    3/dropout_0: "f32[3, 4]" = torch.nn.functional.dropout(2/relu_0, 0.0, True, False)
    4/linear_0: "f32[3, 2]" = torch._C._nn.linear(3/dropout_0, self.4.weight, self.4.bias)
    return (4/linear_0,)

## graph 1: joint
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    self.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.1.bias: "f32[4]" = parameter(requires_grad=True)
    self.1.num_batches_tracked: "i64[]" = buffer()
    self.1.running_mean: "f32[4]" = buffer()
    self.1.running_var: "f32[4]" = buffer()
    self.1.weight: "f32[4]" = parameter(requires_grad=True)
    self.4.bias: "f32[2]" = parameter(requires_grad=True)
    self.4.weight: "f32[2, 4]" = parameter(requires_grad=True)
    out0.grad: "f32[3, 2]" = tangent()
    0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.0.weight)
    0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.0.bias, arg0, 0/t_0)
    1/add_0: "i64[]" = aten.add.Tensor(self.1.num_batches_tracked, 1)
    1/native_batch_norm_legit_functional_0: "(f32[3, 4], f32[4], f32[4], f32[4], f32[4])" = aten._native_batch_norm_legit_functional.default(0/addmm_0, self.1.weight, self.1.bias, self.1.running_mean, self.1.running_var, True, 0.1, 1e-05)
    2/relu_0: "f32[3, 4]" = aten.relu.default(1/native_batch_norm_legit_functional_0[0])
    4/t_0: "f32[4, 2][1, 4]" = aten.t.default(self.4.weight)
    4/addmm_0: "f32[3, 2]" = aten.addmm.default(self.4.bias, 2/relu_0, 4/t_0)
    4/bw.t_0: "f32[2, 4]" = aten.t.default(4/t_0)
    4/bw.mm_0: "f32[3, 4]" = aten.mm.default(out0.grad, 4/bw.t_0)
    4/bw.t_1: "f32[2, 3][1, 2]" = aten.t.default(out0.grad)
    4/bw.mm_1: "f32[2, 4]" = aten.mm.default(4/bw.t_1, 2/relu_0)
    4/bw.t_2: "f32[4, 2][1, 4]" = aten.t.default(4/bw.mm_1)
    4/bw.sum_0: "f32[1, 2]" = aten.sum.dim_IntList(out0.grad, [0], True)
    4/bw.view_0: "f32[2]" = aten.view.default(4/bw.sum_0, [2])
    4/bw.t_3: "f32[2, 4]" = aten.t.default(4/bw.t_2)
    2/bw.threshold_backward_0: "f32[3, 4]" = aten.threshold_backward.default(4/bw.mm_0, 2/relu_0, 0)
    1/bw.native_batch_norm_backward_0: "(f32[3, 4], f32[4], f32[4])" = aten.native_batch_norm_backward.default(2/bw.threshold_backward_0, 0/addmm_0, self.1.weight, 1/native_batch_norm_legit_functional_0[3], 1/native_batch_norm_legit_functional_0[4], 1/native_batch_norm_legit_functional_0[1], 1/native_batch_norm_legit_functional_0[2], True, 1e-05, [True, True, True])
    0/bw.t_0: "f32[4, 4]" = aten.t.default(0/t_0)
    0/bw.mm_0: "f32[3, 4]" = aten.mm.default(1/bw.native_batch_norm_backward_0[0], 0/bw.t_0)
    0/bw.t_1: "f32[4, 3][1, 4]" = aten.t.default(1/bw.native_batch_norm_backward_0[0])
    0/bw.mm_1: "f32[4, 4]" = aten.mm.default(0/bw.t_1, arg0)
    0/bw.t_2: "f32[4, 4][1, 4]" = aten.t.default(0/bw.mm_1)
    0/bw.sum_0: "f32[1, 4]" = aten.sum.dim_IntList(1/bw.native_batch_norm_backward_0[0], [0], True)
    0/bw.view_0: "f32[4]" = aten.view.default(0/bw.sum_0, [4])
    0/bw.t_3: "f32[4, 4]" = aten.t.default(0/bw.t_2)
    copy__0: "i64[]" = aten.copy_.default(self.1.num_batches_tracked, 1/add_0)
    copy__1: "f32[4]" = aten.copy_.default(self.1.running_mean, 1/native_batch_norm_legit_functional_0[3])
    copy__2: "f32[4]" = aten.copy_.default(self.1.running_var, 1/native_batch_norm_legit_functional_0[4])
    return (
        4/addmm_0,
        0/bw.mm_0,  # gradient of arg0
        0/bw.view_0,  # gradient of self.0.bias
        0/bw.t_3,  # gradient of self.0.weight
        1/bw.native_batch_norm_backward_0[2],  # gradient of self.1.bias
        1/bw.native_batch_norm_backward_0[1],  # gradient of self.1.weight
        4/bw.view_0,  # gradient of self.4.bias
        4/bw.t_3,  # gradient of self.4.weight
    )

## graph 1: forward
def forward():
    arg0: "f32[3, 4]" = input(requires_grad=True)
    self.0.bias: "f32[4]" = parameter(requires_grad=True)
    self.0.weight: "f32[4, 4]" = parameter(requires_grad=True)
    self.1.bias: "f32[4]" = parameter(requires_grad=True)
    self.1.num_batches_tracked: "i64[]" = buffer()
    self.1.running_mean: "f32[4]" = buffer()
    self.1.running_var: "f32[4]" = buffer()
    self.1.weight: "f32[4]" = parameter(requires_grad=True)
    self.4.bias: "f32[2]" = parameter(requires_grad=True)
    self.4.weight: "f32[2, 4]" = parameter(requires_grad=True)
    0/t_0: "f32[4, 4][1, 4]" = aten.t.default(self.0.weight)
    0/addmm_0: "f32[3, 4]" = aten.addmm.default(self.0.bias, arg0, 0/t_0)
    1/add_0: "i64[]" = aten.add.Tensor(self.1.num_batches_tracked, 1)
    1/native_batch_norm_legit_functional_0: "(f32[3, 4], f32[4], f32[4], f32[4], f32[4])" = aten._native_batch_norm_legit_functional.default(0/addmm_0, self.1.weight, self.1.bias, self.1.running_mean, self.1.running_var, True, 0.1, 1e-05)
    2/relu_0: "f32[3, 4]" = aten.relu.default(1/native_batch_norm_legit_functional_0[0])
    3/clone_0: "f32[3, 4]" = aten.clone.default(2/relu_0)
    4/t_0: "f32[4, 2][1, 4]" = aten.t.default(self.4.weight)
    4/addmm_0: "f32[3, 2]" = aten.addmm.default(self.4.bias, 3/clone_0, 4/t_0)
    copy__0: "i64[]" = aten.copy_.default(self.1.num_batches_tracked, 1/add_0)
    copy__1: "f32[4]" = aten.copy_.default(self.1.running_mean, 1/native_batch_norm_legit_functional_0[3])
    copy__2: "f32[4]" = aten.copy_.default(self.1.running_var, 1/native_batch_norm_legit_functional_0[4])
    return (
        4/addmm_0,
        0/addmm_0,  # saved
        1/native_batch_norm_legit_functional_0[1],  # saved
        1/native_batch_norm_legit_functional_0[2],  # saved
        1/native_batch_norm_legit_functional_0[3],  # saved
        1/native_batch_norm_legit_functional_0[4],  # saved
        2/relu_0,  # saved
        3/clone_0,  # saved
        arg0,  # saved
        self.0.weight,  # saved
        self.1.weight,  # saved
        self.4.weight,  # saved
    )

## graph 1: backward
def forward():
    0/addmm_0: "f32[3, 4]" = saved()
    1/native_batch_norm_legit_functional_0.1: "f32[4]" = saved()
    1/native_batch_norm_legit_functional_0.2: "f32[4]" = saved()
    1/native_batch_norm_legit_functional_0.3: "f32[4]" = saved()
    1/native_batch_norm_legit_functional_0.4: "f32[4]" = saved()
    2/relu_0: "f32[3, 4]" = saved()
    3/clone_0: "f32[3, 4]" = saved()
    arg0: "f32[3, 4]" = saved()
    self.0.weight: "f32[4, 4]" = saved()
    self.1.weight: "f32[4]" = saved()
    self.4.weight: "f32[2, 4]" = saved()
    out0.grad: "f32[3, 2]" = tangent()
    4/bw.t_0: "f32[4, 2][1, 4]" = aten.t.default(self.4.weight)
    4/bw.t_1: "f32[2, 4]" = aten.t.default(4/bw.t_0)
    4/bw.mm_0: "f32[3, 4]" = aten.mm.default(out0.grad, 4/bw.t_1)
    4/bw.t_2: "f32[2, 3][1, 2]" = aten.t.default(out0.grad)
    4/bw.mm_1: "f32[2, 4]" = aten.mm.default(4/bw.t_2, 3/clone_0)
    4/bw.t_3: "f32[4, 2][1, 4]" = aten.t.default(4/bw.mm_1)
    4/bw.sum_0: "f32[1, 2]" = aten.sum.dim_IntList(out0.grad, [0], True)
    4/bw.view_0: "f32[2]" = aten.view.default(4/bw.sum_0, [2])
    4/bw.t_4: "f32[2, 4]" = aten.t.default(4/bw.t_3)
    2/bw.threshold_backward_0: "f32[3, 4]" = aten.threshold_backward.default(4/bw.mm_0, 2/relu_0, 0)
    1/bw.native_batch_norm_backward_0: "(f32[3, 4], f32[4], f32[4])" = aten.native_batch_norm_backward.default(2/bw.threshold_backward_0, 0/addmm_0, self.1.weight, 1/native_batch_norm_legit_functional_0.3, 1/native_batch_norm_legit_functional_0.4, 1/native_batch_norm_legit_functional_0.1, 1/native_batch_norm_legit_functional_0.2, True, 1e-05, [True, True, True])
    0/bw.t_0: "f32[4, 4][1, 4]" = aten.t.default(self.0.weight)
    0/bw.t_1: "f32[4, 4]" = aten.t.default(0/bw.t_0)
    0/bw.mm_0: "f32[3, 4]" = aten.mm.default(1/bw.native_batch_norm_backward_0[0], 0/bw.t_1)
    0/bw.t_2: "f32[4, 3][1, 4]" = aten.t.default(1/bw.native_batch_norm_backward_0[0])
    0/bw.mm_1: "f32[4, 4]" = aten.mm.default(0/bw.t_2, arg0)
    0/bw.t_3: "f32[4, 4][1, 4]" = aten.t.default(0/bw.mm_1)
    0/bw.sum_0: "f32[1, 4]" = aten.sum.dim_IntList(1/bw.native_batch_norm_backward_0[0], [0], True)
    0/bw.view_0: "f32[4]" = aten.view.default(0/bw.sum_0, [4])
    0/bw.t_4: "f32[4, 4]" = aten.t.default(0/bw.t_3)
    return (
        0/bw.mm_0,  # gradient of arg0
        0/bw.view_0,  # gradient of self.0.bias
        0/bw.t_4,  # gradient of self.0.weight
        1/bw.native_batch_norm_backward_0[2],  # gradient of self.1.bias
        1/bw.native_batch_norm_backward_0[1],  # gradient of self.1.weight
        4/bw.view_0,  # gradient of self.4.bias
        4/bw.t_4,  # gradient of self.4.weight
    )

# end
