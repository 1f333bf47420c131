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
    Tensor.cos: 1
    higher_order.tag_activation_checkpoint: 1
    torch.nn.functional.dropout: 1
ops in joint:
    aten.cos.default: 1
    aten.mul.Tensor: 1
    aten.native_dropout.default: 1
    aten.native_dropout_backward.default: 1
    aten.neg.default: 1
    aten.sin.default: 1
ops in forward:
    aten.cos.default: 1
    higher_order.run_and_save_rng_state: 1
ops in backward:
    aten.mul.Tensor: 1
    aten.native_dropout_backward.default: 1
    aten.neg.default: 1
    aten.sin.default: 1
    higher_order.run_with_rng_state: 1
facts:
    result: result = graph1.out0

## graph 1: dynamo
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    tag_activation_checkpoint_0: "(f32[3],)" = higher_order.tag_activation_checkpoint(tag_activation_checkpoint_0.body0, arg0, use_reentrant=False)
    cos_0: "f32[3]" = Tensor.cos(tag_activation_checkpoint_0[0])
    return (cos_0,)
def tag_activation_checkpoint_0.body0():
    arg0: "f32[3]" = input()
    dropout_0: "f32[3]" = torch.nn.functional.dropout(arg0)
    return (dropout_0,)

## graph 1: joint
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    out0.grad: "f32[3]" = tangent()
    native_dropout_0: "(f32[3], b8[3]), prefer_recompute" = aten.native_dropout.default(arg0, 0.5, True)
    cos_0: "f32[3]" = aten.cos.default(native_dropout_0[0])
    bw.sin_0: "f32[3]" = aten.sin.default(native_dropout_0[0])
    bw.neg_0: "f32[3]" = aten.neg.default(bw.sin_0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, bw.neg_0)
    bw.native_dropout_backward_0: "f32[3]" = aten.native_dropout_backward.default(bw.mul_0, native_dropout_0[1], 2.0)
    return (
        cos_0,
        bw.native_dropout_backward_0,  # gradient of arg0
    )

## graph 1: forward
def forward():
    arg0: "f32[3]" = input(requires_grad=True)
    run_and_save_rng_state_0 = higher_order.run_and_save_rng_state(aten.native_dropout.default, arg0, 0.5, True)
    cos_0: "f32[3]" = aten.cos.default(run_and_save_rng_state_0[1][0])
    return (
        cos_0,
        arg0,  # saved
        run_and_save_rng_state_0[0],  # saved
    )

## graph 1: backward
def forward():
    arg0: "f32[3]" = saved()
    extra1: "u8[s0]" = saved()
    out0.grad: "f32[3]" = tangent()
    bw.run_with_rng_state_0 = higher_order.run_with_rng_state(extra1, aten.native_dropout.default, arg0, 0.5, True)
    bw.sin_0: "f32[3]" = aten.sin.default(bw.run_with_rng_state_0[0])
    bw.neg_0: "f32[3]" = aten.neg.default(bw.sin_0)
    bw.mul_0: "f32[3]" = aten.mul.Tensor(out0.grad, bw.neg_0)
    bw.native_dropout_backward_0: "f32[3]" = aten.native_dropout_backward.default(bw.mul_0, bw.run_with_rng_state_0[1], 2.0)
    return (
        bw.native_dropout_backward_0,  # gradient of arg0
    )

# end
