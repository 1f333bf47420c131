# rockskip graph snapshot, format 3
# recorded on os=linux,backend=cpu,torch=2.13.0
holds: graphs 2, saved 2, breaks 1, recompiles 1, fallbacks 1, result 2, assigns 2, name 1, attribute 1, number 1, next call 1, compiled 1, limit 1, range 1, signature 1, splits 1, Triton kernel 1
detail: summary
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

# end
